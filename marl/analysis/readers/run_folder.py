"""This library's own run folders, live and killed ones included."""

import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from marl.analysis.readers.spreadsheet import read_sheet
from marl.analysis.readers.values import (
    episode_means,
    mapping,
    number,
    read_array,
    read_config,
    seed_of,
)
from marl.analysis.runs import LARGEST, OWN_FORMAT, Request, Run
from marl.analysis.text import agent_title
from marl.common.errors import UserError
from marl.common.files import MAX_YAML_BYTES, parse_yaml, read_text
from marl.common.formats import upgrade_record, upgrade_settings
from marl.common.settings import flattened

# Settings that say where and how verbosely a run goes, and not what it learns. The budget and
# the stopping targets are not among them: they decide where a final score is taken.
INCIDENTAL = re.compile(
    r"format|alg|seed|tensorboard|wandb_project|checkpoint_seconds|confirm_episodes"
    r"|eval_(every|episodes)|callbacks?([._].*)?|held_out(\..*)?|keep_every"
    r"|env\.(name|worker_timeout|max_failures|save_replays)"
)
SPEED = ("threads", "device", "static", "cuda_graphs", "simulate_on", "env.threads", "env.workers")
"""Settings that matter only against the wall clock."""
_PLATFORM = re.compile(r"marl|python|torch|numpy|numba.*|cuda.*")
_ON_PICTURES = frozenset({"env.images", "env.image_size", "env.state_size"})
_SHORT_FOR = {"agent.name": "agent", "mixer.name": "mixer", "model.name": "model"}


def read_run_folder(folder: Path, request: Request) -> Run:
    record = upgrade_record(read_config(folder / "run.json"))
    config = read_settings(folder / "config.yaml")
    run = _described(folder, record, config, request)
    if not (folder / "evaluate_itr.npy").exists():
        if run.failed:
            return run
        raise UserError("It has no evaluation yet.")
    steps = read_array(folder / "evaluate_itr.npy")
    values = {"return": episode_means(read_array(folder / "episodes_rewards.npy", max_axes=2))}
    if (folder / "win_rates.npy").exists():
        values["win_rate"] = read_array(folder / "win_rates.npy")
    # The files are replaced one after another, so a live or killed run's may differ in length.
    lengths = [len(array) for array in (steps, *values.values())]
    if run.complete and len(set(lengths)) > 1:
        raise UserError(f"The run is finished, yet its arrays have unequal lengths {lengths}.")
    steps, seconds = steps[: min(lengths)], None
    if request.wall_clock or request.metric not in (None, "win_rate", "return"):
        columns = _read_metrics(folder / "metrics.csv", run.unit)
        logged_at, clock = columns.pop(run.unit), columns.get("seconds")
        for name, column in columns.items():
            if name not in ("eval_win_rate", "eval_return"):
                run.add("length" if name == "eval_length" else name, logged_at, column, clock)
        if clock is not None:
            at = dict(zip(logged_at, clock, strict=True))
            seconds = np.array([at.get(step, np.nan) for step in steps])
    for name, array in values.items():
        run.add(name, steps, array[: len(steps)], seconds)
    _confirm(run, record)
    run.at_target = bool(run.complete) and any(
        name in run.curves and run.curves[name].y[-1] >= mark
        for name, mark in _targets(config).items()
    )
    return run


def _targets(config: Mapping[str, Any]) -> dict[str, float]:
    marks = {name: number(config.get(f"stop_at_{name}")) for name in ("win_rate", "return")}
    return {name: mark for name, mark in marks.items() if mark is not None}


