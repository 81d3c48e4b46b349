"""What an environment tells the rest of the library about itself.

Axes throughout the package: B episodes or environments, T steps, N agents, O observation
features, S state features, A action slots (`ActionSpec.width`) and G goal features.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, Protocol

import numpy as np

ActionKind = Literal["discrete", "multi_discrete", "continuous", "parameterised"]


@dataclass(frozen=True)
class ActionSpec:
    """The action space, padded to the largest agent's. The mask hides an agent's padding.

    | kind           | choices | n_continuous | one agent's action                          |
    |----------------|---------|--------------|---------------------------------------------|
    | discrete       | (A,)    | 0            | int64 scalar                                |
    | multi_discrete | H sizes | 0            | int64 [H]                                   |
    | continuous     | ()      | A            | float32 [A] in [-1, 1]                      |
    | parameterised  | H sizes | P            | float32 [A] in [-1, 1]: a score per option, |
    |                |         |              | then P numbers. Each choice takes its best  |
    |                |         |              | available option.                           |
    """

    choices: tuple[int, ...] = ()
    n_continuous: int = 0

    @property
    def kind(self) -> ActionKind:
        if self.n_continuous:
            return "parameterised" if self.choices else "continuous"
        return "discrete" if len(self.choices) == 1 else "multi_discrete"

    @property
    def width(self) -> int:
        """Length of the mask, and of an action with its choices written as one-hots."""
        return sum(self.choices) + self.n_continuous

    @property
    def shape(self) -> tuple[int, ...]:
        """Shape of one agent's action."""
        if self.n_continuous:
            return (self.width,)
        return () if self.kind == "discrete" else (len(self.choices),)

    @property
    def dtype(self) -> type[np.generic]:
        return np.float32 if self.n_continuous else np.int64


@dataclass(frozen=True)
class EntityGroup:
    """Rows of an observation that each describe one thing of a kind, such as an enemy.

    Row j is `obs[start + j * width :][:width]`, and action `first_action + j` aims at it. A row of
    zeros is out of sight.
    """

    name: str
    start: int
    count: int
    width: int
    first_action: int | None = None

    @property
    def end(self) -> int:
        return self.start + self.count * self.width


BATTLE_GROUPS = ("move", "enemies", "allies", "own")


@dataclass(frozen=True)
class TargetLayout:
    """A battle's entities as the plain numbers that compiled code takes.

    Row j is `obs[start + j * width :][:width]` and belongs to action `first_action + j`.
    A row's second entry is the unit's distance, and is zero when it is out of sight.
    """

    start: int
    count: int
    width: int
    first_action: int
    teammate_width: int = 0
    """If positive, rows of this width for the other agents follow, in their order."""
    healer_flag: int = -1
    """The entry, if any, that is set for agents whose action j aims at agent j instead."""

    def groups(self, n_agents: int, obs_dim: int) -> tuple[EntityGroup, ...]:
        enemies = EntityGroup("enemies", self.start, self.count, self.width, self.first_action)
        allies = EntityGroup("allies", enemies.end, n_agents - 1, self.teammate_width)
        own = EntityGroup("own", allies.end, 1, obs_dim - allies.end)
        return EntityGroup("move", 0, 1, self.start), enemies, allies, own


@dataclass(frozen=True)
class EnvSpec:
    """Sizes and abilities of a task, as plain data that is stored with every policy."""

    n_agents: int
    state_dim: int
    obs_dim: int = 1
    actions: ActionSpec = ActionSpec(choices=(2,))
    horizon: int = 1
    """No episode has more steps than this."""
    roles: tuple[int, ...] = ()
    """Each agent's role, numbered from 0. Empty means that all have the same one."""
    has_wins: bool = False
    has_agent_rewards: bool = False
    score: Literal["team", "best_agent"] = "team"
    """The return that is reported: the team's, or the highest of the agents' own."""
    milestones: tuple[float, ...] = ()
    """Scores at which the task counts as solved, as a mean over 100 training episodes."""
    image: tuple[int, int, int] | None = None
    """Height, width and channels when an observation is a flattened uint8 image."""
    stacked_frames: bool = False
    """The image's channels are the latest frames, oldest first, so replay need keep only the last.
    An episode's first frame stands in for those before it."""
    state_is_obs: bool = False
    """The state is the agents' observations in a row, so replay need not store it."""
    unit_dim: int = 0
    """If positive, the first N * unit_dim state entries describe the agents, in order."""
    goal_dim: int = 0
    entities: tuple[EntityGroup, ...] = ()
    healer_flag: int = -1
    """The observation's entry, if any, that marks agents who aim at agent j in place of enemy j."""
    own_rewards: bool = False
    """Each agent must learn from its `agent_rewards`. The team's, their mean, is only reported."""
    has_potential: bool = False
    """The task offers a `Potential`, from which a learner may shape its own rewards."""

    @property
    def n_actions(self) -> int:
        return self.actions.width

    @property
    def targets(self) -> TargetLayout | None:
        """The layout of a battle's observations, and None for any other task."""
        if tuple(group.name for group in self.entities) != BATTLE_GROUPS:
            return None
        _, enemies, allies, _ = self.entities
        if enemies.first_action is None:
            return None
        rows = (enemies.start, enemies.count, enemies.width)
        return TargetLayout(*rows, enemies.first_action, allies.width, self.healer_flag)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "EnvSpec":
        """The inverse of `to_dict`, also through JSON."""
        fields = _with_tuples(values)
        fields["actions"] = ActionSpec(**_with_tuples(fields["actions"]))
        fields["entities"] = tuple(EntityGroup(**group) for group in fields["entities"])
        return cls(**fields)


