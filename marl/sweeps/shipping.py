"""Carrying users' plug-in code to a cluster's nodes, as a module in Ray's `runtime_env`."""

import io
import json
import os
import site
import sys
import sysconfig
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import marl
from marl.common.errors import UserError
from marl.common.plugins import is_file
from marl.sweeps.worker import Worker

MAX_BYTES = 20 * 2**20
PACKAGE = "marl_shipment"
"""It holds each file under its full path, so that files find each other as they do at home."""


class Shipment(NamedTuple):
    cwd: Path
    import_folders: list[Path]
    named: dict[str, Path]

    def start_worker(self) -> Worker:
        """On a node: start a process that prefers the copies to whatever the node has."""
        spec = find_spec(PACKAGE)
        assert spec and spec.origin
        copy = Path(spec.origin).resolve().parent
        cwd = self.cwd if self.cwd.is_dir() else copy / _inside(self.cwd)
        folders = [copy / _inside(folder) for folder in self.import_folders]
        named = {source: str(copy / _inside(path)) for source, path in self.named.items()}
        return Worker({"MARL_RELOCATED": json.dumps(named)}, folders, str(cwd))


def pack(runs: Sequence[Mapping[str, Any]]) -> tuple[Shipment, bytes]:
    """Return what a node must know of the runs' code, and the archive for `py_modules`."""
    files, cwd = sorted(code_of(runs)), Path.cwd()
    if sum(file.stat().st_size for file in files) > MAX_BYTES:
        raise UserError(
            f"The code that the plug-ins import exceeds the {MAX_BYTES >> 20} MiB that is sent to "
            "nodes. Install it on each node."
        )
    archive, top = io.BytesIO(), f"code/{PACKAGE}"  # Ray drops an archive's outermost folder
    with zipfile.ZipFile(archive, "w") as content:
        content.writestr(f"{top}/__init__.py", "")
        content.mkdir(f"{top}/{_inside(cwd)}")
        for file in files:
            content.writestr(f"{top}/{_inside(file)}", file.read_bytes())
    folders = dict.fromkeys(Path(entry).resolve() for entry in (*sys.path, str(cwd)))
    used = [folder for folder in folders if any(file.is_relative_to(folder) for file in files)]
    named = {s: p for run in runs for s in _sources(run) if is_file(s) and (p := _locate(s))}
    return Shipment(cwd, used, named), archive.getvalue()


def _inside(path: Path) -> str:
    return "/".join(path.parts[1:])


def code_of(runs: Sequence[Mapping[str, Any]]) -> set[Path]:
    """Each plug-in with the Python files and packages beside it, which it may import."""
    files: set[Path] = set()
    for source in {source for run in runs for source in _sources(run)}:
        if path := _locate(source):
            files |= {
                *_python_files(path.parent),
                *(path.rglob("*.py") if path.is_dir() else [path]),
            }
    return files


def _sources(run: Mapping[str, Any]) -> Iterator[str]:
    """The files and modules that a run's settings name."""
    for value in run.values():
        if callable(value):
            module = sys.modules.get(getattr(value, "func", value).__module__)
            if getattr(module, "__name__", "__main__") != "__main__":
                yield module.__name__  # type: ignore[union-attr]
            elif file := getattr(module, "__file__", None):
                yield os.path.abspath(file)
        elif isinstance(value, str):
            family, _, rest = value.partition(":")
            if family == "pettingzoo" or (family == "vmas" and is_file(rest)):
                yield rest
            elif family in ("py", "gym") and ":" in rest:
                yield rest.rpartition(":")[0]


def _locate(source: str) -> Path | None:
    """The file or top-level package of `source`, unless it is installed."""
    if is_file(source):
        path = Path(source).expanduser().resolve()
        return path if path.is_file() else None
    spec = PathFinder.find_spec(source.partition(".")[0], [*sys.path, os.getcwd()])
    if spec is None:
        return None
    path = Path(next(iter(spec.submodule_search_locations or []), spec.origin or "")).resolve()
    installed = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    return None if any(path.is_relative_to(Path(each).resolve()) for each in installed) else path


def _python_files(folder: Path) -> Iterator[Path]:
    for entry in folder.iterdir():
        if entry.suffix == ".py" and entry.is_file():
            yield entry
        elif os.path.isfile(entry / "__init__.py") and entry.name != marl.__name__:
            yield from entry.rglob("*.py")
