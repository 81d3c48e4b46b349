"""Creating a battle's units: where they stand, and which slots they get."""

import math
from typing import Any

import numpy as np

from marl.envs.battle.maps import MAP_SIZE
from marl.envs.battle.records import ALLY, ENEMY, NOBODY, OVERLAP, SCAN_PERIOD, cell, rule, uniform

_PUSHES = 2
_PUSHABLE = 9  # only the point itself and its eight neighbours on the lattice are pushed clear
_SEARCH = 96  # lattice steps in each direction: enough to cross the map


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
    start = 0
    for i in range(len(units)):
        request, after = roster[i], roster[min(i + 1, len(units) - 1)]
        alike = request.x == after.x and request.y == after.y and request.kind == after.kind
        taken = _place(world, battle, roster, i, templates, offsets, start)
        request.number = i
        start = taken if alike else 0  # what was too tight for one is too tight for the next
    _sort_agents(world, roster)
    _list_enemies(world, battle, roster)
    phase = int(uniform(battle) * SCAN_PERIOD)
    for i in range(len(units)):
        side, kind = ALLY if i < world.n_agents else ENEMY, roster[i].kind
        units[i] = templates[kind if side == ALLY else np.int32(templates[kind].enemy_kind)]
        unit = units[i]
        unit.x, unit.y, unit.facing_y, unit.side = roster[i].x, roster[i].y, -1.0, side
        unit.scan_phase = (phase + roster[i].number) % SCAN_PERIOD
        first = side * world.n_agents  # the agents act first, and each side in a random order
        other = first + int(uniform(battle) * (i + 1 - first))
        unit.turn = units[other].turn
        units[other].turn = i


@rule
def _place(
    world: Any,
    battle: Any,
    roster: np.ndarray,
    i: int,
    templates: np.ndarray,
    offsets: np.ndarray,
    start: int,
) -> int:
    """Move request i to the first point with room, on a lattice as fine as the unit's radius.

    Return the point's number in `offsets`, of which those before `start` are not tried.
    """
    request, unit = roster[i], templates[roster[i].kind]
    centre_x, centre_y = request.x, request.y
    for k in range(start, len(offsets)):
        x, y = centre_x + offsets[k, 0] * unit.radius, centre_y + offsets[k, 1] * unit.radius
        for pushes in range(_PUSHES + 1):
            on_map = 0 < x < MAP_SIZE and 0 < y < MAP_SIZE
            if not (on_map and world.pathable[unit.layer, cell(x), cell(y)]):
                break
            request.x, request.y = x, y  # on a map too full for it, the last open point has to do
            j, buried = _in_the_way(battle, roster, i, templates, k < _PUSHABLE)
            if j == NOBODY:
                return k
            if k >= _PUSHABLE or (buried and pushes == 0):
                break
            dx, dy = x - roster[j].x, y - roster[j].y
            room = unit.radius + templates[roster[j].kind].radius - OVERLAP
            stretch = room / math.sqrt(dx * dx + dy * dy + 1e-18)
            x, y = roster[j].x + dx * stretch, roster[j].y + dy * stretch
    return 0


@rule
def _in_the_way(
    battle: Any, roster: np.ndarray, i: int, templates: np.ndarray, at_random: bool
) -> tuple[int, bool]:
    """One of the earlier units that request i overlaps, and whether its centre lies within any."""
    request, unit = roster[i], templates[roster[i].kind]
    chosen, count, buried = NOBODY, 0, False
    for j in range(i - 1, -1, -1):
        other = templates[roster[j].kind]
        squared = (request.x - roster[j].x) ** 2 + (request.y - roster[j].y) ** 2
        room = unit.radius + other.radius - OVERLAP - 1e-3
        if other.layer == unit.layer and squared < room * room:
            if not at_random:
                return j, False
            count += 1
            buried |= squared < (other.radius - 1e-3) ** 2
            if uniform(battle) * count < 1:
                chosen = j
    return chosen, buried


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
    a.number, b.number = b.number, a.number
