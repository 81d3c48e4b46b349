"""`marl.compare`. It imports torch only if it has a policy to play."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from marl.analysis.compare import Paths, compare_runs
from marl.analysis.comparison import Comparison
from marl.analysis.fresh import FreshScore
from marl.analysis.options import Options
from marl.common.settings import validate


def compare(
    *paths: Paths,
    metric: str | None = None,
    out: Paths | None = None,
    x: str = "steps",
    statistic: str = "median",
    final: str = "last:1",
    reference: bool = False,
    reference_algs: str | Iterable[str] = (),
    aggregate: str = "all-methods",
    table: str = "paper",
    plot: str | Iterable[str] = "curves",
    columns: int | None = None,
    highlight: str | Iterable[str] = (),
    colour: Mapping[str, str] | None = None,
    smooth: int | str = 1,
    smooth_span: int | str | None = None,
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
            rate, unless more of its runs have a return.
        out: Files to write, as `Comparison.save` does.
        x: "steps", or "seconds" of wall-clock time.
        statistic: "median" with quartiles, or "mean" or "iqm" with a 95% bootstrap interval.
        final: A seed's score: "last:K", the mean of its last K evaluations, or "fresh:N", its
            final policy on N new episodes, which is kept in the run's folder.
        reference: Add the installed baselines that played the same tasks: QMIX, MAPPO and the
            runs' own algorithms.
        reference_algs: Add those of these algorithms instead, or "all".
        aggregate: Where a method lacks a task, keep "all-methods" or "all-tasks".
        table: For .tex and .md: "paper", tasks by methods, or "details", a row for each pair.
        plot: The figure's panels: any of "curves", "aggregate" and "profile".
        columns: Fit figures and LaTeX tables to 1 or 2 columns of a paper.
        highlight: Methods to set off in tables and figures.
        colour: Matplotlib colours, by method.
        smooth: Average this many evaluations in the figure. Tables are never smoothed.
        smooth_span: Or else average over this span of x.
        threshold: Report how soon this value is reached. For win rates the default is 0.9.
        until: Ignore whatever lies beyond this x. The nearest evaluation may be up to 5% late.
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
    given = locals() | {"colour": colour or {}}
    options = validate(Options, {name: given[name] for name in Options.model_fields})
    return compare_runs(paths, options, out=out, rename=rename, baseline=baseline, play=_play)


def _play(folder: Path, episodes: int) -> FreshScore:
    from marl.tools.fresh import play_fresh

    return play_fresh(folder, episodes)
