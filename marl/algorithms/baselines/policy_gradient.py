"""What COMA, IA2C and MAA2C share: one step of the actors on each rollout, and a learned critic.

The defaults are tuned, and depart from the papers:

- On 3m, charging wins about half the battles, and a policy that hardens early stays there. An
  entropy bonus keeps it soft. Evaluation plays the likeliest actions, so the bonus falls with the
  learning rate.
- The actors step only once a rollout, so they use SOAP.
- `normalise=returns` standardises values, and A2C's advantages. COMA's stay in units of the
  returns' spread: they hold no sampling noise, so at size 1 they would outweigh the bonus.
"""

from abc import abstractmethod
from typing import Any, Literal

import torch
from pydantic import Field
from torch import Tensor

import marl
from marl import rl


class PolicyGradientConfig(marl.AlgorithmConfig):
    entropy_weight: float = Field(
        0.01, ge=0, description="Weight of the entropy bonus. It falls as the learning rate does."
    )
    normalise: Literal["returns", "rewards", "nothing"] = Field(
        "returns", description="What is standardised for learning, by running figures."
    )
    optimiser: Literal["adam", "rmsprop", "soap"] = Field("adam", description="The optimiser.")
    optimiser_eps: float = Field(1e-8, gt=0, description="Added to the optimiser's denominator.")
    critic_lr: float | None = Field(None, gt=0, description="The critic's rate; null for lr.")
    critic_hidden: int = Field(128, gt=0, le=4096, description="Width of the critic.")
    critic_layer_norm: bool = Field(False, description="Normalise the critic's layers.")
    critic_steps: int = Field(1, gt=0, le=1000, description="The critic's passes over a rollout.")
    critic_warmup: int = Field(0, ge=0, description="First rollouts that train only the critic.")
    target_period: int = Field(1, gt=0, description="Steps of the critic between target updates.")
    target_tau: float = Field(1.0, gt=0, le=1, description="How far targets move; 1 copies.")


def fast(spec: marl.EnvSpec) -> dict[str, Any]:
    """For cheap environments. The actors step once a rollout, so that step must go far."""
    settings = {
        "n_envs": 16,
        "layer_norm": True,
        "optimiser": "soap",
        "lr": 1e-2,
        "lr_final_share": 0.1,
        "critic_hidden": 64,
        "critic_layer_norm": True,
        "critic_steps": 2,
    }
    if spec.targets is None:
        return settings
    # With less, a small team turns deterministic before it finds anything better than charging.
    bonus = round(min(0.04, max(0.01, 0.12 / spec.n_agents)), 3)
    return settings | {"steps": 60_000 * spec.n_agents, "hidden": 32, "entropy_weight": bonus}


def general(spec: marl.EnvSpec) -> dict[str, Any]:
    """For outside environments, whose inputs may have any scale."""
    return fast(spec) | {"hidden": 64}


def sample_efficient(spec: marl.EnvSpec) -> dict[str, Any]:
    """For slow environments such as StarCraft II: more steps of learning from each episode."""
    return fast(spec) | {"steps": 2_000_000, "n_envs": 4, "hidden": 64, "lr": 3e-3}


def gpu(spec: marl.EnvSpec) -> dict[str, Any]:
    """For a card, where a rollout takes about as long at any size."""
    return fast(spec) | {"steps": 5_000_000, "eval_every": 50_000, "n_envs": 128}


