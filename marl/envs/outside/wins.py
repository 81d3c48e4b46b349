"""Finding wins in an outside environment's infos."""

import difflib
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from marl.common.errors import unknown
from marl.envs.outside.source import Frame
from marl.envs.outside.spaces import Fault

WIN_KEYS = ("battle_won", "is_success", "won", "win", "success")
VERDICTS = ("battle_won", "won", "win")
"""These judge a whole contest, so an agent that left before its end cannot know them."""
TEAM = -1  # stands for the team's info among the agents' slots


def resolve_win_key(
    wanted: str | None, rule: str, seen: Collection[str], notes: list[str]
) -> str | None:
    """Return the info key that means a win, and add a note about it."""
    if wanted == "auto":
        wanted = next((key for key in WIN_KEYS if key in seen), None)
    if wanted is None:
        return None
    if wanted in seen:
        whose = "every agent that reports it" if rule == "all" else "any agent"
        notes.append(f"An episode is won if info[{wanted!r}] ends true or positive for {whose}.")
    elif difflib.get_close_matches(wanted, seen, cutoff=0.75):
        raise unknown("env.win_key", wanted, sorted(seen))
    else:
        notes.append(f"Warning: No trial episode had info[{wanted!r}]; without it none is won.")
    return wanted


class WinFlags:
    """What one episode's infos have said under one key."""

    def __init__(self, key: str) -> None:
        self.key, self.told = key, dict[int, Any]()
        self._acted: list[bool] = []
        self._in_play: list[bool] = []

    def see(self, frame: Frame) -> None:
        """Keep the latest flags, and the last one of each agent that has left."""
        keep = self.key not in VERDICTS
        self.told = {
            slot: value
            for slot, value in self.told.items()
            if keep and slot != TEAM and not self._in_play[slot]
        }
        for slot, info in ((TEAM, frame.info), *enumerate(frame.infos)):
            if isinstance(info, Mapping) and self.key in info:
                self.told[slot] = info[self.key]
        self._acted, self._in_play = self._in_play, [one is not None for one in frame.obs]

    def flags(self, reporters: Collection[int] = ()) -> list[bool]:
        """The team's flag or flags, else the agents'. A silent one of `reporters` has failed."""
        if TEAM in self.told:
            return self._flat(self.told[TEAM])
        silent = [slot for slot in reporters if slot != TEAM and slot not in self.told]
        if self.key in VERDICTS:
            silent = [slot for slot in silent if self._acted and self._acted[slot]]
        return [flag for one in self.told.values() for flag in self._flat(one)] + [False] * len(
            silent
        )

    @property
    def has_share(self) -> bool:
        """Whether it ended on a fraction, such as the share of agents that succeeded."""
        return any(
            isinstance(one, float | np.floating) and 0 < one < 1 for one in self.told.values()
        )

    def _flat(self, value: Any) -> list[bool]:
        array = np.ravel(list(value.values()) if isinstance(value, Mapping) else value)
        if value is None or array.dtype.kind in "biuf":
            return [False] if value is None else (array > 0).tolist()
        raise Fault(f"info[{self.key!r}] must be a flag or a number, but is {value!r:.40}")


def is_win(flags: Collection[bool], rule: str) -> bool:
    return any(flags) and (rule == "any" or all(flags))
