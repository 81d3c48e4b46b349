"""Time maddpg, masac and pddpg to their targets, and confirm each on fresh episodes.

python -m benchmarks.learning.actor_critic [ROW ...] [--seeds 0 1 2] [--jobs 1] [--patience 1]
"""

import argparse
import tempfile
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from benchmarks.common import Trial, hardware, print_table, run_seeds, run_trial, with_median


@dataclass(frozen=True)
class Row:
    env: str
    alg: str
    target: float
    stop_at: float
    """A little past the target, so that luck in the deciding episodes cannot end a run early."""
    minutes: int
    options: dict[str, Any] = field(default_factory=dict)
    episodes: int = 500
    after: str | None = None
    """The row whose policy this one starts from. Its time and steps are counted too."""

    @property
    def counts_wins(self) -> bool:
        return self.env in ("sport:soccer", "sport:half_field")


SPEAKER = "pettingzoo:mpe2.simple_speaker_listener_v4"
ROWS = {
    "tennis": Row("sport:tennis", "maddpg", 1.0, 1.2, 5, episodes=100),
    "soccer-random": Row("sport:soccer", "maddpg", 0.9, 0.93, 15, {"env.opponent": "random"}),
    "soccer-scripted": Row("sport:soccer", "maddpg", 0.6, 0.66, 15, after="soccer-random"),
    "soccer-shaped": Row("sport:soccer", "maddpg", 0.6, 0.66, 15, {"env.shaping": 1}),
    "half-field": Row("sport:half_field", "pddpg", 0.8, 0.85, 10),
    "pendulum-maddpg": Row("gym:Pendulum-v1", "maddpg", -200, -180, 10, episodes=100),
    "pendulum-masac": Row("gym:Pendulum-v1", "masac", -200, -180, 10, episodes=100),
    "speaker": Row(SPEAKER, "maddpg", -11, -10, 10, {"env.continuous_actions": True}),
}


def measure(row: Row, patience: float, seed: int, out: str | None = None) -> Trial:
    stop = "stop_at_win_rate" if row.counts_wins else "stop_at_return"
    settings = row.options | {stop: row.stop_at}
    limit = 60 * row.minutes * patience
    if row.after is None:
        return run_trial(row.env, row.alg, seed, settings, limit, row.episodes, out)
    with tempfile.TemporaryDirectory() as folder:
        first = measure(ROWS[row.after], patience, seed, folder)
        settings["init_from"] = folder
        left = max(limit - first.wall_seconds, 30)
        second = run_trial(row.env, row.alg, seed, settings, left, row.episodes, out)
    totals = ("wall_seconds", "cpu_seconds", "steps")
    return replace(second, **{k: getattr(first, k) + getattr(second, k) for k in totals})


def cells(name: str, row: Row, trials: list[Trial]) -> list[str]:
    form = "{:.1%}" if row.counts_wins else "{:.2f}"
    scores = [(trial.win_rate or 0) if row.counts_wins else trial.mean_return for trial in trials]
    return [
        name,
        form.format(row.target),
        with_median(scores, form),
        f"{sum(score >= row.target for score in scores)} of {len(scores)}",
        with_median([trial.steps / 1000 for trial in trials]),
        with_median([trial.cpu_seconds for trial in trials]),
        with_median([trial.wall_seconds for trial in trials]),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)}")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time")
    parser.add_argument("--patience", type=float, default=1, help="multiplies the time limits")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"unknown row {min(unknown)!r}; choose from {', '.join(ROWS)}")

    def results(name: str) -> list[str]:
        trial = partial(measure, ROWS[name], arguments.patience)
        return cells(name, ROWS[name], run_seeds(trial, arguments.seeds, arguments.jobs))

    print(hardware(), end="\n\n")
    header = ["Row", "Target", "Fresh episodes", "Seeds", "Thousand steps", "CPU s", "Wall s"]
    print_table(header, map(results, arguments.rows or ROWS))


if __name__ == "__main__":
    main()
