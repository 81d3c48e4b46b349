"""The groups of entities that a user's environment declares in its attribute `entities`."""

from typing import Any

from marl.common.errors import UserError
from marl.common.spec import EntityGroup, EnvSpec


def checked_groups(declared: Any, spec: EnvSpec) -> tuple[EntityGroup, ...]:
    """An attribute of that name that holds anything else is the environment's own business."""
    listed = list(declared) if isinstance(declared, list | tuple) else []
    if not any(isinstance(group, EntityGroup) for group in listed):
        return ()
    end, names = 0, set[str]()
    for group in listed:
        if not isinstance(group, EntityGroup) or group.name in names:
            raise UserError(
                "Every entry of `entities` must be a marl.EntityGroup with its own name."
            )
        if group.start < end or min(group.count, group.width) < 0 or group.end > spec.obs_dim:
            raise UserError(
                f"The group {group.name!r} takes entries {group.start} to {group.end - 1}. Groups "
                f"must come in order, without overlap, within the {spec.obs_dim} observed features."
            )
        aimed = group.first_action
        if aimed is not None and not 0 <= aimed <= spec.n_actions - group.count:
            raise UserError(
                f"The group {group.name!r} needs actions {aimed} to {aimed + group.count - 1}, and "
                f"the task has {spec.n_actions}."
            )
        end, names = group.end, {*names, group.name}
    return tuple(listed)
