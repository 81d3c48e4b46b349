"""Small teaching tasks with known answers, named `game:NAME`."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from marl.common.errors import unknown
from marl.envs.base import BatchedEnv

# Loaded on demand: listing the games should not import Numba.
_GAMES = {
    "two_step": ("tabular", "two_step"),
    "qtran": ("tabular", "qtran"),
    "qplex": ("tabular", "qplex"),
    "matrix": ("tabular", "matrix"),
    "chain": ("tabular", "chain"),
    "predator_prey": ("predator_prey", "PredatorPrey"),
    "rendezvous": ("rendezvous", "Rendezvous"),
    "bit_flip": ("bit_flip", "BitFlip"),
    "secret": ("secret", "Secret"),
}


def names() -> list[str]:
    return list(_GAMES)


def make(task: str, options: Mapping[str, Any]) -> BatchedEnv:
    if task not in _GAMES:
        raise unknown("environment", f"game:{task}", [f"game:{name}" for name in _GAMES])
    module, builder = _GAMES[task]
    return getattr(import_module(f"{__name__}.{module}"), builder)(options)
