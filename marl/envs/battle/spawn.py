"""Creating a battle's units: where they stand, and which slots they get."""

import math
from typing import Any

import numpy as np

from marl.envs.battle.maps import MAP_SIZE
from marl.envs.battle.records import ALLY, ENEMY, OVERLAP, cell, rule, uniform

_PUSHES = 8
_PUSH_JITTER = 0.05  # in replays, pushed units are not always created in the same cell
_SEARCH = 48  # lattice steps in each direction: enough to cross the map


def spiral() -> np.ndarray:
    """Lattice offsets [K, 2] in the order that the game tries them: nearest first, in fours."""
    right, down = np.mgrid[0:_SEARCH, 1:_SEARCH].reshape(2, -1)
    order = np.lexsort((right, right**2 + down**2))
    x, y = right[order], -down[order]
    fours = np.stack([x, y, -y, x, -x, -y, y, -x], axis=1).reshape(-1, 2)
    return np.concatenate([[[0, 0]], fours]).astype(np.float64)


@rule
def create_units(
    world: Any,
    battle: Any,
    units: np.ndarray,
    roster: np.ndarray,
    templates: np.ndarray,
    offsets: np.ndarray,
) -> None:
    """Create the roster's units in order, then deal out the slots and the order of acting."""
    for i in range(len(units)):
        _place(world, roster, i, templates, offsets)
        _make_room(world, battle, roster, i, templates)
    _sort_agents(world, roster)
    _list_enemies(world, battle, roster)
    for i in range(len(units)):
        kind = roster[i].kind
        units[i] = templates[kind if i < world.n_agents else np.int64(templates[kind].enemy_kind)]
        unit = units[i]
        unit.x, unit.y, unit.facing_y = roster[i].x, roster[i].y, -1.0
        unit.side = ALLY if i < world.n_agents else ENEMY
    for i in range(len(units)):
        other = int(uniform(battle) * (i + 1))
        units[i].turn = units[other].turn
        units[other].turn = i


@rule
def _place(
    world: Any, roster: np.ndarray, i: int, templates: np.ndarray, offsets: np.ndarray
) -> None:
    """Move request i to the first point of a lattice round it where its footprint fits."""
    request, unit = roster[i], templates[roster[i].kind]
    centre_x, centre_y, spacing = request.x, request.y, 2 * unit.footprint - OVERLAP
    for k in range(len(offsets)):
        x, y = centre_x + offsets[k, 0] * spacing, centre_y + offsets[k, 1] * spacing
        if not (0 < x < MAP_SIZE and 0 < y < MAP_SIZE):
            continue
        if not world.pathable[unit.layer, cell(x), cell(y)]:
            continue
        request.x, request.y = x, y  # on a map too full for it, the last open point has to do
        for j in range(i - 1, -1, -1):
            other = templates[roster[j].kind]
            room = unit.footprint + other.footprint - OVERLAP - 1e-3
            dx, dy = x - roster[j].x, y - roster[j].y
            if other.layer == unit.layer and dx * dx + dy * dy < room * room:
                break
        else:
            return


@rule
def _make_room(world: Any, battle: Any, roster: np.ndarray, i: int, templates: np.ndarray) -> None:
    """Push a unit that is wider than its footprint clear of those created before it."""
    request, unit = roster[i], templates[roster[i].kind]
    for _ in range(_PUSHES):
        clear = True
        for j in range(i):
            other = templates[roster[j].kind]
            dx, dy = request.x - roster[j].x, request.y - roster[j].y
            squared, room = dx * dx + dy * dy, unit.radius + other.radius - OVERLAP
            if other.layer == unit.layer and 0 < squared < (room - 1e-3) ** 2:
                clear, stretch = False, room / math.sqrt(squared)
                x = roster[j].x + dx * stretch + (uniform(battle) - 0.5) * _PUSH_JITTER
                y = roster[j].y + dy * stretch + (uniform(battle) - 0.5) * _PUSH_JITTER
                if world.pathable[unit.layer, cell(x), cell(y)]:
                    request.x, request.y = x, y
        if clear:
            return


@rule
def _list_enemies(world: Any, battle: Any, roster: np.ndarray) -> None:
    """From the last created to the first, each enemy joins the list at either end.

    This gives the four orders, out of six, that real 3m episodes show equally often.
    """
    for i in range(len(roster) - 2, world.n_agents - 1, -1):
        if uniform(battle) < 0.5:
            for j in range(i, len(roster) - 1):
                _swap(roster[j], roster[j + 1])


@rule
def _sort_agents(world: Any, roster: np.ndarray) -> None:
    """SMAC numbers its agents by type, then x, then y."""
    for i in range(1, world.n_agents):
        for j in range(i, 0, -1):
            a, b = roster[j - 1], roster[j]
            if a.kind < b.kind or (a.kind == b.kind and (a.x < b.x or (a.x == b.x and a.y <= b.y))):
                break
            _swap(a, b)


@rule
def _swap(a: Any, b: Any) -> None:
    a.x, a.y, a.kind, b.x, b.y, b.kind = b.x, b.y, b.kind, a.x, a.y, a.kind
