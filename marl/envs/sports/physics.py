"""Compiled helpers that the sports share. Points and velocities in the plane are complex."""

import numpy as np

from marl.common.compiled import jit
from marl.envs import splitmix


@jit
def uniform(game: np.void, low: float, high: float) -> float:
    """Draw from the game's own SplitMix64 stream, whose state is its field `rng`."""
    game["rng"] += splitmix.INCREMENT
    return low + (high - low) * (splitmix.output(game["rng"]) >> np.uint64(11)) / 2.0**53


@jit
def clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@jit
def confine(point: complex, low: complex, high: complex) -> complex:
    """The nearest point of the rectangle with corners `low` and `high`."""
    return complex(clip(point.real, low.real, high.real), clip(point.imag, low.imag, high.imag))


@jit
def length(vector: complex) -> float:
    """As `abs`, without its slow guard against overflow."""
    return np.sqrt(vector.real**2 + vector.imag**2)


@jit
def unit(vector: complex) -> complex:
    """The direction of `vector`; +x for the zero vector."""
    size = length(vector)
    return vector * (1.0 / size) if size > 1e-9 else 1.0 + 0j


@jit
def direction(angle: float) -> complex:
    return complex(np.cos(angle), np.sin(angle))


@jit
def angle_of(vector: complex) -> float:
    return np.arctan2(vector.imag, vector.real)


@jit
def dot(first: complex, second: complex) -> float:
    return first.real * second.real + first.imag * second.imag


@jit
def put(row: np.ndarray, at: int, vector: complex) -> int:
    """Write a vector's two components into `row`, and return the next free index."""
    row[at], row[at + 1] = vector.real, vector.imag
    return at + 2


@jit
def put_polar(row: np.ndarray, at: int, vector: complex, scale: float) -> int:
    """Write a direction, then a nearness that falls from 1 to -1 and is 0 at `scale`.

    Unlike plain coordinates, these three values resolve small offsets, which decide a kick.
    """
    at = put(row, at, unit(vector))
    row[at] = 2 * scale / (scale + length(vector)) - 1
    return at + 1
