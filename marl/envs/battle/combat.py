"""Weapons, damage, healing and regeneration."""

import math
from typing import Any

import numpy as np

from marl.envs.battle.movement import turn_towards
from marl.envs.battle.records import (
    AIR,
    ATTACK,
    BEAM,
    BLAST,
    ENEMY,
    HEALER,
    IDLE,
    LOOPS_PER_SECOND,
    NOBODY,
    either,
    gap,
    inlined,
    rule,
    target_of,
    uniform,
    within,
)
from marl.envs.battle.units import RULES, UNITS, flags

_JITTER_MIN = RULES["cooldown_jitter"]["min"] * LOOPS_PER_SECOND
_JITTER_SPAN = RULES["cooldown_jitter"]["max"] * LOOPS_PER_SECOND - _JITTER_MIN
_MINIMUM_DAMAGE = RULES["minimum_damage"]["value"]
_HELP_RADIUS = float(RULES["acquisition"]["call_for_help_radius"])
_HELP_PERIOD = RULES["acquisition"]["call_for_help_period"] * LOOPS_PER_SECOND
_ENERGY_PER_HEALTH = UNITS["medivac"]["healing"]["energy_per_health"]
_BLAST_ON_STRUCTURES = float(UNITS["baneling"]["splash"]["damage_to_structures"])
_BEAM_HALF_LENGTH = UNITS["colossus"]["splash"]["length"] / 2
_BEAM_DELAY = round(UNITS["colossus"]["splash"]["damage_delay"] * LOOPS_PER_SECOND)
_BEAM_SWEEP = math.ceil(UNITS["colossus"]["splash"]["sweep_seconds"] * LOOPS_PER_SECOND)
_SECOND_STRIKE = 5  # a zealot's, 0.28 seconds after its first
_BIOLOGICAL, _STRUCTURE = flags("biological"), flags("structure")


@inlined
def can_target(unit: Any, other: Any) -> bool:
    """Whether `unit` could attack `other` or, if it is a healer, heal it."""
    if unit.style == HEALER:
        wounded = 0 < other.health < other.max_health
        return wounded and other.attributes & (_BIOLOGICAL | _STRUCTURE) == _BIOLOGICAL
    return other.health > 0 and unit.hits_planes & other.planes != 0


@inlined
def recover(unit: Any) -> None:
    """Run a living unit's timers and regeneration for one loop."""
    # A weapon that fires on time keeps the fraction of a loop by which its cooldown ran out.
    unit.cooldown = either((unit.cooldown > 0) | (unit.winding != 0), unit.cooldown - 1, 0.0)
    unit.recovery -= unit.recovery > 0
    unit.help_wait -= unit.help_wait > 0
    unit.health = min(unit.health + unit.health_regen, unit.max_health)
    unit.energy = min(unit.energy + unit.energy_regen, unit.max_energy)
    shaken = unit.calm < unit.shield_delay
    unit.calm += shaken
    unit.shield = either(shaken, unit.shield, min(unit.shield + unit.shield_regen, unit.max_shield))


@inlined
def engage(battle: Any, units: np.ndarray, unit: Any) -> bool:
    """Use the weapon on the unit's target for one loop. Return whether it stands to do so."""
    target = target_of(units, unit)
    if not can_target(unit, target):
        unit.target, unit.winding = NOBODY, 0
        if unit.order == ATTACK:
            unit.order = IDLE
        return True
    if unit.style == BEAM:  # its turret does the rest
        return within(unit, target, unit.range)
    if not within(unit, target, unit.range + (unit.slop if unit.winding else 0.0)):
        unit.winding = 0
        return False
    aimed = turn_towards(unit, target)
    if unit.style == HEALER:
        _heal(unit, target)
    elif unit.winding or (unit.cooldown <= 0 and aimed):
        _wind_up(battle, units, unit, unit.target)
    return True


@rule
def work_turret(world: Any, battle: Any, units: np.ndarray, unit: Any) -> None:
    """A colossus fires under any order, and on the move.

    It takes its order's target if that is in range, else its last victim, else the nearest foe.
    """
    if unit.target != NOBODY and within(unit, target_of(units, unit), unit.range):
        unit.victim = unit.target
    if unit.cooldown > 0:
        return
    last = units[max(unit.victim, 0)]
    if unit.victim == NOBODY or last.health <= 0 or not within(unit, last, unit.range):
        unit.victim, least = NOBODY, unit.range
        n = world.n_agents
        for j in range(0 if unit.side == ENEMY else n, n if unit.side == ENEMY else len(units)):
            if within(unit, units[j], least) and can_target(unit, units[j]):
                unit.victim, least = j, gap(unit, units[j])
    if unit.victim == NOBODY:
        unit.winding = 0
    else:
        _wind_up(battle, units, unit, unit.victim)


@inlined
def _wind_up(battle: Any, units: np.ndarray, unit: Any, victim: int) -> None:
    """Spend one loop on a strike, and fire if it is the last."""
    target = units[np.uint16(victim)]
    melee = unit.melee_range > 0 and target.layer != AIR and within(unit, target, unit.melee_range)
    unit.winding += 1
    if unit.winding > (unit.melee_wind_up if melee else unit.wind_up):
        period = unit.melee_period if melee else unit.period
        unit.winding, unit.recovery = 0, unit.backswing
        unit.cooldown += period + _JITTER_MIN + _JITTER_SPAN * uniform(battle)
        unit.shot_target = unit.victim = victim
        _fire(unit, target)


