"""Default folders: how a run departs from the defaults, and the name that says so."""

import hashlib
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from marl.algorithms.base import AlgorithmConfig
from marl.common.errors import UserError
from marl.common.settings import flattened, merged
from marl.envs import make_env
from marl.envs.base import BatchedEnv
from marl.runs.request import Request, Settings, dumped, plain
from marl.store.folder import RunFolder
from marl.training.run_config import ADJUSTABLE, RunConfig


def default_folder(root: Path, request: Request, changed: Settings) -> RunFolder:
    """Name a run's folder, such as `results/game-rendezvous/qmix-her4/seed-0`."""
    short = {"preset": "{}", "her": "her{}"}
    tags = [short[k].format(v) if k in short else f"{k}={v}" for k, v in changed.items()]
    variant = _legal_name("-".join([request.alg, *tags]))
    return RunFolder(root / _legal_name(request.env_name) / variant / f"seed-{request.seed}")


def earlier_folders(root: Path, request: Request, probe: BatchedEnv) -> list[RunFolder]:
    """The default folders that this request may have begun, the most specific first.

    A name lists what differed from the preset on the day the run began, so today's preset cannot
    tell it. Any folder qualifies whose every tag the request gives, unless it has been renamed.
    """
    given = request.given | flattened(plain(probe.options), "env.")
    found = []
    for variant in sorted((root / _legal_name(request.env_name)).glob("*")):
        folder = RunFolder(variant / f"seed-{request.seed}")
        with suppress(UserError, OSError):  # another run's damage is no concern of this one
            changed = folder.stored_changes()
            if (
                changed is not None
                and changed.keys() <= request.given.keys()
                and all(plain(given.get(key)) == value for key, value in changed.items())
                and default_folder(root, request, changed).path == folder.path
            ):
                found.append((len(changed), folder))
    return [folder for _, folder in sorted(found, key=lambda entry: -entry[0])]


def changed_options(request: Request, probe: BatchedEnv) -> dict[str, Any]:
    """The environment's options that were given, matter, and are not its defaults."""
    given = flattened(request.options, "env.").keys() - ADJUSTABLE
    if not given:
        return {}
    try:
        with make_env(request.env) as default:
            usual = flattened(plain(default.options), "env.")
    except (UserError, RuntimeError):  # the task cannot do without some option
        usual = {}
    actual = flattened(plain(probe.options), "env.")
    return {key: value for key, value in actual.items() if key in given and value != usual.get(key)}


def changed_settings(
    request: Request, defaults: Settings, run: RunConfig, config: AlgorithmConfig
) -> dict[str, Any]:
    """The settings that were given, matter, and are not what `defaults` would have made them."""
    usual = flattened(plain(merged(_field_defaults(run), _field_defaults(config), defaults)))
    usual["schedule_steps"] = run.steps
    actual = flattened(dumped(run, config))
    keys = sorted((request.given.keys() & actual.keys()) - ADJUSTABLE)
    return {key: actual[key] for key in keys if actual[key] != usual.get(key)}


def _field_defaults(model: BaseModel) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, info in type(model).model_fields.items():
        if isinstance(section := getattr(model, name), BaseModel):
            values[name] = _field_defaults(section)
        elif not info.is_required() and not info.default_factory:
            values[name] = info.default
    return values


def _legal_name(text: str) -> str:
    """Return a folder name that is legal on Windows, and differs for different texts."""
    name = text.replace(":", "-", 1)
    legal = re.sub(r"[^A-Za-z0-9_.=+-]+", "_", name).strip(".")
    if legal == name and len(name) <= 60:
        return name
    return f"{legal[:50]}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"
