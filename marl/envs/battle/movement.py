"""Walking, going round obstacles, and pushing."""

import math
from typing import Any

import numpy as np

from marl.envs.battle import nearby
from marl.envs.battle.maps import MAP_SIZE
from marl.envs.battle.records import (
    AIR,
    IDLE,
    NOBODY,
    OVERLAP,
    cell,
    either,
    inlined,
    rule,
    target_of,
)
from marl.envs.battle.terrain import STRAIGHT

_MAX_PUSH = 0.25
_SHOVE = 0.7  # the share of an overlap that a friend gives way, unless it stands to attack
_PERSISTENCE = 0.35  # in favour of the side already followed, on the scale of a cosine
_WIDEST_DETOUR = math.cos(math.radians(130))  # rather than turn further, it presses on
_X, _Y, _COS, _SIN = range(4)  # a cone: its axis and its half-angle
# Units turn 62.5 degrees in a loop and may fire 11.25 degrees off. Walking never waits for it.
_TURN_COS, _TURN_SIN = math.cos(math.radians(62.5)), math.sin(math.radians(62.5))
_AIM_COS = math.cos(math.radians(62.5 + 11.25))


@inlined
def turn_towards(unit: Any, target: Any) -> bool:
    """Turn for one loop, and return whether the unit then faces the target well enough to fire."""
    dx, dy = target.x - unit.x, target.y - unit.y
    scale = 1 / (math.sqrt(dx * dx + dy * dy) + 1e-12)
    return _turn(unit, dx * scale, dy * scale)


@inlined
def _turn(unit: Any, dx: float, dy: float) -> bool:
    x, y = unit.facing_x, unit.facing_y
    cosine = x * dx + y * dy
    sine = either(x * dy > y * dx, _TURN_SIN, -_TURN_SIN)
    unit.facing_x = either(cosine >= _TURN_COS, dx, x * _TURN_COS - y * sine)
    unit.facing_y = either(cosine >= _TURN_COS, dy, x * sine + y * _TURN_COS)
    return cosine >= _AIM_COS


@inlined
def _place(x: float, y: float) -> int:
    """The number of a point's cell in the table of routes."""
    return cell(x) * MAP_SIZE + cell(y)


@inlined
def walk(world: Any, routes: np.ndarray, index: Any, units: np.ndarray, unit: Any) -> None:
    """Take one stride towards the unit's target or, without one, its goal."""
    x, y = unit.goal_x, unit.goal_y
    if unit.target != NOBODY:
        target = target_of(units, unit)
        x, y = target.x, target.y
    if unit.layer < len(routes):
        waypoint = routes[unit.layer, _place(unit.x, unit.y), _place(x, y)]
        if waypoint != STRAIGHT:
            x, y = waypoint // MAP_SIZE + 0.5, waypoint % MAP_SIZE + 0.5
    dx, dy = x - unit.x, y - unit.y
    squared = dx * dx + dy * dy
    distance, pace = math.sqrt(squared), min(unit.pace + unit.acceleration, unit.speed)
    if squared < pace * pace + 1e-6:  # nearly there; otherwise nothing need wait for the root
        if distance < 1e-6:
            if unit.target == NOBODY:
                unit.order = IDLE
            return
        pace = min(pace, distance)
    scale = 1 / distance
    dx, dy, unit.pace = dx * scale, dy * scale, pace

    friends, foes = _neighbours(index, unit, pace)
    firm = friends & index.planted[unit.side]
    if (firm | foes) and unit.layer != AIR:
        dx, dy = _steer(index, units, unit, firm, foes, dx, dy)
    else:
        unit.detour = 0
    _turn(unit, dx, dy)
    _move(world, index, units, unit, friends, foes, unit.x + dx * pace, unit.y + dy * pace)


@inlined
def settle(world: Any, index: Any, units: np.ndarray, unit: Any) -> None:
    """Let a standing unit that has been shoved into others make room in its turn."""
    friends, foes = _neighbours(index, unit, 0.0)
    _move(world, index, units, unit, friends, foes, unit.x, unit.y)


@inlined
def _neighbours(index: Any, unit: Any, stride: float) -> tuple[int, int]:
    """The sets of friends and foes that a unit might touch within a stride."""
    reach = stride + unit.radius + index.widest - OVERLAP
    west, east, south, north = unit.x - reach, unit.x + reach, unit.y - reach, unit.y + reach
    friends = nearby.inside(index, unit.side, west, east, south, north)
    foes = nearby.inside(index, unit.side ^ 1, west, east, south, north)
    return friends ^ unit.member, foes


