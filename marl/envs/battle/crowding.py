"""Keeping units out of one another and out of walls."""

import math
from typing import Any

import numpy as np

from marl.envs.battle import nearby
from marl.envs.battle.records import OVERLAP, cell, inlined, rule

_ROUNDS = 2
_SLIGHT = 0.02  # a push no longer than this is not worth another round
_ONCOMING = -0.3  # the cosine between two headings below which their walkers meet head-on
_MAX_PUSH = 0.25
_IDLE_SHARE = 0.8  # of an overlap with a walking friend; two walkers share theirs equally


@inlined
def neighbours(index: Any, unit: Any, stride: float) -> tuple[int, int]:
    """The sets of friends and foes that a unit might touch within a stride."""
    friends = nearby.beside(index, unit.side, unit, stride - OVERLAP)
    return friends ^ unit.member, nearby.beside(index, unit.side ^ 1, unit, stride - OVERLAP)


@inlined
def notice(index: Any, units: np.ndarray, unit: Any, friends: int, foes: int) -> None:
    """Mark a unit as crowded if it overlaps any of the others."""
    found = False
    while friends:
        j, friends = nearby.pop(index, unit.side, friends)
        found |= _overlaps(unit, units[j], unit.x, unit.y)
    while foes:
        j, foes = nearby.pop(index, unit.side ^ 1, foes)
        found |= _overlaps(unit, units[j], unit.x, unit.y)
    index.crowded[unit.side] |= unit.member * found


@rule
def separate(world: Any, index: Any, units: np.ndarray) -> None:
    """Push overlapping units apart, once all have walked, so that a marching group stays as it is.

    A push may make another overlap, so whoever was moved looks again.
    """
    for side in range(2):
        for _ in range(_ROUNDS):
            waiting, index.crowded[side] = index.crowded[side] & ~index.planted[side], 0
            while waiting:
                i, waiting = nearby.pop(index, side, waiting)
                if units[i].health > 0:
                    _make_room(world, index, units, units[i])


@inlined
def _make_room(world: Any, index: Any, units: np.ndarray, unit: Any) -> None:
    """Share each overlap with a friend. Foes, and friends that stand to attack, do not give way."""
    x, y, side = unit.x, unit.y, unit.side
    index.crowded[side] &= ~unit.member
    friends, foes = neighbours(index, unit, 0.0)
    firm = friends & index.planted[side]
    friends ^= firm
    while friends:
        j, friends = nearby.pop(index, side, friends)
        friend = units[j]
        if _overlaps(unit, friend, x, y):
            dx, dy = _way_out(unit, friend, x, y)
            share = 0.5 + (_IDLE_SHARE - 0.5) * (np.int64(unit.pace > 0) - (friend.pace > 0))
            to_x, to_y = _within_a_stride(friend, friend.x - dx * share, friend.y - dy * share)
            put(world, index, friend, to_x, to_y)
            if _overlaps(unit, friend, x, y):
                rest_x, rest_y = _way_out(unit, friend, x, y)
                x, y = _within_a_stride(unit, x + rest_x, y + rest_y)
            index.crowded[side] |= friend.member * (dx * dx + dy * dy > _SLIGHT * _SLIGHT)
            cosine = unit.heading_x * friend.heading_x + unit.heading_y * friend.heading_y
            if (cosine < _ONCOMING) & (unit.pace > 0) & (friend.pace > 0):
                unit.oncoming = friend.oncoming = True
                index.swerving[side] |= unit.member | friend.member
    while firm | foes:
        if firm:
            j, firm = nearby.pop(index, side, firm)
        else:
            j, foes = nearby.pop(index, side ^ 1, foes)
        if _overlaps(unit, units[j], x, y):
            dx, dy = _way_out(unit, units[j], x, y)
            x, y = x + dx, y + dy
    index.crowded[side] |= unit.member * ((x - unit.x) ** 2 + (y - unit.y) ** 2 > _SLIGHT * _SLIGHT)
    put(world, index, unit, x, y)


@inlined
def _within_a_stride(unit: Any, x: float, y: float) -> tuple[float, float]:
    """A push turns a friend aside, but never makes it faster than it can walk."""
    dx, dy = x - unit.from_x, y - unit.from_y
    squared = dx * dx + dy * dy
    if squared <= unit.speed * unit.speed:
        return x, y
    scale = unit.speed / math.sqrt(squared)
    return unit.from_x + dx * scale, unit.from_y + dy * scale


@inlined
def _overlaps(unit: Any, other: Any, x: float, y: float) -> bool:
    """Whether `unit` would overlap `other`, were it at (x, y)."""
    dx, dy, room = x - other.x, y - other.y, unit.radius + other.radius - OVERLAP
    near = dx * dx + dy * dy < room * room - 1e-3
    return near & (other.health > 0) & (other.layer == unit.layer)


@inlined
def _way_out(unit: Any, other: Any, x: float, y: float) -> tuple[float, float]:
    """How far it must then go to be clear."""
    dx, dy = x - other.x, y - other.y
    squared, room = dx * dx + dy * dy, unit.radius + other.radius - OVERLAP
    if squared < 1e-12:
        return _MAX_PUSH, 0.0
    distance = math.sqrt(squared)
    scale = min(room - distance, _MAX_PUSH) / distance
    return dx * scale, dy * scale


@inlined
def put(world: Any, index: Any, unit: Any, x: float, y: float) -> None:
    """Move a unit to a point, or as near as the walls allow."""
    column, row = cell(x), cell(y)
    if world.near_wall[unit.layer, column, row]:
        if not world.pathable[unit.layer, column, row]:
            return
        x, y = _off_walls(world, unit, x, y)
    nearby.relocate(index, unit, x, y)


@rule
def _off_walls(world: Any, unit: Any, x: float, y: float) -> tuple[float, float]:
    column, row, grid = cell(x), cell(y), world.pathable[unit.layer]
    for wall_x in range(cell(x - unit.footprint), cell(x + unit.footprint) + 1):
        for wall_y in range(cell(y - unit.footprint), cell(y + unit.footprint) + 1):
            faces = wall_x == column or wall_y == row
            juts = grid[wall_x, row] and grid[column, wall_y]  # a straight wall has no corners
            if not grid[wall_x, wall_y] and (faces or juts):
                dx = x - min(max(x, wall_x), wall_x + 1)
                dy = y - min(max(y, wall_y), wall_y + 1)
                distance = math.sqrt(dx * dx + dy * dy)
                if 0 < distance < unit.footprint:
                    x += dx * (unit.footprint / distance - 1)
                    y += dy * (unit.footprint / distance - 1)
    return x, y
