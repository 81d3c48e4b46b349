"""Proximal policy optimisation for a team, on whole episodes."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from marl.algorithms.base import Algorithm, AlgorithmConfig, Progress, mean_metrics
from marl.algorithms.ppo.critic import Critic, CriticInput, ReturnScale
from marl.common.errors import UserError
from marl.common.spec import Task
from marl.data.batch import Batch
from marl.data.episodes import Episodes
from marl.networks.agent import AgentNetwork, NetworkConfig
from marl.networks.policy import Actor, Policy, PolicyActor
from marl.rl.distributions import STD_RANGE, Choices, ClippedGaussian
from marl.rl.losses import clipped_surrogate, gae, value_errors
from marl.rl.optimiser import Optimiser

ADAM_EPS = 1e-5
POLICY_GAIN = 0.01  # a new policy is nearly uniform, or nearly centred


class PPOConfig(AlgorithmConfig):
    epochs: int = Field(15, gt=0, le=1000, description="Passes over each rollout.")
    minibatches: int = Field(
        1, gt=0, description="Gradient steps in a pass; each takes at least one whole episode."
    )
    clip: float = Field(0.2, gt=0, lt=1, description="How far a probability ratio gains from 1.")
    gae_lambda: float = Field(0.95, ge=0, le=1, description="0 gives one-step advantages.")
    entropy_weight: float = Field(0.01, ge=0, description="Weight of the entropy bonus.")
    initial_std: float = Field(
        1.0, ge=STD_RANGE[0], le=STD_RANGE[1], description="First noise on continuous actions."
    )
    critic_lr: float | None = Field(None, gt=0, description="The critic's rate; null for lr.")
    critic_hidden: int = Field(64, gt=0, le=4096, description="Width of the critic.")
    critic_layers: int = Field(2, gt=0, le=16, description="Feed-forward layers of the critic.")
    critic_recurrent: bool = Field(False, description="Give the critic a GRU.")
    critic_warmup: int = Field(0, ge=0, description="First rollouts that train only the critic.")
    value_clip: float | None = Field(
        0.2, gt=0, description="How far a normalised value gains by moving; null for any distance."
    )

    def critic_network(self) -> NetworkConfig:
        return NetworkConfig(
            hidden=self.critic_hidden,
            layers=self.critic_layers,
            recurrent=self.critic_recurrent,
            layer_norm=self.layer_norm,
            standardise=self.standardise,
            sharing=self.sharing,
            previous_action=False,
            agent_id=True,
            score_targets=False,
            sort_units=False,
        )


class MAPPOConfig(PPOConfig):
    critic_input: Literal["state", "state_and_obs"] = Field(
        "state", description="One value of the state, or one per agent that adds its observation."
    )


@dataclass
class Minibatch:
    """Some of a rollout's episodes, and what the networks that played them made of them.

    R counts the decisions, which are the steps of living agents, and T the team's steps.
    """

    batch: Batch
    view: Batch  # the critic's
    decisions: Tensor  # int64 [R], rows of the flattened [F * N] axis
    log_prob: Tensor  # [R]
    advantage: Tensor  # [R]
    value: Tensor  # [T, K], normalised
    returns: Tensor  # [T, K], in the reward's units


class Sampler(PolicyActor):
    """Draws actions from the policy's distribution."""

    def __init__(
        self, policy: Policy, distribution: Choices | ClippedGaussian, rng: np.random.Generator
    ) -> None:
        super().__init__(policy)
        self.distribution, self.rng = distribution, rng

    def choose(self, outputs: Tensor, avail: Tensor) -> Tensor:
        return self.distribution.sample(outputs, avail, self.rng)


