"""A whole on-policy algorithm: marl train ... --alg py:examples/coma.py:COMA"""

import torch
from torch import nn

import marl
from marl import rl


class COMAConfig(marl.AlgorithmConfig):
    lr: float = 2e-3
    td_lambda: float = 0.8
    critic_steps: int = 4
    entropy_weight: float = 0.01


class COMA(marl.Algorithm):
    """Counterfactual multi-agent policy gradients (Foerster et al., 2018).

    Its critic takes a few steps on the whole rollout, not one per time step, and has no target
    network. Exploration comes from an entropy bonus, and advantages are scaled to a size of 1.
    """

    config: COMAConfig

    def __init__(self, config, task, device):
        super().__init__(config, task, device)
        self.actor_optimiser = rl.Optimiser(self.online["agents"], clip=config.grad_clip)
        self.critic_optimiser = rl.Optimiser(self.online["critic"], clip=config.grad_clip)

    def build_networks(self):
        spec = self.spec
        inputs = spec.state_dim + spec.obs_dim + spec.n_agents * (spec.n_actions + 1)
        layers = [nn.Linear(inputs, 128), nn.LayerNorm(128), nn.ReLU()]
        critic = nn.Sequential(*layers, nn.Linear(128, spec.n_actions))
        return super().build_networks() | {"critic": critic}

    def explore(self, outputs, avail):
        return rl.sample(outputs, avail)

    def critic_inputs(self, batch):
        """[F, N, I]: the state, and each agent's observation, id and teammates' actions."""
        ids = torch.eye(self.spec.n_agents, device=self.device).expand(len(batch.obs), -1, -1)
        joint = rl.encode_actions(batch.actions, self.spec.actions)
        others = (joint[:, None] * (1 - ids[..., None])).flatten(2)
        state = batch.state[:, None].expand(-1, self.spec.n_agents, -1)
        return torch.cat([state, batch.obs, ids, others], dim=-1)

    def learn(self, episodes):
        config, batch, critic = self.config, self.batch(episodes), self.online["critic"]
        logits, lr = self.online["agents"](batch), self.scheduled(config.lr)
        # No action was taken at a last frame. A time-out bootstraps from one that might have been.
        batch.actions = batch.actions.where(batch.is_step[:, None], rl.sample(logits, batch.avail))
        inputs = self.critic_inputs(batch)
        for _ in range(config.critic_steps):
            taken = rl.chosen(critic(inputs), batch.actions)
            targets = rl.td_targets(batch, batch.reward, taken, config.gamma, config.td_lambda)
            critic_loss = batch.mean((taken - targets).square())
            self.critic_optimiser.step(critic_loss, lr)

        log_probs = rl.log_softmax(logits, batch.avail)
        with torch.no_grad():  # A_i = Q(s, u) - sum_a pi_i(a) Q(s, (a, u_-i)), eq. 4
            q = critic(inputs)
            advantage = rl.chosen(q, batch.actions) - (log_probs.exp() * q).sum(-1)
            advantage /= batch.mean(advantage.square(), where=batch.alive).sqrt() + 1e-6
        entropy = batch.mean(rl.entropy(log_probs, batch.avail), where=batch.alive)
        gain = batch.mean(advantage * rl.chosen(log_probs, batch.actions), where=batch.alive)
        self.actor_optimiser.step(-gain - config.entropy_weight * entropy, lr)
        return {"critic_loss": critic_loss, "entropy": entropy}


if __name__ == "__main__":
    marl.check_algorithm(COMA)
