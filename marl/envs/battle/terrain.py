"""Where units can stand, and the way round walls."""

import math
from functools import lru_cache

import numpy as np

from marl.envs.battle.maps import MAP_SIZE
from marl.envs.battle.records import AIR, CLIFFS, GROUND, kernel

BORDER = 2
STRAIGHT = -1
_CLEARANCE = 0.35


def pathable_cells(terrain: tuple[str, ...]) -> np.ndarray:
    """bool [layer, x, y]. Colossi also walk on cliffs, and fliers cross the whole playable area."""
    cells = np.array([list(row) for row in terrain]).T
    grid = np.zeros((3, MAP_SIZE, MAP_SIZE), bool)
    grid[AIR, BORDER:-BORDER, BORDER:-BORDER] = True
    grid[CLIFFS] = grid[AIR] & (cells != "#")
    grid[GROUND] = grid[CLIFFS] & (cells != "c")
    return grid


def cells_near_walls(pathable: np.ndarray) -> np.ndarray:
    """bool [layer, x, y]: the cell or one of its eight neighbours is closed."""
    shifts = [(dx, dy) for dx in (-1, 0, 1) for dy in (-1, 0, 1)]
    return np.any([np.roll(~pathable, shift, axis=(1, 2)) for shift in shifts], axis=0)


@lru_cache(maxsize=8)
def routes(terrain: tuple[str, ...]) -> np.ndarray:
    """int16 [layer, from, to]: the cell to head for next, or STRAIGHT. Cell (x, y) is 32 x + y.

    The table has no layers where the ground is one rectangle, since every way is then straight.
    """
    layers = pathable_cells(terrain)[:AIR]
    if all((grid == np.outer(grid.any(axis=1), grid.any(axis=0))).all() for grid in layers) and all(
        np.count_nonzero(np.diff(grid.any(axis=axis))) == 2 for grid in layers for axis in (0, 1)
    ):
        return np.empty((0, MAP_SIZE**2, MAP_SIZE**2), np.int16)
    ground = _waypoints(layers[GROUND])
    same = (layers[GROUND] == layers[CLIFFS]).all()
    return np.stack([ground, ground if same else _waypoints(layers[CLIFFS])])


def _waypoints(grid: np.ndarray) -> np.ndarray:
    """Shortest ways bend only at the walls' outer corners, so search among those."""
    corner = np.zeros_like(grid)
    for dx in (-1, 1):
        for dy in (-1, 1):
            beside = np.roll(grid, dx, axis=0) & np.roll(grid, dy, axis=1)
            corner |= grid & beside & ~np.roll(grid, (dx, dy), axis=(0, 1))
    corners = np.flatnonzero(corner)
    direct = np.full((grid.size, grid.size), np.inf, np.float32)
    _measure_straight_lines(np.ascontiguousarray(grid), direct)

    # A colossus on a cliff is reached from whichever open cell beside it is nearer.
    closed = np.flatnonzero(~grid)
    sides = [(closed + step) % grid.size for step in (1, -1, MAP_SIZE, -MAP_SIZE)]
    direct[:, closed] = np.min([direct[:, side] for side in sides], axis=0) + 1

    between = direct[np.ix_(corners, corners)]
    for via in range(len(corners)):
        between = np.minimum(between, between[:, via, None] + between[via])
    table = np.full(direct.shape, STRAIGHT, np.int16)
    shortest = np.where(np.isfinite(direct), np.float32(0), np.float32(np.inf))
    for index, first in enumerate(corners):
        onward = (between[index, :, None] + direct[corners]).min(axis=0)
        starts = np.flatnonzero(np.isfinite(direct[first]) & (np.arange(grid.size) != first))
        length = direct[first, starts, None] + onward
        table[starts] = np.where(length < shortest[starts], first, table[starts])
        shortest[starts] = np.minimum(length, shortest[starts])
    return table


@kernel
def _measure_straight_lines(grid: np.ndarray, lengths: np.ndarray) -> None:
    """Fill in the distance between each two cells whose centres a unit can walk straight across."""
    for a in range(MAP_SIZE**2):
        for b in range(a + 1):
            ax, ay, bx, by = a // MAP_SIZE, a % MAP_SIZE, b // MAP_SIZE, b % MAP_SIZE
            if not (grid[ax, ay] and grid[bx, by]):
                continue
            length = math.sqrt((bx - ax) ** 2 + (by - ay) ** 2)
            samples = int(2 * length) + 1
            for sample in range(samples):
                x = ax + 0.5 + (bx - ax) * sample / samples
                y = ay + 0.5 + (by - ay) * sample / samples
                west, east = int(x - _CLEARANCE), int(x + _CLEARANCE)
                south, north = int(y - _CLEARANCE), int(y + _CLEARANCE)
                if not (
                    grid[west, south] & grid[west, north] & grid[east, south] & grid[east, north]
                ):
                    break
            else:
                lengths[a, b] = lengths[b, a] = length
