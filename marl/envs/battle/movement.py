"""Turning and walking."""

import math
from typing import Any

import numpy as np

from marl.envs.battle import crowding, steering
from marl.envs.battle.maps import MAP_SIZE
from marl.envs.battle.records import AIR, IDLE, NOBODY, cell, either, inlined, target_of
from marl.envs.battle.terrain import STRAIGHT

_STUCK = 0.3  # of a stride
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
    unit.heading_x, unit.heading_y = dx, dy

    friends, foes = crowding.neighbours(index, unit, pace)
    firm = friends & (index.planted[unit.side] | index.swerving[unit.side])
    unit.oncoming = False
    index.swerving[unit.side] &= ~unit.member
    index.walking[unit.side] |= unit.member
    if (firm | foes) and unit.layer != AIR:
        dx, dy = steering.steer(index, units, unit, firm, foes, distance)
        index.swerving[unit.side] |= unit.member * (unit.detour != 0)
        if not (dx or dy):
            unit.pace = 0.0
            return
    else:
        unit.detour = 0
    _turn(unit, dx, dy)
    x, y = unit.x, unit.y
    crowding.put(world, index, unit, x + dx * pace, y + dy * pace)
    if unit.detour and (unit.x - x) * dx + (unit.y - y) * dy < _STUCK * pace:
        unit.detour = -unit.detour  # a wall closes this way round
    # Of two walkers, the second looks for an overlap: it alone knows where both end up.
    friends &= index.acted[unit.side] | ~index.walking[unit.side]
    crowding.notice(index, units, unit, friends, foes)


@inlined
def stand(index: Any, unit: Any) -> None:
    """Spend a loop without walking."""
    if index.walking[unit.side] & unit.member:  # those behind it counted on its stride
        index.crowded[unit.side] |= crowding.neighbours(index, unit, 0.0)[0]
        index.walking[unit.side] ^= unit.member
        index.swerving[unit.side] &= ~unit.member
        unit.pace, unit.detour, unit.oncoming = 0.0, 0, False
