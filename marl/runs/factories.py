"""Naming an environment that was given as a Python callable."""

import hashlib
import inspect
import os
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from marl.envs import EnvName

MAX_DEPTH = 5


def name_of(env: EnvName) -> str:
    """Return the name that a run's folder and policies record.

    Values that a factory carries, as in `partial(Maze, size=9)`, add a digest to its name.
    Otherwise the second run of a loop over sizes would be taken for the first.
    """
    if isinstance(env, str):
        return env
    named = env.func if isinstance(env, partial) else env
    name = f"py:{named.__module__}:{getattr(named, '__qualname__', type(named).__name__)}"
    if not (carried := _carried(env)):
        return name
    return f"{name}#{hashlib.sha256(_outline(carried, MAX_DEPTH).encode()).hexdigest()[:8]}"


def can_be_rebuilt(name: str) -> bool:
    """Whether `name` is enough to build the environment again."""
    return not name.startswith("py:") or name.rpartition(":")[2].isidentifier()


def _carried(factory: Any) -> list[Any]:
    if isinstance(factory, partial):
        return [*_carried(factory.func), *factory.args, *sorted(factory.keywords.items())]
    if inspect.ismethod(factory):
        return [factory.__self__]
    if inspect.isfunction(factory):
        if "<" not in factory.__qualname__:  # neither a lambda nor made inside a function
            return []
        code, outer = factory.__code__, inspect.getclosurevars(factory)
        defaults = (factory.__defaults__, factory.__kwdefaults__)
        return [code.co_names, code.co_consts, defaults, outer.nonlocals, outer.globals]
    return [] if inspect.isclass(factory) else [getattr(factory, "__dict__", None)]


def _outline(value: Any, depth: int) -> str:
    """Describe `value` in words that are the same in every process, unlike an address."""
    if isinstance(value, str | bytes | int | float | np.generic | os.PathLike | None):
        return repr(value)
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return f"{value.shape}{hashlib.sha256(value.tobytes()).hexdigest()}"
    if inspect.isclass(value) or inspect.isroutine(value) or inspect.ismodule(value):
        return getattr(value, "__name__", "")
    parts = []
    if depth:
        if isinstance(value, Mapping | set | frozenset):
            pairs = value if isinstance(value, Mapping) else dict.fromkeys(value)
            parts = sorted(f"{_outline(k, 0)}={_outline(v, depth - 1)}" for k, v in pairs.items())
        elif isinstance(value, list | tuple | range):
            parts = [_outline(item, depth - 1) for item in value]
        else:
            parts = [_outline(getattr(value, "__dict__", None), depth - 1)]
    return f"{type(value).__name__}({', '.join(parts)})"