class PolicyGradient(marl.Algorithm):
    """The actors ascend sg(A_i) log pi_i(u_i) + c entropy(pi_i), over the steps of the living.

    A subclass builds the network "critic", and says how it gives returns and advantages. With
    `normalise=returns`, the critic learns and gives them in the units of `scale`.
    """

    config: PolicyGradientConfig
    presets: dict[str, Any] = {
        rule.__name__: rule for rule in (fast, general, sample_efficient, gpu)
    }
    # A policy file holds no critic, and a new one's advantages would undo a trained team.
    fine_tuning = {"critic_warmup": 20}
    capturable = True

    def __init__(self, config: PolicyGradientConfig, task: marl.Task, device: torch.device) -> None:
        super().__init__(config, task, device)
        self.critic, self.scale = self.online["critic"], rl.ReturnScale().to(device)
        self.target = rl.make_target(self.critic).eval()
        settings = (config.optimiser, config.optimiser_eps, config.grad_clip)
        self.actor_optimiser = rl.Optimiser(self.online["agents"], *settings)
        self.critic_optimiser = rl.Optimiser(self.critic, *settings)
        self.counts = dict.fromkeys(["rollouts", "critic_steps", "target_updated_at"], 0)

    def shared_critic(self, n_outputs: int, **inputs: Any) -> torch.nn.Module:
        config = self.config
        scaling = {"layer_norm": config.critic_layer_norm, "standardise": config.standardise}
        sizes = [config.critic_hidden] * 2
        return rl.SharedCritic(self.spec, sizes, n_outputs, **scaling, **inputs)

    @abstractmethod
    def returns(self, batch: marl.Batch, reward: Tensor) -> Tensor:
        """The critic's targets [F, N], from the target critic and rewards [F, N]."""

    @abstractmethod
    def values(self, batch: marl.Batch) -> Tensor:
        """What the critic makes of those returns, [F, N]."""

    @abstractmethod
    def advantages(self, batch: marl.Batch) -> Tensor:
        """A_i [F, N], once the critic has learned from this batch."""

    def log_probs(self, batch: marl.Batch) -> Tensor:
        """Those [F, N, A] of the policy that explores."""
        logits = self.online["agents"](batch, skip_dead=True)
        return rl.log_softmax(logits, batch.avail, self.spec.actions)

    def explore(self, outputs: Tensor, avail: Tensor) -> Tensor:
        return rl.sample(outputs, avail, self.spec.actions)

    def learn(self, episodes: marl.Episodes) -> dict[str, Tensor]:
        config, counts, batch = self.config, self.counts, self.batch(episodes)
        with torch.no_grad():
            self.assess(batch)
        figures = self.train_critic(batch)
        # `standardise` changes the policy after the first rollout, which is then off-policy.
        if counts["rollouts"] >= max(config.critic_warmup, config.standardise):
            figures |= self.run_step(self.update, batch)
        counts["rollouts"] += 1
        if counts["critic_steps"] - counts["target_updated_at"] >= config.target_period:
            rl.update_target(self.target, self.critic, config.target_tau)
            counts["target_updated_at"] = counts["critic_steps"]
        return figures

    def assess(self, batch: marl.Batch) -> None:
        """Put the critic's targets [F, N] in `batch.extra["returns"]`."""
        own = self.spec.own_rewards
        reward = self.agent_rewards(batch) if own else self.rewards(batch)[:, None]
        if self.config.normalise == "rewards":
            self.scale.update(reward[batch.is_step])
            reward = self.scale.normalise(reward)
        returns = self.returns(batch, reward.expand_as(batch.alive))
        if self.config.normalise == "returns":
            self.scale.follow([batch], [returns])
            returns = self.scale.normalise(returns)
        batch.extra["returns"] = returns

    def as_returns(self, values: Tensor) -> Tensor:
        """A critic's outputs in the units of the rewards that are learned."""
        if self.config.normalise != "returns":
            return values
        # A new critic's noise would otherwise set the scale, whatever the size of the rewards.
        return self.scale.denormalise(values) * (self.counts["rollouts"] > 0)

    def train_critic(self, batch: marl.Batch) -> dict[str, Tensor]:
        self.counts["critic_steps"] += self.config.critic_steps
        return self.run_step(self.fit_critic, batch)

    def fit_critic(self, batch: marl.Batch) -> dict[str, Tensor]:
        figures: dict[str, Tensor] = {}
        for _ in range(self.config.critic_steps):
            loss = batch.mean((self.values(batch) - batch.extra["returns"]).square())
            figures = {"value_loss": loss, "critic_grad_norm": self.critic_step(loss)} | figures
        return figures  # of the first pass, when the rollout was new to the critic

    def critic_step(self, loss: Tensor) -> Tensor:
        lr = self.config.critic_lr or self.config.lr
        return self.critic_optimiser.step(loss, self.scheduled(lr))

    def update(self, batch: marl.Batch) -> dict[str, Tensor]:
        """Take the actors' step."""
        loss = self.policy_loss(batch)
        norm = self.actor_optimiser.step(loss, self.scheduled(self.config.lr))
        return {"policy_loss": loss, "grad_norm": norm}

    def policy_loss(self, batch: marl.Batch) -> Tensor:
        log_probs, alive = self.log_probs(batch), batch.alive
        with torch.no_grad():
            advantage = self.advantages(batch)
        taken = (rl.encode_actions(batch.actions, self.spec.actions) > 0) & batch.avail
        gain = batch.mean(advantage * log_probs.where(taken, 0.0).sum(dim=-1), where=alive)
        entropy = batch.mean(rl.entropy(log_probs, batch.avail), where=alive)
        self.log("entropy", entropy)
        # Evaluation is greedy, and a policy that stays random may rely on that to get unstuck.
        return -gain - self.scheduled(self.config.entropy_weight) * entropy

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"counts": dict(self.counts)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.counts = dict(state["counts"])
