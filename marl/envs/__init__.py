"""Environments by name: `FAMILY:TASK`, such as `battle:3m`.

A family is a module with `make(task, options)` and, where its tasks can be listed, `names()`.
"""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

from marl.common import credentials
from marl.common.errors import UserError, unknown
from marl.envs.base import BatchedEnv

FAMILIES = {
    "battle": "marl.envs.battle",
    "game": "marl.envs.games",
    "sport": "marl.envs.sports",
    "smac": "marl.envs.starcraft.v1",
    "smacv2": "marl.envs.starcraft.v2",
    "pettingzoo": "marl.envs.outside.pettingzoo_family",
    "gym": "marl.envs.outside.gym_family",
    "vmas": "marl.envs.outside.vmas_family",
    "mamujoco": "marl.envs.outside.mamujoco_family",
    "atari": "marl.envs.outside.atari_family",
    "py": "marl.envs.outside.py_family",
}
BUILT_IN = ("battle", "game", "sport")

EnvName = str | Callable[..., Any]
"""A name, or a factory that returns a user's environment."""


def make_env(env: EnvName, options: Mapping[str, Any] | None = None) -> BatchedEnv:
    """Build the environment, or raise a UserError that says what is wrong with the request.

    Only its constructor sees the secrets among `options`. Its own `options` refer to them.
    """
    references = credentials.concealed(options or {})
    with credentials.errors_redacted():
        made = _build(env, credentials.revealed(references))
    made.options = credentials.restored(made.options, references)
    made.notes = tuple(map(credentials.redacted, made.notes))
    return made


def _build(env: EnvName, options: dict[str, Any]) -> BatchedEnv:
    if callable(env):
        return import_module(FAMILIES["py"]).from_factory(env, options)
    family, colon, task = env.partition(":")
    if not colon:
        raise _missing_family(env)
    if family not in FAMILIES:
        raise unknown("kind of environment", family, FAMILIES)
    return import_module(FAMILIES[family]).make(task, options)


def describe_env(name: str) -> str:
    """Return `name`, saying for SMAC maps whether the simulator or the game is meant."""
    source = {"battle": "built-in simulator", "smac": "StarCraft II", "smacv2": "StarCraft II"}
    family = name.partition(":")[0]
    return f"{name} ({source[family]})" if family in source else name


def task_names(family: str) -> list[str]:
    """The tasks of a family whose tasks can be listed, without the prefix."""
    return list(import_module(FAMILIES[family]).names())


def _missing_family(name: str) -> UserError:
    if name in task_names("battle"):
        real = "smacv2" if name.startswith(("protoss", "terran", "zerg")) else "smac"
        return UserError(
            f"{name!r} has two meanings. Say battle:{name} for the built-in simulator, "
            f"or {real}:{name} for StarCraft II."
        )
    names = [f"{family}:{task}" for family in BUILT_IN for task in task_names(family)]
    return unknown("environment", name, names)