class PPO(Algorithm):
    """MAPPO with a `MAPPOConfig`, and IPPO without."""

    config: PPOConfig

    def __init__(self, config: PPOConfig, task: Task, device: torch.device) -> None:
        super().__init__(config, replace(task, codec=None), device)  # rollouts hold their frames
        spec, actions = task.spec, task.spec.actions
        self.policy = Policy(initialised(AgentNetwork(config, spec), POLICY_GAIN)).to(device)
        self.distribution: Choices | ClippedGaussian = (
            ClippedGaussian(actions, config.initial_std).to(device)
            if actions.n_continuous
            else Choices(actions)
        )
        sees: CriticInput = config.critic_input if isinstance(config, MAPPOConfig) else "obs"
        self.critic = Critic(config.critic_network(), spec, sees)
        initialised(self.critic.network, 1.0).to(device)
        self.scale = ReturnScale().to(device)
        acting = [*self.policy.parameters(), *self.distribution.parameters()]
        self.actor_optimiser, self.critic_optimiser = (
            Optimiser(parameters, eps=ADAM_EPS, clip=config.grad_clip)
            for parameters in (acting, self.critic.parameters())
        )

    def explorer(self, progress: Progress, rng: np.random.Generator) -> Actor:
        return Sampler(self.policy, self.distribution, rng)

    def learn(
        self, episodes: Episodes, progress: Progress, rng: np.random.Generator
    ) -> dict[str, float]:
        minibatches = self.prepare(episodes)
        # `standardise` changes the policy after the first rollout, which is then off-policy.
        warmup = max(self.config.critic_warmup, 1 if self.config.standardise else 0)
        warming_up = bool(self.scale.count < warmup)  # it counts rollouts
        self.scale.update(torch.cat([part.returns for part in minibatches]))
        return mean_metrics(
            self.update(minibatches[index], progress, warming_up)
            for _ in range(self.config.epochs)
            for index in rng.permutation(len(minibatches))
        )

    @torch.no_grad()
    def prepare(self, episodes: Episodes) -> list[Minibatch]:
        """Split a rollout that the current policy played, and standardise its advantages.

        Its episodes are independent, so one split serves every epoch and is laid out only once.
        """
        episodes = self.with_endings(episodes)
        shares = np.array_split(range(len(episodes)), min(self.config.minibatches, len(episodes)))
        minibatches = [self._assess(episodes.select(slice(s[0], s[-1] + 1))) for s in shares]
        advantages = torch.cat([part.advantage for part in minibatches])
        if len(advantages):
            std, mean = torch.std_mean(advantages, correction=0)
            for part in minibatches:
                part.advantage = (part.advantage - mean) / (std + 1e-5 * self.scale.std)
        return minibatches

    def update(
        self, part: Minibatch, progress: Progress, critic_only: bool = False
    ) -> dict[str, Tensor]:
        """Take one gradient step with the critic, and one with the actors."""
        config, share = self.config, self.lr_share(progress)
        loss = self.value_loss(part)
        norm = self.critic_optimiser.step(loss, (config.critic_lr or config.lr) * share)
        metrics = {"value_loss": loss.detach(), "critic_grad_norm": norm}
        if len(part.decisions) and not critic_only:
            loss, figures = self.policy_loss(part)
            norm = self.actor_optimiser.step(loss, config.lr * share)
            if isinstance(self.distribution, ClippedGaussian):
                self.distribution.keep_in_range()
            metrics |= {"policy_loss": loss.detach(), "grad_norm": norm, **figures}
        return metrics

    def policy_loss(self, part: Minibatch) -> tuple[Tensor, dict[str, Tensor]]:
        """Return the actors' loss, and figures on how far they have moved."""
        config = self.config
        log_prob, entropies = self.log_probs(part.batch, part.decisions)
        log_ratio, entropy = log_prob - part.log_prob, entropies.mean()
        ratio = log_ratio.exp()
        gain = clipped_surrogate(ratio, part.advantage, config.clip).mean()
        with torch.no_grad():
            figures = {
                "entropy": entropy.detach(),
                "kl": (ratio - 1 - log_ratio).mean(),
                "clipped_share": ((ratio - 1).abs() > config.clip).float().mean(),
            }
        return -gain - config.entropy_weight * entropy, figures

    def value_loss(self, part: Minibatch) -> Tensor:
        value = self.critic(part.view)[part.batch.step_rows()]
        target = self.scale.normalise(part.returns)
        return value_errors(value, part.value, target, self.config.value_clip).mean()

    def log_probs(self, batch: Batch, decisions: Tensor) -> tuple[Tensor, Tensor]:
        """Return the log-probability [R] of each decision's action, and the entropy [R]."""
        columns = (self.policy.network(batch, skip_dead=True), batch.avail, batch.actions)
        return self.distribution(*(c.flatten(0, 1).index_select(0, decisions) for c in columns))

    def adopt(self, policy: Policy) -> None:
        if self.spec.actions.n_continuous and policy.squash != self.policy.squash:
            raise UserError(
                "This policy clips its outputs, and PPO would pass them through tanh. "
                "Start from a policy of mappo, ippo, maddpg, matd3 or masac."
            )
        # A MASAC head has further rows, for its own noise, that greedy play never reads.
        weights = {
            name: values[: self.spec.n_actions] if ".head." in name else values
            for name, values in policy.state_dict().items()
        }
        self.policy.load_state_dict(weights)

    def parts(self) -> dict[str, Any]:
        names = ("policy", "distribution", "critic", "scale", "actor_optimiser", "critic_optimiser")
        return {name: getattr(self, name) for name in names}

    def _assess(self, episodes: Episodes) -> Minibatch:
        batch = Batch.from_episodes(episodes, self.task, self.device)
        view = self.critic.view(batch)
        normalised = self.critic(view)
        values = self.scale.denormalise(normalised)
        advantage = gae(values, batch, self.config.gamma, self.config.gae_lambda)
        steps, decisions = batch.step_rows(), batch.decision_rows()
        return Minibatch(
            batch=batch,
            view=view,
            decisions=decisions,
            log_prob=self.log_probs(batch, decisions)[0],
            advantage=advantage.expand_as(batch.alive).flatten()[decisions],
            value=normalised[steps],
            returns=(values + advantage)[steps],
        )


def initialised(network: AgentNetwork, output_gain: float) -> AgentNetwork:
    """Give the network orthogonal weights and zero biases."""
    for tower in network.towers:
        for name, parameter in tower.named_parameters():
            if parameter.ndim > 1:
                layer = name.split(".")[0]
                gains = {"head": output_gain, "target_weights": output_gain, "gru": 1.0}
                nn.init.orthogonal_(parameter, gains.get(layer, math.sqrt(2)))
            elif "bias" in name:
                nn.init.zeros_(parameter)
    return network
