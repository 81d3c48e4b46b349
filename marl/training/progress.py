"""Telling the user how a run is going."""

import sys
from collections.abc import Mapping

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from marl.training.callbacks import Reporter, RunView


def describe(row: Mapping[str, float]) -> str:
    wins = f"win rate {row['eval_win_rate']:4.0%}  " if "eval_win_rate" in row else ""
    return f"{wins}return {row['eval_return']:.2f}"


class PlainLines(Reporter):
    """One line per evaluation, for log files."""

    def __init__(self, total: int) -> None:
        self.total = total

    def say(self, message: str) -> None:
        print(message, file=sys.stderr, flush=True)

    def on_evaluation(self, run: RunView, row: Mapping[str, float]) -> None:
        self.say(
            f"{run.unit.removesuffix('s')} {row['steps']:,}/{self.total:,}  {describe(row)}  "
            f"{row['steps_per_second']:,.0f} {run.unit}/s  {row['seconds']:.0f} s"
        )


class ProgressBar(Reporter):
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

    def advance(self, run: RunView) -> None:
        steps = run.steps
        if not self.bar.live.is_started:
            self.bar.reset(self.task, completed=steps)  # resumed steps are not this run's speed
            self.bar.start()
        self.bar.update(self.task, completed=steps)
        if speed := self.bar.tasks[0].speed:
            self.bar.update(self.task, speed=f"{speed:,.0f} {run.unit}/s")

    def on_evaluation(self, run: RunView, row: Mapping[str, float]) -> None:
        self.bar.update(self.task, description=describe(row))

    def on_end(self, run: RunView) -> None:
        self.bar.stop()


def console_reporter(total: int) -> Reporter:
    return ProgressBar(total) if sys.stderr.isatty() else PlainLines(total)
