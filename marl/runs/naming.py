"""Default folders: how a run departs from the defaults, and the name that says so."""

import hashlib
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from marl.algorithms.base import AlgorithmConfig
from marl.common.credentials import PREFIX, masked
from marl.common.errors import UserError
from marl.common.settings import flattened
from marl.common.user_code.files import digest
from marl.common.user_code.names import same_name, spellings
from marl.envs import EnvName, make_env
from marl.envs.base import BatchedEnv
from marl.runs.continuing import edited_code
from marl.runs.request import Request, Settings, dumped, plain
from marl.store.folder import RunFolder
from marl.training.run_config import ADJUSTABLE, RunConfig

CODE_TAG = "-code="


def default_folder(root: Path, request: Request, changed: Settings) -> RunFolder:
    """Name a run's folder, such as `results/game-rendezvous/qmix-her4/seed-0`.

    Where that holds runs of another version of the user's code, this version's hash is added.
    """
    variant = root / _legal_name(request.env_name) / _variant(request.alg, changed)
    for sibling in variant.glob("seed-*") if request.code else ():
        with suppress(UserError, OSError):  # another run's damage is no concern of this one
            if edited_code(RunFolder(sibling).stored_record(), request.code, request.alg):
                tag = CODE_TAG + digest(*request.code.values())[:8]
                return RunFolder(variant.with_name(variant.name + tag) / f"seed-{request.seed}")
    return RunFolder(variant / f"seed-{request.seed}")


def as_spelt_before(root: Path, request: Request) -> Request:
    """Spell the path of the environment's file as its earlier runs under `root` did."""
    for name in spellings(request.env_name) if isinstance(request.env, str) else ():
        if (root / _legal_name(name)).is_dir():
            return replace(request, env=name, env_name=name)
    return request


def earlier_folders(root: Path, request: Request, probe: BatchedEnv) -> list[RunFolder]:
    """The default folders that this request may have begun, the most specific first.

    A name lists what differed from the preset on the day the run began, so today's preset cannot
    tell it. Any folder qualifies whose every tag the request gives, unless it has been renamed.
    """
    given = request.given | flattened(plain(masked(probe.options)), "env.")
    found = []
    for variant in sorted((root / _legal_name(request.env_name)).glob("*"), reverse=True):
        folder = RunFolder(variant / f"seed-{request.seed}")
        with suppress(UserError, OSError):
            changed = folder.stored_changes()
            names = [_variant(alg, changed or {}) for alg in spellings(request.alg)]
            if (
                changed is not None
                and changed.keys() <= request.given.keys()
                and all(same_name(plain(given.get(key)), value) for key, value in changed.items())
                and re.sub(CODE_TAG + "[0-9a-f]{8}$", "", variant.name) in names
            ):
                found.append((len(changed), folder))
    return [folder for _, folder in sorted(found, key=lambda entry: -entry[0])]


def _variant(alg: str, changed: Settings) -> str:
    short = {"preset": "{}", "agent.name": "{}", "mixer.name": "{}", "her": "her{}"}
    short["model.name"] = "model={}"
    tags = [short[k].format(v) if k in short else f"{k}={v}" for k, v in changed.items()]
    return _legal_name(re.sub(rf"\$\{{{PREFIX}\w+\}}", "secret", "-".join([alg, *tags])))


def changed_options(request: Request, probe: BatchedEnv) -> dict[str, Any]:
    """The environment's options that were given, matter, and are not its defaults."""
    return unusual_options(request.env, flattened(request.options, "env."), probe)


def unusual_options(env: EnvName, keys: Iterable[str], made: BatchedEnv) -> dict[str, Any]:
    """Those of the dotted `keys` that matter, and in which `made` departs from a default `env`."""
    given = set(keys) - ADJUSTABLE
    usual: dict[str, Any] = {}
    # Building a default environment may take seconds of trial episodes.
    if {key.split(".")[1] for key in given} - made.without_default:
        # It fails if the task cannot do without some option.
        with suppress(UserError, RuntimeError), make_env(env) as default:
            usual = flattened(plain(default.options), "env.")
    actual = flattened(plain(masked(made.options)), "env.")
    return {key: value for key, value in actual.items() if key in given and value != usual.get(key)}


def changed_settings(
    request: Request, defaults: Settings, run: RunConfig, config: AlgorithmConfig
) -> dict[str, Any]:
    """The settings that were given, matter, and are not what `defaults` would have made them."""
    usual = flattened(plain(defaults))
    usual["schedule_steps"] = run.steps
    actual = flattened(dumped(run, config))
    keys = sorted(k for k in request.given.keys() & actual if k.partition(".")[0] not in ADJUSTABLE)
    return {key: actual[key] for key in keys if actual[key] != usual.get(key)}


def field_defaults(model: BaseModel) -> dict[str, Any]:
    """What the settings of `model` are where a preset is silent."""
    values: dict[str, Any] = {}
    for name, info in type(model).model_fields.items():
        if isinstance(section := getattr(model, name), BaseModel):
            values[name] = field_defaults(section)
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
