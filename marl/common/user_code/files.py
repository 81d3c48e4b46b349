"""The user's own files behind a name, found and hashed without running any of them."""

import ast
import hashlib
import importlib.util
import site
import sys
import sysconfig
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

from marl.common.plugins import SEARCHED, search_in
from marl.common.user_code.names import Name

_imported_as: dict[Path, str] = {}
"""The digest that each file had when this process first used it."""


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="backslashreplace")).hexdigest()[:12]


def is_users(file: Path) -> bool:
    """Whether a file is neither marl's, nor Python's, nor that of an installed package."""
    return not any(file.is_relative_to(folder) for folder in _libraries())


def find_module(name: str, folders: Sequence[str | Path]) -> list[Path]:
    """The source files that importing `name` from `folders` runs: its packages', then its own.

    The list stops before the first part that is not found.
    """
    return [Path(spec.origin).resolve() for spec in _specs(name, folders) if _has_source(spec)]


def module_file(name: str, folders: Sequence[str | Path]) -> Path | None:
    """The module's own source. For a package without `__init__.py`, where that would be."""
    specs = _specs(name, folders)
    if len(specs) <= name.count("."):
        return None
    if specs[-1].origin is None and specs[-1].submodule_search_locations:
        return Path(next(iter(specs[-1].submodule_search_locations)), "__init__.py").resolve()
    return Path(specs[-1].origin).resolve() if _has_source(specs[-1]) else None


def is_importable(name: str) -> bool:
    """Whether importing `name` would run anything at all, if only its top-level package."""
    return bool(_specs(name.partition(".")[0], search_path()))


def search_path(beside: Path | None = None) -> list[str | Path]:
    """Where a plug-in's imports are looked for."""
    usual = [entry for entry in sys.path if entry not in SEARCHED]
    return [*usual, beside.parent if beside else Path.cwd(), *reversed(SEARCHED)]


def syntax(file: Path) -> ast.Module:
    """A file's syntax tree. It is empty where the file is faulty, which importing will report."""
    try:
        return _parsed(file.read_bytes()) if file.is_file() else _parsed(b"")
    except OSError:
        return _parsed(b"")


def imports(file: Path, folders: Sequence[str | Path]) -> Iterator[tuple[str, Path]]:
    """Each name that `file` may import, in its functions too, with each file that this runs."""
    for node in ast.walk(syntax(file)):
        where, names = folders, []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names = [".".join(filter(None, (node.module, alias.name))) for alias in node.names]
            where = file.parents[node.level - 1 : node.level] if node.level else folders
        elif isinstance(node, ast.Call):
            names = _imported_by_call(node)
        for name in names:
            yield from ((name, found) for found in find_module(name, where))


def own_files(names: Iterable[Name]) -> set[Path]:
    """The user's files that the names point to, and those of the user's that they import."""
    found: set[Path] = set()
    for name in names:
        folders = search_path(name.path)
        waiting = [name.path] if name.path else find_module(name.source, folders)
        while waiting:
            file = waiting.pop()
            if file not in found and file.is_file() and (is_users(file) or file == name.path):
                found.add(file)
                waiting += [path for _, path in imports(file, folders)]
                waiting += [] if name.path == file else [file.with_name("__init__.py")]
    return found


def files_digest(names: Iterable[Name]) -> str | None:
    """Hash what `own_files` do, whatever their comments, docstrings, layout and folder."""
    digests = {file: _digest_of(syntax(file)) for file in own_files(names)}
    for file, value in digests.items():
        _imported_as.setdefault(file, value)
    parts = sorted(f"{file.name} {value}" for file, value in digests.items())
    return digest(*parts) if parts else None


