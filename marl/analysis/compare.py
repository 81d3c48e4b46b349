"""`marl.compare`: from folders of runs to a paper's figure and table."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field

from marl.analysis.cautions import cautions
from marl.analysis.comparison import Comparison, output_path
from marl.analysis.grouping import arrange
from marl.analysis.readers import find_runs
from marl.analysis.repeats import resolve_repeats
from marl.analysis.runs import OWN_FORMAT, Curve, Request, Run, Skipped, metric_name
from marl.analysis.text import printable
from marl.common.errors import UserError, unknown
from marl.common.settings import Config, validate

PathLike = str | os.PathLike[str]


class _Options(Config):
    x: Literal["steps", "seconds"]
    statistic: Literal["median", "mean", "iqm"]
    smooth: int = Field(ge=1)
    threshold: float | None
    until: float | None = Field(gt=0)
    x_unit: Literal["steps", "iterations", "episodes"] | None
    interval: float | None = Field(gt=0)


def compare(
    *paths: PathLike | Iterable[PathLike],
    metric: str | None = None,
    out: PathLike | Iterable[PathLike] | None = None,
    x: str = "steps",
    statistic: str = "median",
    smooth: int = 1,
    threshold: float | None = None,
    until: float | None = None,
    show_seeds: bool = True,
    rename: Mapping[str, str] | None = None,
    ignore: str | Iterable[str] = (),
    x_unit: str | None = None,
    interval: float | None = None,
) -> Comparison:
    """Find the runs under `paths`, and group them by task, algorithm and differing settings.

    Args:
        metric: "win_rate", "return" or anything logged. By default each task shows its win
            rate, or its return if it has no wins.
        out: Files to write, as `Comparison.save` does.
        x: "steps", or "seconds" of wall-clock time.
        statistic: "median" with quartiles, or "mean" or "iqm" with a 95% bootstrap interval.
        smooth: Average this many evaluations in the figure. Tables are never smoothed.
        threshold: Report how soon this value is reached. For win rates the default is 0.9.
        until: Ignore whatever lies beyond this x.
        show_seeds: Draw single seeds as thin lines.
        rename: New names for tasks, algorithms or labels.
        ignore: Settings whose differences shall not split a group.
        x_unit: "steps", "iterations" or "episodes", for files that do not say.
        interval: The distance between evaluations, for files that store no x.
    """
    given = {"x": x, "statistic": statistic, "smooth": smooth, "threshold": threshold}
    options = validate(_Options, given | {"until": until, "x_unit": x_unit, "interval": interval})
    outputs = [output_path(path) for path in _listed([] if out is None else [out])]
    sources = _listed(paths)
    if not sources:
        raise UserError("Name at least one folder or file to compare.")
    metric = metric and metric_name(metric)
    request = Request(metric, options.x == "seconds", options.x_unit, options.interval)

    runs, skipped = find_runs(sources, request)
    if runs and metric and not any(metric in run.curves for run in runs):
        logged = sorted({name for run in runs for name in run.curves})
        if metric == "win_rate":
            raise UserError("None of these runs has a win rate. Try --metric return.")
        raise unknown("metric", metric, logged)
    runs, repeats = resolve_repeats(runs)
    for run in runs:
        if reason := _restrict(run, request.wall_clock, options.until):
            skipped.append(Skipped(run.path, reason))
    runs = [run for run in runs if run.curves]
    if not runs:
        reasons = [printable(f"  {path}: {reason}") for path, reason in skipped[:10]]
        raise UserError("\n".join(["No run could be read.", *reasons]))
    ignored = [ignore] if isinstance(ignore, str) else list(ignore)
    panels, lacking = arrange(runs, metric, rename or {}, ignored)
    if not panels:
        raise UserError(f"No run has a value of {metric} in the range asked for.")
    only_wins = all(panel.metric.endswith("win_rate") for panel in panels)
    if only_wins and options.threshold is not None and options.threshold > 1:
        raise UserError("Win rates run from 0 to 1, so give a threshold such as 0.9.")

    comparison = Comparison(
        panels,
        options.statistic,
        options.smooth,
        options.threshold,
        show_seeds,
        skipped + repeats + lacking,
        cautions(panels),
    )
    for path in outputs:
        comparison.save(path)
    return comparison


def _listed(items: Iterable[PathLike | Iterable[PathLike]]) -> list[Path]:
    groups = ([item] if isinstance(item, str | os.PathLike) else item for item in items)
    return [Path(path).expanduser() for group in groups for path in group]


def _restrict(run: Run, wall_clock: bool, until: float | None) -> str | None:
    """Put the run's curves on the chosen axis and range. Return why, if nothing is left."""
    if wall_clock:
        timed = {name: _against_time(curve) for name, curve in run.curves.items()}
        run.curves = {name: curve for name, curve in timed.items() if len(curve.x)}
        run.unit = "seconds"
        if not run.curves:
            return "It records no wall-clock time."
    covered = until is not None and any(curve.x[-1] >= until for curve in run.curves.values())
    if run.format == OWN_FORMAT and run.status != "finished" and not covered:
        run.notes.append(f"Not finished ({run.status!s:.20}), so it counts as far as it got.")
    if until is not None:
        cut = {name: curve.select(curve.x <= until) for name, curve in run.curves.items()}
        run.curves = {name: curve for name, curve in cut.items() if len(curve.x)}
        if not run.curves:
            return f"It has no evaluation up to {until:g}."
    return None


def _against_time(curve: Curve) -> Curve:
    seconds = np.full(len(curve.x), np.nan) if curve.seconds is None else curve.seconds
    timed = Curve(seconds, curve.y).select((seconds >= 0) & (seconds < 2.0**63))
    # Keep what precedes everything after it: of equal times, the last.
    later = np.append(np.minimum.accumulate(timed.x[::-1])[::-1][1:], np.inf)
    return timed.select(timed.x < later[: len(timed.x)])
