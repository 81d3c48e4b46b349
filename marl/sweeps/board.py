"""The sweep's live table. Progress is read from the run folders, wherever the runs are."""

import csv
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from rich import box
from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from marl.sweeps.job import Job

_STYLES = {"running": "cyan", "failed": "red", "finished": "green", "stopped": "yellow"}
_URGENCY = ("running", "failed", "stopped", "waiting", "finished", "done before")


class Board:
    """A live table on a terminal, and otherwise a line whenever a run changes state."""

    def __init__(self, jobs: Sequence[Job], root: Path, quiet: bool) -> None:
        self.jobs, self.root = jobs, root
        self.console = Console(stderr=True, quiet=quiet)
        interactive = self.console.is_terminal or self.console.is_jupyter
        self.live = Live(console=self.console, auto_refresh=False) if interactive else None
        self.shown = {job.index: "waiting" for job in jobs}
        self.due = 0.0

    def update(self) -> None:
        changed = [job for job in self.jobs if job.state != self.shown[job.index]]
        self.shown |= {job.index: job.state for job in changed}
        if self.live is None:
            for job in changed:
                row = _last_evaluation(job) if job.state in ("finished", "done before") else {}
                result = f", {_scores(row)} at {_position(row)}" if row else ""
                self.console.print(Text(f"{self._name(job)}: {job.state}{result}"), soft_wrap=True)
        elif changed or time.monotonic() > self.due:
            self.due = time.monotonic() + 1
            self.live.start()
            self.live.update(self.table(), refresh=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        stopped = [job for job in self.jobs if job.state == "running"]
        for job in stopped:
            job.state = "stopped"
        self.update()
        if self.live:
            self.live.stop()
        if stopped:
            self.console.print("Saving the stopped runs. Repeat the command to continue them.")

    def table(self) -> Table:
        counts = Counter(job.state for job in self.jobs)
        summary = ", ".join(f"{counts[state]} {state}" for state in _URGENCY if counts[state])
        table = Table(box=box.SIMPLE_HEAD, caption=summary, pad_edge=False, show_edge=False)
        table.add_column("Run", overflow="fold")
        for title in "State", "Progress", "Steps", "Last evaluation":
            table.add_column(title, no_wrap=True, justify="right" if title == "Steps" else "left")
        # What does not fit on the screen is counted in the caption.
        urgent = sorted(self.jobs, key=lambda job: _URGENCY.index(job.state))
        for job in sorted(urgent[: max(4, self.console.height - 5)], key=lambda job: job.index):
            row = _last_evaluation(job)
            steps = int(row.get("steps", row.get("updates", 0)))
            done = job.plan.steps if job.state in ("finished", "done before") else steps
            table.add_row(
                Text(self._name(job)),
                Text(job.state, _STYLES.get(job.state, "dim")),
                ProgressBar(job.plan.steps, done, width=10),
                f"{steps:,}" + " updates" * ("steps" not in row and bool(row)),
                "" if job.state == "failed" else _scores(row),
            )
        return table

    def _name(self, job: Job) -> str:
        return job.plan.out.relative_to(self.root).as_posix()


def _last_evaluation(job: Job) -> dict[str, float]:
    try:
        header, *_, last = (job.plan.out / "metrics.csv").read_text("utf-8").splitlines()
        row = next(csv.DictReader([header, last]))
        names = [header.partition(",")[0], "eval_return"] + ["eval_win_rate"] * (
            "eval_win_rate" in row
        )
        return {name: float(row[name]) for name in names}
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def _position(row: dict[str, float]) -> str:
    unit, reached = next(iter(row.items()))
    return f"{unit.removesuffix('s')} {int(reached):,}"


def _scores(row: dict[str, float]) -> str:
    if "eval_win_rate" in row:
        return f"{row['eval_win_rate']:.0%} wins"
    return f"return {row['eval_return']:.2f}" if row else ""
