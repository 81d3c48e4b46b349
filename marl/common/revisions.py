"""Revisions: all that defines what a result means and is no setting, such as a task's rules."""

from collections.abc import Mapping

from marl.common.formats import UNRECORDED

Revisions = Mapping[str, str]
THEN = ", then "


def latest(history: str) -> str:
    """The last of a history such as "3, then 4"."""
    return history.rpartition(THEN)[2]


def continued(before: Revisions, now: Revisions) -> dict[str, str]:
    """The revisions of a run that began under `before` and went on under `now`."""
    moved = {name: before[name] + THEN + now[name] for name in _moved(before, now)}
    return {**now, **before, **moved}


def describe_changes(before: Revisions, now: Revisions) -> list[str]:
    """A clause for each revision that is no longer what it was."""
    return [
        f"its {name} was not recorded, and may have been edited"
        if before[name] == UNRECORDED
        else f"the {name} revision was {latest(before[name])} and is {now[name]}"
        for name in _moved(before, now)
    ]


def _moved(before: Revisions, now: Revisions) -> list[str]:
    return [name for name in now if name in before and latest(before[name]) != now[name]]
