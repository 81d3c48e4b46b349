"""One training run's curves, in the same terms whichever program wrote them."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from marl.analysis.text import as_text
from marl.common.errors import UserError

OWN_FORMAT = "marl"
UNKNOWN_UNIT = "unknown"
LARGEST = 1e100  # beyond this, sums and axis limits overflow
T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


class Curve(NamedTuple):
    """Finite values y [E] at strictly increasing x [E], and the wall clock there if known."""

    x: np.ndarray
    y: np.ndarray
    seconds: np.ndarray | None = None

    @property
    def spacing(self) -> float:
        """The usual distance between evaluations, or 0 if there is only one."""
        return float(np.median(np.diff(self.x))) if len(self.x) > 1 else 0.0

    def select(self, keep: np.ndarray) -> "Curve":
        seconds = None if self.seconds is None else self.seconds[keep]
        return Curve(self.x[keep], self.y[keep], seconds)


def standing(x: np.ndarray) -> np.ndarray:
    """Mark the points [E] that come before all later ones. Of equal ones, that is the last."""
    return ~(x >= np.append(np.fmin.accumulate(x[::-1])[::-1][1:], np.inf)[: len(x)])


@dataclass(eq=False)
class Run:
    path: str
    format: str
    env: str
    alg: str
    source: str = ""
    """The folder that the user named and in which this run was found, unless it is that folder."""
    suite: str = ""
    """The kind of environment, such as "battle". Scores are only ever pooled within one."""
    seed: int | None = None
    status: str | None = None
    complete: bool | None = None
    """Whether it went on to its end, where that is recorded."""
    unit: str = "steps"
    """What x counts: "steps", "updates", "iterations", "episodes", "seconds" or UNKNOWN_UNIT."""
    settings: dict[str, Any] = field(default_factory=dict)
    """Whatever may affect learning, by dotted key. Runs that differ here are never pooled."""
    changed: frozenset[str] = frozenset()
    """The keys that the user set away from their defaults, where that is recorded."""
    team_reward: str | None = None
    """Whether returns are the agents' "sum" or "mean", where that is recorded."""
    n_agents: int | None = None
    """How many rewards the mean is taken over, where that is recorded."""
    scaled_by: int = 1
    """What its returns were multiplied by, to turn such means into sums."""
    revisions: dict[str, str] = field(default_factory=dict)
    """Of the simulator, the learner and the user's code. Runs that differ here are never pooled."""
    name: str = ""
    """What labels call the algorithm. `harmonise` sets it."""
    preset: str | None = None
    agent: str | None = None
    """The agents' network in a few words, where that is recorded."""
    centralised: bool = False
    """Whether agents read their teammates' inputs as they act."""
    untested: bool = False
    """Whether its return is that of training episodes, as it logged no evaluations."""
    targets: dict[str, float] = field(default_factory=dict)
    """The values that stop it once confirmed, so that only its last evaluation can meet them."""
    at_target: bool = False
    """Whether it stopped because it had met a target, within the range that is compared."""
    cut_short: bool = False
    """Whether its last evaluation lies beyond the range that is compared."""
    budget: float | None = None
    """The steps that it was to train for, where that is recorded."""
    reference: bool = False
    """Whether `--reference` added it. Such runs are never pooled with the user's."""
    finals: dict[str, float] = field(default_factory=dict)
    """Final scores by metric, where they are not the last evaluation's."""
    scoring: str = ""
    """What its final score is, if not what was asked for."""
    curves: dict[str, Curve] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def failed(self) -> bool:
        return self.status == "failed" and not self.complete

    def add(self, metric: str, x: Any, y: Any, seconds: Any = None) -> None:
        """Check and keep a curve. Of several values at one x, the last counts."""
        x, y = np.asarray(x, np.float64), np.asarray(y, np.float64)
        if x.ndim != 1 or x.shape != y.shape:
            raise UserError(f"{metric} has {y.size} values for {x.size} steps.")
        if not np.all((x >= 0) & (x < 2.0**63)) or np.any(np.diff(x) < 0):
            raise UserError(f"The steps of {metric} are negative, not finite or out of order.")
        curve = Curve(x, y, None if seconds is None else np.asarray(seconds, np.float64))
        finite = np.abs(y) < LARGEST
        if not finite.all():
            if metric in ("win_rate", "return"):
                self.notes.append(f"Values of {metric} that are not finite were left out.")
            curve = curve.select(finite)
        if not len(curve.x):
            return
        if metric.endswith("win_rate") and not 0 <= curve.y.min() <= curve.y.max() <= 1 + 1e-6:
            raise UserError(f"{metric} lies outside 0 to 1.")
        self.curves[metric] = curve.select(np.append(np.diff(curve.x) > 0, True))

    def final(self, metric: str) -> float | None:
        """Its final score, or None if the run lacks the metric."""
        if metric in self.finals:
            return self.finals[metric]
        return float(self.curves[metric].y[-1]) if metric in self.curves else None

    def values(self, keys: Iterable[str]) -> tuple[str, ...]:
        """Settings as labels show them and as runs are compared by them."""
        return tuple(as_text(self.settings.get(key)) for key in keys)

    def method(self) -> Hashable:
        """What runs of one task share if they differ only in their seeds."""
        texts = ((key, as_text(value)) for key, value in self.settings.items())
        settings = frozenset(pair for pair in texts if pair[1] != "none")
        revisions = frozenset(self.revisions.items())
        return self.name, self.format, self.untested, self.reference, settings, revisions


def differing(runs: list[Run], keys: Iterable[str] | None = None) -> list[str]:
    """Those of `keys`, or of all settings, on which the runs disagree."""
    if all(run.settings == runs[0].settings for run in runs):
        return []
    if keys is None:
        keys = {key for run in runs for key in run.settings}
    return [key for key in sorted(keys) if len({run.values([key]) for run in runs}) > 1]


def split(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    parts = defaultdict(list)
    for item in items:
        parts[key(item)].append(item)
    return parts


def shared_start(folders: list[Path]) -> Path:
    """The deepest folder that holds them all."""
    levels = zip(*(folder.parts for folder in folders), strict=False)
    return Path(*(level[0] for level in takewhile(lambda level: len(set(level)) == 1, levels)))


class Skipped(NamedTuple):
    path: str
    reason: str


@dataclass(frozen=True)
class Request:
    """What readers need to know of the user's wishes."""

    metric: str | None = None
    wall_clock: bool = False
    unit: str | None = None
    """The x unit of files that do not state theirs."""
    interval: float | None = None
    """The distance between evaluations in files that store no x."""
    x_column: str | None = None
    group_by: tuple[str, ...] = ()
    """Columns that tell methods apart."""
    ignore: tuple[str, ...] = ()
    """Settings, and so columns, that do not."""
