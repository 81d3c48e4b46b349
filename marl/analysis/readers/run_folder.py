"""This library's own run folders, live and killed ones included."""

import csv
import io
import re
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from marl.analysis.readers.values import (
    episode_means,
    mapping,
    number,
    read_array,
    read_config,
    seed_of,
)
from marl.analysis.runs import OWN_FORMAT, Request, Run, metric_name
from marl.errors import UserError
from marl.files import MAX_YAML_BYTES, parse_yaml, read_text
from marl.settings import flattened

FORMAT = 1
MAX_METRICS_BYTES = 64 * 2**20

# Settings that say how long, where and how verbosely a run goes, and not what it learns.
INCIDENTAL = re.compile(
    r"alg|seed|steps|threads|device|tensorboard|wandb_project|checkpoint_seconds|stop_at_.*"
    r"|confirm_episodes|eval_every|eval_episodes"
    r"|env\.(name|threads|workers|worker_timeout|max_failures|save_replays)"
)


def read_run_folder(folder: Path, request: Request) -> Run:
    record = read_config(folder / "run.json")
    if record.get("format") != FORMAT:
        raise UserError(
            f"run.json has format {record.get('format')!r:.20}, and this version of marl reads "
            f"format {FORMAT}. Upgrade marl if the run is newer."
        )
    config = _read_settings(folder / "config.yaml")
    env, alg = record.get("env", config.get("env.name")), record.get("alg", config.get("alg"))
    if not isinstance(env, str) or not isinstance(alg, str):
        raise UserError("run.json names no environment or algorithm.")
    settings = {key: value for key, value in config.items() if not INCIDENTAL.fullmatch(key)}
    changed = frozenset(flattened(mapping(record.get("changed"))))
    schedule = number(config.get("schedule_steps"))
    if "schedule_steps" not in changed:
        settings.pop("schedule_steps", None)  # it merely repeats the first step budget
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
        schedule=schedule,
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
    return flattened(content)


def _read_metrics(path: Path) -> dict[str, np.ndarray]:
    """Return the columns of metrics.csv, with NaN for empty cells."""
    if not path.is_file():
        raise UserError("metrics.csv is missing.")
    try:
        header, *rows = csv.reader(io.StringIO(read_text(path, MAX_METRICS_BYTES), newline=""))
        cells = [[float(cell or "nan") for cell in row] for row in rows if len(row) == len(header)]
        if "steps" not in header or len(cells) < sum(map(bool, rows)) - 1:
            raise ValueError
    except UserError:
        raise
    except (ValueError, csv.Error):
        raise UserError("metrics.csv is damaged, or was saved again by a spreadsheet.") from None
    return dict(zip(header, np.reshape(cells, (-1, len(header))).T, strict=True))
