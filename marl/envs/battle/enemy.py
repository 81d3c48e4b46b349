"""The enemy: the map's script, and the targets that its units choose for themselves."""

from typing import Any

import numpy as np

from marl.envs.battle import nearby
from marl.envs.battle.combat import can_target
from marl.envs.battle.maps import MAP_SIZE
from marl.envs.battle.records import (
    ADVANCE,
    ALLY,
    ATTACK,
    ATTACK_GROUP,
    ATTACK_MOVE,
    HEALER,
    HUNT,
    NOBODY,
    gap,
    inlined,
    rule,
    target_of,
    uniform,
    within,
)
from marl.envs.battle.units import UNITS

_HUNT_PERIOD = 8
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
def note_threats(world: Any, units: np.ndarray) -> None:
    """An enemy feels threatened by the agents whose orders name it, and by every medivac."""
    healers = 0
    for i in range(world.n_agents):
        healers |= (units[i].style == HEALER) << i
    for unit in units[world.n_agents :]:
        unit.threats = healers
    for i in range(world.n_agents):
        if units[i].target >= world.n_agents:
            units[units[i].target].threats |= 1 << i


@inlined
def think(world: Any, index: Any, battle: Any, units: np.ndarray, unit: Any) -> None:
    """Let one enemy unit reconsider its target, unless it is striking or the script names one."""
    if unit.winding:
        return
    if world.script == ATTACK_GROUP and not unit.planted:  # any member of the group will do
        _send_at_nearest(world, units, unit)
    if world.script == HUNT and battle.loop % _HUNT_PERIOD == 0 and unit.target == NOBODY:
        _send_at_nearest(world, units, unit)
    if unit.style == HEALER:
        _choose_patient(world, units, unit)
    elif unit.order != ATTACK:
        _choose_target(index, units, unit)


@rule
def _send_at_nearest(world: Any, units: np.ndarray, unit: Any) -> None:
    """The script's order to attack the nearest agent. A medivac flies that way, healing."""
    nearest = np.inf
    for j in range(world.n_agents):
        agent = units[j]
        distance = (agent.x - unit.x) ** 2 + (agent.y - unit.y) ** 2
        if agent.health > 0 and distance < nearest:
            if unit.style == HEALER:
                unit.order, unit.goal_x, unit.goal_y, nearest = ADVANCE, agent.x, agent.y, distance
            elif can_target(unit, agent):
                unit.order, unit.target, nearest = ATTACK, j, distance


@inlined
def _choose_target(index: Any, units: np.ndarray, unit: Any) -> None:
    """Prefer threats to others. Within each class, keep a target in range or take the nearest.

    With nobody in scan range, chase the present target, or else whoever hurt it or a neighbour.
    """
    provoker, unit.provoker = unit.provoker, NOBODY
    if unit.target != NOBODY and target_of(units, unit).health <= 0:
        unit.target = NOBODY
    current = 0 if unit.target == NOBODY else 1 << unit.target
    in_range = current != 0 and within(unit, target_of(units, unit), unit.range)
    if in_range and (unit.threats & current or not unit.threats):
        return
    reach, edge = unit.scan + unit.radius + index.widest, float(MAP_SIZE)
    west, east = max(unit.x - reach, 0.0), min(unit.x + reach, edge)
    south, north = max(unit.y - reach, 0.0), min(unit.y + reach, edge)
    seen = nearby.inside(index, ALLY, west, east, south, north) | current
    if current and seen == current:
        return
    best = NOBODY
    if seen & unit.threats:
        best = _nearest(index, units, unit, seen & unit.threats)
    if best == NOBODY and seen and not in_range:
        best = _nearest(index, units, unit, seen)
    if best != NOBODY:
        unit.target = best
    elif not current and provoker != NOBODY and can_target(unit, units[provoker]):
        unit.target = provoker


@rule
def _nearest(index: Any, units: np.ndarray, unit: Any, agents: int) -> int:
    """The nearest of a set of agents that is in scan range or is already the target."""
    best, least = NOBODY, np.inf
    while agents:
        j, agents = nearby.pop(index, ALLY, agents)
        distance = gap(unit, units[j])
        noticed = (distance <= unit.scan) | (j == unit.target)
        if noticed & (distance < least) & can_target(unit, units[j]):
            best, least = j, distance
    return best


@rule
def _choose_patient(world: Any, units: np.ndarray, unit: Any) -> None:
    """Finish with one patient, then take the most badly hurt one nearby."""
    if unit.target != NOBODY or unit.energy < _AUTOCAST_ENERGY:
        return
    lowest = 1.0
    for j in range(world.n_agents, len(units)):
        other = units[j]
        if can_target(unit, other) and within(unit, other, unit.scan):
            fraction = other.health / other.max_health
            if fraction < lowest:
                unit.target, lowest = j, fraction
