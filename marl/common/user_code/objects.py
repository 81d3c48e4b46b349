"""A hash of a live object: its code, what it carries, and the globals that its code reads.

A factory in a script or a notebook has no file of its own. The script also holds the call that
trains it, and a loop may set its globals between two such calls.

Defaults and closures count too. A global that differs in every process, such as the time, makes a
new run each time, as does another minor version of Python.
"""

import dis
import hashlib
import inspect
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from marl.common.errors import UserError
from marl.common.user_code.files import digest, files_digest, is_users
from marl.common.user_code.names import Name

_before_use: dict[tuple[str, str], str | None] = {}
"""For a variable and a value that running the code left in it: what it held before, if anything."""


def object_digest(value: Any) -> str:
    """The same in every process, and for every layout of the source."""
    return digest(*sorted(f"{key} {held}" for key, held in _as_set_by_user(value).items()))


@contextmanager
def side_effects_ignored(value: Any) -> Iterator[None]:
    """What `value` does to its own counters and caches in here will not count as an edit."""
    before = _as_set_by_user(value) if callable(value) else {}
    try:
        yield
    finally:
        for key, held in _variables(value).items() if before else ():
            if held != before.get(key):
                _before_use[key, held] = before.get(key)


def is_users_module(name: Any) -> bool:
    """Scripts and notebooks count, though they may have no file."""
    top = str(name).partition(".")[0]
    file = getattr(sys.modules.get(top), "__file__", None)
    if top == "__main__" or top not in sys.modules:
        return True
    file = file or getattr(sys.modules.get(name), "__file__", None)
    return is_users(Path(file).resolve()) if file else top not in sys.stdlib_module_names


def _as_set_by_user(value: Any) -> dict[str, str]:
    undone = {k: _before_use.get((k, held), held) for k, held in _variables(value).items()}
    return {key: held for key, held in undone.items() if held is not None}


def _variables(value: Any) -> dict[str, str]:
    walk = _Walk()
    try:
        walk.note("", value)
    except RecursionError:
        raise UserError(
            "The factory carries data that is nested too deeply to tell its runs apart. "
            "Let it build or load that data itself."
        ) from None
    return walk.variables | {"imports": files_digest(walk.imports) or ""}


class _Walk:
    def __init__(self) -> None:
        self.variables: dict[str, str] = {}
        """The digest of each global and class attribute that was reached."""
        self.imports: list[Name] = []
        self._seen: dict[
            int, tuple[Any, str]
        ] = {}  # keeps each object, so that its id stays its own

    def note(self, variable: str, value: Any) -> None:
        held = self.describe(value)
        self.variables[variable] = digest(self.variables.get(variable, ""), held)

    def describe(self, value: Any) -> str:
        if type(value) in (str, bytes, int, float, complex, bool, range, type(None)):
            return repr(value)
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "itself"
            parts = [self.describe(part) for part in self._parts(value)]
            unordered = isinstance(value, set | frozenset)
            text = digest(type(value).__name__, *(sorted(parts) if unordered else parts))
            self._seen[id(value)] = value, text
        return self._seen[id(value)][1]

    def _parts(self, value: Any) -> Any:
        if type(value) in (list, tuple, set, frozenset):
            return value
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, CodeType):
            return _instructions(value)
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, ModuleType) or value is os.environ:
            return [getattr(value, "__name__", "")]
        if inspect.ismethod(value):
            return [value.__func__, value.__self__]
        if isinstance(value, property | cached_property):
            return [getattr(value, name, None) for name in ("fget", "fset", "func")]
        if isinstance(value, classmethod | staticmethod):
            return [value.__func__]
        if type(value) is dict or (isinstance(value, Mapping) and not hasattr(value, "__dict__")):
            return sorted(map(self.describe, value.items()))
        return [type(value), *_state(value)]

    def _function(self, function: FunctionType) -> list[Any]:
        code, scope, cells = function.__code__, function.__globals__, []
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # not assigned yet
                cells.append(cell.cell_contents)
        if not is_users_module(module := scope.get("__name__")):
            return [module, function.__qualname__, cells]
        steps = [step for inner in _nested(code) for step in dis.get_instructions(inner)]
        for step in steps:
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in scope:
                names = sorted({name for inner in _nested(code) for name in inner.co_names})
                self._global(module, step.argval, scope[step.argval], names)
            elif step.opname == "IMPORT_NAME":
                members = [s.argval for s in steps if s.opname == "IMPORT_FROM"]
                self.imports += [Name("py", f"{step.argval}.{each}") for each in ("", *members)]
        return [code, function.__defaults__, function.__kwdefaults__, cells, vars(function)]

    def _global(self, module: Any, name: str, value: Any, attributes: list[str]) -> None:
        if (variable := f"{module}.{name}") not in self.variables:
            self.note(variable, value)
        if isinstance(value, ModuleType) and is_users_module(value.__name__):
            for key in (key for key in attributes if key in vars(value)):
                rest = [other for other in attributes if other != key]
                self._global(value.__name__, key, vars(value)[key], rest)

    def _class(self, kind: type) -> list[Any]:
        if not is_users_module(kind.__module__):
            return [kind.__module__, kind.__qualname__]
        for name, member in sorted(vars(kind).items()):
            is_pythons = name.startswith(("__", "_abc_")) and not inspect.isfunction(member)
            if not is_pythons and not inspect.ismemberdescriptor(member):
                self.note(f"{kind.__module__}.{kind.__name__}.{name}", member)
        return [kind.__name__, kind.__bases__]


def _state(value: Any) -> list[Any]:
    """What an instance holds: its array, or what pickling would save, slots included."""
    with suppress(Exception):  # any class may refuse any of these
        if wrapped := vars(value).get("__wrapped__"):  # cached or compiled, with changing insides
            return [wrapped]
    with suppress(Exception):
        if value.bit_generator.seed_seq.entropy >= 2**96:
            return ["a generator that nobody seeded"]
    with suppress(Exception):
        array = value.numpy(force=True) if hasattr(value, "detach") else value.__array__()
        if array.dtype.hasobject:
            return [array.tolist()]
        return [array.shape, str(array.dtype), hashlib.sha256(array.tobytes()).hexdigest()]
    with suppress(Exception):
        reduced = value.__reduce_ex__(4)
        parts = [reduced] if isinstance(reduced, str) else reduced
        return [*parts[:3], *(list(items or ()) for items in parts[3:5])]
    return [getattr(value, "__dict__", None)]


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _instructions(code: CodeType) -> list[Any]:
    """Without what depends on lines and docstrings: NOPs, offsets and the places of constants."""
    steps = [s for s in dis.get_instructions(code) if s.opname not in ("NOP", "EXTENDED_ARG")]
    offsets = [step.offset for step in steps]
    jumps = {*dis.hasjrel, *dis.hasjabs}
    parts: list[Any] = [code.co_varnames]
    for step in steps:
        if step.opcode in jumps:
            parts += [step.opname, int(np.searchsorted(offsets, step.argval))]
        elif step.opcode in dis.hasconst and step.arg is not None:
            parts += [step.opname, code.co_consts[step.arg]]
        else:
            parts += [step.opname, step.argval]
    return parts