def forget_stale_modules(name: Name) -> None:
    """Before loading `name`, make sure that its code will be the code that is on disk.

    Python imports a module once. After an edit in a notebook, a run would otherwise train the old
    code under the hash of the new. So would one whose `utils.py` another plug-in's had preceded.
    """
    importlib.invalidate_caches()
    if not (files := {file: _digest_of(syntax(file)) for file in own_files([name])}):
        return
    search_in(name.path.parent if name.path else Path.cwd())
    stale = (
        set(files) if any(_imported_as.get(f, now) != now for f, now in files.items()) else set()
    )
    modules = [name.source, *(module for file in files for module, _ in imports(file, sys.path))]
    for top in {module.partition(".")[0] for module in modules}:
        loaded = _file_of(sys.modules.get(top))
        if loaded and module_file(top, sys.path) in files.keys() - {loaded}:
            inside = [m for key, m in sys.modules.copy().items() if key.partition(".")[0] == top]
            stale |= {*files, *filter(None, map(_file_of, inside))}
    for key, module in sys.modules.copy().items() if stale else ():
        if key != "__main__" and _file_of(module) in stale:
            del sys.modules[key]
    for file in stale:
        with suppress(OSError):  # Python trusts it if the size and the second are the same
            Path(importlib.util.cache_from_source(str(file))).unlink()
    _imported_as.update(files)


def _file_of(module: Any) -> Path | None:
    file = getattr(module, "__dict__", {}).get("__file__")
    return _resolved(file) if isinstance(file, str) else None


@cache
def _resolved(file: str) -> Path:
    return Path(file).resolve()


@cache
def _libraries() -> list[Path]:
    folders: list[Any] = [
        *site.getsitepackages(),
        site.getusersitepackages(),
        sysconfig.get_path("stdlib"),
    ]
    return [Path(folder).resolve() for folder in (*folders, Path(__file__).parents[2])]


def _specs(name: str, folders: Sequence[str | Path]) -> list[Any]:
    specs: list[ModuleSpec] = []
    places = [str(folder) for folder in folders]
    is_absolute = len(places) > 1
    for part in name.split("."):
        spec = PathFinder.find_spec(part, places) if part.isidentifier() else None
        if is_absolute and not specs and part.isidentifier() and not (spec and spec.origin):
            with suppress(ImportError, ValueError):  # built in, or installed with `pip install -e`
                spec = importlib.util.find_spec(part) or spec
        if spec is None:
            break
        specs.append(spec)
        places = list(spec.submodule_search_locations or [])
    return specs


def _has_source(spec: ModuleSpec) -> bool:
    return (spec.origin or "").endswith(".py")


def _imported_by_call(call: ast.Call) -> list[str]:
    """The modules in `import_module("a.b")`, and in Gymnasium's `entry_point="a.b:Env"`."""
    values = [keyword.value for keyword in call.keywords if keyword.arg == "entry_point"]
    if last_name(call.func) in ("import_module", "__import__", "register"):
        values += call.args[:2]
    texts = [value.value for value in values if isinstance(value, ast.Constant)]
    return [text.partition(":")[0] for text in texts if isinstance(text, str)]


def last_name(node: ast.AST) -> str:
    """`c`, for the expression `a.b.c`."""
    return getattr(node, "attr", getattr(node, "id", ""))


@lru_cache(maxsize=512)
def _parsed(source: bytes) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        tree = ast.parse("")
    for index, node in reversed(list(enumerate(tree.body))):
        if isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'":
            tree.body[index : index + 1] = node.orelse  # importing never runs the rest
    return tree


@lru_cache(maxsize=512)
def _digest_of(tree: ast.Module) -> str:
    """Unlike `ast.dump`, this is the same in every version of Python."""
    words, waiting = [], list[Any]([tree])
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.AST):
            fields = {k: v for k, v in ast.iter_fields(node) if v not in (None, []) and k != "kind"}
            words.append(" ".join([type(node).__name__, *fields]))
            waiting += fields.values()
        elif isinstance(node, list):
            items = [item for item in node if not _is_docstring(item)]
            words.append(f"[{len(items)}")
            waiting += items
        else:
            words.append(ascii(node))
    return digest(*words)


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
