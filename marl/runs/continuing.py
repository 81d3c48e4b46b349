"""Whether a command continues the run in a folder, and which values that run keeps.

The run may have begun under other presets. docs/run-folder.md states the rules.
"""

from collections.abc import Collection, Mapping
from typing import Any

from marl.common.errors import UserError
from marl.common.formats import is_recorded
from marl.common.settings import flattened
from marl.runs.plan import Plan
from marl.runs.request import Request, Settings, dumped, plain, validated
from marl.store.folder import RunFolder
from marl.training.run_config import ADJUSTABLE

BUDGETS = frozenset({"steps", "confirm_episodes"})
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
    if not written_by_a_run or _identity(stored) != (request.env_name, request.alg):
        return {}
    try:
        values = dumped(*validated(_own_values(stored), request.recipe))
    except UserError as error:
        raise UserError(f"{folder.config} was edited, or is from a newer marl. {error}") from None
    if (changed := folder.stored_changes()) is None:
        return {key: values[key] for key in (*BUDGETS, "schedule_steps")}
    if str(stored.get("preset")) in request.recipe.presets:
        values["preset"] = stored["preset"]
    chosen = {"seed", *changed} - {"schedule_steps"}
    return _without(values, chosen | (ADJUSTABLE - BUDGETS))


def differences(stored: Settings, plan: Plan) -> dict[str, tuple[Any, Any]]:
    """Return the stored and the planned value of each setting that sets the two runs apart."""
    old, new = flattened(stored), flattened(plan.settings())
    keys = [key for key in old | new if key not in ADJUSTABLE and key != "format"]
    pairs = {key: (old.get(key, _NOT_SET), new.get(key, _NOT_SET)) for key in keys}
    return {key: (there, here) for key, (there, here) in pairs.items() if there != here}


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
    check_same_run(stored, plan)
    if record and record.get("spec") != plain(plan.spec.to_dict()):
        raise UserError(f"The environment has changed since {plan.out} began. {elsewhere}")


def _identity(stored: Settings) -> tuple[Any, Any]:
    env = stored.get("env")
    return env.get("name") if isinstance(env, Mapping) else None, stored.get("alg")


def _own_values(stored: Settings) -> dict[str, Any]:
    return _without(stored, {"format", "env", "alg", "preset"})


def _without(values: Settings, dotted: Collection[str], prefix: str = "") -> dict[str, Any]:
    return {
        key: _without(value, dotted, f"{prefix}{key}.") if isinstance(value, Mapping) else value
        for key, value in values.items()
        if f"{prefix}{key}" not in dotted
    }
