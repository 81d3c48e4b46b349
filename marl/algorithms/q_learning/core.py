"""The Q-learning core: agents, an optional mixer, and one temporal-difference loss."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from marl.algorithms.base import Progress, linear
from marl.algorithms.off_policy import OffPolicy, OffPolicyConfig
from marl.algorithms.q_learning.exploration import EpsilonGreedy
from marl.common.spec import EnvSpec, Task
from marl.data.batch import Batch, following
from marl.data.episodes import Episodes
from marl.networks.agent import AgentNetwork
from marl.networks.mixers.base import MixerContext
from marl.networks.policy import Actor, Policy
from marl.networks.scaling import Standardiser
from marl.rl.choices import chosen, masked
from marl.rl.optimiser import Optimiser, make_target, update_target
from marl.rl.returns import discounted_returns, lambda_returns

MixerClass = Callable[[Any, EnvSpec], nn.Module]


class QConfig(OffPolicyConfig):
    optimiser: Literal["adam", "rmsprop"] = Field("adam", description="The optimiser.")
    optimiser_eps: float = Field(1e-8, gt=0, description="Added to the optimiser's denominator.")
    loss_scale: float = Field(1.0, gt=0, description="Multiplies the loss, before clipping.")
    double_q: bool = Field(True, description="Choose next actions with the online network.")
    td_lambda: float = Field(0.0, ge=0, le=1, description="0 gives one-step targets.")
    target_period: int = Field(200, gt=0, description="Updates between moves of the target.")
    target_tau: float = Field(1.0, gt=0, le=1, description="How far it moves; 1 is a hard copy.")
    epsilon_start: float = Field(1.0, ge=0, le=1, description="First chance of a random action.")
    epsilon_end: float = Field(0.05, ge=0, le=1, description="Last chance of a random action.")
    epsilon_anneal: int = Field(50_000, gt=0, description="Length of the fall between them.")
    epsilon_unit: Literal["steps", "episodes"] = Field("steps", description="Unit of that length.")
    policy_tau: float = Field(
        1.0,
        gt=0,
        le=1,
        description="Evaluate and save a running average of the agents' weights, moved this far "
        "after each update; 1 means the latest weights.",
    )
    head_gain: float = Field(1.0, gt=0, description="Scales the utility layer's first weights.")
    skip_dead: bool = Field(
        False, description="Give dead agents a utility of zero, and spend no time on them."
    )


class QLearner(OffPolicy):
    """IQL without a mixer, and value decomposition with one. Variants override `loss`."""

    config: QConfig

    def __init__(
        self, config: QConfig, task: Task, device: torch.device, mixer: MixerClass | None = None
    ) -> None:
        super().__init__(config, task, device)
        self.mixer_class = mixer
        self.online = nn.ModuleDict(self.build_networks()).to(device)
        if config.standardise:
            self.online["state"] = Standardiser("state", self.spec.state_dim).to(device)
        agents = self.online["agents"]
        assert isinstance(agents, AgentNetwork)
        agents.scale_outputs(config.head_gain)
        self.target = make_target(self.online).eval()
        self.latest = Policy(agents)
        self.policy = self.latest if config.policy_tau == 1 else make_target(self.latest)
        trained = [p for p in self.online.parameters() if p.requires_grad]
        self.optimiser = Optimiser(
            trained, config.optimiser, config.optimiser_eps, config.grad_clip
        )

    def build_networks(self) -> dict[str, nn.Module]:
        """All that is optimised, copied to the target and checkpointed."""
        networks: dict[str, nn.Module] = {"agents": AgentNetwork(self.config, self.spec)}
        if self.mixer_class is not None:
            networks["mixer"] = self.mixer_class(vars(self.config)["mixer"], self.spec)
        return networks

    def loss(self, batch: Batch) -> Tensor:
        """The mean squared TD(lambda) error, plus the mixer's own penalty."""
        q = self.online["agents"](batch, self.config.skip_dead)  # [F, N, A]
        with torch.no_grad():
            target_q = self.target["agents"](batch, self.config.skip_dead)
            best = self.greedy(q if self.config.double_q else target_q, batch)
            returns = self.td_targets(self.mix(self.target, target_q, best, batch), batch)
        value = self.mix(self.online, q, batch.actions, batch)
        return batch.mean((value - returns).square()) + self.penalty(q, batch)

    def update(self, batch: Batch, progress: Progress) -> dict[str, Tensor]:
        loss = self.config.loss_scale * self.loss(batch)
        norm = self.optimiser.step(loss, self.config.lr * self.lr_share(progress))
        if self.tally.updates % self.config.target_period == 0:
            update_target(self.target, self.online, self.config.target_tau)
        if self.policy is not self.latest:
            update_target(self.policy, self.latest, self.config.policy_tau)
        return {"loss": loss.detach(), "grad_norm": norm}

    def state(self, batch: Batch) -> Tensor:
        """The state [F, S] as mixers see it."""
        return self.online["state"](batch.state) if self.config.standardise else batch.state

    def greedy(self, q: Tensor, batch: Batch) -> Tensor:
        """Each agent's best available action, [F, N]."""
        return masked(q.detach(), batch.avail).argmax(dim=-1)

    def mix(self, networks: nn.ModuleDict, q: Tensor, actions: Tensor, batch: Batch) -> Tensor:
        """Value `actions` [F, N] under utilities q: the team's [F], or each agent's in IQL."""
        if "mixer" not in networks:
            return chosen(q, actions)
        return networks["mixer"](chosen(q, actions)[None], self.context(q, actions, batch))[0]

    def context(
        self, q: Tensor, actions: Tensor, batch: Batch, rows: Tensor | slice = slice(None)
    ) -> MixerContext:
        """Present the batch's frames to a mixer as one long episode, [1, F, ...]."""
        greedy_q = masked(q, batch.avail).amax(dim=-1)
        agents: Any = self.online["agents"]
        obs = agents.scaling(batch.obs) if agents.scaling else batch.obs
        fields = (self.state(batch), actions, greedy_q, obs, batch.alive)
        return MixerContext(*(field[rows][None] for field in fields))

    def penalty(self, q: Tensor, batch: Batch) -> Tensor | float:
        """The online mixer's regulariser, over the frames from which a step was taken."""
        if "mixer" not in self.online or not hasattr(self.online["mixer"], "penalty"):
            return 0.0
        mixer: Any = self.online["mixer"]
        return mixer.penalty(self.context(q, batch.actions, batch, batch.step_rows()))

    def td_targets(self, values: Tensor, batch: Batch) -> Tensor:
        """Return TD(lambda) targets, given each frame's bootstrap value: [F] or [F, N]."""
        reward, discount, continues = (
            column[:, None] if values.ndim == 2 else column
            for column in (batch.reward, batch.discount(self.config.gamma), batch.continues)
        )
        lam = self.config.td_lambda
        return lambda_returns(reward, discount, following(values), continues, lam, batch.longest)

    def joint_value(self, batch: Batch, actions: Tensor | None = None) -> Tensor:
        """The learned team value [F] of `actions` [F, N], by default the greedy ones.

        It is in the task's own units. For IQL it is the mean of the agents' estimates.
        """
        q = self.online["agents"](batch, self.config.skip_dead)
        value = self.mix(
            self.online, q, self.greedy(q, batch) if actions is None else actions, batch
        )
        return (value.mean(dim=1) if value.ndim == 2 else value) / self.reward_factor

    @torch.no_grad()
    def diagnose(self, episodes: Episodes) -> dict[str, float]:
        """The greedy value at the first state, beside the discounted return then earned."""
        batch = Batch.from_episodes(episodes.beginnings(), self.task, self.device)
        self.online.eval()
        estimate = self.joint_value(batch)[batch.first].mean().item()
        self.online.train()
        earned = discounted_returns(episodes.reward, episodes.valid, self.config.gamma)[:, 0]
        return {"value_estimate": estimate, "value_earned": float(earned.mean())}

    def epsilon(self, progress: Progress) -> float:
        config = self.config
        elapsed = progress.steps if config.epsilon_unit == "steps" else progress.episodes
        return linear(config.epsilon_start, config.epsilon_end, elapsed / config.epsilon_anneal)

    def explorer(self, progress: Progress, rng: np.random.Generator) -> Actor:
        return EpsilonGreedy(self.latest, self.epsilon(progress), rng)

    def learn(
        self, episodes: Episodes, progress: Progress, rng: np.random.Generator
    ) -> dict[str, float]:
        return super().learn(episodes, progress, rng) | {"epsilon": self.epsilon(progress)}

    def adopt(self, policy: Policy) -> None:
        super().adopt(policy)
        self.latest.load_state_dict(policy.state_dict())
        update_target(self.target, self.online)

    def parts(self) -> dict[str, Any]:
        networks = {"online": self.online, "target": self.target, "optimiser": self.optimiser}
        return super().parts() | networks | {"policy": self.policy}