def _with_tuples(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: tuple(v) if isinstance(v, list) else v for key, v in values.items()}


@dataclass
class Step:
    """B environments just after a reset or a step.

    The arrays may be overwritten by the next call. Rows of environments that were not active
    are never read as data, but stay finite. After a reset, rewards and endings are zero.
    """

    obs: np.ndarray
    """float32 [B, N, O], or uint8 for images."""
    state: np.ndarray
    """float32 [B, S]."""
    avail: np.ndarray
    """bool [B, N, A]. Every agent, dead ones too, has an option in each discrete choice."""
    alive: np.ndarray
    """bool [B, N]: whose action will count. At a time-out, those who could have gone on."""
    reward: np.ndarray
    """float32 [B], the team's."""
    terminated: np.ndarray
    """bool [B]: the task really ended, so no value lies beyond this step."""
    truncated: np.ndarray
    """bool [B]: time ran out. Never set together with `terminated`."""
    won: np.ndarray | None = None
    """bool [B], read at an episode's last step. Present if `spec.has_wins`."""
    agent_rewards: np.ndarray | None = None
    """float32 [B, N]. Present if `spec.has_agent_rewards`."""
    achieved: np.ndarray | None = None
    """float32 [B, G], the goal that this state satisfies. Present if `spec.goal_dim`."""
    goal: np.ndarray | None = None
    """float32 [B, G], the goal that the episode asks for."""
    snapshot: np.ndarray | None = None
    """[B, K], from which the environment's `Codec` rebuilds this frame exactly."""
    failed: np.ndarray | None = None
    """bool [B]: the game crashed. The episode ends here, and is discarded and counted."""
    stats: dict[str, np.ndarray] = field(default_factory=dict)
    """Figures [B] about the episode, such as goals scored, read at its last step. NaN if none."""


class Codec(Protocol):
    """Lets replay keep small snapshots in place of observations, states and masks."""

    @property
    def snapshot_bytes(self) -> int:
        """Size of one snapshot."""

    def decode(self, snapshots: Any) -> tuple[Any, ...]:
        """Return new arrays obs [F, N, O], state [F, S], avail and alive for snapshots [F, K]."""


class Goals(ABC):
    """What hindsight replay must know about a task's goals. No method may change any state."""

    ends_on_success: bool | None = True
    """Whether reaching the goal ends the episode. None if that could not be found out."""

    @abstractmethod
    def reward(self, achieved: np.ndarray, goal: np.ndarray) -> np.ndarray:
        """Return team rewards [T] for arriving at `achieved` [T, G] when `goal` [G] is wanted."""

    @abstractmethod
    def success(self, achieved: np.ndarray, goal: np.ndarray) -> np.ndarray:
        """Return bool [T]: whether `achieved` [T, G] satisfies `goal` [G]."""

    @abstractmethod
    def rewrite(
        self, obs: np.ndarray, state: np.ndarray, goal: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return copies of obs [T, N, O] and state [T, S] that show `goal` [G]."""

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        """Draw a fresh goal [G]. Only the `resample` strategy needs this."""
        raise NotImplementedError


Potential = Callable[[np.ndarray], np.ndarray]
"""Rates states [..., S] by how promising they look, [...]. It is no part of any reported return."""


@dataclass(frozen=True)
class Task:
    """All that an algorithm may know of its environment."""

    spec: EnvSpec
    codec: Codec | None = None
    goals: Goals | None = None
    resident: bool = False
    """The codec takes and returns tensors, on the run's device."""
    potential: Potential | None = None
