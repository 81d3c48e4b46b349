"""Mapping the team's padded actions and masks to and from each agent's own space."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from marl.common.errors import UserError
from marl.common.spec import ActionSpec
from marl.envs.outside.observations import as_array, kind_of
from marl.envs.outside.source import Fault

MAX_ACTIONS = 2**16


class Choices:
    """A Discrete, MultiDiscrete or MultiBinary space, or a Tuple of Discrete ones."""

    def __init__(self, space: Any) -> None:
        self.space, self.kind = space, kind_of(space)
        if self.kind == "Tuple":
            sizes, starts = zip(*[(s.n, getattr(s, "start", 0)) for s in space.spaces], strict=True)
        elif self.kind == "MultiBinary":
            sizes, starts = np.full(space.shape, 2), 0
        else:
            sizes = space.n if self.kind == "Discrete" else space.nvec
            starts = getattr(space, "start", 0)
        self.sizes: list[int] = np.ravel(sizes).tolist()
        self.starts: list[int] = np.broadcast_to(np.ravel(starts), len(self.sizes)).tolist()

    def decode(self, action: Any) -> Any:
        """`action` is an int, or a list with one for each of the team's choices."""
        if self.kind == "Discrete":
            return (action[0] if type(action) is list else action) + self.starts[0]
        picks = np.ravel(action)[: len(self.sizes)] + self.starts
        if self.kind == "Tuple":
            return tuple(picks.tolist())
        return picks.astype(self.space.dtype).reshape(self.space.shape)

    def flat_mask(self, mask: Any) -> np.ndarray:
        """Return bool [sum of sizes], from a flat mask or from one mask per choice."""
        if isinstance(mask, tuple | list | np.ndarray) and len(mask) and np.ndim(mask[0]):
            mask = np.concatenate([np.ravel(part) for part in mask])
        flat = as_array(mask, (sum(self.sizes),), "action mask").ravel()
        if flat.dtype.kind == "f" and not (flat >= 0).all():
            raise Fault("the action mask must hold 0 and 1, but holds NaN or a negative number")
        return flat != 0

    def pick(self, rng: np.random.Generator | None, mask: Any = None) -> Any:
        """A random legal action, or without `rng` the first legal one."""
        flat = np.ones(sum(self.sizes), bool) if mask is None else self.flat_mask(mask)
        legal = [np.flatnonzero(part) for part in np.split(flat, np.cumsum(self.sizes)[:-1])]
        if not all(map(len, legal)):
            raise Fault("the action mask is empty: it allows no action")
        return self.decode([int(one[rng.integers(len(one)) if rng else 0]) for one in legal])


class Bounded:
    """A Box, reached from [-1, 1]."""

    def __init__(self, space: Any) -> None:
        self.space = space
        self.low, self.high = (np.ravel(edge).astype(float) for edge in (space.low, space.high))
        self.size = self.low.size

    def scaled(self, action: Any) -> np.ndarray:
        """Map [..., at least size] in [-1, 1] to [..., size] within the bounds."""
        unit = (np.asarray(action)[..., : self.size] + 1) / 2
        return (self.low + unit * (self.high - self.low)).clip(self.low, self.high)

    def decode(self, action: Any) -> Any:
        return self.scaled(action).astype(self.space.dtype).reshape(self.space.shape)

    def pick(self, rng: np.random.Generator | None, mask: Any = None) -> Any:
        """A random action, or without `rng` the one nearest to zero."""
        if rng:
            return self.decode(rng.uniform(-1, 1, self.size))
        return np.zeros(self.space.shape, self.space.dtype).clip(self.space.low, self.space.high)


def controls_for(space: Any, agent: str) -> Choices | Bounded:
    kind = kind_of(space)
    if kind == "Box" and space.dtype.kind == "f":
        if not (np.isfinite(space.low).all() and np.isfinite(space.high).all()):
            raise UserError(f"The action space of {agent}, {space}, needs finite bounds.")
        return Bounded(space)
    if kind in ("Discrete", "MultiDiscrete", "MultiBinary") or (
        kind == "Tuple" and {kind_of(member) for member in space.spaces} == {"Discrete"}
    ):
        return Choices(space)
    raise UserError(
        f"The action space of {agent}, {space!r:.80}, is not supported. "
        "Use Discrete, MultiDiscrete, MultiBinary or a Box of floats."
    )


class TeamActions:
    """The agents' action spaces, padded to one `spec`."""

    def __init__(self, agents: Sequence[str], spaces: Sequence[Any]) -> None:
        self.controls: list[Any] = list(map(controls_for, spaces, agents))
        if len({type(control) for control in self.controls}) > 1:
            raise UserError(
                "Some agents have continuous actions and others discrete ones. "
                "Give them one kind, or train only some of them with env.team."
            )
        if isinstance(self.controls[0], Bounded):
            self.spec = ActionSpec(n_continuous=max(control.size for control in self.controls))
        else:
            by_choice = zip_longest(*[control.sizes for control in self.controls], fillvalue=1)
            self.spec = ActionSpec(choices=tuple(map(max, by_choice)))
        if self.spec.width > MAX_ACTIONS:
            raise UserError(f"{self.spec.width:,} actions exceed the limit of {MAX_ACTIONS:,}.")
        self.offsets = np.cumsum([0, *self.spec.choices])[:-1]
        self.slots = [self._slots(control) for control in self.controls]
        self.own = np.zeros((len(agents), self.spec.width), bool)
        """bool [N, A]: what each agent may do when nothing is masked."""
        self.own[:, self.offsets] = True
        self.resting = self.own.copy()
        """bool [N, A]: the mask of an agent that is not in play."""
        for own, slots in zip(self.own, self.slots, strict=True):
            own[slots] = True
        if self.spec.n_continuous:
            self.resting = self.own

    def _slots(self, control: Choices | Bounded) -> np.ndarray:
        if isinstance(control, Bounded):
            return np.arange(control.size)
        spans = zip(self.offsets, control.sizes, strict=False)
        return np.concatenate([np.arange(start, start + size) for start, size in spans])

    def decode(self, actions: list[Any]) -> list[Any]:
        """Turn one environment's actions [N, ...], as lists, into members of the spaces."""
        return [control.decode(a) for control, a in zip(self.controls, actions, strict=True)]

    def restrict(self, agent: int, mask: Any, row: np.ndarray, ended: bool) -> None:
        """Narrow the agent's full mask `row` [A] to the environment's `mask`."""
        if self.spec.n_continuous:
            return
        row[self.slots[agent]] = self.controls[agent].flat_mask(mask)
        if not np.logical_or.reduceat(row, self.offsets).all():
            if not ended:
                raise Fault("the action mask is empty: it allows no action")
            row[:] = self.own[agent]


def random_actions(spec: ActionSpec, avail: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw uniformly among the actions that avail [..., A] allows."""
    if spec.n_continuous:
        return (rng.uniform(-1, 1, avail.shape) * avail).astype(np.float32)
    scores = np.split((1 + rng.random(avail.shape)) * avail, np.cumsum(spec.choices)[:-1], axis=-1)
    picks = np.stack([score.argmax(axis=-1) for score in scores], axis=-1)
    return picks.reshape(avail.shape[:-1] + spec.shape)
