"""SMAC's observations, state and masks, computed from a snapshot and from nothing else."""

import math
from typing import Any

import numpy as np

from marl.envs.battle.maps import MAP_SIZE
from marl.envs.battle.records import (
    ALLY,
    ENEMY,
    FIRST_MOVE,
    FIRST_TARGET,
    HEALER,
    MAX_KINDS,
    NO_OP,
    NORTH_SOUTH_EAST_WEST,
    STOP,
    cell,
    inlined,
    kernel,
    rule,
    share,
)

_CENTRE, _PER_PLAYABLE = MAP_SIZE / 2, 1 / 28
_KIND = MAX_KINDS - 1  # a mask, so that even a damaged snapshot indexes within the tables


@rule
def take_snapshot(units: np.ndarray, snapshot: np.ndarray) -> None:
    """Record all that the encoder needs of units [U]."""
    for i in range(len(units)):
        unit, seen = units[i], snapshot[i]
        seen.x, seen.y, seen.health, seen.shield = unit.x, unit.y, unit.health, unit.shield
        seen.charge = unit.energy if unit.style == HEALER else max(unit.cooldown, 0.0)
        seen.kind, seen.action = unit.kind, unit.action


@kernel
def encode_frames(
    worlds: np.ndarray,
    snapshots: np.ndarray,
    wanted: np.ndarray,
    obs: np.ndarray,
    state: np.ndarray,
    avail: np.ndarray,
    alive: np.ndarray,
) -> None:
    """Fill obs [F, N, O], state [F, S], avail and alive from the `wanted` snapshots [F, U]."""
    world = worlds[0]
    for f in share(len(snapshots)):
        if not wanted[f]:
            continue
        snapshot = snapshots[f]
        _encode_state(world, snapshot, state[f], avail.shape[2])
        for i in range(world.n_agents):
            row, mask = obs[f, i], avail[f, i]
            for k in range(len(row)):
                row[k] = 0
            for k in range(len(mask)):
                mask[k] = False
            alive[f, i] = snapshot[i].health > 0
            if alive[f, i]:
                _encode_agent(world, snapshot, i, row, mask)
            else:
                mask[NO_OP] = True


@inlined
def _encode_agent(
    world: Any, snapshot: np.ndarray, i: int, row: np.ndarray, mask: np.ndarray
) -> None:
    me, n_agents = snapshot[i], world.n_agents
    x, y, kind = np.float64(me.x), np.float64(me.y), me.kind & _KIND
    sight, reach, heals = world.sight[kind], world.shoot_range[kind], world.heals[kind]
    per_sight, probe = 1 / sight, world.move_amount / 2

    mask[STOP] = True
    for move in range(4):
        dx, dy = NORTH_SOUTH_EAST_WEST[move]
        free = world.pathable[0, cell(x + dx * probe), cell(y + dy * probe)]
        row[move] = mask[FIRST_MOVE + move] = free
    if heals:
        for j in range(n_agents):
            other = snapshot[j]
            near = (other.x - x) ** 2 + (other.y - y) ** 2 <= reach * reach
            mask[FIRST_TARGET + j] = (
                near & (other.health > 0) & (not world.heals[other.kind & _KIND])
            )

    at = 4
    for side in (ENEMY, ALLY):
        first, last = (n_agents, len(snapshot)) if side == ENEMY else (0, n_agents)
        width = 5 + world.shield_bits[side] + world.type_bits
        for j in range(first, last):
            if j == i:
                continue
            other = snapshot[j]
            dx, dy = other.x - x, other.y - y
            squared = dx * dx + dy * dy
            if (other.health > 0) & (squared < sight * sight):
                flag = True
                if side == ENEMY:
                    if not heals:  # every shoot range is less than its sight
                        mask[FIRST_TARGET + j - first] = squared <= reach * reach
                    flag = mask[FIRST_TARGET + j - first]
                _put(row, at, flag)
                _put(row, at + 1, math.sqrt(squared) * per_sight)
                _put(row, at + 2, dx * per_sight)
                _put(row, at + 3, dy * per_sight)
                _put(row, at + 4, other.health * world.per_health[other.kind & _KIND])
                _put_shield_and_type(world, other, side, row, at + 5, 0)
            at += width

    _put(row, at, me.health * world.per_health[kind])
    _put_shield_and_type(world, me, ALLY, row, at + 1, 2 * world.v2)
    if world.v2:
        at += 1 + world.shield_bits[ALLY]
        _put(row, at, x / MAP_SIZE)
        _put(row, at + 1, y / MAP_SIZE)


@inlined
def _encode_state(world: Any, snapshot: np.ndarray, state: np.ndarray, n_actions: int) -> None:
    for k in range(len(state)):
        state[k] = 0
    at = 0
    for i in range(len(snapshot)):
        unit, side = snapshot[i], ALLY if i < world.n_agents else ENEMY
        position = at + (2 if side == ALLY else 1)
        if unit.health > 0:
            _put(state, at, unit.health * world.per_health[unit.kind & _KIND])
            if side == ALLY:
                _put(state, at + 1, unit.charge * world.per_charge[unit.kind & _KIND])
            _put(state, position, (unit.x - _CENTRE) * _PER_PLAYABLE)
            _put(state, position + 1, (unit.y - _CENTRE) * _PER_PLAYABLE)
            _put_shield_and_type(world, unit, side, state, position + 2, 0)
        at = position + 2 + world.shield_bits[side] + world.type_bits
    if world.state_last_action:
        for i in range(world.n_agents):
            if 0 <= snapshot[i].action < n_actions:
                state[at + i * n_actions + snapshot[i].action] = 1


@inlined
def _put_shield_and_type(
    world: Any, unit: Any, side: int, row: np.ndarray, at: int, skip: int
) -> None:
    """Write whichever of the two the map has, with `skip` entries between them."""
    if world.shield_bits[side]:
        _put(row, at, unit.shield * world.per_shield[unit.kind & _KIND])
    if world.type_bits:
        index = world.type_index[side, unit.kind & _KIND]
        _put(row, at + world.shield_bits[side] + skip + index, 1.0)


@inlined
def _put(row: np.ndarray, at: int, value: float) -> None:
    row[np.uint64(at)] = value  # an unsigned index spares the test for a negative one
