"""`pettingzoo:[MODULE:]ID` or `pettingzoo:MODULE`, such as `pettingzoo:sisl/pursuit-v6`."""

import os
import pkgutil
import re
import sys
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import pettingzoo

from marl.common.errors import UserError, require, unknown
from marl.envs.base import BatchedEnv
from marl.envs.outside.pool import OutsideEnv

_PACKAGES = ("mpe2", *(f"pettingzoo.{part}" for part in ("sisl", "butterfly", "classic", "atari")))
_FROM_OUR_EXTRA = ("mpe2", "pygame", "pymunk")


def make(task: str, options: Mapping[str, Any]) -> BatchedEnv:
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "hide")
    if factory := _registered(task):
        return OutsideEnv(f"pettingzoo:{task}", factory, options)
    module = _import(task)
    for name in ("parallel_env", "env"):
        if callable(factory := getattr(module, name, None)):
            return OutsideEnv(f"pettingzoo:{task}", factory, options)
    raise UserError(
        f"The module {task} has neither parallel_env() nor env(). Name a module such as "
        f"mpe2.simple_spread_v4, or a factory as py:{task}:FACTORY."
    )


def _registered(task: str) -> Callable[..., Any] | None:
    """The factory of an ID in PettingZoo's registries, or None if `task` is no ID."""
    module, _, name = task.rpartition(":")
    if name.endswith(".py") or not (module or "/" in name or "-" in name):
        return None
    if not hasattr(pettingzoo, "parallel_registry"):
        raise UserError(f"This PettingZoo has no IDs such as {name}. Upgrade it, or name a module.")
    if module or name.startswith(("mpe/", "mpe2/")):
        _import(module or "mpe2")
    for registry in (pettingzoo.parallel_registry, pettingzoo.aec_registry):
        if spec := registry.get(re.sub(r"_(v\d+)$", r"-\1", name)):
            creator = spec.entry_point
            if isinstance(creator, str):
                home, _, attribute = creator.partition(":")
                creator = getattr(_import(home), attribute)
            limit = {} if spec.max_cycles in (None, -1) else {"max_cycles": spec.max_cycles}
            return partial(creator, **limit | spec.kwargs)
    error = unknown("PettingZoo ID", name, pettingzoo.aec_registry | pettingzoo.parallel_registry)
    advice = "If a package registers it, name that too: pettingzoo:MODULE:ID."
    raise UserError(f"{str(error).partition(' Valid: ')[0]} {advice}")


def _import(task: str) -> ModuleType:
    if not all(part.isidentifier() for part in task.split(".")):
        raise UserError(
            f"{task!r} is not a module name, such as mpe2.simple_spread_v4. "
            "For a file, use py:FILE.py:FACTORY."
        )
    if task.startswith(("pettingzoo.mpe.", "mpe.")):
        require("mpe2", "envs")
        nearest = _versions_of(task) or ["mpe2.MODULE"]
        raise UserError(f"MPE has moved to the package mpe2. Use pettingzoo:{nearest[-1]}.")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    homes = [name for name in _installed() if name.endswith(f".{task}")] if "_v" in task else []
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # about a registry of its own
            return _module(homes[0] if homes else task)
    except ModuleNotFoundError as error:
        missing = error.name or ""
        if missing in _FROM_OUR_EXTRA:
            require(missing, "envs")
        if not f"{task}.".startswith(f"{missing}."):
            raise UserError(f"{task} needs the package {missing}. Install it first.") from error
    except Exception as error:
        raise UserError(f"Cannot import {task}: {error!r}") from error
    if others := _versions_of(task):
        raise UserError(f"There is no module {task}. Use pettingzoo:{others[-1]}.")
    raise unknown("PettingZoo module", task, _installed())


def _module(name: str) -> ModuleType:
    """Like `from PACKAGE import MODULE`, which also finds one that the package re-exports."""
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        package, _, last = name.rpartition(".")
        if package and f"{name}.".startswith(f"{error.name}."):
            # Not `getattr`, through which PettingZoo's packages invent their retired versions.
            found = vars(_module(package)).get(last)
            if isinstance(found, ModuleType):
                return found
        raise


def _installed() -> list[str]:
    """The environment modules of the usual packages, found without importing them."""
    names = []
    for package in _PACKAGES:
        with suppress(ImportError):
            spec = find_spec(package)
            found = pkgutil.iter_modules(spec.submodule_search_locations or []) if spec else []
            names += [f"{package}.{one.name}" for one in found if re.search(r"_v\d+$", one.name)]
    return names


def _versions_of(task: str) -> list[str]:
    def stem(name: str) -> str:
        return re.sub(r"_v\d+$", "", name.rpartition(".")[2])

    return [name for name in _installed() if stem(name) == stem(task)]
