"""The one interface through which every environment is played."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from marl.common.errors import UserError
from marl.common.spec import Codec, EnvSpec, Goals, Potential, Step, Task

Rule = Callable[[Any, Any], Any]
"""Gives an agent's action for (agent, observation), all in the task's own terms."""


class ResidentEnv(ABC):
    """A task that is played on one torch device. It is also the `Codec` of its snapshots there.

    Its `Step` holds tensors, which stay at the same addresses until the next reset, and only
    `check` waits for the device.
    """

    spec: EnvSpec
    snapshot_bytes: int

    @abstractmethod
    def reset(self, seeds: np.ndarray) -> Step:
        """As `BatchedEnv.reset`."""

    @abstractmethod
    def step(self, actions: Any, active: Any) -> Step:
        """As `BatchedEnv.step`, on tensors."""

    @abstractmethod
    def check(self) -> None:
        """Raise a UserError if any step since the reset was given an action that it refused."""

    @abstractmethod
    def decode(self, snapshots: Any) -> tuple[Any, ...]:
        """As `Codec.decode`, on tensors."""


class BatchedEnv(ABC):
    """Many copies of one task. An episode depends only on its seed and actions.

    Nothing resets by itself, and no state outlives an episode, so checkpoints hold none.
    """

    spec: EnvSpec
    options: Mapping[str, Any] = MappingProxyType({})
    """Every `env.` option, defaults included, as plain data that rebuilds this environment."""
    without_default: frozenset[str] = frozenset()
    """Options that are known to have no value unless they are given."""
    versions: Mapping[str, str] = MappingProxyType({})
    """Versions of whatever defines the task's behaviour, recorded with each run."""
    revisions: Mapping[str, str] = MappingProxyType({})
    """Of the task's own rules or code. Results under different revisions are never pooled."""
    notes: tuple[str, ...] = ()
    """Choices made on the user's behalf, shown when a run starts."""
    interface: dict[str, Any] | None = None
    """For an outside task: the plain data from which `outside.layout.Layout` translates."""
    default_preset: str = "fast"
    evaluation: Mapping[str, int] = MappingProxyType({})
    """Where episodes are long: how often and how many to evaluate, in place of that preset's."""
    max_batch: int | None = None
    """The most seeds that `reset` takes at once, where copies are expensive."""
    has_resident: bool = False
    """Whether `resident` can play the task on a torch device."""
    codec: Codec | None = None
    goals: Goals | None = None
    potential: Potential | None = None

    @abstractmethod
    def reset(self, seeds: np.ndarray) -> Step:
        """Start one episode per seed, int64 [B] in [0, 2**31). B may differ between calls."""

    @abstractmethod
    def step(self, actions: np.ndarray, active: np.ndarray) -> Step:
        """Apply actions [B, N, ...] where `active` [B] is true, and leave the rest untouched."""

    def resident(self, device: str) -> ResidentEnv:
        """Return the same task on a torch device."""
        raise NotImplementedError

    def render(self, index: int) -> np.ndarray:
        """Draw copy `index` as it is now: uint8 [height, width, 3]."""
        raise UserError("This environment cannot draw itself.")

    def scene(self, index: int) -> dict[str, Any] | None:
        """What `render` shows, as plain data that `draw` takes whatever becomes of the rules."""
        return None

    def draw(self, scene: Mapping[str, Any]) -> np.ndarray:
        """Draw a stored scene, as `render` drew it."""
        raise UserError("This environment cannot draw a stored scene.")

    def prepare_rendering(self) -> None:  # noqa: B027
        """Called before the first `reset` when `render` will be used."""

    def use_heuristic(self) -> None:
        """Before the first `reset`: let the task's own script play, whatever is submitted."""
        raise UserError("This environment has no built-in heuristic. Try the policy 'random'.")

    def use_rule(self, rule: Rule) -> None:
        """The same for a user's rule, in any environment that has an `interface`."""
        raise NotImplementedError

    def keep_files_in(self, folder: Path) -> None:  # noqa: B027
        """Name the folder for anything that the environment saves, such as replays."""

    def close(self) -> None:  # noqa: B027
        """Release processes and files. Safe to call twice."""

    @property
    def task(self) -> Task:
        return Task(self.spec, self.codec, self.goals, potential=self.potential)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
