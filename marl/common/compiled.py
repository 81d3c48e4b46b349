"""Numba compilation with a disk cache that works from a read-only install."""

import hashlib
import inspect
import os
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba

SHARED_SOURCES = (Path(__file__), Path(__file__).parents[1] / "envs" / "splitmix.py")
"""The only files outside a function's own package that its compiled code may depend on."""


def jit(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile `function` on first use, without the GIL. `options` go to `numba.njit`."""
    if function is None:
        return partial(jit, **options)
    options = {"nogil": True, "error_model": "numpy", **options}
    folder = _cache_folder(Path(inspect.getfile(function)).parent)
    config: Any = numba.config  # its settings are created at run time
    previous, config.CACHE_DIR = config.CACHE_DIR, str(folder)
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # nowhere to write: compile in every process instead
        return numba.njit(**options)(function)
    finally:
        config.CACHE_DIR = previous


@cache
def _cache_folder(package: Path) -> Path:
    """Name the cache after every source and data file in `package`, and the shared sources.

    Numba notices edits to a function's own file only, and would run stale code after an edit
    to a function or constant that it uses from a neighbouring file, such as units.json.
    """
    digest = hashlib.sha256()
    for source in (*sorted(package.glob("*.py")), *sorted(package.glob("*.json")), *SHARED_SOURCES):
        digest.update(source.read_bytes())
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    root = os.environ.get("NUMBA_CACHE_DIR") or Path(user_cache, "coop-marl")
    return Path(root, f"{package.name}-{digest.hexdigest()[:16]}")
