"""PPO (Schulman et al., 2017) for a team: MAPPO (Yu et al., 2022) and IPPO (de Witt et al., 2020).

Unlike theirs, a rollout is a number of whole episodes, and minibatches never cut one.

One update:

- Play `n_envs` episodes, drawing each action from the policy. With `standardise`, the first rollout
  fixes the input scaling, and trains only the critic.
- Compute advantages by GAE, and standardise them over the living agents. Dead agents stay out of
  the policy loss; the critic still values the team's return after their death.
- Split the episodes into `minibatches` groups, and take a step on each, `epochs` times. The agents
  maximise the clipped surrogate plus the entropy bonus. The critic minimises a Huber loss
  (threshold 10) on returns normalised by their running mean and deviation. A return counts towards
  those with at most ten times the usual size, so one wild episode cannot swamp them.

A continuous action is clip(tanh(output) + noise, -1, 1). The noise is Gaussian, with one learned
deviation per dimension, shared by all agents and kept between 0.01 and 2.

metrics.csv gains `policy_loss` (with the entropy bonus), `value_loss` (in normalised units), `kl`
and `clipped_share` (both against the policy that played), and `entropy`, in nats per living agent.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import ClassVar, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from marl.algorithms.base import Algorithm, AlgorithmConfig, mean_metrics, summed
from marl.algorithms.captured import Figures
from marl.algorithms.ppo.critic import Critic, CriticInput, ReturnScale
from marl.algorithms.ppo.decisions import Decisions
from marl.algorithms.ppo.presets import FINE_TUNING, PRESETS
from marl.common.errors import UserError
from marl.common.spec import Task
from marl.data.batch import Batch
from marl.data.episodes import Episodes
from marl.networks.actors import Choose
from marl.networks.agent import AgentNetwork, sharing_unrolls
from marl.networks.config import NetworkConfig
from marl.networks.policy import Policy
from marl.rl.distributions import STD_RANGE, Distribution, distribution_for
from marl.rl.losses import clipped_surrogate, gae, value_errors
from marl.rl.optimiser import Kind, Optimiser, gradients_for

ADAM_EPS = 1e-5
COLUMNS = {"value": "value_loss", "policy": "policy_loss"}


class PPOConfig(AlgorithmConfig):
    """The settings of `PPO`."""

    shared_with_critic: ClassVar[tuple[str, ...]] = ("layer_norm", "sharing")
    """The built-in agent's settings that still mean something beside another agent."""
    epochs: int = Field(15, gt=0, le=1000, description="Passes over each rollout.")
    minibatches: int = Field(
        1, gt=0, description="Gradient steps in a pass; each takes at least one whole episode."
    )
    clip: float = Field(0.2, gt=0, lt=1, description="How far a probability ratio gains from 1.")
    gae_lambda: float = Field(0.95, ge=0, le=1, description="0 gives one-step advantages.")
    entropy_weight: float = Field(0.01, ge=0, description="Weight of the entropy bonus.")
    policy_gain: float = Field(
        0.01, gt=0, description="Scales the first output weights; small is nearly uniform."
    )
    initial_std: float = Field(
        1.0, ge=STD_RANGE[0], le=STD_RANGE[1], description="First noise on continuous actions."
    )
    optimiser: Kind = Field("adam", description="The optimiser.")
    weight_decay: float = Field(0.0, ge=0, le=10, description="Shrinks matrices, as AdamW does.")
    critic_lr: float | None = Field(None, gt=0, description="The critic's rate; null for lr.")
    critic_hidden: int = Field(64, gt=0, le=4096, description="Width of the critic.")
    critic_layers: int = Field(2, gt=0, le=16, description="Feed-forward layers of the critic.")
    critic_recurrent: bool = Field(False, description="Give the critic a GRU.")
    critic_input: CriticInput = Field(
        "state",
        description="One value of the state, or one per agent from the state and its observation, "
        "or from its observation alone.",
    )
    critic_warmup: int = Field(0, ge=0, description="First rollouts that train only the critic.")
    value_clip: float | None = Field(
        0.2, gt=0, description="How far a normalised value gains by moving; null for any distance."
    )

    def critic_network(self) -> NetworkConfig:
        return NetworkConfig(
            agent=None,
            hidden=self.critic_hidden,
            layers=self.critic_layers,
            recurrent=self.critic_recurrent,
            layer_norm=self.layer_norm,
            standardise=self.standardise,
            dueling=False,
            sharing=self.sharing,
            previous_action=False,
            teammate_actions=False,
            agent_id=True,
            score_targets=False,
            sort_units=False,
        )


class IPPOConfig(PPOConfig):
    critic_input: ClassVar[Literal["obs"]] = "obs"  # type: ignore[misc]


