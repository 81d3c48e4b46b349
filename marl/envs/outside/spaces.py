"""Reading spaces and the values in them. Spaces are told by name, so old Gym's work too."""

import math
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

KINDS = ("Box", "Discrete", "MultiDiscrete", "MultiBinary", "Tuple", "Dict")
Data = dict[str, Any]
"""A description that JSON holds unchanged."""


class Fault(Exception):
    """The environment broke its contract. Whoever catches this adds the step and the seed."""

    def __init__(self, problem: str, agent: str | None = None) -> None:
        super().__init__(problem)
        self.agent = agent


def kind_of(space: Any) -> str | None:
    return next((cls.__name__ for cls in type(space).__mro__ if cls.__name__ in KINDS), None)


def members_of(space: Any) -> dict[Any, Any]:
    """The spaces within a Dict or dict by key, or a Tuple or list by index; otherwise none."""
    members = space.spaces if kind_of(space) in ("Dict", "Tuple") else space
    if isinstance(members, Mapping):
        return dict(members)
    return dict(enumerate(members)) if isinstance(members, list | tuple) else {}


def ranges_of(space: Any) -> Data:
    """The shape of a space of whole numbers, and each entry's count of values and lowest one."""
    kind = kind_of(space)
    if kind == "Discrete":
        sizes, starts = np.array(space.n), getattr(space, "start", 0)
    elif kind == "MultiBinary":
        sizes, starts = np.full(space.shape, 2), 0
    elif hasattr(space, "nvec"):
        sizes, starts = space.nvec, getattr(space, "start", 0)
    else:  # a Box, or the MultiDiscrete of the particle environments
        low, high = (np.asarray(edge).astype(object) for edge in (space.low, space.high))
        sizes, starts = np.asarray(high - low + 1), low
    return {
        "shape": list(np.shape(sizes)),
        "sizes": [int(size) for size in np.ravel(sizes)],
        "starts": [int(start) for start in np.broadcast_to(starts, np.shape(sizes)).ravel()],
    }


def plain_key(key: Any) -> int | str:
    """An agent's or a part's key as JSON can hold it."""
    if isinstance(key, str):
        return str.__str__(key)
    return int(key) if isinstance(key, Integral) else str(key)


def entry(values: Any, key: Any) -> Any:
    """What a mapping or a sequence holds under `key`, or under its `plain_key`; else None."""
    try:
        return values[key]
    except (LookupError, TypeError):
        if not isinstance(values, Mapping):
            return None
        return next((value for name, value in values.items() if str(name) == str(key)), None)


def is_many(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def as_array(value: Any, shape: tuple[int, ...], what: str) -> np.ndarray:
    """Return `value` as numbers of exactly this shape; a bare number may stand for (1,)."""
    try:
        array = np.asarray(value)
    except (ValueError, TypeError):
        array = np.asarray(None)
    if array.dtype.kind not in "biuf":
        raise Fault(f"the {what} is {value!r:.60}, where numbers of shape {shape} were expected")
    if array.shape != shape and not (array.size == 1 == math.prod(shape)):
        raise Fault(f"the {what} has shape {array.shape}, where {shape} was expected")
    return array
