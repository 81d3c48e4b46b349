"""marl-eval JSON, as Mava and BenchMARL write it: environment, task, algorithm, run, step."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from marl.analysis.metrics import metric_name
from marl.analysis.readers.values import mapping, number, seed_of
from marl.analysis.runs import Run, Skipped
from marl.common.errors import UserError

_STEP = re.compile(r"step_\d+", re.IGNORECASE)
_FAMILIES = {"smac": "smac", "smacv2": "smacv2"}


def read_marl_eval(path: Path, content: Any) -> list[Run | Skipped]:
    """Return the file's runs: none if it has another shape."""
    entries = list(_entries(content))
    if not any(_steps(entry) or "absolute_metrics" in entry for _, entry in entries):
        return []
    points = [point for _, entry in entries for point in _steps(entry)]
    # Mava logs percentages. It is known by its name for the return, since a run that never
    # wins more than 1% of its games cannot be told by its values.
    percent = any(
        "mean_episode_return" in point or 1 < _mean(point.get("win_rate")) <= 100
        for point in points
    )
    found: list[Run | Skipped] = []
    for (family, task, alg, name), entry in entries:
        where = f"{path}#{family}/{task}/{alg}/{name}"
        family = re.sub(r" \(part \d+\)$", "", family)  # as our own export divides a suite
        env = task if family == task else f"{_FAMILIES.get(family.lower(), family)}:{task}"
        run = Run(path=where, format="marl-eval", env=env, alg=alg, seed=seed_of(name))
        try:
            _add_curves(run, _steps(entry), percent)
            found.append(run)
        except UserError as error:
            found.append(Skipped(where, str(error)))
    return found


def _entries(content: Any) -> Iterator[tuple[tuple[str, str, str, str], dict[str, Any]]]:
    for family, tasks in mapping(content).items():
        for task, algorithms in mapping(tasks).items():
            for alg, runs in mapping(algorithms).items():
                for name, entry in mapping(runs).items():
                    yield (family, task, alg, name), mapping(entry)


def _steps(entry: dict[str, Any]) -> list[dict[str, Any]]:
    return [mapping(point) for key, point in entry.items() if _STEP.fullmatch(key)]


def _mean(value: Any) -> float:
    """The mean of a list of episodes' values, or NaN."""
    values = [number(item) for item in (value if isinstance(value, list) else [value])]
    known = [item for item in values if item is not None]
    return sum(known) / len(known) if known and len(known) == len(values) else np.nan


def _add_curves(run: Run, points: list[dict[str, Any]], percent: bool) -> None:
    if not all(_mean(point.get("step_count")) >= 0 for point in points):
        raise UserError("One of its steps has no valid step_count.")
    columns: dict[str, list[tuple[float, float, float]]] = {}
    for point in sorted(points, key=lambda point: _mean(point["step_count"])):
        step, seconds = _mean(point["step_count"]), _mean(point.get("elapsed_time"))
        for key, value in point.items():
            if key not in ("step_count", "elapsed_time"):
                columns.setdefault(key, []).append((step, _mean(value), seconds))
    for key, rows in columns.items():
        steps, values, clock = np.array(rows).T
        if key == "win_rate" and percent:
            values = values / 100
            run.notes.append("Its win_rate was read as a percentage, as Mava logs it.")
        run.add(metric_name(key), steps, values, clock)
    own_names = ("train_return", "mean_episode_return")
    if "return" in columns and any(k.endswith("_return") and k not in own_names for k in columns):
        run.team_reward = "mean"  # BenchMARL adds <group>_return, and averages over agents
