"""The enemy: the map's script, and the targets that its units choose for themselves."""

from typing import Any

import numpy as np

from marl.envs.battle.combat import can_target
from marl.envs.battle.records import (
    ADVANCE,
    ATTACK,
    ATTACK_GROUP,
    ATTACK_MOVE,
    HEALER,
    HUNT,
    IDLE,
    NOBODY,
    gap,
    rule,
    uniform,
)
from marl.envs.battle.units import UNITS

HUNT_PERIOD = 8
_AUTOCAST_ENERGY = UNITS["medivac"]["healing"]["autocast_min_energy"]


@rule
def start_script(world: Any, battle: Any, units: np.ndarray) -> None:
    """Give the order that an attack-moving enemy gets once, when it is created."""
    if world.script == ATTACK_MOVE:
        along = uniform(battle)
        for unit in units[world.n_agents :]:
            unit.order = ADVANCE
            unit.goal_x = world.attack_x0 + along * (world.attack_x1 - world.attack_x0)
            unit.goal_y = world.attack_y0 + along * (world.attack_y1 - world.attack_y0)


@rule
def think(world: Any, battle: Any, units: np.ndarray, unit: Any) -> None:
    """Let one enemy unit reconsider its target."""
    if unit.winding:
        return
    if unit.style == HEALER:
        _choose_patient(world, units, unit)
    hunts = world.script == ATTACK_GROUP or (
        world.script == HUNT and battle.loop % HUNT_PERIOD == 0
    )
    if unit.style == HEALER:
        if hunts and unit.target == NOBODY:  # unable to attack, it tags along
            prey = units[_nearest_agent(world, units, unit, np.inf)]
            unit.order, unit.goal_x, unit.goal_y = ADVANCE, prey.x, prey.y
    elif hunts and unit.order == IDLE:
        unit.target = _nearest_agent(world, units, unit, np.inf)
        unit.order = IDLE if unit.target == NOBODY else ATTACK
    elif unit.order != ATTACK:
        _choose_target(world, units, unit)


@rule
def _choose_target(world: Any, units: np.ndarray, unit: Any) -> None:
    """Keep a target that is in range; else take the nearest in scan range, or answer an attack."""
    if unit.target != NOBODY:
        target = units[unit.target]
        if target.health > 0 and target.style != HEALER and gap(unit, target) <= unit.range:
            return
    nearest = _nearest_agent(world, units, unit, unit.scan)
    if nearest != NOBODY:
        unit.target = nearest
    elif unit.target == NOBODY and unit.provoker != NOBODY:
        if can_target(unit, units[unit.provoker]):
            unit.target = unit.provoker
    unit.provoker = NOBODY


@rule
def _nearest_agent(world: Any, units: np.ndarray, unit: Any, reach: float) -> int:
    """The nearest agent within `reach` that `unit` can hit. Unarmed ones come last."""
    best, best_score = NOBODY, np.inf
    for j in range(world.n_agents):
        other = units[j]
        if other.health > 0 and (unit.style == HEALER or unit.hits_planes & other.planes):
            distance = gap(unit, other)
            score = distance + (100.0 if other.style == HEALER else 0.0)
            if distance <= reach and score < best_score:
                best, best_score = j, score
    return best


@rule
def _choose_patient(world: Any, units: np.ndarray, unit: Any) -> None:
    """Finish with one patient, then take the most badly hurt one nearby."""
    if unit.target != NOBODY or unit.energy < _AUTOCAST_ENERGY:
        return
    lowest = 1.0
    for j in range(world.n_agents, len(units)):
        other = units[j]
        fraction = other.health / other.max_health
        if fraction < lowest and can_target(unit, other) and gap(unit, other) <= unit.scan:
            unit.target, lowest = j, fraction
