"""One training run's curves, in the same terms whichever program wrote them."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from marl.errors import UserError

OWN_FORMAT = "marl"
UNKNOWN_UNIT = "unknown"
X_UNITS = ("steps", "iterations", "episodes")
LARGEST = 1e100  # beyond this, sums and axis limits overflow

_SPELLINGS = {
    "win_rate": "win_rates eval_win_rate test_win_rate test_battle_won_mean winrate",
    "return": "returns eval_return test_return test_return_mean mean_episode_return mean_return "
    "episode_return episode_rewards episodes_rewards",
    "length": "eval_length test_ep_length_mean mean_episode_length",
    "train_win_rate": "battle_won_mean",
    "train_return": "return_mean",
    "train_length": "ep_length_mean",
}
_METRICS = {other: name for name, others in _SPELLINGS.items() for other in others.split()}


def metric_name(name: str) -> str:
    """Our name for a metric. Those of training episodes never merge with evaluation's."""
    return _METRICS.get(name, name)


class Curve(NamedTuple):
    """Finite values y [E] at strictly increasing x [E], and the wall clock there if known."""

    x: np.ndarray
    y: np.ndarray
    seconds: np.ndarray | None = None

    def select(self, keep: np.ndarray) -> "Curve":
        seconds = None if self.seconds is None else self.seconds[keep]
        return Curve(self.x[keep], self.y[keep], seconds)


@dataclass
class Run:
    path: str
    format: str
    env: str
    alg: str
    suite: str = ""
    """The kind of environment, such as "battle". Scores are only ever pooled within one."""
    seed: int | None = None
    status: str | None = None
    unit: str = "steps"
    """What x counts: one of X_UNITS, "seconds" or UNKNOWN_UNIT."""
    settings: dict[str, Any] = field(default_factory=dict)
    """Whatever may affect learning, by dotted key. Runs that differ here are never pooled."""
    changed: frozenset[str] = frozenset()
    """The keys that the user set away from their defaults, where that is recorded."""
    schedule: float | None = None
    """The steps over which rates decay, where that is recorded."""
    team_reward: str | None = None
    """Whether returns are the agents' "sum" or "mean", where that is recorded."""
    curves: dict[str, Curve] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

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
        """The value at the last evaluation, or None if the run lacks the metric."""
        return float(self.curves[metric].y[-1]) if metric in self.curves else None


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
