"""The task's own figures: numbers and flags in infos, as one value for each episode.

Nothing tells a cost per step from a running total, so a name says how its value was formed.
"""

import difflib
import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from marl.common.errors import unknown
from marl.envs.outside.masks import MASK_KEYS
from marl.envs.outside.source import TIME_OUT_KEYS

MAX_KEYS = 40
MAX_DEPTH = 3
USUAL_SUMMARIES = ("last", "sum", "mean")
OUR_NAMES = ("return", "length", "win_rate", "episodes", "steps")
_NUMBERS = (float, int, np.floating, np.integer, np.bool_)
_NOT_FIGURES = frozenset({*MASK_KEYS, *TIME_OUT_KEYS})


@dataclass(frozen=True)
class Figure:
    name: str
    key: str
    summary: str


def numbers_in(info: Any, infos: Sequence[Any], agents: Sequence[str]) -> dict[str, float]:
    """One step's figures: the team's, or else the mean over the agents that report one."""
    own: dict[str, list[float]] = {}
    for one in infos:
        if one:
            _gather(one, (), "", own)
    shared: dict[str, list[float]] = {}
    if info:
        _gather(info, agents, "", shared)
    return {key: math.fsum(values) / len(values) for key, values in (own | shared).items()}


def _gather(
    info: Any, agents: Sequence[str], prefix: str, found: dict[str, list[float]], depth: int = 1
) -> None:
    for key, value in info.items() if isinstance(info, dict | Mapping) else ():
        if key in _NOT_FIGURES:
            continue
        name, values = f"{prefix}{key}", [value]
        if not isinstance(value, _NUMBERS):
            if isinstance(value, Mapping):
                if not set(map(str, value)) <= set(agents):
                    if depth < MAX_DEPTH:
                        _gather(value, agents, f"{name}_", found, depth + 1)
                    continue
                values = list(value.values())
            elif isinstance(value, list | tuple):
                values = list(value) if len(value) in (1, len(agents)) else []
            elif hasattr(value, "reshape") and math.prod(value.shape) in (1, len(agents)):
                values = value.reshape(-1).tolist()
        for one in values:
            if isinstance(one, _NUMBERS) and math.isfinite(one):
                found.setdefault(name, []).append(float(one))


def choose_figures(
    seen: Mapping[str, bool], wanted: Mapping[str, str], win_key: str | None, notes: list[str]
) -> tuple[Figure, ...]:
    """`seen` says for each key of the trial episodes whether it came before an episode's end."""
    for key in wanted.keys() - seen.keys():
        if difflib.get_close_matches(key, seen.keys() - wanted.keys(), cutoff=0.9):
            raise unknown("setting", f"env.figures.{key}", [f"env.figures.{k}" for k in seen])
        notes.append(f"Warning: No trial episode had a number in info[{key!r}].")
    others = [key for key in seen if key not in wanted and key != win_key]
    if len(others) > MAX_KEYS:
        notes.append(
            f"Only the first {MAX_KEYS} figures in info are reported. "
            f"Ask for others, such as {others[MAX_KEYS]}, with env.figures.KEY=sum."
        )
    figures: list[Figure] = []
    for key in [*wanted, *others[:MAX_KEYS]]:
        summaries = [wanted[key]] if key in wanted else USUAL_SUMMARIES if seen[key] else ["last"]
        for summary in (one for one in summaries if one != "none"):
            name = _plain(key) + (f"_{summary}" if len(summaries) > 1 else "")
            figures.append(Figure(_free(name, [one.name for one in figures]), key, summary))
    if open_keys := [key for key in others[:MAX_KEYS] if seen[key]]:
        notes.append(
            f"Each episode reports the last value, sum and mean of {', '.join(open_keys)}, "
            "averaged over agents. Keep one with env.figures.KEY=last, sum, mean, max or min."
        )
    return tuple(figures)


def _plain(key: str) -> str:
    """A name that is safe in a table's header and in a logger."""
    return re.sub(r"\W+", "_", key).strip("_")[:60] or "figure"


def _free(name: str, taken: Collection[str]) -> str:
    while name in OUR_NAMES or name in taken:
        name = f"info_{name}"
    return name


class Tally:
    """The figures of a batch. One that an episode never reported is NaN there, or 0 as a sum."""

    def __init__(self, figures: Sequence[Figure], size: int) -> None:
        self.stats = {figure.name: np.zeros(size) for figure in figures}
        self._figures = figures
        self._series: list[dict[str, list[float]]] = [
            {figure.key: [] for figure in figures} for _ in range(size)
        ]

    def add(self, row: int, numbers: Mapping[str, float]) -> None:
        series = self._series[row]
        for key, value in numbers.items():
            if key in series:
                series[key].append(value)

    def finish(self, row: int) -> None:
        for figure in self._figures:
            values, summary = self._series[row][figure.key], figure.summary
            known = values or summary == "sum"
            self.stats[figure.name][row] = _SUMMARIES[summary](values) if known else np.nan


_SUMMARIES: dict[str, Any] = {
    "last": lambda values: values[-1],
    "sum": math.fsum,
    "mean": lambda values: math.fsum(values) / len(values),
    "max": max,
    "min": min,
}
