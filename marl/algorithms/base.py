"""What the Runner asks of an algorithm, and how an algorithm is offered by name."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from marl.common.spec import ActionKind, EnvSpec, Task
from marl.data.episodes import Episodes
from marl.data.replay import Replay
from marl.networks.agent import NetworkConfig
from marl.networks.policy import Actor, Policy
from marl.networks.scaling import Standardiser


class AlgorithmConfig(NetworkConfig):
    gamma: float = Field(0.99, ge=0, le=1, description="Discount.")
    lr: float = Field(5e-4, gt=0, description="Learning rate.")
    lr_final_share: float = Field(
        1.0, ge=0, le=1, description="The rate falls linearly to this share over schedule_steps."
    )
    grad_clip: float | None = Field(10.0, gt=0, description="Largest gradient norm; null for any.")
    bootstrap_timeouts: bool = Field(
        True, description="Value what lies beyond a time limit. False treats it as an ending."
    )


@dataclass(frozen=True)
class Progress:
    """How far the run had come before the current rollout."""

    steps: int = 0
    episodes: int = 0
    schedule_steps: int = 1
    """The length of decay schedules. It stays as it was when a run is extended."""

    @property
    def share(self) -> float:
        """The share of the schedule that has passed, at most 1."""
        return min(1.0, self.steps / self.schedule_steps)


def linear(start: float, end: float, share: float) -> float:
    """Go from `start` to `end` as `share` goes from 0 to 1, and stay there."""
    return end if share >= 1 else start + (end - start) * share


def mean_metrics(updates: Iterable[Mapping[str, Tensor]]) -> dict[str, float]:
    """Average each metric over the updates that report it, waiting for the device only now."""
    series: dict[str, list[Tensor]] = {}
    for update in updates:
        for name, value in update.items():
            series.setdefault(name, []).append(value.detach())
    return {name: torch.stack(values).mean().item() for name, values in series.items()}


class Algorithm(ABC):
    """Owns its networks, replay and update schedule.

    It keeps no random generator. Each call gets one that depends only on the run's seed and
    the rollout's number, and torch's global generator is seeded likewise before construction
    and before each call. All other state must be reachable through `parts`.
    """

    policy: Policy
    replay: Replay | None = None
    """Saved apart from `state_dict`, so that a checkpoint writes only the new episodes."""
    versions: Mapping[str, str] = MappingProxyType({})
    """Versions of any outside code that the algorithm uses, recorded with each run."""

    def __init__(self, config: AlgorithmConfig, task: Task, device: torch.device) -> None:
        self.config, self.task, self.spec, self.device = config, task, task.spec, device

    @property
    def revisions(self) -> dict[str, str]:
        """The latest fix that changed what these settings learn. Such runs are never pooled."""
        return {"learner": "1"}

    @abstractmethod
    def explorer(self, progress: Progress, rng: np.random.Generator) -> Actor:
        """Return the actor for one rollout. Playing it must not change the algorithm."""

    @abstractmethod
    def learn(
        self, episodes: Episodes, progress: Progress, rng: np.random.Generator
    ) -> dict[str, float]:
        """Learn from a rollout and return figures to log. A non-finite one stops the run."""

    @abstractmethod
    def parts(self) -> dict[str, Any]:
        """Name every network, optimiser and counter: objects with the two state_dict methods."""

    def calibrate(self, episodes: Episodes) -> None:
        """Before learning from a rollout, fit any `Standardiser` that has not been fitted."""
        for part in self.parts().values() if self.config.standardise else ():
            for module in part.modules() if isinstance(part, torch.nn.Module) else ():
                if isinstance(module, Standardiser):
                    module.fit_once(episodes)

    def diagnose(self, episodes: Episodes) -> dict[str, float]:
        """Return figures to log about evaluation episodes, without changing anything."""
        return {}

    def adopt(self, policy: Policy) -> None:
        """Start from the weights of a policy with the same network."""
        self.policy.load_state_dict(policy.state_dict())

    def replay_bytes(self, steps: int) -> int:
        """The most memory that replay can need in a run of `steps` steps."""
        return 0

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self.parts().items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for name, part in self.parts().items():
            part.load_state_dict(state[name])

    def lr_share(self, progress: Progress) -> float:
        """What the learning rates are multiplied by now."""
        return linear(1.0, self.config.lr_final_share, progress.share)

    def with_endings(self, episodes: Episodes) -> Episodes:
        """Apply `bootstrap_timeouts`."""
        if self.config.bootstrap_timeouts:
            return episodes
        ended = episodes.terminated | episodes.truncated
        return replace(episodes, terminated=ended, truncated=np.zeros_like(ended))


Preset = Callable[[EnvSpec], Mapping[str, Any]]
"""A rule from the task to settings, the Runner's included (`steps`, `n_envs`, ...)."""


@dataclass(frozen=True)
class Recipe:
    """An algorithm as `--alg` names it."""

    summary: str
    config: type[AlgorithmConfig]
    build: Callable[[Any, Task, torch.device], Algorithm]
    presets: Mapping[str, Preset]
    """Must hold the environments' defaults: `fast`, `general` and `sample_efficient`."""
    action_kinds: tuple[ActionKind, ...] = ("discrete",)
    fine_tuning: Mapping[str, Any] = field(default_factory=dict)
    """Replaces the preset's values when training starts from an existing policy."""
