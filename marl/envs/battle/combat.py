"""Weapons, damage, healing and regeneration."""

import math
from typing import Any

import numpy as np

from marl.envs.battle.movement import turn_towards
from marl.envs.battle.records import (
    ATTACK,
    BEAM,
    BLAST,
    ENEMY,
    HEALER,
    IDLE,
    LOOPS_PER_SECOND,
    NOBODY,
    OVERLAP,
    either,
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
_BEAM_END = 11  # the target itself is hit when the beams expire, 0.375 seconds after their sweep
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
        unit.target, unit.winding, unit.recovery = NOBODY, 0, 0
        if unit.order == ATTACK:
            unit.order = IDLE
        return True
    if not within(unit, target, unit.range + (unit.slop if unit.winding else 0.0)):
        unit.winding = 0
        return unit.recovery > 0
    aimed = turn_towards(unit, target) or unit.style == BEAM  # a colossus has a turret
    if unit.style == HEALER:
        _heal(unit, target)
    elif unit.winding or (unit.cooldown <= 0 and aimed):
        unit.winding += 1
        if unit.winding > unit.wind_up:
            unit.winding, unit.recovery = 0, unit.backswing
            unit.cooldown += unit.period + _JITTER_MIN + _JITTER_SPAN * uniform(battle)
            _fire(unit, target)
    return True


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
    unit.shot_target, unit.shot_age = unit.target, 0
    unit.shot_x, unit.shot_y = unit.x, unit.y
    if unit.style == BLAST:
        unit.health = 0.0
    elif unit.style == BEAM:
        dx, dy = target.x - unit.x, target.y - unit.y
        length = max(math.sqrt(dx * dx + dy * dy), 1e-9)
        unit.sweep_x, unit.sweep_y = -dy / length, dx / length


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
        if age <= _BEAM_DELAY:  # the line moves with the target while it is swept
            unit.shot_x, unit.shot_y = target.x, target.y
        if _BEAM_DELAY <= age < _BEAM_DELAY + _BEAM_SWEEP:
            _sweep(units, i, age - _BEAM_DELAY)
        finished = age == _BEAM_END
        for _ in range(unit.strikes if finished else 0):
            _strike(units, i, target)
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
    """Two beams cross the target from opposite ends of a line; each burns a unit once."""
    unit = units[i]
    for j in range(len(units)):
        other = units[j]
        if other.side == unit.side or j == unit.shot_target or not can_target(unit, other):
            continue
        dx, dy = other.x - unit.shot_x, other.y - unit.shot_y
        along = dx * unit.sweep_x + dy * unit.sweep_y
        across = dx * unit.sweep_y - dy * unit.sweep_x
        reach = unit.splash + other.radius - OVERLAP
        beyond = max(abs(along) - _BEAM_HALF_LENGTH, 0.0)
        if across * across + beyond * beyond > reach * reach:
            continue
        for position in (along, -along):
            fraction = (position - reach + _BEAM_HALF_LENGTH) / (2 * _BEAM_HALF_LENGTH)
            if stage == min(max(int(fraction * _BEAM_SWEEP), 0), _BEAM_SWEEP - 1):
                _strike(units, i, other)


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
