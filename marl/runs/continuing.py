"""Whether a command continues the run in a folder, and which values that run keeps.

The run may come from an earlier release, with fewer settings and other presets.
docs/run-folder.md states the rules.
"""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from marl.common.errors import UserError
from marl.common.settings import flattened, merged
from marl.envs import make_env
from marl.runs.plan import Plan
from marl.runs.request import Request, Settings, plain, with_base_values
from marl.store.folder import RunFolder
from marl.training.run_config import ADJUSTABLE, is_recorded

BUDGETS = frozenset({"steps", "confirm_episodes"})
"""The adjustable settings that presets choose, and that a run therefore keeps unless told."""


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
        values = with_base_values(_own_values(stored), request.recipe)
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
    if _identity(stored) == (plan.env_name, plan.alg):
        old = _base_values(stored, plan, new.keys() - old.keys() - ADJUSTABLE) | old
    pairs = {key: (old.get(key), new.get(key)) for key in old | new if key not in ADJUSTABLE}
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
    spec, then = plain(plan.spec.to_dict()), record.get("spec", {})
    if not isinstance(then, Mapping) or merged(spec, then) != spec:  # later fields do not count
        raise UserError(f"The environment has changed since {plan.out} began. {elsewhere}")


def _base_values(stored: Settings, plan: Plan, lacking: Collection[str]) -> dict[str, Any]:
    """What the stored run's settings come to today, as far as is needed to find `lacking`."""
    values: dict[str, Any] = {}
    if any(not key.startswith("env.") for key in lacking):
        with suppress(UserError):  # settings that are not valid will differ anyway
            values |= with_base_values(_own_values(stored), plan.recipe)
    if any(key.startswith("env.") for key in lacking):
        options = _without(stored["env"], {"env.name", *ADJUSTABLE}, "env.")
        options |= {k: v for k, v in plan.env_options.items() if f"env.{k}" in ADJUSTABLE}
        with suppress(UserError), make_env(plan.env, options) as env:
            values["env"] = plain(env.options)
    return flattened(values)


def _identity(stored: Settings) -> tuple[Any, Any]:
    env = stored.get("env")
    return env.get("name") if isinstance(env, Mapping) else None, stored.get("alg")


def _own_values(stored: Settings) -> dict[str, Any]:
    return _without(stored, {"env", "alg", "preset"})


def _without(values: Settings, dotted: Collection[str], prefix: str = "") -> dict[str, Any]:
    return {
        key: _without(value, dotted, f"{prefix}{key}.") if isinstance(value, Mapping) else value
        for key, value in values.items()
        if f"{prefix}{key}" not in dotted
    }
