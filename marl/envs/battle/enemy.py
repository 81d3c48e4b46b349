"""The enemy: the map's script, and the targets that its units choose for themselves."""

from typing import Any

import numpy as np

from marl.envs.battle import nearby
from marl.envs.battle.combat import can_target
from marl.envs.battle.records import (
    ADVANCE,
    ALLY,
    ATTACK,
    ATTACK_GROUP,
    ATTACK_MOVE,
    HEALER,
    HUNT,
    IDLE,
    NOBODY,
    SCAN_PERIOD,
    cell,
    gap,
    inlined,
    rule,
    target_of,
    uniform,
    within,
)
from marl.envs.battle.units import UNITS

_HUNT_PERIOD = 8
_FORMATION = 6.0  # a group that is no wider keeps its shape on the march; from the game's data
_AUTOCAST_ENERGY = UNITS["medivac"]["healing"]["autocast_min_energy"]


@rule
def start_script(world: Any, battle: Any, units: np.ndarray) -> None:
    """Give the order that an attack-moving enemy gets once, when it is created."""
    if world.script != ATTACK_MOVE:
        return
    along = uniform(battle)
    goal_x = world.attack_x0 + along * (world.attack_x1 - world.attack_x0)
    goal_y = world.attack_y0 + along * (world.attack_y1 - world.attack_y0)
    enemies, centre_x, centre_y, compact = units[world.n_agents :], 0.0, 0.0, True
    for unit in enemies:
        centre_x += unit.x / len(enemies)
        centre_y += unit.y / len(enemies)
    for unit in enemies:
        compact &= max(abs(unit.x - centre_x), abs(unit.y - centre_y)) <= _FORMATION / 2
    for unit in enemies:
        x, y = goal_x + unit.x - centre_x, goal_y + unit.y - centre_y
        if not (compact and world.pathable[unit.layer, cell(x), cell(y)]):
            x, y = goal_x, goal_y
        unit.order, unit.goal_x, unit.goal_y = ADVANCE, x, y


@rule
def note_threats(world: Any, battle: Any, units: np.ndarray) -> None:
    """An enemy feels threatened by the agents whose orders name it, and by every medivac."""
    healers = battle.attackers = 0
    for i in range(world.n_agents):
        healers |= (units[i].style == HEALER) << i
    for unit in units[world.n_agents :]:
        unit.threats = healers
    for i in range(world.n_agents):
        if units[i].target >= world.n_agents:
            units[units[i].target].threats |= 1 << i
            battle.attackers |= 1 << i


@inlined
def think(world: Any, index: Any, battle: Any, units: np.ndarray, unit: Any) -> None:
    """Let one enemy unit reconsider its target, unless it is striking or the script names one.

    It looks round twice a second, and at once if it or a neighbour is hurt or its target dies.
    """
    if unit.winding:
        return
    lost = unit.target != NOBODY and target_of(units, unit).health <= 0
    if lost and unit.order == ATTACK:
        unit.order = IDLE
    if world.script == ATTACK_GROUP and not unit.planted:  # any member of the group will do
        _send_at_nearest(world, units, unit)
    if world.script == HUNT and battle.loop % _HUNT_PERIOD == 0 and unit.target == NOBODY:
        _send_at_nearest(world, units, unit)
    alert = lost | (unit.provoker != NOBODY) | (battle.loop & SCAN_PERIOD - 1 == unit.scan_phase)
    if unit.style == HEALER:
        _choose_patient(world, units, unit)
    elif alert and unit.order != ATTACK:
        _choose_target(index, battle, units, unit)


@rule
def _send_at_nearest(world: Any, units: np.ndarray, unit: Any) -> None:
    """The script's order to attack the nearest agent. A medivac flies that way, healing."""
    nearest, least = 0, np.inf
    for j in range(world.n_agents):
        distance = (units[j].x - unit.x) ** 2 + (units[j].y - unit.y) ** 2
        if units[j].health > 0 and distance < least:
            nearest, least = j, distance
    agent = units[nearest]
    if unit.style == HEALER:
        unit.order, unit.goal_x, unit.goal_y = ADVANCE, agent.x, agent.y
    elif can_target(unit, agent):  # the game rejects an order to shoot what a weapon cannot hit
        unit.order, unit.target = ATTACK, nearest


@rule
def _choose_target(index: Any, battle: Any, units: np.ndarray, unit: Any) -> None:
    """Prefer its own threats, then agents that attack anyone, then the rest.

    Within each class it keeps its last victim while that is in range, or else takes the nearest.
    """
    known = kept = 0  # the known count even beyond its scan range
    if unit.provoker != NOBODY:
        known = 1 << unit.provoker
    if unit.target != NOBODY:
        known |= 1 << unit.target
        target = target_of(units, unit)
        if unit.target == unit.victim and target.health > 0 and within(unit, target, unit.range):
            kept = 1 << unit.target
    unit.provoker, best = NOBODY, NOBODY
    seen = known | nearby.around(index, ALLY, unit, unit.scan)
    for agents in (unit.threats, battle.attackers, -1):
        if kept & agents:
            return
        if seen & agents:
            best = _nearest(index, units, unit, seen & agents, known)
            if best != NOBODY:
                break
            seen &= ~agents
    if best != NOBODY and unit.target == NOBODY and unit.pace:
        unit.cooldown = max(unit.cooldown, 1.0)  # it takes a loop to halt
    unit.target = best


@inlined
def _nearest(index: Any, units: np.ndarray, unit: Any, agents: int, known: int) -> int:
    """The nearest of a set of agents that is in scan range or in the set `known`."""
    best, least = NOBODY, np.inf
    while agents:
        j, agents = nearby.pop(index, ALLY, agents)
        distance = gap(unit, units[j])
        noticed = (distance <= unit.scan) | (known >> j & 1 != 0)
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
