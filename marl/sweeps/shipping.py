"""Carrying users' plug-in code to other machines."""

import os
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

import marl
from marl.common.errors import UserError
from marl.common.plugins import is_file

MAX_BYTES = 20 * 2**20


@dataclass
class Shipment:
    """Copies of the folders that hold a sweep's plug-ins, numbered from 0."""

    files: dict[str, bytes] = field(default_factory=dict)
    relocated: dict[str, str] = field(default_factory=dict)
    """For each `py:FILE` as the user wrote it, its key in `files`."""

    def unpack(self, place: Path) -> tuple[list[str], dict[str, str]]:
        """Write the files. Return the folders to import from, and where each `py:FILE` now is."""
        for name, content in self.files.items():
            (place / name).parent.mkdir(parents=True, exist_ok=True)
            (place / name).write_bytes(content)
        folders = sorted(str(folder) for folder in place.iterdir())
        return folders, {source: str(place / name) for source, name in self.relocated.items()}


def pack(runs: Sequence[Mapping[str, Any]]) -> Shipment:
    """Gather each plug-in with the Python files and packages beside it, which it may import."""
    shipment = Shipment()
    folders: dict[Path, int] = {}
    size = 0
    for source in dict.fromkeys(source for run in runs for source in _sources(run)):
        if (path := _locate(source)) is None:
            continue  # installed, or missing, which validation reports
        if path.parent not in folders:
            folders[path.parent] = len(folders)
        number = folders[path.parent]
        for file in {
            *_python_files(path.parent),
            *(path.rglob("*.py") if path.is_dir() else [path]),
        }:
            name = f"{number}/{file.relative_to(path.parent).as_posix()}"
            if name not in shipment.files:
                size += file.stat().st_size
                if size > MAX_BYTES:
                    raise UserError(
                        f"The code beside {path} exceeds the {MAX_BYTES >> 20} MiB that is sent to "
                        "nodes. Give the plug-in a folder of its own, or install it on each node."
                    )
                shipment.files[name] = file.read_bytes()
        if is_file(source):
            shipment.relocated[source] = f"{number}/{path.name}"
    return shipment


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
