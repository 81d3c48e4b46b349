"""Whether a command continues the run in a folder, and which values that run keeps.

The run may have begun under other presets. docs/run-folder.md states the rules.
"""

import hashlib
from collections.abc import Collection, Mapping
from typing import Any

from marl.common.credentials import masked_settings
from marl.common.errors import UserError
from marl.common.formats import is_recorded
from marl.common.revisions import Revisions
from marl.common.settings import flattened
from marl.common.user_code.files import own_files
from marl.common.user_code.identity import edited
from marl.common.user_code.names import Name, same_name
from marl.runs.plan import Plan
from marl.runs.request import Request, Settings, dumped, plain, validated
from marl.runs.unhashed import check_unhashed_env
from marl.store.folder import RunFolder
from marl.training.run_config import ADJUSTABLE

BUDGETS = frozenset({"steps", "confirm_episodes", "static"})
"""The adjustable settings that presets choose, and that a run therefore keeps unless told."""


class _NotSet:
    def __repr__(self) -> str:
        return "not set"


_NOT_SET = _NotSet()


def kept_values(folder: RunFolder, request: Request) -> dict[str, Any]:
    """Return what stands in for the preset in `folder`, `preset` included; nothing if it is free.

    That is every value which the run's first command left to the defaults. What it chose must
    be chosen again, so that leaving out `--her 4` never continues the run that has it. Where no
    run.json says what that was, only the budgets are kept.
    """
    stored = folder.stored_settings() or {}
    written_by_a_run = folder.record.is_file() or is_recorded(stored)
    if not written_by_a_run or not _is_of(stored, request.env_name, request.alg):
        return {}
    try:
        values = dumped(*validated(_own_values(stored), request.recipe))
    except UserError as error:
        raise UserError(f"{folder.config} was edited, or is from a newer marl. {error}") from None
    if (changed := folder.stored_changes()) is None:
        return {key: values[key] for key in (*BUDGETS, "schedule_steps")}
    if str(stored.get("preset")) in request.recipe.presets:
        values["preset"] = stored["preset"]
    # An agent's name is never taken from the folder, since it would be run.
    agent = "agent.name" if "agent" in request.values else "agent"
    chosen = {"seed", agent, *changed} - {"schedule_steps"}
    if flattened(request.values).get("model.name") != flattened(values).get("model.name"):
        chosen.add("model")  # whose settings mean nothing without it
    values = {key: value for key, value in values.items() if key != "agent" or value}
    return _without(values, chosen | (ADJUSTABLE - BUDGETS))


def differences(stored: Settings, plan: Plan) -> dict[str, tuple[Any, Any]]:
    """Return the stored and the planned value of each setting that sets the two runs apart."""
    old, new = (masked_settings(flattened(each)) for each in (stored, plan.settings()))
    free = {"format", *ADJUSTABLE, *plan.refitted}
    keys = [key for key in old | new if free.isdisjoint((key, key.partition(".")[0]))]
    pairs = {key: (old.get(key, _NOT_SET), new.get(key, _NOT_SET)) for key in keys}
    return {key: pair for key, pair in pairs.items() if not same_name(*pair)}


def check_same_run(stored: Settings, plan: Plan) -> None:
    """Raise a UserError unless `stored`, from config.yaml or a checkpoint, is the planned run."""
    found = [
        f"{key} is {there!r:.60} there and {here!r:.60} here"
        for key, (there, here) in differences(stored, plan).items()
    ]
    if found:
        more = f"; and {len(found) - 4} more" if len(found) > 4 else ""
        raise UserError(
            f"{plan.out} holds a run with other settings: {'; '.join(found[:4])}{more}. "
            "Repeat its settings to continue it, or choose another --out."
        )