class PPO(Algorithm):
    """Minibatches carry in `extra` what the networks that played them made of them.

    That is "log_prob" and "advantage", both [F, N], and for the critic's K values "value",
    normalised, and "returns", in the reward's units, both [F, K].

    Its `losses` are `value` and `policy`, logged as `value_loss` and `policy_loss`. Change the
    critic with `build_critic` and `values`; `critic_input=obs` gives IPPO. Change the order of
    steps with `improve`, which yields a `run_step(update, batch)` for each of `passes`. Change the
    objective with `policy_loss`, from `decisions`: its `log_ratio`, `advantage`, `entropy`,
    `kl_from(old)`, `mean(x)` and `spread(x)` to [F, N].
    """

    config: PPOConfig
    presets = PRESETS
    action_kinds = ("discrete", "multi_discrete", "continuous", "parameterised")
    fine_tuning = FINE_TUNING
    capturable = True
    allows_autoregressive = True
    skips_dead: ClassVar[bool] = True
    """Whether the outputs and features of dead agents are zero, and may cost nothing."""
    own_noise: ClassVar[bool] = False
    """Whether each agent learns its own deviations for continuous actions."""

    def __init__(self, config: PPOConfig, task: Task, device: torch.device) -> None:
        if task.spec.actions.kind == "parameterised":
            self.squash = "choose"
        super().__init__(config, task, device)
        self.distribution: Distribution = self.online["distribution"]
        self.critic: nn.Module = self.online["critic"]
        self.scale = ReturnScale().to(device)
        self.actor_optimiser, self.critic_optimiser = (
            Optimiser(
                self.trained(*names),
                config.optimiser,
                ADAM_EPS,
                config.grad_clip,
                config.weight_decay,
            )
            for names in (("agents", "distribution"), ("critic",))
        )
        self.other_optimiser = self.optimiser_of_others("agents", "distribution", "critic")
        self._critic_only = False

    def build_networks(self) -> dict[str, nn.Module]:
        config, spec = self.config, self.spec
        agents = initialised(self.build_agents(), config.policy_gain)
        sets = spec.n_agents if self.own_noise else 0
        distribution = distribution_for(spec.actions, config.initial_std, sets)
        return {"agents": agents, "distribution": distribution, "critic": self.build_critic(agents)}

    def build_critic(self, agents: AgentNetwork) -> nn.Module:
        """What `values` calls."""
        critic = Critic(self.config.critic_network(), self.spec, self.config.critic_input)
        initialised(critic.network, 1.0)
        return critic

    def values(self, batch: Batch) -> Tensor:
        """Normalised values [F, K]: one for the team, or one for each agent."""
        return self.critic(batch)

    def outputs(self, batch: Batch) -> Tensor:
        """The agents' logits or action means, [F, N, A]."""
        return self.online["agents"](batch, self.skips_dead)

    def features(self, batch: Batch) -> Tensor:
        """The features [F, N, H] that they come from."""
        return self.online["agents"].with_features(batch, self.skips_dead)[1]

    def explore(self, outputs: Tensor, avail: Tensor) -> Tensor:
        return self.distribution.sample(outputs, avail)

    def exploration(self) -> Choose:
        return self.explore if self.on_device else partial(self.distribution.sample, rng=self.rng)

    def learn(self, episodes: Episodes) -> dict[str, float]:
        minibatches = self.prepare(episodes)
        # `standardise` changes the policy after the first rollout, which is then off-policy.
        warmup = max(self.config.critic_warmup, 1 if self.config.standardise else 0)
        warming_up = bool(self.scale.count < warmup)  # it counts rollouts
        self.scale.follow(minibatches, [batch.extra["returns"] for batch in minibatches])
        return mean_metrics(self.improve(minibatches, warming_up))

    def improve(self, minibatches: list[Batch], critic_only: bool) -> Iterator[Figures]:
        """Take all of a rollout's steps, and yield the figures of each."""
        idle = {id(batch) for batch in minibatches if not len(batch.decision_rows())}
        for batch in self.passes(minibatches):
            yield self.run_step(self.update, batch, critic_only or id(batch) in idle)

    def passes(self, minibatches: list[Batch]) -> Iterator[Batch]:
        """Each minibatch `epochs` times, in a new order for each pass."""
        for _ in range(self.config.epochs):
            yield from (minibatches[index] for index in self.rng.permutation(len(minibatches)))

    @torch.no_grad()
    def prepare(self, episodes: Episodes) -> list[Batch]:
        """Split a rollout that the current policy played, and standardise its advantages.

        Its episodes are independent, so one split serves every epoch and is laid out only once.
        """
        shares = np.array_split(range(len(episodes)), min(self.config.minibatches, len(episodes)))
        minibatches = [self._assessed(episodes.select(slice(s[0], s[-1] + 1))) for s in shares]
        decided = torch.cat(
            [b.extra["advantage"].flatten()[b.decision_rows()] for b in minibatches]
        )
        if len(decided):
            std, mean = torch.std_mean(decided, correction=0)
            for extra in (batch.extra for batch in minibatches):
                extra["advantage"] = (extra["advantage"] - mean) / (std + 1e-5 * self.scale.std)
        return minibatches

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        losses = {"value": self.value_loss(batch)}
        return losses if self._critic_only else losses | {"policy": self.policy_loss(batch)}

    def update(self, batch: Batch, critic_only: bool = False) -> dict[str, Tensor]:
        """Take one gradient step with the critic, and one with the actors."""
        config, self._critic_only = self.config, critic_only
        with sharing_unrolls(batch):
            losses = self.losses(batch)
        moving = {"critic_grad_norm": (self.critic_optimiser, config.critic_lr or config.lr)}
        if self.other_optimiser:
            moving["other_grad_norm"] = (self.other_optimiser, config.lr)
        if not critic_only:
            moving["grad_norm"] = (self.actor_optimiser, config.lr)
        gradients = gradients_for(summed(losses), *(each for each, _ in moving.values()))
        figures = {COLUMNS.get(name, f"loss_{name}"): loss for name, loss in losses.items()}
        for (name, (optimiser, lr)), own in zip(moving.items(), gradients, strict=True):
            figures[name] = optimiser.apply(own, self.scheduled(lr))
        self.distribution.keep_in_range()
        return figures

    def policy_loss(self, batch: Batch, agent: int | None = None) -> Tensor:
        """-L_CLIP, less the entropy bonus, over the steps of living agents, or of that one."""
        config, now = self.config, self.decisions(batch, agent)
        log_ratio, entropy = now.log_ratio, now.mean(now.entropy)
        ratio = log_ratio.exp()
        gain = now.mean(clipped_surrogate(ratio, now.advantage, config.clip))
        with torch.no_grad():
            self.log("entropy", entropy)
            self.log("kl", now.mean(ratio - 1 - log_ratio))
            self.log("clipped_share", now.mean(((ratio - 1).abs() > config.clip).float()))
        return -gain - config.entropy_weight * entropy

    def value_loss(self, batch: Batch) -> Tensor:
        rows = batch.steps()
        value, before, returns = map(
            rows.pick, (self.values(batch), batch.extra["value"], batch.extra["returns"])
        )
        target = self.scale.normalise(returns)
        return rows.mean(value_errors(value, before, target, self.config.value_clip))

    def decisions(self, batch: Batch, agent: int | None = None) -> Decisions:
        """The steps of living agents, or of that one, under the current weights."""
        if agent is None:
            return Decisions.of(batch, self.distribution, self.outputs(batch), None)
        outputs = self.online["agents"].outputs_of(batch, agent)
        return Decisions.of(batch, self.distribution, outputs, agent)

    def actor_parameters(self, agent: int | None = None) -> dict[str, Tensor]:
        """By name, the weights that the team's policy learns, or that agent's."""
        named = self.trained("agents", "distribution")
        if agent is None:
            return named
        parts = (self.online["agents"], self.distribution)
        own = {id(weight) for part in parts for weight in part.parameters_of(agent)}
        return {name: weight for name, weight in named.items() if id(weight) in own}

    def adopt(self, policy: Policy) -> None:
        if self.spec.actions.n_continuous and policy.squash != self.policy.squash:
            raise UserError(
                "This policy clips its outputs, and PPO would pass them through tanh. "
                "Start from a policy of mappo, ippo, maddpg, matd3 or masac."
            )
        weights = policy.network.state_dict()
        if policy.network.standard:
            # A MASAC head has further rows, for its own noise, that greedy play never reads.
            weights |= {k: v[: self.spec.n_actions] for k, v in weights.items() if ".head." in k}
            if self.config.sharing == "none":
                weights = _unshared(weights, policy.network.standard.groups)
        elif policy.network.n_outputs != self.spec.n_actions:
            raise UserError("This policy's agent also gives its own noise. Continue it with masac.")
        self.load_agents(weights)

    @property
    def revisions(self) -> dict[str, str]:
        return {"learner": "2"}

    def _assessed(self, episodes: Episodes) -> Batch:
        batch, config = self.batch(episodes), self.config
        normalised = self.values(batch)
        values = self.scale.denormalise(normalised)
        reward = self.agent_rewards(batch) if self.spec.own_rewards else self.rewards(batch)
        advantage = gae(batch, reward, values, config.gamma, config.gae_lambda)
        with self.online["agents"].playing():
            played = self.decisions(batch)
        batch.extra |= {
            "log_prob": played.spread(played.log_prob),
            "advantage": advantage.expand_as(batch.alive),
            "value": normalised,
            "returns": values + advantage,
        }
        return batch


def _unshared(weights: dict[str, Tensor], groups: list[list[int]]) -> dict[str, Tensor]:
    """Give each agent a copy of its group's tower."""
    copies = {name: value for name, value in weights.items() if ".towers." not in name}
    for tower, agents in enumerate(groups):
        own = f".towers.{tower}."
        for name in (name for name in weights if own in name):
            copies |= {name.replace(own, f".towers.{agent}."): weights[name] for agent in agents}
    return copies


def initialised(network: AgentNetwork, output_gain: float) -> AgentNetwork:
    """Give the built-in agent orthogonal weights and zero biases. Another keeps its own."""
    for tower in network.standard.towers if network.standard else ():
        for name, parameter in tower.named_parameters():
            if parameter.ndim > 1:
                layer = name.split(".")[0]
                gains = {"head": output_gain, "target_weights": output_gain, "gru": 1.0}
                nn.init.orthogonal_(parameter, gains.get(layer, math.sqrt(2)))
            elif "bias" in name:
                nn.init.zeros_(parameter)
    return network
