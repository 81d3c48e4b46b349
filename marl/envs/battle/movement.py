"""Walking, going round obstacles, and pushing."""

import math
from typing import Any

import numpy as np

from marl.envs.battle.maps import MAP_SIZE
from marl.envs.battle.records import AIR, IDLE, NOBODY, cell, rule
from marl.envs.battle.terrain import STRAIGHT

LOOK_AHEAD = 1.0


@rule
def plan_walk(routes: np.ndarray, units: np.ndarray, unit: Any) -> None:
    """Set this loop's step towards the unit's target or, without one, its goal."""
    x, y = unit.goal_x, unit.goal_y
    if unit.target != NOBODY:
        x, y = units[unit.target].x, units[unit.target].y
    if unit.layer < len(routes):
        here, there = cell(unit.x) * MAP_SIZE + cell(unit.y), cell(x) * MAP_SIZE + cell(y)
        waypoint = routes[unit.layer, here, there]
        if waypoint != STRAIGHT:
            x, y = waypoint // MAP_SIZE + 0.5, waypoint % MAP_SIZE + 0.5
    dx, dy = x - unit.x, y - unit.y
    distance = math.sqrt(dx * dx + dy * dy)
    if distance < 1e-6:
        if unit.target == NOBODY:
            unit.order = IDLE
        return
    dx, dy = dx / distance, dy / distance
    if unit.layer != AIR:
        dx, dy = _steer(units, unit, dx, dy, min(distance, LOOK_AHEAD))
    unit.pace = min(unit.pace + unit.acceleration, unit.speed, distance)
    unit.step_x, unit.step_y = dx * unit.pace, dy * unit.pace


@rule
def _steer(units: np.ndarray, unit: Any, dx: float, dy: float, ahead: float) -> tuple[float, float]:
    """Turn a heading aside until it clears the units that will not give way."""
    detour = unit.detour
    unit.detour = 0
    for _ in range(4):
        blocker, nearest = NOBODY, np.inf
        for j in range(len(units)):
            other = units[j]
            ox, oy = other.x - unit.x, other.y - unit.y
            along, room = ox * dx + oy * dy, unit.radius + other.radius
            if (abs(ox * dy - oy * dx) < room - 0.02) & (along > 0) & (along < ahead + room):
                firm = other.planted or other.side != unit.side
                solid = other.health > 0 and other.layer == unit.layer and j != unit.target
                if firm and solid and along < nearest:
                    blocker, nearest = j, along
        if blocker == NOBODY:
            break
        other = units[blocker]
        ox, oy = other.x - unit.x, other.y - unit.y
        if detour == 0:
            detour = 1 if ox * dy - oy * dx > 0 else -1
        distance = math.sqrt(ox * ox + oy * oy)
        sine = min((unit.radius + other.radius) / distance, 1.0)
        cosine, sine = math.sqrt(1 - sine * sine) / distance, sine * detour / distance
        dx, dy = ox * cosine - oy * sine, ox * sine + oy * cosine
        unit.detour = detour
    return dx, dy


@rule
def move_units(world: Any, units: np.ndarray) -> None:
    """Take the planned steps, with overlapping units pushed apart and all kept off walls."""
    for i in range(len(units)):
        a = units[i]
        if a.health <= 0:
            continue
        for j in range(i):
            b = units[j]
            dx, dy = a.x + a.step_x - b.x - b.step_x, a.y + a.step_y - b.y - b.step_y
            room = a.radius + b.radius
            if dx * dx + dy * dy < room * room and b.health > 0 and a.layer == b.layer:
                _push_apart(a, b, dx, dy)
    for unit in units:
        if unit.health > 0 and (unit.step_x != 0 or unit.step_y != 0):
            _take_step(world, unit)


@rule
def _push_apart(a: Any, b: Any, dx: float, dy: float) -> None:
    """Walkers shove idle friends aside, but neither attackers nor the other side."""
    if a.side == b.side:
        a_gives, b_gives = not a.planted and a.speed > 0, not b.planted and b.speed > 0
    else:
        a_gives, b_gives = a.pace > 0, b.pace > 0
    if not (a_gives or b_gives):
        return
    distance = math.sqrt(dx * dx + dy * dy)
    if distance < 1e-6:
        dx, dy, distance = 1e-6, 0.0, 1e-6
    push = min(a.radius + b.radius - distance, 0.25) / distance / (a_gives + b_gives)
    a.step_x += dx * push * a_gives
    a.step_y += dy * push * a_gives
    b.step_x -= dx * push * b_gives
    b.step_y -= dy * push * b_gives


@rule
def _take_step(world: Any, unit: Any) -> None:
    x, y = unit.x + unit.step_x, unit.y + unit.step_y
    unit.step_x = unit.step_y = 0.0
    column, row = cell(x), cell(y)
    if world.near_wall[unit.layer, column, row]:
        if not world.pathable[unit.layer, column, row]:
            return
        for wall_x in range(cell(x - unit.footprint), cell(x + unit.footprint) + 1):
            for wall_y in range(cell(y - unit.footprint), cell(y + unit.footprint) + 1):
                if not world.pathable[unit.layer, wall_x, wall_y]:
                    dx = x - min(max(x, wall_x), wall_x + 1)
                    dy = y - min(max(y, wall_y), wall_y + 1)
                    distance = math.sqrt(dx * dx + dy * dy)
                    if 0 < distance < unit.footprint:
                        x += dx * (unit.footprint / distance - 1)
                        y += dy * (unit.footprint / distance - 1)
    unit.x, unit.y = x, y