def _described(
    folder: Path, record: Mapping[str, Any], config: Mapping[str, Any], request: Request
) -> Run:
    env, alg = record.get("env", config.get("env.name")), record.get("alg", config.get("alg"))
    if not isinstance(env, str) or not isinstance(alg, str):
        raise UserError("run.json names no environment or algorithm.")
    revisions = {
        name: str(revision)
        for name, revision in mapping(record.get("revisions")).items()
        if not INCIDENTAL.fullmatch(name)
    }
    settings: dict[str, Any] = {"agent": None} | {
        _SHORT_FOR.get(key, key): value
        for key, value in config.items()
        if not INCIDENTAL.fullmatch(key) and (request.wall_clock or key not in SPEED)
    }
    if not _has_schedule(config, revisions) or config.get("schedule_steps") == config.get("steps"):
        settings.pop("schedule_steps", None)  # in the second case, a label names the budget once
    for name, version in mapping(record.get("versions")).items():
        if not _PLATFORM.fullmatch(name) and name not in revisions:
            settings[f"version.{name}"] = version
    spec, reward = mapping(record.get("spec")), config.get("env.team_reward")
    changed = frozenset(_SHORT_FOR.get(k, k) for k in flattened(mapping(record.get("changed"))))
    for key in _ON_PICTURES - changed if not spec.get("image") else ():
        settings.pop(key, None)  # their defaults differ between releases, and the task does not
    centralised = record.get("centralised_execution") is True
    return Run(
        path=str(folder),
        format=OWN_FORMAT,
        env=env,
        alg=alg,
        seed=seed_of(record.get("seed")),
        status=str(record.get("status")),
        complete=record.get("status") == "finished",
        unit="updates" if record.get("unit") == "updates" else "steps",
        budget=number(config.get("steps")),
        settings=settings,
        changed=changed,
        # One number for the whole team is used as it is, here and in EPyMARL.
        team_reward=reward
        if reward in ("sum", "mean") and spec.get("has_agent_rewards", True)
        else None,
        n_agents=seed_of(spec.get("n_agents")),
        revisions=revisions,
        preset=str(config["preset"]) if "preset" in config else None,
        agent=agent_title(config, centralised),
        centralised=centralised,
        targets=_targets(config) if config.get("confirm_episodes") else {},
    )


def _has_schedule(config: Mapping[str, Any], revisions: Mapping[str, str]) -> bool:
    """Whether anything decays over schedule_steps. In a user's algorithm, anything may."""
    decays = any(key.endswith("_final_share") and value != 1 for key, value in config.items())
    return decays or any(name.startswith("alg") for name in revisions)


def _confirm(run: Run, record: Mapping[str, Any]) -> None:
    """An evaluation that met a target was picked for it, so fresh episodes take its place."""
    for name, value in mapping(record.get("confirmation")).items():
        curve = run.curves.get(name if name in ("win_rate", "return", "length") else f"eval_{name}")
        confirmed = value if isinstance(value, int | float) else np.nan
        if curve and curve.x[-1] == record.get("steps") and abs(confirmed) < LARGEST:
            curve.y[-1] = confirmed


def read_settings(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise UserError("config.yaml is missing.")
    # Parsing YAML is most of a run's reading time, and seeds differ in one line of it.
    return _parse_settings(
        re.sub(r"(?m)^seed: \d+\r?$", "seed: 0", read_text(path, MAX_YAML_BYTES))
    )


@lru_cache(maxsize=256)
def _parse_settings(text: str) -> dict[str, Any]:
    content = parse_yaml(text, "config.yaml")
    if not isinstance(content, dict):
        raise UserError("config.yaml holds no settings.")
    return flattened(upgrade_settings(content))


def _read_metrics(path: Path, unit: str) -> dict[str, np.ndarray]:
    """Return the columns of metrics.csv, with NaN for empty cells."""
    if not path.is_file():
        raise UserError("metrics.csv is missing.")
    try:
        sheet = read_sheet(path, lambda title: title == unit, whole_rows=True)
        if unit not in sheet.columns:
            raise UserError(f"It has no column called {unit}.")
        return {title: sheet.numbers(title) for title in sheet.columns}
    except UserError as error:
        raise UserError(f"metrics.csv: {error}") from None
