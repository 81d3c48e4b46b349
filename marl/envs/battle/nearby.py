"""A spatial index that finds the units in a box in constant time.

A team is a set of 64 bits. For each half-cell line across the map, `before` holds the set of
units on its lower side, so a box's units are two differences and an intersection.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe import numbers

from marl.envs.battle.maps import MAP_SIZE, MAX_TEAM
from marl.envs.battle.records import either, inlined, rule

_trailing_zeros: Any = numbers.trailing_zeros
_PER_CELL = 2
_BINS = (MAP_SIZE + 1) * _PER_CELL  # a unit at the edge feels a little way beyond the map
_ANY_BIN = 127  # a mask, cheaper than a clamp, that keeps even a wild coordinate in the table

INDEX = np.dtype(
    [
        ("before", "i8", (_ANY_BIN + 2, 2, 2)),  # by line, axis and side
        ("planted", "i8", 2),  # by side
        ("crowded", "i8", 2),  # by side: those that may overlap another unit
        ("swerving", "i8", 2),  # walkers that go round something, and so will not give way
        ("walking", "i8", 2),  # those that took a stride in their last turn
        ("acted", "i8", 2),  # those that have had their turn in this loop
        ("first", "u4", 2),  # the position in `units` of each side's bit 0
        ("widest", "f8", 2),  # by side, the largest radius among the living
        ("turns", "u1", 2 * MAX_TEAM),  # the units that can still do something, in order of acting
        ("cones", "f8", (2 * MAX_TEAM, 4)),  # working space for steering
        ("row", "u1", 2 * MAX_TEAM),  # and for a list of units
    ]
)
"""Rebuilt for each step of each battle, so a thread needs only one."""


@inlined
def _bin(coordinate: float) -> int:
    return int(coordinate * _PER_CELL) & _ANY_BIN


@rule
def rebuild(world: Any, index: Any, units: np.ndarray) -> None:
    """Index the living units. Those that die later stay in, so users check their health."""
    before = index.before
    for line in range(_BINS + 1):
        before[line, 0, 0] = before[line, 0, 1] = before[line, 1, 0] = before[line, 1, 1] = 0
    index.first[1], index.widest[0], index.widest[1] = world.n_agents, 0.0, 0.0
    for side in range(2):
        index.planted[side] = index.crowded[side] = index.swerving[side] = index.walking[side] = 0
    for i in range(len(units)):
        unit = units[i]
        if unit.health > 0:
            side, column, row = unit.side, _bin(unit.x), _bin(unit.y)
            member = 1 << (i - index.first[side])
            unit.member, unit.column, unit.row = member, column, row
            before[column + 1, 0, side] |= member
            before[row + 1, 1, side] |= member
            index.planted[side] |= member * unit.planted
            index.swerving[side] |= member * ((unit.detour != 0) | unit.oncoming)
            index.walking[side] |= member * (unit.pace > 0)
            index.widest[side] = max(index.widest[side], unit.radius)
    for line in range(_BINS):
        for axis in range(2):
            for side in range(2):
                before[line + 1, axis, side] |= before[line, axis, side]


@inlined
def relocate(index: Any, unit: Any, x: float, y: float) -> None:
    """Move a unit."""
    column, row = _bin(x), _bin(y)
    side, member = unit.side, unit.member
    _cross(index, 0, side, member, np.int64(unit.column), column)
    _cross(index, 1, side, member, np.int64(unit.row), row)
    unit.x, unit.y, unit.column, unit.row = x, y, column, row


@inlined
def _cross(index: Any, axis: int, side: int, member: int, old: int, new: int) -> None:
    # Whether a stride crosses a line is unpredictable, so the usual case has no branch. Nor do its
    # addresses depend on `new`, or the next unit's reads would wait for this one's arithmetic.
    index.before[old, axis, side] ^= either(new < old, member, 0)
    index.before[old + 1, axis, side] ^= either(new > old, member, 0)
    while new > old + 1:
        index.before[new, axis, side] ^= member
        new -= 1
    while new < old - 1:
        new += 1
        index.before[new, axis, side] ^= member


@inlined
def inside(index: Any, side: int, west: float, east: float, south: float, north: float) -> int:
    """A set with every unit of `side` whose centre is in a box on the map, and a few more."""
    before = index.before
    columns = before[_bin(east) + 1, 0, side] ^ before[_bin(west), 0, side]
    return columns & (before[_bin(north) + 1, 1, side] ^ before[_bin(south), 1, side])


@inlined
def beside(index: Any, side: int, unit: Any, margin: float) -> int:
    """Likewise those whose edge is within `margin`, a stride at most, of a unit's."""
    reach = margin + unit.radius + index.widest[side]
    return inside(index, side, unit.x - reach, unit.x + reach, unit.y - reach, unit.y + reach)


@inlined
def around(index: Any, side: int, unit: Any, margin: float) -> int:
    """The same for a margin that may extend far beyond the map."""
    reach = margin + unit.radius + index.widest[side]
    west, east = max(unit.x - reach, 0.0), min(unit.x + reach, float(MAP_SIZE))
    south, north = max(unit.y - reach, 0.0), min(unit.y + reach, float(MAP_SIZE))
    return inside(index, side, west, east, south, north)


@inlined
def pop(index: Any, side: int, found: int) -> tuple[int, int]:
    """Split a set into its first unit's position in `units`, and the rest."""
    lowest = _trailing_zeros(found)
    return index.first[side] + lowest, found ^ (1 << lowest)