def stored_revisions(content: Settings, code: Revisions, alg: str) -> dict[str, str]:
    """The revisions in run.json or a checkpoint.

    Format 1 hashed the bytes of a mixer's file. If they are the same today, so is its `code`.
    """
    revisions = content.get("revisions")
    revisions = {k: str(v) for k, v in revisions.items()} if isinstance(revisions, dict) else {}
    if revisions.get("mixer_code", "").startswith("file ") and "mixer_code" in code:
        hashes = [hashlib.sha256(f.read_bytes()).hexdigest() for f in own_files([Name.of(alg)])]
        if revisions["mixer_code"] in [f"file {each[:12]}" for each in hashes]:
            revisions["mixer_code"] = code["mixer_code"]
    return revisions


def edited_code(content: Settings, code: Revisions, alg: str) -> list[str]:
    """The roles, such as "env", whose code is not that in run.json or a checkpoint."""
    return edited(stored_revisions(content, code, alg), code)


def check_same_code(content: Settings, plan: Plan) -> None:
    if roles := edited_code(content, plan.code, plan.alg):
        what = " and the ".join(role.replace("env", "environment") for role in roles)
        values = ", or a value that its factory reads," if callable(plan.env) else ""
        raise UserError(
            f"The code of the {what}{values} has changed since {plan.out} began, so this is "
            "another run. Choose another --out or leave it out, or restore the code to continue."
        )


def check_same_data(content: Settings, plan: Plan) -> None:
    stored = stored_revisions(content, plan.code, plan.alg).get("dataset")
    if plan.dataset and stored not in (None, plan.dataset.digest):
        raise UserError(
            f"The data set {plan.run.dataset} has changed since {plan.out} began, so this is "
            "another run. Choose another --out, or restore the files to continue."
        )


def check_continues(plan: Plan) -> None:
    """Raise a UserError unless the plan's folder is free or holds this very run."""
    folder, elsewhere = RunFolder(plan.out), "Choose another --out."
    if plan.out.exists() and not plan.out.is_dir():
        raise UserError(f"{plan.out} is a file, not a folder. {elsewhere}")
    has_results, stored = folder.has_results, folder.stored_settings()
    record = folder.stored_record()
    if stored is None:
        if has_results or folder.checkpoint.exists():
            raise UserError(f"{plan.out} holds results but no config.yaml. {elsewhere}")
        return
    if not record and not is_recorded(stored):
        raise UserError(f"A run would replace your own {folder.config}. {elsewhere}")
    if has_results and not folder.has_checkpoint:
        raise UserError(
            f"{plan.out} holds results but no checkpoint, so it cannot be continued. "
            f"{elsewhere} {folder.how_to_repeat}"
        )
    if _is_of(stored, plan.env_name, plan.alg):
        check_same_code(record, plan)
    check_same_run(stored, plan)
    if record and record.get("spec") != plain(plan.spec.to_dict()):
        raise UserError(f"The environment has changed since {plan.out} began. {elsewhere}")
    check_same_data(record, plan)
    check_unhashed_env(folder, plan)


def _is_of(stored: Settings, env: str, alg: str) -> bool:
    return same_name(flattened(stored).get("env.name"), env) and same_name(stored.get("alg"), alg)


def kept_options(folder: RunFolder, request: Request) -> dict[str, Any]:
    """The options that the run in `folder` left to the defaults of its day.

    A YAML map is not among them, since its file may have been edited.
    """
    stored, chosen = folder.stored_settings() or {}, folder.stored_changes()
    if chosen is None or not _is_of(stored, request.env_name, request.alg):
        return {}
    others = {key.split(".")[1] for key in (*chosen, *ADJUSTABLE) if key.startswith("env.")}
    others |= {"name", "map", *request.options}
    return {key: value for key, value in stored["env"].items() if key not in others}


def _own_values(stored: Settings) -> dict[str, Any]:
    return _without(stored, {"format", "env", "alg", "preset"})


def _without(values: Settings, dotted: Collection[str], prefix: str = "") -> dict[str, Any]:
    return {
        key: _without(value, dotted, f"{prefix}{key}.") if isinstance(value, Mapping) else value
        for key, value in values.items()
        if f"{prefix}{key}" not in dotted
    }
