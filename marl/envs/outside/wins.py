"""Finding wins in an outside environment's infos."""

import difflib
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from marl.common.errors import unknown
from marl.envs.outside.source import Fault

WIN_KEYS = ("battle_won", "is_success", "won", "win", "success")


def resolve_win_key(wanted: str | None, seen: Collection[str], notes: list[str]) -> str | None:
    """Return the info key that means a win, and add a note about it."""
    if wanted == "auto":
        wanted = next((key for key in WIN_KEYS if key in seen), None)
    if wanted is None:
        return None
    if wanted in seen:
        notes.append(f"An episode is won if info[{wanted!r}] is true or positive at its end.")
    elif difflib.get_close_matches(wanted, seen, cutoff=0.75):
        raise unknown("env.win_key", wanted, sorted(seen))
    else:
        notes.append(f"Warning: No trial episode had info[{wanted!r}]; without it none is won.")
    return wanted


def is_win(infos: Sequence[Any], key: str | None) -> bool:
    """Whether any of the infos has a true or positive value under `key`."""
    values = [info[key] for info in infos if isinstance(info, Mapping) and key in info]
    if any(isinstance(value, str | Mapping) for value in values):
        raise Fault(f"info[{key!r}] must be a flag or a number, but is {values[0]!r:.40}")
    return any(value is not None and np.any(np.asarray(value) > 0) for value in values)
