"""`marl.compare`: from folders of runs to a paper's figure and table."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field

from marl.analysis.baselines import place_baselines, read_baselines
from marl.analysis.cautions import cautions
from marl.analysis.comparison import Comparison, output_path
from marl.analysis.grouping import arrange
from marl.analysis.identity import harmonise
from marl.analysis.metrics import key_of, meaning, metric_name, spellings
from marl.analysis.readers import find_runs
from marl.analysis.readers.columns import BY_COLUMNS
from marl.analysis.repeats import resolve_repeats
from marl.analysis.runs import Curve, Request, Run, Skipped, standing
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
    x_column: str | None = None,
    group_by: str | Iterable[str] = (),
    baseline: Any = None,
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
        x_column: The column of CSV files that is x.
        group_by: Columns of CSV files that tell methods apart. "columns" makes each one a method.
        baseline: A horizontal line: a number, "LABEL=NUMBER", a result of `marl.evaluate` or a
            file of its JSON. A list or a mapping by label gives several.
    """
    given = {"x": x, "statistic": statistic, "smooth": smooth, "threshold": threshold}
    options = validate(_Options, given | {"until": until, "x_unit": x_unit, "interval": interval})
    outputs = [output_path(path) for path in _listed([] if out is None else [out])]
    sources = _listed(paths)
    if not sources:
        raise UserError("Name at least one folder or file to compare.")
    baselines = list(read_baselines(baseline))
    ignored, columns = ([k] if isinstance(k, str) else list(k) for k in (ignore, group_by))
    request = Request(
        metric and metric_name(metric),
        options.x == "seconds",
        options.x_unit,
        options.interval,
        x_column,
        tuple(columns),
        tuple(ignored),
    )

    runs, skipped = find_runs(sources, request)
    harmonise(runs)
    runs, repeats = resolve_repeats(runs)
    if any(run.curves for run in runs):
        metric = metric and _find_metric(metric, runs)
        _check_keys(runs, ignored, columns)
    for run in runs:
        if reason := _restrict(run, request.wall_clock, options.until):
            skipped.append(Skipped(run.path, reason))
    runs = [run for run in runs if run.curves or run.failed]
    panels, lacking = arrange(runs, metric, rename or {}, ignored) if runs else ([], [])
    if not panels:
        reasons = [printable(f"  {path}: {reason}") for path, reason in (lacking + skipped)[:10]]
        raise UserError("\n".join(["No run could be read.", *reasons]))
    place_baselines(baselines, panels, rename or {})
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


def _find_metric(asked: str, runs: list[Run]) -> str:
    """Return the name that it goes by, having given that to every run's curve of it."""
    logged = {name for run in runs for name in run.curves}
    names = spellings(asked)
    found = next((name for name in [*names, meaning(asked)] if name in logged), None)
    if found is None:
        if names[0] == "win_rate":
            raise UserError("None of these runs has a win rate. Try --metric return.")
        raise unknown("metric", asked, sorted(logged))
    for run in runs:
        for other in (name for name in names if name in run.curves):
            run.curves.setdefault(found, run.curves[other])
    return found


def _check_keys(runs: list[Run], ignored: list[str], columns: list[str]) -> None:
    keys = {key for run in runs for key in run.settings}
    for key in set(ignored) - keys - {"schedule_steps"}:
        raise unknown("setting to ignore", key, sorted(keys))
    for column in columns:
        if column != BY_COLUMNS and key_of(column) not in keys:
            raise UserError(f"--group-by {column}: no table that was read has such a column.")


def _restrict(run: Run, wall_clock: bool, until: float | None) -> str | None:
    """Put the run's curves on the chosen axis and range. Return why, if nothing is left."""
    if wall_clock:
        run.unit = "seconds"
    if not run.curves:
        return "It failed before its first evaluation."
    if wall_clock:
        timed = {name: _against_time(curve) for name, curve in run.curves.items()}
        run.curves = {name: curve for name, curve in timed.items() if len(curve.x)}
        if not run.curves:
            return "It records no wall-clock time."
    if until is not None:
        if any(curve.x[-1] >= until for curve in run.curves.values()):
            run.complete = True  # whatever became of it later
        run.cut_short = any(curve.x[-1] > until for curve in run.curves.values())
        cut = {name: curve.select(curve.x <= until) for name, curve in run.curves.items()}
        run.curves = {name: curve for name, curve in cut.items() if len(curve.x)}
        if not run.curves:
            return f"It has no evaluation up to {until:g}."
    return None


def _against_time(curve: Curve) -> Curve:
    seconds = np.full(len(curve.x), np.nan) if curve.seconds is None else curve.seconds
    timed = Curve(seconds, curve.y).select((seconds >= 0) & (seconds < 2.0**63))
    return timed.select(standing(timed.x))
