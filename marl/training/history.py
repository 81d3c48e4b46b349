"""What a run has measured so far, and the curve files made from it."""

import csv
import io
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from marl.common.errors import UserError
from marl.common.files import write_atomic
from marl.common.spec import EnvSpec
from marl.data.episodes import Episodes

ROLLING_EPISODES = 100
_IN_STEPS = ("steps", "steps_per_second")
Row = dict[str, float]


def figures(episodes: Episodes, spec: EnvSpec) -> dict[str, np.ndarray]:
    """Each episode's return, win (if the task has wins), length and the task's own figures."""
    measured = {"return": episodes.scores(spec)}
    if spec.has_wins:
        assert episodes.won is not None
        measured["win_rate"] = episodes.won
    return measured | {"length": episodes.lengths, **episodes.stats}


def summarise(episodes: Episodes, spec: EnvSpec) -> Row:
    """The means of `figures`, each over the episodes that have it."""
    known = {name: reported(values) for name, values in figures(episodes, spec).items()}
    return {name: float(values.mean()) for name, values in known.items() if len(values)}


def reported(values: np.ndarray) -> np.ndarray:
    return values[~np.isnan(values)]


def check_column(name: str, taken: Collection[str] = ()) -> None:
    """Refuse a user's figure that would replace one of ours, or pass for one."""
    ours = ("steps", "episodes", "seconds", "steps_per_second", *taken)
    if not isinstance(name, str) or name in ours or name.startswith(("eval_", "train_")):
        raise UserError(f"The figure {name!r} needs another name: metrics.csv uses that one.")


def title(name: str, unit: str) -> str:
    """What files and loggers call a row's entry, in a run whose axis counts `unit`."""
    return name.replace("steps", unit) if name in _IN_STEPS else name


def rolling_mean(scores: Sequence[float]) -> np.ndarray:
    """Entry i is the mean of scores i to i + 99."""
    if len(scores) < ROLLING_EPISODES:
        return np.zeros(0)
    return np.lib.stride_tricks.sliding_window_view(scores, ROLLING_EPISODES).mean(axis=1)


class History:
    def __init__(self, spec: EnvSpec, unit: str = "steps") -> None:
        self.spec, self.unit = spec, unit
        self.rows: list[Row] = []  # one per evaluation
        self.returns: list[np.ndarray] = []  # of each evaluation's episodes
        self.train_scores: list[float] = []  # of every training episode, if there are milestones
        self.milestones: dict[str, dict[str, int]] = {}
        self._pending: dict[str, list[float]] = {}  # sum and count since the last evaluation

    @property
    def columns(self) -> set[str]:
        """The titles that depend on the unit."""
        return {title(name, self.unit) for name in _IN_STEPS}

    def add_round(self, played: Sequence[Episodes], metrics: Row) -> None:
        """Note a round's training rollouts, and the figures of its updates."""
        for name in metrics:
            check_column(name, self.columns)
        for episodes in played:
            for name, value in summarise(episodes, self.spec).items():
                self.add_figure(f"train_{name}", value)
        for name, value in metrics.items():
            self.add_figure(name, value)

    def add_figure(self, name: str, value: float) -> None:
        """Average `value` into the next row."""
        total, count = self._pending.get(name, (0.0, 0))
        self._pending[name] = [total + value, count + 1]

    def add_evaluation(self, position: Row, episodes: Episodes, diagnosis: Row) -> Row:
        """Close a row of metrics.csv. Training figures are means since the previous row."""
        evaluated = {f"eval_{k}": v for k, v in summarise(episodes, self.spec).items()}
        trained = {name: total / count for name, (total, count) in self._pending.items()}
        self._pending = {}
        self.rows.append(position | evaluated | diagnosis | trained)
        self.returns.append(episodes.scores(self.spec))
        return self.rows[-1]

    def arrays(self) -> dict[str, np.ndarray]:
        """The content of the .npy files, by name."""
        arrays = {"episodes_rewards": np.array(self.returns)}
        if self.spec.has_wins:
            arrays["win_rates"] = np.array([row["eval_win_rate"] for row in self.rows])
        if self.spec.milestones:
            arrays["train_returns"] = np.array(self.train_scores)
        arrays["evaluate_itr"] = np.array([row["steps"] for row in self.rows], np.int64)
        return arrays

    def write(self, folder: Path, durable: bool = False) -> None:
        """Replace the curve files, the steps last: a live reader may trust the common prefix."""
        names = list(dict.fromkeys(name for row in self.rows for name in row))
        table = io.StringIO()
        writer = csv.DictWriter(table, names, lineterminator="\n")
        writer.writerow({name: title(name, self.unit) for name in names})
        writer.writerows(self.rows)
        write_atomic(folder / "metrics.csv", table.getvalue(), durable)

        for name, array in self.arrays().items():
            content = io.BytesIO()
            np.save(content, array, allow_pickle=False)
            write_atomic(folder / f"{name}.npy", content.getvalue(), durable)

    def state_dict(self) -> dict[str, Any]:
        return {
            "rows": self.rows,
            "returns": np.array(self.returns),
            "train_scores": np.array(self.train_scores),
            "milestones": self.milestones,
            "pending": self._pending,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.rows, self.returns = state["rows"], list(state["returns"])
        self.train_scores = state["train_scores"].tolist()
        self.milestones, self._pending = state["milestones"], state["pending"]

    def pass_milestones(self, played: Sequence[Episodes], steps_before: int) -> list[str]:
        """Return news of any milestone that a round's training rollouts have passed."""
        if not (played and self.spec.milestones):
            return []
        news, episodes = [], Episodes.concatenate(played)
        steps = steps_before + episodes.lengths.cumsum()
        for score, step in zip(episodes.scores(self.spec).tolist(), steps.tolist(), strict=True):
            self.train_scores.append(score)
            recent, number = self.train_scores[-ROLLING_EPISODES:], len(self.train_scores)
            for mark in self.spec.milestones:
                passed = number >= ROLLING_EPISODES and sum(recent) / ROLLING_EPISODES >= mark
                if passed and str(mark) not in self.milestones:
                    self.milestones[str(mark)] = {"episode": number, "steps": step}
                    news.append(
                        f"The mean of the last {ROLLING_EPISODES} training episodes passed "
                        f"{mark} at episode {number:,} (step {step:,})."
                    )
        return news