@rule
def _heal(unit: Any, patient: Any) -> None:
    amount = min(unit.damage, unit.energy / _ENERGY_PER_HEALTH)
    healed = min(patient.health + amount, patient.max_health)
    unit.energy = max(unit.energy - (healed - patient.health) * _ENERGY_PER_HEALTH, 0.0)
    patient.health = healed
    if amount < unit.damage and unit.order != ATTACK:
        unit.target = NOBODY


@rule
def _fire(unit: Any, target: Any) -> None:
    unit.shot_age, unit.shot_x, unit.shot_y = 0, unit.x, unit.y
    if unit.style == BLAST:
        unit.health = 0.0
    elif unit.style == BEAM:
        dx, dy = target.x - unit.x, target.y - unit.y
        length = max(math.sqrt(dx * dx + dy * dy), 1e-9)
        unit.sweep_x, unit.sweep_y = -dy / length, dx / length
        unit.shot_x, unit.shot_y = target.x, target.y


@rule
def advance_shot(units: np.ndarray, i: int) -> None:
    """Carry unit i's shot on for one loop. Missiles, beams and blasts outlive their owner."""
    unit = units[i]
    target = units[unit.shot_target]
    age = unit.shot_age
    unit.shot_age += 1
    if unit.style == BLAST:
        _explode(units, i)
        finished = True
    elif unit.style == BEAM:
        if age >= _BEAM_DELAY:
            _burn(units, i, age - _BEAM_DELAY)
        else:
            _sweep(units, i, age)
        finished = age == _BEAM_DELAY + _BEAM_SWEEP - 1
    elif unit.missile_speed > 0:
        dx, dy = target.x - unit.shot_x, target.y - unit.shot_y
        distance = math.sqrt(dx * dx + dy * dy)
        finished = distance <= unit.missile_speed + target.radius
        if finished:
            _strike(units, i, target)
        else:
            unit.shot_x += dx / distance * unit.missile_speed
            unit.shot_y += dy / distance * unit.missile_speed
    else:
        # Of a zealot's two strikes, the second is lost if it dies or is ordered away.
        finished = age == (unit.strikes - 1) * _SECOND_STRIKE
        if age == 0 or (finished and unit.health > 0 and unit.target == unit.shot_target):
            _strike(units, i, target)
    if finished:
        unit.shot_target = NOBODY


@rule
def _explode(units: np.ndarray, i: int) -> None:
    unit = units[i]
    for other in units:
        exposed = other.side != unit.side and can_target(unit, other)
        if exposed and within(unit, other, unit.splash - unit.radius):
            _strike(units, i, other)


@rule
def _sweep(units: np.ndarray, i: int, stage: int) -> None:
    """Two beams cross a line from its opposite ends. Note whom each first touches in this loop."""
    unit = units[i]
    first = second = bit = 0
    for other in units:
        if other.side == unit.side:
            continue
        member, bit = 1 << bit, bit + 1
        dx, dy = other.x - unit.shot_x, other.y - unit.shot_y
        along = dx * unit.sweep_x + dy * unit.sweep_y
        across = dx * unit.sweep_y - dy * unit.sweep_x
        room = (unit.splash + other.radius) ** 2 - across * across
        if room >= 0 and can_target(unit, other):
            start = _BEAM_HALF_LENGTH * (2 * stage / _BEAM_SWEEP - 1)
            end = start + 2 * _BEAM_HALF_LENGTH / _BEAM_SWEEP
            first |= member * (max(start - along, along - end, 0.0) ** 2 <= room)
            second |= member * (max(start + along, -along - end, 0.0) ** 2 <= room)
    for earlier in range(stage):
        first &= ~unit.touched[earlier, 0]
        second &= ~unit.touched[earlier, 1]
    unit.touched[stage, 0], unit.touched[stage, 1] = first, second


@rule
def _burn(units: np.ndarray, i: int, stage: int) -> None:
    """Whoever a beam touched takes its damage a quarter of a second later, wherever it now is."""
    unit, bit = units[i], 0
    for other in units:
        if other.side != unit.side:
            for beam in range(2):
                if unit.touched[stage, beam] >> bit & 1:
                    _strike(units, i, other)
            bit += 1


@rule
def _strike(units: np.ndarray, i: int, victim: Any) -> None:
    """Land one of unit i's strikes: on the shield first, then through armour."""
    unit = units[i]
    if victim.health <= 0:
        return
    damage = unit.damage + (unit.bonus if unit.bonus_against & victim.attributes else 0.0)
    if unit.style == BLAST and victim.attributes & _STRUCTURE:
        damage = _BLAST_ON_STRUCTURES
    absorbed = min(damage, victim.shield)
    victim.shield -= absorbed
    victim.calm = 0
    if damage > absorbed:
        least = 0.0 if absorbed else _MINIMUM_DAMAGE
        victim.health = max(victim.health - max(damage - absorbed - victim.armour, least), 0.0)
    if victim.health <= 0 and victim.style == BLAST:
        victim.shot_target = i  # a baneling that is killed explodes all the same
    if victim.side == ENEMY:
        victim.provoker = i
        if victim.help_wait == 0:
            victim.help_wait = _HELP_PERIOD
            for other in units:
                if other.side == ENEMY and within(victim, other, _HELP_RADIUS):
                    other.provoker = i
