"""Numbers and names out of untrusted files. Nothing is ever unpickled."""

import math
import re
import warnings
from pathlib import Path
from tokenize import TokenError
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
    """Return a .npy file of real numbers as float64, having checked its header first."""
    if not path.is_file():
        raise UserError(f"{path.name} is missing.")
    try:
        with open(path, "rb") as file, warnings.catch_warnings(action="ignore"):
            old = np.lib.format.read_magic(file) == (1, 0)
            read = (
                np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
            )
            shape, fortran, dtype = read(file)
            if dtype.kind not in "fiub":
                raise UserError(f"{path.name} holds pickled objects or text, not numbers.")
            if not 1 <= len(shape) <= max_axes or min(shape) < 0:
                raise UserError(f"{path.name} has the unexpected shape {shape}.")
            if max(math.prod(shape), *shape) * 8 > MAX_ARRAY_BYTES:
                raise UserError(f"{path.name} exceeds the limit of {MAX_ARRAY_BYTES >> 20} MiB.")
            array = np.frombuffer(file.read(math.prod(shape) * dtype.itemsize), dtype)
            return array.reshape(shape, order="F" if fortran else "C").astype(np.float64)
    except UserError:
        raise
    except (OSError, ValueError, TypeError, SyntaxError, TokenError, RecursionError):
        raise UserError(f"{path.name} is empty, cut short or not a .npy array.") from None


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
