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
    NOTE_WORDS,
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


def snapshot_rows(world: np.void) -> int:
    """How many rows a snapshot has: the units', then any notes."""
    n, e = int(world["n_agents"]), int(world["n_enemies"])
    bits = n * e if world["prob_obs_enemy"] < 1 else 0
    if bits or world["obs_timestep_number"] or world["state_timestep_number"]:
        return n + e + math.ceil((1 + bits / 32) / NOTE_WORDS)
    return n + e


@rule
def take_notes(world: Any, battle: Any, units: np.ndarray, snapshot: np.ndarray) -> None:
    """Record what the encoder needs beyond the units' rows."""
    for note in snapshot[len(units) :]:
        for k in range(NOTE_WORDS):
            note.words[k] = 0
    snapshot[len(units)].words[0] = battle.steps
    for j in range(world.n_enemies if world.prob_obs_enemy < 1 else 0):
        for i in range(world.n_agents):
            row, word, bit = _sighting(world, i, j)
            snapshot[row].words[word] |= (units[world.n_agents + j].seen_by >> i & 1) << bit


@inlined
def _sighting(world: Any, agent: int, enemy: int) -> tuple[int, int, int]:
    """The row, word and bit of a snapshot that says whether an agent may see an enemy."""
    number = enemy * world.n_agents + agent
    word = 1 + number // 32
    return world.n_agents + world.n_enemies + word // NOTE_WORDS, word % NOTE_WORDS, number % 32


@inlined
def _elapsed(world: Any, snapshot: np.ndarray) -> float:
    return snapshot[world.n_agents + world.n_enemies].words[0] / world.episode_limit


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
            if world.obs_timestep_number:
                row[len(row) - 1] = _elapsed(world, snapshot)


@inlined
def _encode_agent(
    world: Any, snapshot: np.ndarray, i: int, row: np.ndarray, mask: np.ndarray
) -> None:
    me, n_agents = snapshot[i], world.n_agents
    x, y, kind = np.float64(me.x), np.float64(me.y), me.kind & _KIND
    sight, reach, heals = world.sight[kind], world.shoot_range[kind], world.heals[kind]
    per_sight, probe = 1 / max(sight, 1e-9), world.move_amount / 2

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

    at, width = 4, 5 + world.shield_bits[ENEMY] + world.type_bits
    for j in range(world.n_enemies):
        other = snapshot[n_agents + j]
        dx, dy = other.x - x, other.y - y
        squared, living = dx * dx + dy * dy, other.health > 0
        if not heals:
            mask[FIRST_TARGET + j] = living & (squared <= reach * reach)
        seen = living & (squared < sight * sight)
        if world.prob_obs_enemy < 1:
            note, word, bit = _sighting(world, i, j)
            seen &= snapshot[note].words[word] >> bit & 1 != 0
        if seen:
            _put(row, at, mask[FIRST_TARGET + j])
            _put_other(world, other, ENEMY, dx, dy, per_sight, row, at)
        at += width

    width = 5 + world.shield_bits[ALLY] + world.type_bits
    for j in range(n_agents):
        if j == i:
            continue
        other = snapshot[j]
        dx, dy = other.x - x, other.y - y
        if (other.health > 0) & (dx * dx + dy * dy < sight * sight):
            _put(row, at, 1.0)
            _put_other(world, other, ALLY, dx, dy, per_sight, row, at)
            if world.obs_last_action and 0 <= other.action < len(mask):
                _put(row, at + width + other.action, 1.0)
        at += width + len(mask) * world.obs_last_action

    if not world.action_mask:  # the observation still says who is in range
        for j in range(n_agents if heals else world.n_enemies):
            other = snapshot[j if heals else n_agents + j]
            healer = heals and world.heals[other.kind & _KIND]
            mask[FIRST_TARGET + j] = other.health > 0 and not healer

    _put(row, at, me.health * world.per_health[kind])
    _put_shield_and_type(world, me, ALLY, row, at + 1, 2 * world.v2)
    if world.v2:
        at += 1 + world.shield_bits[ALLY]
        _put(row, at, x / MAP_SIZE)
        _put(row, at + 1, y / MAP_SIZE)


@inlined
def _put_other(
    world: Any, other: Any, side: int, dx: float, dy: float, scale: float, row: np.ndarray, at: int
) -> None:
    """Write the row of a unit in sight, after its first entry."""
    _put(row, at + 1, math.sqrt(dx * dx + dy * dy) * scale)
    _put(row, at + 2, dx * scale)
    _put(row, at + 3, dy * scale)
    _put(row, at + 4, other.health * world.per_health[other.kind & _KIND])
    _put_shield_and_type(world, other, side, row, at + 5, 0)


@inlined
def _encode_state(world: Any, snapshot: np.ndarray, state: np.ndarray, n_actions: int) -> None:
    for k in range(len(state)):
        state[k] = 0
    at = 0
    for i in range(world.n_agents + world.n_enemies):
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
    if world.state_timestep_number:
        state[len(state) - 1] = _elapsed(world, snapshot)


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
