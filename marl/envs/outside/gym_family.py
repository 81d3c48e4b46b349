"""`gym:[MODULE:]ID`, such as `gym:CartPole-v1` or `gym:rware:rware-tiny-2ag-v2`."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from marl.common.errors import UserError, require, unknown
from marl.envs.base import BatchedEnv
from marl.envs.outside.options import parameters, with_enums
from marl.envs.outside.pool import OutsideEnv

_PACKAGE_BY_PREFIX = {"Foraging-": "lbforaging", "rware-": "rware"}


def make(task: str, options: Mapping[str, Any]) -> BatchedEnv:
    module, _, name = task.rpartition(":")
    _register(module, name)
    if name not in gymnasium.registry:
        error = unknown("Gymnasium ID", name, gymnasium.registry)
        advice = "If a package registers it, name that too: gym:MODULE:ID."
        raise UserError(f"{str(error).partition(' Valid: ')[0]} {advice}")
    # The registry's entry goes to workers, where an ID registered in a notebook is unknown.
    return OutsideEnv(f"gym:{task}", partial(_build, gymnasium.registry[name]), options)


def _register(module: str, name: str) -> None:
    """Import the module that registers the ID."""
    usual = (package for start, package in _PACKAGE_BY_PREFIX.items() if name.startswith(start))
    module = module or next(usual, "")
    if module in _PACKAGE_BY_PREFIX.values():
        require(module, "envs")
    elif module:
        if str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
        try:
            import_module(module)
        except Exception as error:
            raise UserError(f"Cannot import {module}: {error!r}") from error


def _build(spec: EnvSpec, /, **keywords: Any) -> gymnasium.Env:
    """Like `gymnasium.make`, without the checker, which knows only single agents."""
    creator = spec.entry_point
    named = parameters(load_env_creator(creator) if isinstance(creator, str) else creator)
    # `make` would keep this keyword from a constructor that has a limit of its own.
    limit = None if "max_episode_steps" in named else keywords.pop("max_episode_steps", None)
    keywords = spec.kwargs | with_enums(keywords, named | spec.kwargs)
    spec = replace(spec, kwargs=keywords, order_enforce=False)
    return gymnasium.make(spec, max_episode_steps=limit, disable_env_checker=True)
