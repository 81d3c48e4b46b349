"""The compiled entry points, and the order in which the rules apply within a game loop."""

from typing import Any

import numpy as np

from marl.envs.battle import combat, crowding, enemy, movement, nearby, outcome, spotting
from marl.envs.battle.encode import take_notes, take_snapshot
from marl.envs.battle.orders import command_agents
from marl.envs.battle.records import BEAM, ENEMY, IDLE, NOBODY, kernel, rule, share
from marl.envs.battle.spawn import create_units

REVISION = "4"
"""Raise this with any change that alters an episode: runs record it."""

ALL_LEGAL = -1


@rule
def _run_loops(
    world: Any, routes: np.ndarray, index: Any, battle: Any, units: np.ndarray, loops: int
) -> None:
    """In each sixteenth of a game second, the units act one after another."""
    count = 0
    for entry in units:  # leave out the dead, unless a shot of theirs is still on its way
        unit = units[entry.turn]
        index.turns[count] = entry.turn
        count += (unit.health > 0) | (unit.shot_target != NOBODY)
    for _ in range(loops):
        index.acted[0] = index.acted[1] = 0
        for turn in range(count):
            i = np.int64(index.turns[turn])
            unit = units[i]
            if unit.health > 0:
                combat.recover(unit)
                unit.from_x, unit.from_y = unit.x, unit.y
                if unit.side == ENEMY:
                    enemy.think(world, index, battle, units, unit)
                planted = unit.target != NOBODY and combat.engage(battle, units, unit)
                planted |= unit.recovery > 0
                if unit.style == BEAM:
                    combat.work_turret(world, battle, units, unit)
                if planted != unit.planted:
                    unit.planted = planted
                    index.planted[unit.side] ^= unit.member
                if planted or (unit.order == IDLE and unit.target == NOBODY):
                    movement.stand(index, unit)
                else:
                    movement.walk(world, routes, index, units, unit)
                index.acted[unit.side] |= unit.member
            if unit.shot_target != NOBODY:
                combat.advance_shot(units, i)
        if index.crowded[0] | index.crowded[1]:
            crowding.separate(world, index, units)
        battle.loop += 1


@kernel
def create_battles(
    worlds: np.ndarray,
    battles: np.ndarray,
    units: np.ndarray,
    rosters: np.ndarray,
    templates: np.ndarray,
    offsets: np.ndarray,
) -> None:
    """Create the units [B, U] that rosters [B, U] ask for."""
    world = worlds[0]
    for b in share(len(battles)):
        create_units(world, battles[b], units[b], rosters[b], templates, offsets)
        enemy.start_script(world, battles[b], units[b])
        battles[b].max_reward = outcome.max_reward(world, units[b])


@kernel
def play(
    worlds: np.ndarray,
    routes: np.ndarray,
    actions: np.ndarray,
    active: np.ndarray,
    indexes: np.ndarray,
    battles: np.ndarray,
    units: np.ndarray,
    snapshots: np.ndarray,
    rewards: np.ndarray,
    endings: np.ndarray,
    dead: np.ndarray,
) -> None:
    """Play a step of each active battle, or the loop before its first frame if it is new.

    `indexes` is working space: one for all, or one each where battles are played at once.
    endings [B, 3] says terminated, truncated and won; dead [B, 2] counts allies and enemies.
    """
    world = worlds[0]
    for b in share(len(battles)):
        if not active[b]:
            continue
        battle, started = battles[b], battles[b].loop > 0
        if started:
            command_agents(world, units[b], actions[b])
            enemy.note_threats(world, battle, units[b])
        index = indexes[min(b, len(indexes) - 1)]
        nearby.rebuild(world, index, units[b])
        _run_loops(world, routes, index, battle, units[b], world.step_mul if started else 1)
        if started:
            battle.steps += 1
            reward, result, allies, enemies = outcome.judge(world, battle, units[b], snapshots[b])
            rewards[b], dead[b, 0], dead[b, 1] = reward, allies, enemies
            battle.over = result != outcome.RUNNING
            endings[b, 0] = battle.over and result != outcome.TIMED_OUT
            endings[b, 1] = result == outcome.TIMED_OUT
            endings[b, 2] = result == outcome.WON
        take_snapshot(units[b], snapshots[b])
        if world.prob_obs_enemy < 1:
            spotting.spot(world, battle, index, units[b], snapshots[b])
        if snapshots.shape[1] > units.shape[1]:
            take_notes(world, battle, units[b], snapshots[b])


@kernel
def first_illegal(
    actions: np.ndarray, active: np.ndarray, battles: np.ndarray, avail: np.ndarray, anything: bool
) -> int:
    """The flat index of the first action [B, N] that cannot be taken, or ALL_LEGAL."""
    n_battles, n_agents, n_actions = avail.shape
    for b in range(n_battles):
        for i in range(n_agents if active[b] else 0):
            action = actions[b, i]
            if battles[b].over or not (
                anything or (0 <= action < n_actions and avail[b, i, action])
            ):
                return b * n_agents + i
    return ALL_LEGAL
