"""Schedules follow `steps`, in a new run and in one that is extended, unless the user set them."""

from collections.abc import Collection
from typing import Any

from marl.algorithms.schedules import AUTHORS_PRESETS, LENGTHS, longest
from marl.common.spec import EnvSpec
from marl.runs.request import Settings

SCHEDULES = LENGTHS | {"schedule_steps"}


def fitted(usual: Settings, values: Settings, preset: str, spec: EnvSpec) -> dict[str, int]:
    """The preset's `usual` lengths, cut to the budget of a run with these `values`."""
    if preset in AUTHORS_PRESETS:
        return {}
    limits = longest(values, spec, values["schedule_steps"] or values["steps"])
    return {key: min(usual[key], limit) for key, limit in limits.items()}


def refitted(
    usual: Settings,
    values: Settings,
    preset: str,
    spec: EnvSpec,
    earlier_steps: int,
    chosen: Collection[str] | None,
) -> dict[str, Any]:
    """What changes when `values`, which were resolved for `earlier_steps`, get other `steps`.

    `chosen` holds what the user set for the earlier run. Where that is not known, it is None, and
    is told from the values.
    """
    old, new = values["schedule_steps"], values["steps"]
    is_given = old != earlier_steps if chosen is None else "schedule_steps" in chosen
    if new == earlier_steps or old is None or is_given:
        return {}
    changes = {"schedule_steps": new}
    before, now = longest(values, spec, old), longest(values, spec, new)
    for key in () if preset in AUTHORS_PRESETS else now:
        value = values[key]
        is_default = value in (usual[key], before[key]) if chosen is None else key not in chosen
        if is_default and value <= before[key]:  # one that is longer was never fitted
            uncut = max(value, usual[key]) if value == before[key] else value
            changes[key] = min(uncut, now[key])
    return changes
