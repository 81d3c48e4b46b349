"""Carrying users' plug-in code to a cluster's nodes, as a module in Ray's `runtime_env`."""

import dis
import io
import sys
import uuid
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import cloudpickle
from filelock import FileLock

from marl.common.errors import UserError
from marl.common.plugins import CODE_COPY
from marl.common.user_code.files import own_files
from marl.common.user_code.names import Name
from marl.sweeps.worker import Worker, request

MAX_BYTES = 20 * 2**20
PACKAGE = "marl_shipment"
"""It holds each file under its full path, so that files find each other as they do at home."""


class Shipment(NamedTuple):
    cwd: Path
    import_folders: list[Path]

    def start_worker(self) -> Worker:
        """On a node: start a process that prefers the copies to whatever the node has."""
        spec = find_spec(PACKAGE)
        assert spec and spec.origin
        copy = Path(spec.origin).resolve().parent
        cwd = self.cwd if self.cwd.is_dir() else copy / _inside(self.cwd)
        folders = [copy / _inside(folder) for folder in self.import_folders]
        return Worker({CODE_COPY: str(copy)}, folders, str(cwd))


def pack(runs: Sequence[Mapping[str, Any]]) -> tuple[Shipment, bytes]:
    """Return what a node must know of the runs' code, and the archive for `py_modules`."""
    names, cwd = _names_in(runs), Path.cwd()
    files = sorted(own_files(names))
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
    return Shipment(cwd, used), archive.getvalue()


@contextmanager
def deposited(archive: bytes, root: Path) -> Iterator[Path]:
    """Keep the archive where nodes see it. Those that killed sweeps left are removed first."""
    root.mkdir(parents=True, exist_ok=True)
    for left in root.glob(f".sweep-{'[0-9a-f]' * 32}.zip"):
        with suppress(OSError), FileLock(left.with_suffix(".lock"), timeout=0):
            _withdraw(left)
    path = root / f".sweep-{uuid.uuid4().hex}.zip"
    with FileLock(path.with_suffix(".lock")):
        try:
            path.write_bytes(archive)
            yield path
        finally:
            _withdraw(path)


def _withdraw(archive: Path) -> None:
    archive.unlink(missing_ok=True)
    archive.with_suffix(".lock").unlink(missing_ok=True)


def _inside(path: Path) -> str:
    return "/".join(path.parts[1:])


def _names_in(runs: Sequence[Mapping[str, Any]]) -> set[Name]:
    """The files and modules that the runs' settings point to, at any depth."""
    request("check", runs)  # refuses what cannot be pickled
    finder = _Finder()
    finder.dump(runs)
    names = {name for name in finder.names if name.is_code and name.source != "__main__"}
    for path in [name.path for name in names if name.path]:
        # A file inside a package is loaded as part of it.
        packages = (folder / "__init__.py" for folder in path.parents)
        names |= {Name("py", str(file)) for file in takewhile(Path.is_file, packages)}
    return names


class _Finder(cloudpickle.Pickler):
    """Pickling visits all that a node will need: also what a script's function refers to."""

    def __init__(self) -> None:
        super().__init__(io.BytesIO())
        self.names: set[Name] = set()

    def persistent_id(self, value: Any) -> None:
        if isinstance(value, str):
            self.names.add(Name.of(value))
        elif isinstance(value, ModuleType):
            self.names.add(Name("py", value.__name__))
        elif isinstance(value, type | FunctionType):
            self.names.add(Name("py", str(value.__module__)))
        elif isinstance(value, CodeType):
            module = ""
            for step in dis.get_instructions(value):
                if step.opname == "IMPORT_NAME":
                    self.names.add(Name("py", module := step.argval))
                elif step.opname == "IMPORT_FROM":
                    self.names.add(Name("py", f"{module}.{step.argval}"))
