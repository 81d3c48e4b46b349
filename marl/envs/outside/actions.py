"""Mapping the team's padded actions and masks to and from each agent's own space.

Every space is some choices and some bounded numbers. A `Control` is built from a description
that is plain data, and puts those together into a member of the space.
"""

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from marl.common.errors import UserError
from marl.common.spec import ActionSpec
from marl.envs.outside.spaces import (
    Data,
    Fault,
    as_array,
    entry,
    is_many,
    kind_of,
    members_of,
    plain_key,
    ranges_of,
)

MAX_ACTIONS = 2**16
_NO_NUMBERS = np.zeros(0)


def describe_action(space: Any, agent: str, one_hot: bool = False) -> Data:
    kind = kind_of(space)
    if kind in ("Tuple", "Dict") and (members := members_of(space)):
        parts = [
            {"key": plain_key(key)} | describe_action(member, agent, one_hot)
            for key, member in members.items()
        ]
        return {"kind": kind.lower(), "parts": parts}
    if kind == "Box" and space.dtype.kind == "f":
        if not (np.isfinite(space.low).all() and np.isfinite(space.high).all()):
            raise UserError(f"The action space of {agent}, {space}, needs finite bounds.")
        low, high = (np.ravel(edge).astype(float).tolist() for edge in (space.low, space.high))
        shape = [int(size) for size in space.shape]
        return {"kind": "box", "shape": shape, "dtype": str(space.dtype), "low": low, "high": high}
    if kind in ("Discrete", "MultiDiscrete", "MultiBinary", "Box"):
        ranges = ranges_of(space)
        if sum(ranges["sizes"]) > MAX_ACTIONS:
            raise UserError(
                f"The {sum(ranges['sizes']):,} actions of {agent} exceed the limit of "
                f"{MAX_ACTIONS:,}. Narrow {space!r:.60}, or use a Box of floats."
            )
        name = {"Discrete": "discrete", "MultiBinary": "binary"}.get(kind, "integers")
        dtype = str(getattr(space, "dtype", None) or "int64")
        return {"kind": name, **ranges, "dtype": dtype, "one_hot": one_hot}
    raise UserError(
        f"The action space of {agent}, {space!r:.80}, is not supported. "
        "Use Discrete, MultiDiscrete, MultiBinary, a bounded Box, or a Tuple or Dict of those."
    )


class Control:
    sizes: Sequence[int] = ()
    """The number of options in each choice."""
    n_numbers = 0

    def decode(self, picks: Sequence[int], numbers: np.ndarray) -> Any:
        """Make an action of options counted from 0 and numbers in [-1, 1]. Extras are ignored."""
        raise NotImplementedError

    def flat_mask(self, mask: Any) -> np.ndarray:
        """Return bool [sum of sizes], from a flat mask or one that is nested as the space is."""
        if is_many(mask) and len(mask) and is_many(mask[0]):
            mask = np.concatenate([np.ravel(row) for row in _rows(mask)])
        flat = as_array(mask, (sum(self.sizes),), "action mask").ravel()
        if flat.dtype.kind == "f" and not (flat >= 0).all():
            raise Fault("the action mask must hold 0 and 1, but holds NaN or a negative number")
        return flat != 0

    def pick(self, rng: np.random.Generator | None, mask: Any = None) -> Any:
        """A random legal action, or without `rng` the first legal one, with numbers nearest 0."""
        picks = []
        if self.sizes:
            flat = np.ones(sum(self.sizes), bool) if mask is None else self.flat_mask(mask)
            legal = [np.flatnonzero(part) for part in np.split(flat, np.cumsum(self.sizes)[:-1])]
            if not all(map(len, legal)):
                raise Fault("the action mask is empty: it allows no action")
            picks = [int(one[rng.integers(len(one)) if rng else 0]) for one in legal]
        return self.decode(picks, rng.uniform(-1, 1, self.n_numbers) if rng else self.at_rest())

    def at_rest(self) -> np.ndarray:
        """The numbers that `decode` turns into zeros."""
        return _NO_NUMBERS


def _rows(mask: Any) -> list[Any]:
    nested = is_many(mask) and len(mask) and is_many(mask[0])
    return [row for part in mask for row in _rows(part)] if nested else [mask]


class Choices(Control):
    """A Discrete, MultiDiscrete or MultiBinary space, or a Box of whole numbers."""

    def __init__(self, data: Data) -> None:
        self.kind, self.sizes, self.starts = data["kind"], data["sizes"], data["starts"]
        self.shape, self.dtype = tuple(data["shape"]), np.dtype(data["dtype"])
        self.one_hot = data["one_hot"]

    def decode(self, picks: Sequence[int], numbers: np.ndarray) -> Any:
        if self.one_hot:
            pairs = zip(self.sizes, picks, strict=False)
            return np.concatenate([np.arange(size) == pick for size, pick in pairs]).astype(float)
        if self.kind == "discrete":
            return picks[0] + self.starts[0]
        values = np.add(picks[: len(self.sizes)], self.starts)
        return values.astype(self.dtype).reshape(self.shape)

    def flat_mask(self, mask: Any) -> np.ndarray:
        if self.kind != "binary" or sum(map(np.size, _rows(mask))) != len(self.sizes):
            return super().flat_mask(mask)
        codes = as_array(mask, self.shape, "action mask").reshape(-1, 1)
        if not np.isin(codes, (0, 1, 2)).all():
            raise Fault("a MultiBinary mask holds 0 or 1 to fix a switch, or 2 to leave it free")
        return np.ravel((codes == 2) | (codes == np.arange(2)))


