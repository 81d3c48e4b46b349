"""This library's own run folders, live and killed ones included."""

import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from marl.analysis.readers.spreadsheet import parse_columns, read_rows
from marl.analysis.readers.values import (
    episode_means,
    mapping,
    read_array,
    read_config,
    seed_of,
)
from marl.analysis.runs import OWN_FORMAT, Request, Run, metric_name
from marl.common.errors import UserError
from marl.common.files import MAX_YAML_BYTES, parse_yaml, read_text
from marl.common.formats import upgrade_record, upgrade_settings
from marl.common.settings import flattened

# Settings that say where and how verbosely a run goes, and not what it learns. The budget and
# the stopping targets are not among them: they decide where a final score is taken.
INCIDENTAL = re.compile(
    r"format|alg|seed|tensorboard|wandb_project|checkpoint_seconds|confirm_episodes|eval_(every|episodes)"
    r"|env\.(name|worker_timeout|max_failures|save_replays)"
)
SPEED = ("threads", "device", "env.threads", "env.workers")
"""Settings that matter only against the wall clock."""


def read_run_folder(folder: Path, request: Request) -> Run:
    record = upgrade_record(read_config(folder / "run.json"))
    config = _read_settings(folder / "config.yaml")
    env, alg = record.get("env", config.get("env.name")), record.get("alg", config.get("alg"))
    if not isinstance(env, str) or not isinstance(alg, str):
        raise UserError("run.json names no environment or algorithm.")
    settings = {key: value for key, value in config.items() if not INCIDENTAL.fullmatch(key)}
    changed = frozenset(flattened(mapping(record.get("changed"))))
    if settings.get("schedule_steps") == settings.get("steps"):
        settings.pop("schedule_steps", None)  # so that a label names the budget once
    if not request.wall_clock:
        settings = {key: value for key, value in settings.items() if key not in SPEED}
    for name, version in mapping(record.get("versions")).items():
        if name not in ("marl", "torch", "numpy", "numba", "python"):
            settings[f"version.{name}"] = version
    reward = config.get("env.team_reward")
    run = Run(
        path=str(folder),
        format=OWN_FORMAT,
        env=env,
        alg=alg,
        seed=seed_of(record.get("seed")),
        status=str(record.get("status")),
        settings=settings,
        changed=changed,
        team_reward=reward if reward in ("sum", "mean") else None,
    )
    if not (folder / "evaluate_itr.npy").exists():
        raise UserError("It has no evaluation yet.")
    steps = read_array(folder / "evaluate_itr.npy")
    values = {"return": episode_means(read_array(folder / "episodes_rewards.npy", max_axes=2))}
    if (folder / "win_rates.npy").exists():
        values["win_rate"] = read_array(folder / "win_rates.npy")
    # The files are replaced one after another, so a live or killed run's may differ in length.
    lengths = [len(array) for array in (steps, *values.values())]
    if run.status == "finished" and len(set(lengths)) > 1:
        raise UserError(f"The run is finished, yet its arrays have unequal lengths {lengths}.")
    steps, seconds = steps[: min(lengths)], None
    if request.wall_clock or request.metric not in (None, "win_rate", "return"):
        columns = _read_metrics(folder / "metrics.csv")
        logged_at, clock = columns.pop("steps"), columns.get("seconds")
        for name, column in columns.items():
            if metric_name(name) not in ("win_rate", "return"):
                run.add(metric_name(name), logged_at, column, clock)
        if clock is not None:
            at = dict(zip(logged_at, clock, strict=True))
            seconds = np.array([at.get(step, np.nan) for step in steps])
    for name, array in values.items():
        run.add(name, steps, array[: len(steps)], seconds)
    return run


def _read_settings(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise UserError("config.yaml is missing.")
    # Parsing YAML is most of a run's reading time, and seeds differ in one line of it.
    return _parse_settings(re.sub(r"(?m)^seed: \d+\r?$", "", read_text(path, MAX_YAML_BYTES)))


@lru_cache(maxsize=256)
def _parse_settings(text: str) -> dict[str, Any]:
    content = parse_yaml(text, "config.yaml")
    if not isinstance(content, dict):
        raise UserError("config.yaml holds no settings.")
    return flattened(upgrade_settings(content))


def _read_metrics(path: Path) -> dict[str, np.ndarray]:
    """Return the columns of metrics.csv, with NaN for empty cells."""
    if not path.is_file():
        raise UserError("metrics.csv is missing.")
    try:
        rows, delimiter = read_rows(path)
        start = next((index for index, row in enumerate(rows) if "steps" in row.cells), None)
        if start is None:
            raise UserError("It has no column called steps.")
        header, body = rows[start].cells, rows[start + 1 :]
        if body and len(body[-1].cells) < len(header):  # a copy taken while it was being written
            body.pop()
        for row in body:
            if len(row.cells) != len(header):
                raise UserError(f"Line {row.line} has not as many cells as the header.")
        cells = {name: [row.cells[i] for row in body] for i, name in enumerate(header) if name}
        if delimiter == ",":
            with suppress(ValueError):  # numbers as we wrote them need no slow guesswork
                return {k: np.array([float(c or "nan") for c in v]) for k, v in cells.items()}
        return parse_columns(cells, [row.line for row in body], delimiter)
    except UserError as error:
        raise UserError(f"metrics.csv: {error}") from None
