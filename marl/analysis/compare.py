"""From folders of runs to a paper's figure and table."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from marl.analysis.baselines import place_baselines, read_baselines
from marl.analysis.cautions import cautions
from marl.analysis.comparison import Comparison, output_path
from marl.analysis.finals import Play, settle_finals
from marl.analysis.grouping import Panel, arrange
from marl.analysis.identity import harmonise
from marl.analysis.metrics import key_of, meaning, metric_name, spellings
from marl.analysis.options import Options
from marl.analysis.readers import find_runs
from marl.analysis.readers.columns import BY_COLUMNS
from marl.analysis.reference import matching_runs
from marl.analysis.repeats import resolve_repeats
from marl.analysis.runs import Curve, Request, Run, Skipped, standing
from marl.analysis.scores import across_tasks
from marl.analysis.text import count, printable
from marl.common.errors import UserError, unknown

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]
OVERSHOOT = 0.05


def compare_runs(
    paths: Iterable[Paths],
    options: Options | None = None,
    *,
    out: Paths | None = None,
    rename: Mapping[str, str] | None = None,
    baseline: Any = None,
    play: Play | None = None,
) -> Comparison:
    """Do what `marl.compare` describes. Without `play`, only kept fresh scores are used."""
    options = options or Options()
    _check_options(options)
    outputs = [output_path(path) for path in _listed([] if out is None else [out])]
    sources = _listed(paths)
    if not sources:
        raise UserError("Name at least one folder or file to compare.")
    baselines = list(read_baselines(baseline))
    metric, ignored, columns = options.metric, options.ignore, options.group_by
    request = Request(
        metric and metric_name(metric),
        options.x == "seconds",
        options.x_unit,
        options.interval,
        options.x_column,
        columns,
        ignored,
    )

    runs, skipped = find_runs(sources, request)
    algs = options.reference_algs
    added, unmatched = matching_runs(runs, request, algs) if options.reference or algs else ([], [])
    harmonise(runs := runs + added)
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
    options = _with_labels(options, panels)
    place_baselines(baselines, panels, rename or {})
    _check_against(options, panels)

    uneven = settle_finals(panels, options.final, play)
    warnings = unmatched + cautions(panels, options) + uneven
    comparison = Comparison(panels, options, skipped + repeats + lacking, warnings)
    for path in outputs:
        comparison.save(path)
    return comparison


def _check_options(options: Options) -> None:
    if options.smooth > 1 and options.smooth_span:
        raise UserError("Give --smooth or --smooth-span, not both.")
    if options.final.kind == "fresh" and options.until:
        raise UserError("--until cannot cut a final policy short. Use it with --final last:K.")
    for colour in options.colour.values():
        from matplotlib.colors import is_color_like

        if not is_color_like(colour):
            raise UserError(f"--colour: {colour!r} is neither a colour's name nor like #0072B2.")


def _check_against(options: Options, panels: list[Panel]) -> None:
    only_wins = all(panel.metric.endswith("win_rate") for panel in panels)
    if only_wins and options.threshold is not None and options.threshold > 1:
        raise UserError("Win rates run from 0 to 1, so give a threshold such as 0.9.")

    if set(options.plot) != {"curves"} and not across_tasks(panels, options.aggregate):
        raise UserError(
            "--plot aggregate and profile need methods that share two tasks of one kind "
            "(for returns, two methods)."
        )
    longest = max(len(curve.x) for panel in panels for *_, curve in panel.drawn())
    if options.smooth > max(longest, 100):
        raise UserError(
            f"--smooth counts evaluations, and no run has more than {longest}. For a span of "
            f"steps, give --smooth-span {options.smooth}."
        )
    if options.aggregate == "all-tasks" and not across_tasks(panels, options.aggregate):
        raise UserError("--aggregate all-tasks: too few methods ran on all tasks to compare them.")


def _with_labels(options: Options, panels: list[Panel]) -> Options:
    """Spell the methods that the options name as their labels do."""
    groups = [group for panel in panels for group in panel.groups]

    def label_of(name: str) -> str:
        for fitting in (
            {group.label for group in groups if group.label == name},
            {group.label for group in groups if group.label.lower() == name.lower()},
            {group.label for group in groups if group.members[0].name.lower() == name.lower()},
        ):
            if len(fitting) == 1:
                return fitting.pop()
        raise unknown("method", name, sorted({group.label for group in groups}))

    highlight = tuple(dict.fromkeys(map(label_of, options.highlight)))
    colour = {label_of(name): value for name, value in options.colour.items()}
    return options.model_copy(update={"highlight": highlight, "colour": colour})


def _listed(items: Iterable[Paths]) -> list[Path]:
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


def _check_keys(runs: list[Run], ignored: Iterable[str], columns: Iterable[str]) -> None:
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
        ends = {name: _end(curve.x, until) for name, curve in run.curves.items()}
        run.cut_short = any(curve.x[-1] > ends[name] for name, curve in run.curves.items())
        run.at_target &= not run.cut_short
        cut = {name: curve.select(curve.x <= ends[name]) for name, curve in run.curves.items()}
        run.curves = {name: curve for name, curve in cut.items() if len(curve.x)}
        if not run.curves:
            return f"It has no evaluation up to {until:g}."
        if run.cut_short and max(curve.x[-1] for curve in run.curves.values()) < 0.9 * until:
            run.scoring = f"not evaluated near {count(until)}, so the last evaluation before"
    return None


def _end(x: np.ndarray, until: float) -> float:
    """Whole episodes are played, so the evaluation that was due at `until` comes a little late."""
    nearest = float(x[np.abs(x - until).argmin()])
    return nearest if until < nearest <= (1 + OVERSHOOT) * until else until


def _against_time(curve: Curve) -> Curve:
    seconds = np.full(len(curve.x), np.nan) if curve.seconds is None else curve.seconds
    timed = Curve(seconds, curve.y).select((seconds >= 0) & (seconds < 2.0**63))
    return timed.select(standing(timed.x))
