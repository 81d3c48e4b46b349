"""Going round the units that will not give way."""

import math
from typing import Any

import numpy as np

from marl.envs.battle import nearby
from marl.envs.battle.records import OVERLAP, inlined, rule, within

LEFT, RIGHT = 1, -1
_TOUCH = 0.01
_X, _Y, _COS, _SIN = range(4)  # a cone: its axis and its half-angle


@rule
def steer(
    index: Any, units: np.ndarray, unit: Any, friends: int, foes: int, distance: float
) -> tuple[float, float]:
    """Return a walker's direction: its heading, or along the outline of what it has run into.

    Each obstacle hides a cone of directions, and the walker takes an edge of the cones' union.
    It picks a side at the first touch and keeps to it, or it would dither in every hollow.
    With no way out the direction is zero. `distance` is how far it has to go.
    """
    dx, dy, followed = unit.heading_x, unit.heading_y, np.int64(unit.detour)
    ahead, count, blocker = unit.pace if followed else 0.0, 0, -1
    while friends | foes:
        if friends:
            j, friends = nearby.pop(index, unit.side, friends)
        else:
            j, foes = nearby.pop(index, unit.side ^ 1, foes)
        other = units[j]
        x, y = other.x - unit.x, other.y - unit.y
        squared, room = x * x + y * y, unit.radius + other.radius - OVERLAP
        solid = (other.health > 0) & (other.layer == unit.layer) & (j != unit.target)
        if solid & (0 < squared < (room + ahead + _TOUCH) ** 2):
            scale = 1 / math.sqrt(squared)
            cone = index.cones[np.uint64(count)]
            cone[_X], cone[_Y], cone[_SIN] = x * scale, y * scale, min(room * scale, 1.0)
            cone[_COS] = math.sqrt(1 - cone[_SIN] ** 2)
            count += 1
            if _hides(cone, dx, dy):
                blocker = j if blocker < 0 or not other.pace else blocker
                if not followed and other.side == unit.side:
                    followed = np.int64(other.detour)
    if blocker < 0:
        unit.detour = 0
        return dx, dy
    if not followed:
        followed = _shorter_way(index, units, unit, blocker, distance)
    for side in (followed, -followed):
        x, y, found = _edge(index.cones, count, dx, dy, side)
        if found:
            unit.detour = side
            return x, y
    return 0.0, 0.0


@rule
def _shorter_way(index: Any, units: np.ndarray, unit: Any, blocker: int, distance: float) -> int:
    """The side on which the row that `blocker` stands in ends sooner.

    A row is the standing units, short of the walker's goal, that leave no gap for it.
    """
    friends, foes = index.planted[unit.side], -1  # those not yet found to be in the row
    row, count, done = index.row, 1, 0
    row[0], left, right, width = blocker, 0.0, 0.0, 2 * (unit.radius - OVERLAP)
    if units[blocker].side == unit.side:
        friends &= ~units[blocker].member
    else:
        foes ^= units[blocker].member
    while done < count:
        one = units[row[done]]
        done += 1
        across = unit.heading_x * (one.y - unit.y) - unit.heading_y * (one.x - unit.x)
        left, right = max(left, one.radius + across), max(right, one.radius - across)
        for side in range(2):
            found = nearby.around(index, side, one, width) & (
                friends if side == unit.side else foes
            )
            while found:
                j, found = nearby.pop(index, side, found)
                other = units[j]
                along = unit.heading_x * (other.x - unit.x) + unit.heading_y * (other.y - unit.y)
                standing = (other.health > 0) & (other.layer == unit.layer) & (other.pace == 0)
                joined = within(one, other, width)
                if standing & joined & (along < distance - OVERLAP):
                    row[count] = j
                    count += 1
                    if side == unit.side:
                        friends ^= other.member
                    else:
                        foes ^= other.member
    return LEFT if left < right - 1e-6 else RIGHT


@inlined
def _hides(cone: np.ndarray, dx: float, dy: float) -> bool:
    return cone[_X] * dx + cone[_Y] * dy > cone[_COS] + 1e-6


@inlined
def _edge(
    cones: np.ndarray, count: int, dx: float, dy: float, side: int
) -> tuple[float, float, bool]:
    """Rotate a heading left (1) or right (-1) out of all cones, if less than a half-turn does."""
    x, y = dx, dy
    for _ in range(count + 1):
        free = True
        for k in range(count):
            cone = cones[k]
            if _hides(cone, x, y):
                cosine, sine = cone[_COS], cone[_SIN] * side
                x, y = cone[_X] * cosine - cone[_Y] * sine, cone[_X] * sine + cone[_Y] * cosine
                free = False
                if (dx * y - dy * x) * side < 0:
                    return x, y, False
        if free:
            return x, y, True
    return x, y, False
