"""A whole off-policy algorithm: marl train ... --alg py:examples/facmac.py:FACMAC"""

import torch
from torch import nn

import marl
from marl import rl


class FACMACConfig(marl.OffPolicyConfig):
    lr: float = 2e-3
    td_lambda: float = 0.8
    target_tau: float = 0.05
    logit_penalty: float = 1e-3


class FACMAC(marl.OffPolicy):
    """Actors that climb a factored critic together (Peng et al., 2021), for discrete actions.

    A utility is read from a row of values by the action's one-hot, so that a relaxed action's
    gradient means what it should. Exploration samples the softmax, which a penalty keeps soft.
    """

    config: FACMACConfig

    def __init__(self, config, task, device):
        super().__init__(config, task, device)
        self.target = rl.make_target(self.online)
        self.actor_optimiser = rl.Optimiser(self.online["agents"], clip=config.grad_clip)
        self.critic_optimiser = rl.Optimiser(self.online["critic"], clip=config.grad_clip)

    def build_networks(self):
        critic = {"utilities": self.build_agents(), "mixer": rl.build_mixer("qmix", self.spec)}
        return super().build_networks() | {"critic": nn.ModuleDict(critic)}

    def explore(self, outputs, avail):
        return rl.sample(outputs, avail)

    def team_value(self, critic, utilities, actions, batch):
        """Q_tot [F] of one-hot actions [F, N, A]."""
        q = (utilities * actions).sum(-1) * batch.alive
        return critic["mixer"](q[None], marl.MixerContext(batch.state[None]))[0]

    def update(self, batch):
        config, critic, lr = self.config, self.online["critic"], self.scheduled(self.config.lr)
        with torch.no_grad():
            best = rl.best_choices(self.target["agents"](batch), batch.avail)
            best, old = rl.encode_actions(best, self.spec.actions), self.target["critic"]
            values = self.team_value(old, old["utilities"](batch), best, batch)
            targets = rl.td_targets(batch, batch.reward, values, config.gamma, config.td_lambda)
        utilities = critic["utilities"](batch)
        taken = rl.encode_actions(batch.actions, self.spec.actions)
        loss = batch.mean((self.team_value(critic, utilities, taken, batch) - targets).square())
        self.critic_optimiser.step(loss, lr)

        # Every agent's action is drawn anew, which is the paper's centralised gradient.
        logits = self.online["agents"](batch)
        drawn = rl.gumbel_softmax(logits, batch.avail)
        value = batch.mean(self.team_value(critic, utilities.detach(), drawn, batch))
        penalty = config.logit_penalty * batch.mean(logits.square(), where=batch.avail)
        self.actor_optimiser.step(penalty - value, lr)
        rl.update_target(self.target, self.online, config.target_tau)
        return {"loss": loss, "actor_value": value}


if __name__ == "__main__":
    marl.check_algorithm(FACMAC)
