"""Loading a class or function from a user's file or module, named as `FILE_OR_MODULE:NAME`."""

import hashlib
import inspect
import os
import re
import sys
import traceback
from contextlib import suppress
from importlib import import_module
from itertools import takewhile
from pathlib import Path
from types import ModuleType
from typing import Any, get_type_hints

from marl.common.errors import UserError, unknown
from marl.common.settings import Config

CODE_COPY = "MARL_CODE_COPY"
"""On a cluster's node, this variable names a folder with users' files under their full paths."""


SEARCHED: list[str] = []
"""The folders that were put on `sys.path` for plug-ins, the latest last."""


def search_in(folder: Path) -> None:
    """Let imports find a folder's modules: after installed ones, but before earlier plug-ins'."""
    entry = str(folder)
    if entry in SEARCHED or entry not in sys.path:
        sys.path[:] = [other for other in sys.path if other != entry]
        SEARCHED[:] = [*(other for other in SEARCHED if other != entry), entry]
        first = next((i for i, other in enumerate(sys.path) if other in SEARCHED), len(sys.path))
        sys.path.insert(first, entry)


def split_reference(reference: str) -> tuple[str, str]:
    """Split at the last colon, so that a Windows drive letter stays in the path."""
    source, _, name = reference.rpartition(":")
    if not source or not name.isidentifier():
        raise UserError(f"'py:{reference}' must have the form py:FILE_OR_MODULE:NAME.")
    return source, name


def is_file(source: str) -> bool:
    """Whether `source` names a file rather than an importable module."""
    return source.endswith(".py") or "/" in source or "\\" in source


def locate(source: str) -> Path:
    """The file that `source` names, or the copy of it that was sent to this node."""
    path = Path(os.path.realpath(os.path.expanduser(source)))
    copy = Path(os.environ.get(CODE_COPY, path.anchor), *path.parts[1:])
    return copy if os.path.isfile(copy) else path


def load_object(reference: str) -> Any:
    """Return the object that `reference` names."""
    source, name = split_reference(reference)
    try:
        module = _load_file(locate(source)) if is_file(source) else _load_module(source)
    except UserError:
        raise
    except Exception as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.line][1:]
        where = f" ({frames[-1].filename}, line {frames[-1].lineno})" if len(frames) > 1 else ""
        raise UserError(f"Cannot import {source}: {error!r}{where}") from error
    if not hasattr(module, name):
        names = [key for key, value in vars(module).items() if callable(value)]
        raise unknown(f"name in {source}:", name, names)
    return getattr(module, name)


def _load_module(name: str) -> ModuleType:
    # The `marl` command, unlike `python -m`, does not search the working directory.
    search_in(Path.cwd())
    return import_module(name)


def _package_of(path: Path, source: bytes) -> str:
    """Make the package that holds a file importable, so that the file's own imports work."""
    folders = list(takewhile(lambda folder: (folder / "__init__.py").is_file(), path.parents))
    if not folders and re.search(rb"^\s*from +\.", source, re.MULTILINE):
        folders = [path.parent]  # a package needs no __init__.py
    if folders:
        search_in(folders[-1].parent)
    return ".".join(folder.name for folder in reversed(folders))


def _load_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise UserError(f"There is no file {path}.")
    source = path.read_bytes()
    name = "marl_plugin_" + hashlib.sha256(bytes(path) + source).hexdigest()[:12]
    if name not in sys.modules:
        module = ModuleType(name)
        module.__file__ = str(path)
        module.__package__ = _package_of(path, source)
        search_in(path.parent)  # the file may import its neighbours
        sys.modules[name] = module
        try:
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def config_argument(plugin: type) -> type[Config] | None:
    """The class that annotates a plug-in's argument `config`, or None if it has none."""
    constructor = plugin.__init__  # type: ignore[misc]
    parameter = inspect.signature(constructor).parameters.get("config")
    if parameter is None:
        return None
    found = parameter.annotation
    if isinstance(found, str):
        found = None
        with suppress(NameError):
            found = get_type_hints(constructor)["config"]
    if not (isinstance(found, type) and issubclass(found, Config)):
        raise UserError(
            f"Annotate the argument config of {plugin.__name__} with a class that extends "
            "marl.Config. Without settings, use marl.Config itself."
        )
    return found