@rule
def _steer(
    index: Any, units: np.ndarray, unit: Any, friends: int, foes: int, dx: float, dy: float
) -> tuple[float, float]:
    """Bend a heading along the outline of the units that will not give way.

    Each one within a stride hides a cone of headings. The walker takes the nearer edge of the
    cones' union, and leans to the side it already follows, or it would dither in every hollow.
    """
    count, blocked = 0, False
    for side in range(2):
        found = friends if side == unit.side else foes
        while found:
            j, found = nearby.pop(index, side, found)
            other = units[j]
            x, y = other.x - unit.x, other.y - unit.y
            squared, room = x * x + y * y, unit.radius + other.radius - OVERLAP
            solid = (other.health > 0) & (other.layer == unit.layer) & (j != unit.target)
            if solid & (0 < squared < (room + unit.pace) ** 2):
                distance = math.sqrt(squared)
                cone = index.cones[np.uint64(count)]
                cone[_X], cone[_Y] = x / distance, y / distance
                cone[_SIN] = min(room / distance, 1.0)
                cone[_COS] = math.sqrt(1 - cone[_SIN] ** 2)
                blocked |= _hides(cone, dx, dy)
                count += 1
    followed, unit.detour = unit.detour, 0
    best_x, best_y, best = dx, dy, -np.inf
    if blocked:
        for side in (1, -1):
            x, y, found_edge = _edge(index.cones, count, dx, dy, side)
            progress = x * dx + y * dy
            score = progress + (_PERSISTENCE if side == followed else 0.0)
            if found_edge and progress > _WIDEST_DETOUR and score > best:
                best_x, best_y, best, unit.detour = x, y, score, side
    return best_x, best_y


@inlined
def _hides(cone: np.ndarray, dx: float, dy: float) -> bool:
    return cone[_X] * dx + cone[_Y] * dy > cone[_COS] + 1e-6


@inlined
def _edge(
    cones: np.ndarray, count: int, dx: float, dy: float, side: int
) -> tuple[float, float, bool]:
    """Rotate a heading left (1) or right (-1) out of all cones, if less than a half-turn does."""
    x, y = dx, dy
    for _ in range(count + 1):
        free = True
        for k in range(count):
            cone = cones[k]
            if _hides(cone, x, y):
                cosine, sine = cone[_COS], cone[_SIN] * side
                x, y = cone[_X] * cosine - cone[_Y] * sine, cone[_X] * sine + cone[_Y] * cosine
                free = False
                if (dx * y - dy * x) * side < 0:
                    return x, y, False
        if free:
            return x, y, True
    return x, y, False


@inlined
def _move(
    world: Any,
    index: Any,
    units: np.ndarray,
    unit: Any,
    friends: int,
    foes: int,
    x: float,
    y: float,
) -> None:
    """Move a unit to a point, or as near as its neighbours allow."""
    unit.shoved = False
    while friends:
        j, friends = nearby.pop(index, unit.side, friends)
        friend = units[j]
        dx, dy = _overlap(unit, friend, x, y)
        if dx or dy:
            share = 0.0 if friend.planted or friend.speed == 0 else _SHOVE
            if share:
                friend.shoved = True
                _put(world, index, friend, friend.x - dx * share, friend.y - dy * share)
            x, y = x + dx * (1 - share), y + dy * (1 - share)
    while foes:
        j, foes = nearby.pop(index, unit.side ^ 1, foes)
        dx, dy = _overlap(unit, units[j], x, y)
        x, y = x + dx, y + dy
    _put(world, index, unit, x, y)


@inlined
def _overlap(unit: Any, other: Any, x: float, y: float) -> tuple[float, float]:
    """How far `unit`, were it at (x, y), must go to be clear of `other`."""
    dx, dy = x - other.x, y - other.y
    squared, room = dx * dx + dy * dy, unit.radius + other.radius - OVERLAP
    if (squared > room * room - 1e-3) | (other.health <= 0) | (other.layer != unit.layer):
        return 0.0, 0.0
    if squared < 1e-12:
        return _MAX_PUSH, 0.0
    distance = math.sqrt(squared)
    scale = min(room - distance, _MAX_PUSH) / distance
    return dx * scale, dy * scale


@inlined
def _put(world: Any, index: Any, unit: Any, x: float, y: float) -> None:
    column, row = cell(x), cell(y)
    if world.near_wall[unit.layer, column, row]:
        if not world.pathable[unit.layer, column, row]:
            return
        x, y = _off_walls(world, unit, x, y)
    nearby.relocate(index, unit, x, y)


@rule
def _off_walls(world: Any, unit: Any, x: float, y: float) -> tuple[float, float]:
    for wall_x in range(cell(x - unit.footprint), cell(x + unit.footprint) + 1):
        for wall_y in range(cell(y - unit.footprint), cell(y + unit.footprint) + 1):
            if not world.pathable[unit.layer, wall_x, wall_y]:
                dx = x - min(max(x, wall_x), wall_x + 1)
                dy = y - min(max(y, wall_y), wall_y + 1)
                distance = math.sqrt(dx * dx + dy * dy)
                if 0 < distance < unit.footprint:
                    x += dx * (unit.footprint / distance - 1)
                    y += dy * (unit.footprint / distance - 1)
    return x, y
