"""The result of `marl.compare`, and the forms in which it can be saved."""

import json
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from marl.analysis import tables
from marl.analysis.grouping import Panel
from marl.analysis.runs import Run, Skipped
from marl.analysis.scores import AcrossTasks, across_tasks, group_score
from marl.common.errors import UserError
from marl.common.files import check_output, write_output

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure

FIGURES = (".png", ".pdf", ".svg")
OUTPUTS = (*FIGURES, ".csv", ".md", ".tex", ".json")


def output_path(path: str | os.PathLike[str]) -> Path:
    """Check that `Comparison.save` can write to `path`."""
    path = Path(path).expanduser()
    check_output(path, *OUTPUTS)
    return path


@dataclass(repr=False)
class Comparison:
    """Runs sorted into tasks and methods. Printing it shows the score tables."""

    _panels: list[Panel]
    _statistic: str
    _smooth: int
    _threshold: float | None
    _show_seeds: bool
    skipped: list[Skipped]
    """The path of each run that was left out, and the reason."""
    warnings: list[str]

    @cached_property
    def frame(self) -> "pandas.DataFrame":
        """One row per evaluation of each run, unsmoothed."""
        import pandas

        rows, curves = [], []
        for panel in self._panels:
            for group in panel.groups:
                curves += group.curves
                rows += [
                    (panel.task, run.alg, group.label, run.seed, run.path, panel.metric, panel.unit)
                    for run in group.runs
                ]
        names = ["env", "alg", "label", "seed", "path", "metric", "x_unit"]
        runs = pandas.DataFrame(rows, columns=names, dtype=object).astype({"seed": "Int64"})
        points = runs.infer_objects().loc[runs.index.repeat([len(curve.x) for curve in curves])]
        return points.reset_index(drop=True).assign(
            x=np.concatenate([curve.x for curve in curves]),
            value=np.concatenate([curve.y for curve in curves]),
        )

    @property
    def table(self) -> "pandas.DataFrame":
        """One row per task and method: the final score, its interval, and time to threshold."""
        import pandas

        return pandas.DataFrame(self._scores)

    def figure(self) -> "Figure":
        """Draw a new matplotlib figure."""
        from marl.analysis.figure import draw

        return draw(self._panels, self._statistic, self._smooth, self._show_seeds)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the figure (.png, .pdf, .svg), tables (.csv, .md, .tex) or marl-eval .json."""
        path = output_path(path)
        kind = path.suffix.lower()
        if os.path.realpath(path) in self._sources:
            raise UserError(f"{path} is one of the files being compared. Choose another name.")
        data: bytes | str
        if kind in FIGURES:
            from marl.analysis.figure import render

            data = render(self.figure(), kind[1:])
        elif kind == ".csv":
            data = tables.as_csv(self._scores, self._summaries)
        elif kind == ".json":
            data = json.dumps(_as_marl_eval(self._panels), allow_nan=False)
        else:
            write = tables.as_markdown if kind == ".md" else tables.as_latex
            data = write(tables.build_tables(self._scores, self._summaries))
        write_output(path, data)

    def to_dict(self) -> dict[str, Any]:
        """What `marl compare --json` prints."""
        groups = [group for panel in self._panels for group in panel.groups]
        return {
            "runs": [
                {
                    "path": run.path,
                    "env": run.env,
                    "alg": run.alg,
                    "seed": run.seed,
                    "points": len(curve.x),
                    "final_win_rate": run.final("win_rate"),
                    "final_return": run.final("return"),
                    "label": group.label,
                    "format": run.format,
                    "status": run.status,
                    "last_x": float(curve.x[-1]),
                    "x_unit": run.unit,
                }
                for group in groups
                for run, curve in zip(group.runs, group.curves, strict=True)
            ],
            "groups": [
                score | {"paths": [run.path for run in group.runs]}
                for score, group in zip(self._scores, groups, strict=True)
            ],
            "across_tasks": [summary.to_dict() for summary in self._summaries],
            "skipped": [entry._asdict() for entry in self.skipped],
            "warnings": self.warnings,
        }

    @cached_property
    def _scores(self) -> list[dict[str, Any]]:
        return [
            group_score(panel, group, self._statistic, self._threshold)
            for panel in self._panels
            for group in panel.groups
        ]

    @cached_property
    def _summaries(self) -> list[AcrossTasks]:
        return across_tasks(self._panels)

    @cached_property
    def _sources(self) -> set[str]:
        paths = [run.path for panel in self._panels for run in panel.runs]
        files = {path.rpartition("#")[0] for path in paths} | set(paths)
        inside = ("metrics.csv", "metrics.json", "run.json", "info.json", "config.json")
        real = {os.path.realpath(file) for file in files if "\0" not in file}
        return real | {os.path.join(folder, name) for folder in real for name in inside}

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in tables.build_tables(self._scores, self._summaries):
            yield Text(table.caption)
            yield tables.for_terminal(table)

    def __repr__(self) -> str:
        console = Console(width=120, color_system=None, force_jupyter=False)
        with console.capture() as capture:
            console.print(self)
        return capture.get()


def _as_marl_eval(panels: list[Panel]) -> dict[str, Any]:
    content: dict[str, Any] = {}
    for panel in panels:
        if panel.unit != "steps":
            raise UserError(
                f"marl-eval JSON counts environment steps, and the x of {panel.task} is in "
                f"{panel.unit} units. Leave those runs out, or state their --x-unit."
            )
        suite, _, task = panel.task.partition(":")
        methods = content.setdefault(suite, {}).setdefault(task or suite, {})
        for group in panel.groups:
            seeds = [run.seed for run in group.runs]
            named = None not in seeds and len(set(seeds)) == len(seeds)
            methods[group.label] = {
                f"seed_{run.seed}" if named else f"run_{index}": _steps(run, panel.metric)
                for index, run in enumerate(group.runs)
            }
    return content


def _steps(run: Run, metric: str) -> dict[str, Any]:
    """A run's evaluations. Its last stands in for marl-eval's `absolute_metrics`."""
    names = [name for name in dict.fromkeys(["return", "win_rate", metric]) if name in run.curves]
    points: dict[float, dict[str, Any]] = {}
    for name in names:
        for x, y in zip(run.curves[name].x.tolist(), run.curves[name].y.tolist(), strict=True):
            points.setdefault(x, {"step_count": round(x)})[name] = [y]
    steps = {f"step_{index}": points[x] for index, x in enumerate(sorted(points), start=1)}
    return steps | {"absolute_metrics": {name: [run.final(name)] for name in names}}
