"""Numbers and names out of untrusted files. Nothing is ever unpickled."""

import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from marl.common.errors import UserError
from marl.common.files import MAX_JSON_BYTES, read_json, read_text

MAX_ARRAY_BYTES = 256 * 2**20
MAX_CONFIG_BYTES = 2**20
MAX_CONFIG_DEPTH = 20
# Parsed, a value takes up to a hundred times its bytes, so a limit on size alone is not enough.
MAX_JSON_VALUES = 8_000_000

_SEED = re.compile(r"(?:seed)?[-_ ]?(\d{1,18})", re.IGNORECASE)
_RUN_NAME = re.compile(r"(?:seed|run|trial)?[-_ =]?\d+", re.IGNORECASE)


def read_array(path: Path, max_axes: int = 1) -> np.ndarray:
    """Return a .npy file of real numbers as float64. Mapping it reads only its header."""
    if not path.is_file():
        raise UserError(f"{path.name} is missing.")
    try:
        with warnings.catch_warnings(action="ignore"):
            array = np.load(path, mmap_mode="r", allow_pickle=False)
    except Exception:  # numpy parses the header as Python, and may fail in any of its ways
        raise UserError(
            f"{path.name} is empty, cut short, holds pickled objects or is no .npy array."
        ) from None
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "fiub":
        raise UserError(f"{path.name} does not hold numbers.")
    if not 1 <= array.ndim <= max_axes:
        raise UserError(f"{path.name} has the unexpected shape {array.shape}.")
    if max(array.size, *array.shape) * 8 > MAX_ARRAY_BYTES:
        raise UserError(f"{path.name} exceeds the limit of {MAX_ARRAY_BYTES >> 20} MiB.")
    return np.array(array, np.float64)


def episode_means(returns: np.ndarray) -> np.ndarray:
    """Turn returns [E, episodes], or means [E], into means [E]."""
    if returns.ndim == 1:
        return returns
    with np.errstate(all="ignore"):
        return returns.sum(axis=1) / returns.shape[1]


def read_config(path: Path) -> dict[str, Any]:
    """Return a small JSON object."""
    if not path.is_file():
        raise UserError(f"{path.name} is missing.")
    content = read_json(path, MAX_CONFIG_BYTES)
    if not isinstance(content, dict):
        raise UserError(f"{path.name} does not hold a JSON object.")
    level: list[Any] = [content]
    for _ in range(MAX_CONFIG_DEPTH):
        groups = [item.values() if isinstance(item, dict) else item for item in level]
        level = [item for group in groups for item in group if isinstance(item, dict | list)]
    if level:
        raise UserError(f"{path.name} is nested deeper than the limit of {MAX_CONFIG_DEPTH}.")
    return content


def read_results(path: Path) -> Any:
    """Return the content of a JSON file that may be large."""
    if path.stat().st_size > MAX_JSON_VALUES:
        marks = sum(map(read_text(path, MAX_JSON_BYTES).count, ",[{"))
        if marks > MAX_JSON_VALUES:
            raise UserError(f"{path.name} exceeds the limit of {MAX_JSON_VALUES:,} values.")
    return read_json(path)


def mapping(value: Any) -> dict[str, Any]:
    """An optional section of a file: empty unless it is a mapping."""
    return value if isinstance(value, dict) else {}


def number(value: Any) -> float | None:
    """A JSON element as a number: plain, quoted, or Sacred's {"py/object": ..., "value": x}."""
    if isinstance(value, dict):
        value = value.get("value")
    if isinstance(value, int | float | str):
        try:
            return float(value)
        except (ValueError, OverflowError):
            pass
    return None


def seed_of(name: Any) -> int | None:
    """The seed in 7, "7" or "seed_7"."""
    if isinstance(name, float) and name.is_integer():
        name = int(name)
    match = _SEED.fullmatch(str(name).strip())
    return int(match[1]) if match else None


def names_a_run(name: str) -> bool:
    """Whether a folder or column is called as one run of many would be: "3", "seed-3"."""
    return bool(_RUN_NAME.fullmatch(name))
