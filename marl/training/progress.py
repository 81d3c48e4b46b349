"""Telling the user how a run is going."""

import sys
from collections.abc import Mapping

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn


class Observer:
    """Hears of a run's progress, and has no effect on it."""

    def say(self, message: str) -> None:
        """Something happened that the user should know."""

    def advanced(self, steps: int) -> None:
        """A rollout has been learned from."""

    def evaluated(self, row: Mapping[str, float]) -> None:
        """A row was added to metrics.csv."""

    def close(self) -> None:
        """The run has stopped, for whatever reason."""


def describe(row: Mapping[str, float]) -> str:
    wins = f"win rate {row['eval_win_rate']:4.0%}  " if "eval_win_rate" in row else ""
    return f"{wins}return {row['eval_return']:.2f}"


class PlainLines(Observer):
    """One line per evaluation, for log files."""

    def __init__(self, total: int) -> None:
        self.total = total

    def say(self, message: str) -> None:
        print(message, file=sys.stderr, flush=True)

    def evaluated(self, row: Mapping[str, float]) -> None:
        self.say(
            f"step {row['steps']:,}/{self.total:,}  {describe(row)}  "
            f"{row['steps_per_second']:,.0f} steps/s  {row['seconds']:.0f} s"
        )


class ProgressBar(Observer):
    """A live bar with speed, the latest evaluation and the time left."""

    def __init__(self, total: int) -> None:
        self.bar = Progress(
            BarColumn(bar_width=None),
            TextColumn("{task.completed:,}/{task.total:,}  {task.fields[speed]}"),
            TextColumn("{task.description}"),
            TimeRemainingColumn(),
            console=Console(stderr=True),
            refresh_per_second=2,
            expand=True,
        )
        self.task = self.bar.add_task("", total=total, speed="")

    def say(self, message: str) -> None:
        self.bar.console.print(message, markup=False, highlight=False, emoji=False, soft_wrap=True)

    def advanced(self, steps: int) -> None:
        if not self.bar.live.is_started:
            self.bar.reset(self.task, completed=steps)  # resumed steps are not this run's speed
            self.bar.start()
        self.bar.update(self.task, completed=steps)
        if speed := self.bar.tasks[0].speed:
            self.bar.update(self.task, speed=f"{speed:,.0f} steps/s")

    def evaluated(self, row: Mapping[str, float]) -> None:
        self.bar.update(self.task, description=describe(row))

    def close(self) -> None:
        self.bar.stop()


def console_observer(total: int) -> Observer:
    return ProgressBar(total) if sys.stderr.isatty() else PlainLines(total)
