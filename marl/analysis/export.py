"""marl-eval's JSON (Gorsane et al., 2022): environment, task, algorithm, run, step.

Its loader pairs points by their keys. So within an environment, every task must have the same
algorithms, and each of those the same runs, steps and metrics.
"""

from typing import Any

import numpy as np

from marl.analysis.grouping import Group, Panel
from marl.analysis.runs import Run, split
from marl.analysis.text import count
from marl.common.errors import UserError


def as_marl_eval(panels: list[Panel]) -> tuple[dict[str, Any], list[str]]:
    """Return the content, and what had to be cut to give it that shape."""
    for panel in panels:
        if panel.unit != "steps":
            raise UserError(
                f"marl-eval JSON counts environment steps, and the x of {panel.task} is in "
                f"{panel.unit} units. Leave those runs out, or state their --x-unit."
            )
    panels = [panel for panel in panels if _scored(panel)]
    if not panels:
        raise UserError("Every seed failed, so there is nothing for marl-eval JSON.")
    content, cuts = {}, list[str]()
    for suite, members in split(panels, lambda panel: _names(panel)[0]).items():
        parts = split(members, lambda panel: (panel.metric, panel.returns, *_scored(panel)))
        for number, part in enumerate(parts.values(), start=1):
            name = f"{suite} (part {number})" if number > 1 else suite
            content[name] = _environment(name, part, cuts)
        if len(parts) > 1:
            cuts.append(f"{suite} is in {len(parts)} parts, as its tasks differ in their methods.")
    return content, [f"marl-eval JSON: {cut}" for cut in cuts]


def _names(panel: Panel) -> tuple[str, str]:
    suite, colon, task = panel.task.partition(":")
    return (suite, task) if colon and " (" not in suite else (panel.task, panel.task)


def _scored(panel: Panel) -> dict[str, Group]:
    return {group.label: group for group in panel.groups if group.runs}


def _environment(name: str, panels: list[Panel], cuts: list[str]) -> dict[str, Any]:
    groups = [group for panel in panels for group in _scored(panel).values()]
    size = min(len(group.runs) for group in groups)
    chosen = [sorted(group.runs, key=lambda run: run.seed or 0)[:size] for group in groups]
    if any(len(group.runs) > size for group in groups):
        cuts.append(f"every method of {name} needs as many seeds, so each has its first {size}.")
    seeds = [run.seed for run in chosen[0]]
    same_seeds = all([run.seed for run in some] == seeds for some in chosen)
    numbered = same_seeds and None not in seeds and len(set(seeds)) == size
    keys = [f"seed_{seed}" if numbered else f"run_{index}" for index, seed in enumerate(seeds)]

    runs = [run for some in chosen for run in some]
    wanted = ["return", "win_rate"][{"sum", "mean"} <= {run.team_reward for run in runs} :]
    metrics = [m for m in wanted if all(m in run.curves for run in runs)]
    metrics = list(dict.fromkeys([*metrics, panels[0].metric]))
    grid = _shared_steps(name, runs, metrics, cuts)

    titles = {label: _title(label, groups, size) for label in _scored(panels[0])}
    entries = iter(chosen)
    return {
        _names(panel)[1]: {
            titles[label]: {
                key: _points(run, metrics, grid)
                for key, run in zip(keys, next(entries), strict=True)
            }
            for label in _scored(panel)
        }
        for panel in panels
    }


def _title(label: str, groups: list[Group], size: int) -> str:
    """The name is the only text that the loader allows, and it must have no comma."""
    same = [group for group in groups if group.label == label]
    lost = sum(len(group.left_out) for group in same)
    failed = all(run.failed for group in same for run in group.left_out)
    notes = [f"{lost} {'failed' if failed else 'unfinished'} left out"] if lost else []
    if any(len(group.runs) > size for group in same):
        notes.append(f"first {size} of {max(len(group.runs) for group in same)} seeds")
    if any(run.complete is False for group in same for run in group.runs):
        notes.append("not finished")
    if any(group.runs[0].centralised for group in same):
        notes.append("centralised execution")
    return (f"{label} [{'; '.join(notes)}]" if notes else label).replace(",", ";")


def _shared_steps(name: str, runs: list[Run], metrics: list[str], cuts: list[str]) -> np.ndarray:
    """Evenly spaced steps that every run covers, as many as the sparsest has there."""
    axes = [run.curves[metric].x for run in runs for metric in metrics]
    if all(np.array_equal(x, axes[0]) for x in axes):
        return axes[0]
    start, end = max(x[0] for x in axes), min(x[-1] for x in axes)
    if start > end:
        raise UserError(f"The runs of {name} share no steps, which marl-eval JSON needs.")
    if end < 0.9 * max(x[-1] for x in axes):
        cuts.append(f"the curves of {name} end at {count(end)}, where its shortest run does.")
    size = min(np.searchsorted(x, end) - np.searchsorted(x, start, "right") + 2 for x in axes)
    return np.unique(np.linspace(start, end, size).round())


def _points(run: Run, metrics: list[str], grid: np.ndarray) -> dict[str, Any]:
    """The run's values on the grid. Its own final score stands in for `absolute_metrics`."""
    values = {m: np.interp(grid, run.curves[m].x, run.curves[m].y).tolist() for m in metrics}
    steps = {
        f"step_{index + 1}": {"step_count": round(x)} | {m: [values[m][index]] for m in metrics}
        for index, x in enumerate(grid.tolist())
    }
    return steps | {"absolute_metrics": {metric: [run.final(metric)] for metric in metrics}}
