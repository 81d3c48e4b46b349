"""Numba compilation with a disk cache that works from a read-only install."""

import hashlib
import inspect
import os
import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, serialize
from platformdirs import user_cache_path

SHARED_SOURCES = (Path(__file__), Path(__file__).parents[1] / "envs" / "splitmix.py")
"""The only files outside a function's own package that its compiled code may depend on."""


def jit(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile `function` on first use, without the GIL. `options` go to `numba.njit`."""
    if function is None:
        return partial(jit, **options)
    options = {"nogil": True, "error_model": "numpy", **options}
    folder = cache_folder(Path(inspect.getfile(function)).parent)
    config: Any = numba.config  # its settings are created at run time
    previous, config.CACHE_DIR = config.CACHE_DIR, str(folder)
    compiled: Any = numba.njit(**options)(function)
    try:
        with suppress(RuntimeError):  # nowhere to write: compile in every process instead
            compiled._cache = _Cache(function)  # what `cache=True` does with numba's own
    finally:
        config.CACHE_DIR = previous
    return compiled


class _Checksummed(caching.CompileResultCacheImpl):
    """Damage inside the machine code would otherwise be run, or crash LLVM."""

    def reduce(self, cres: Any) -> tuple[int, bytes]:
        data = serialize.dumps(super().reduce(cres))
        return zlib.crc32(data), data

    def rebuild(self, target_context: Any, payload: tuple[int, bytes]) -> Any:
        checksum, data = payload
        if zlib.crc32(data) != checksum:
            raise ValueError("damaged")
        return super().rebuild(target_context, pickle.loads(data))


class _Cache(caching.FunctionCache):
    """A cache that can only save time: what cannot be loaded is compiled again."""

    _impl_class = _Checksummed

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # damaged files fail in any way
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):  # a full disk, or a damaged index that could not be replaced
            super().save_overload(sig, data)


@cache
def cache_folder(package: Path) -> Path:
    """Name the cache after every source and data file in `package`, and the shared sources.

    Numba notices edits to a function's own file only, and would run stale code after an edit
    to a function or constant that it uses from a neighbouring file, such as units.json.
    """
    digest = hashlib.sha256()
    for source in (*sorted(package.glob("*.py")), *sorted(package.glob("*.json")), *SHARED_SOURCES):
        digest.update(source.read_bytes())
    root = os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("coop-marl")
    return Path(root, f"{package.name}-{digest.hexdigest()[:16]}")
