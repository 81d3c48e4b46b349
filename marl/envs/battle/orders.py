"""Turning the agents' actions, or SMAC's heuristic, into orders."""

from typing import Any

import numpy as np

from marl.envs.battle.combat import can_target
from marl.envs.battle.records import (
    ATTACK,
    BEAM,
    FIRST_MOVE,
    FIRST_TARGET,
    HEALER,
    IDLE,
    MOVE,
    NOBODY,
    NORTH_SOUTH_EAST_WEST,
    inlined,
    rule,
)


@rule
def command_agents(world: Any, units: np.ndarray, actions: np.ndarray) -> None:
    """Give each living agent the order that its action [N] stands for."""
    for i in range(world.n_agents):
        unit, action = units[i], actions[i]
        unit.action = action
        if unit.health <= 0:
            continue
        if world.heuristic:
            target = _heuristic_target(world, units, unit)
        elif action >= FIRST_TARGET:
            target = action - FIRST_TARGET + (0 if unit.style == HEALER else world.n_agents)
            if not (world.action_mask or _in_shoot_range(world, unit, units[target])):
                continue  # SMACv2 sends no order, so the last one stands
        else:
            _order(unit, IDLE, NOBODY)
            if action >= FIRST_MOVE:
                dx, dy = NORTH_SOUTH_EAST_WEST[action - FIRST_MOVE]
                unit.order = MOVE
                unit.goal_x = unit.x + dx * world.move_amount
                unit.goal_y = unit.y + dy * world.move_amount
            continue
        # The game rejects an impossible order and carries on with the last, as with a repeated one.
        if target != NOBODY and target != unit.target and can_target(unit, units[target]):
            _order(unit, ATTACK, target)


@inlined
def _in_shoot_range(world: Any, unit: Any, other: Any) -> bool:
    """As the mask would have it, which sees positions in single precision."""
    dx = np.float64(np.float32(other.x)) - np.float64(np.float32(unit.x))
    dy = np.float64(np.float32(other.y)) - np.float64(np.float32(unit.y))
    return dx * dx + dy * dy <= world.shoot_range[unit.kind] ** 2


@inlined
def _order(unit: Any, order: int, target: int) -> None:
    """A new order cancels a strike, unless a turret delivers it."""
    unit.order, unit.target, unit.recovery, unit.detour = order, target, 0, 0
    if unit.style != BEAM:
        unit.winding = 0


@rule
def _heuristic_target(world: Any, units: np.ndarray, unit: Any) -> int:
    """Lock onto the nearest enemy until it dies, or the nearest wounded ally until it is well."""
    heals = unit.style == HEALER
    if unit.locked != NOBODY:
        locked = units[unit.locked]
        if locked.health > 0 and not (heals and locked.health == locked.max_health):
            return unit.locked
    unit.locked, nearest = NOBODY, np.inf
    for j in range(0 if heals else world.n_agents, world.n_agents if heals else len(units)):
        other = units[j]
        if other.health <= 0 or (heals and not can_target(unit, other)):
            continue
        distance = (other.x - unit.x) ** 2 + (other.y - unit.y) ** 2
        if distance < nearest:
            unit.locked, nearest = j, distance
    return unit.locked