class Bounded(Control):
    """A Box of floats, reached from [-1, 1]."""

    def __init__(self, data: Data) -> None:
        self.shape, self.dtype = tuple(data["shape"]), np.dtype(data["dtype"])
        self.low, self.high = np.array(data["low"], float), np.array(data["high"], float)
        self.n_numbers = self.low.size

    def scaled(self, numbers: np.ndarray) -> np.ndarray:
        """Map [..., at least n_numbers] in [-1, 1] to [..., n_numbers] within the bounds."""
        unit = (numbers[..., : self.n_numbers] + 1) / 2
        return (self.low + unit * (self.high - self.low)).clip(self.low, self.high)

    def decode(self, picks: Sequence[int], numbers: np.ndarray) -> Any:
        return self.scaled(numbers).astype(self.dtype).reshape(self.shape)

    def at_rest(self) -> np.ndarray:
        span = self.high - self.low
        return -(self.high + self.low) / np.where(span > 0, span, 1)


class Group(Control):
    """A Tuple or Dict of other spaces."""

    def __init__(self, data: Data) -> None:
        self.is_dict = data["kind"] == "dict"
        self.parts = {part["key"]: control_for(part) for part in data["parts"]}
        self.sizes = [size for part in self.parts.values() for size in part.sizes]
        self.n_numbers = sum(part.n_numbers for part in self.parts.values())

    def decode(self, picks: Sequence[int], numbers: np.ndarray) -> Any:
        members = {}
        for key, part in self.parts.items():
            members[key] = part.decode(picks, numbers)
            picks, numbers = picks[len(part.sizes) :], numbers[part.n_numbers :]
        return members if self.is_dict else tuple(members.values())

    def flat_mask(self, mask: Any) -> np.ndarray:
        if isinstance(mask, Mapping):
            own = [entry(mask, key) for key in self.parts]
            if len(mask.keys() - self.parts.keys()):
                raise Fault(f"the action mask has the keys {list(mask)!r:.60}, unlike its space")
        elif is_many(mask) and len(mask) == len(self.parts) and not any(map(np.isscalar, mask)):
            own = list(mask)
        else:
            return super().flat_mask(mask)
        flat = [
            np.ones(sum(part.sizes), bool) if one is None else part.flat_mask(one)
            for part, one in zip(self.parts.values(), own, strict=True)
            if part.sizes
        ]
        return np.concatenate(flat)

    def at_rest(self) -> np.ndarray:
        return np.concatenate([part.at_rest() for part in self.parts.values()])


def control_for(data: Data) -> Control:
    kinds = dict.fromkeys(("discrete", "integers", "binary"), Choices)
    return (kinds | {"box": Bounded, "tuple": Group, "dict": Group})[data["kind"]](data)


class TeamActions:
    """The agents' action spaces, padded to one `spec`: first the choices, then the numbers.

    An agent that lacks a choice has one option there, and one that lacks a number has it masked.
    """

    def __init__(self, described: Sequence[Data]) -> None:
        self.controls: list[Any] = list(map(control_for, described))
        by_choice = zip_longest(*[control.sizes for control in self.controls], fillvalue=1)
        n_numbers = max(control.n_numbers for control in self.controls)
        self.spec = spec = ActionSpec(tuple(map(max, by_choice)), n_numbers)
        if spec.width > MAX_ACTIONS:
            raise UserError(f"{spec.width:,} actions exceed the limit of {MAX_ACTIONS:,}.")
        self.offsets, self.n_options = np.cumsum([0, *spec.choices])[:-1], sum(spec.choices)
        self.slots = [self._slots(control) for control in self.controls]
        self.resting = np.zeros((len(described), spec.width), bool)
        """bool [N, A]: the mask of an agent that is not in play."""
        self.resting[:, self.offsets] = True
        for row, control in zip(self.resting, self.controls, strict=True):
            row[self.n_options : self.n_options + control.n_numbers] = True
        self.own = self.resting.copy()
        """bool [N, A]: what each agent may do when nothing is masked."""
        for own, slots in zip(self.own, self.slots, strict=True):
            own[slots] = True

    def _slots(self, control: Control) -> np.ndarray:
        spans = zip(self.offsets, control.sizes, strict=False)
        return np.array([slot for start, n in spans for slot in range(start, start + n)], int)

    def decode(self, actions: np.ndarray, avail: np.ndarray) -> list[Any]:
        """Turn one team's actions [N, ...] into members of the spaces, given its mask [N, A]."""
        if not self.spec.n_continuous:
            pairs = zip(self.controls, actions.reshape(len(actions), -1).tolist(), strict=True)
            return [control.decode(picks, _NO_NUMBERS) for control, picks in pairs]
        scores = np.where(avail, actions, -np.inf)
        spans = zip(self.offsets, self.spec.choices, strict=True)
        best = [scores[:, start : start + size].argmax(axis=1).tolist() for start, size in spans]
        numbers = actions[:, self.n_options :].astype(float)
        return [
            control.decode([picks[i] for picks in best], numbers[i])
            for i, control in enumerate(self.controls)
        ]

    def restrict(self, agent: int, mask: Any, row: np.ndarray, ended: bool) -> None:
        """Narrow the agent's full mask `row` [A] to the environment's `mask`."""
        if not self.controls[agent].sizes:
            return
        row[self.slots[agent]] = self.controls[agent].flat_mask(mask)
        if not np.logical_or.reduceat(row[: self.n_options], self.offsets).all():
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
