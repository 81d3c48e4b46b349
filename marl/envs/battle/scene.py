"""What a picture of a battle shows, as plain data that owes nothing to the rules.

Trajectories store scenes, so a change to their layout needs a migration.
"""

import math
from collections.abc import Iterator
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from marl.common.settings import Config
from marl.envs.battle.maps import MAP_SIZE, MAX_TEAM, BattleMap
from marl.envs.battle.records import BEAM, BLAST, HEALER, NOBODY
from marl.envs.battle.units import KINDS, UNITS

_Length = Annotated[float, Field(ge=-2 * MAP_SIZE, le=2 * MAP_SIZE)]
_Radius = Annotated[float, Field(gt=0, le=MAP_SIZE)]
_Amount = Annotated[float, Field(ge=0, le=1e6)]
_Row = Annotated[str, Field(pattern=f"^[.^/c#]{{{MAP_SIZE}}}$")]
_Point = tuple[_Length, _Length]


class Body(NamedTuple):
    unit: str
    side: Literal[0, 1]
    layer: int
    x: _Length
    y: _Length
    radius: _Radius
    facing_x: _Length
    facing_y: _Length
    health: _Amount
    max_health: Annotated[float, Field(gt=0, le=1e6)]
    shield: _Amount
    max_shield: _Amount


class Ray(NamedTuple):
    source: Literal["agent", "enemy", "healer"]
    start: _Point
    end: _Point


class Scene(Config):
    terrain: tuple[_Row, ...] = Field(min_length=MAP_SIZE, max_length=MAP_SIZE)
    bodies: list[Body] = Field(max_length=2 * MAX_TEAM)
    rays: list[Ray] = Field(max_length=6 * MAX_TEAM)
    blasts: list[tuple[_Length, _Length, _Radius]] = Field(max_length=2 * MAX_TEAM)


def scene_of(scenario: BattleMap, units: np.ndarray) -> Scene:
    """Describe one battle's units [U]."""
    spent = units[(units["style"] == BLAST) & (units["shot_age"] > 0) & (units["health"] <= 0)]
    return Scene(
        terrain=scenario.terrain,
        bodies=[
            Body(KINDS[unit["kind"]], *(_rounded(unit[name]) for name in Body._fields[1:]))
            for unit in units
        ],
        rays=[ray for unit in units for ray in _rays(units, unit)],
        blasts=[(*_point(unit["x"], unit["y"]), unit["splash"]) for unit in spent],
    )


def _rays(units: np.ndarray, unit: np.void) -> Iterator[Ray]:
    """A shot in flight, or one fired since the previous frame."""
    source: Literal["agent", "enemy"] = "enemy" if unit["side"] else "agent"
    here, (x, y) = _point(unit["x"], unit["y"]), _point(unit["shot_x"], unit["shot_y"])
    if unit["style"] == BEAM:
        if unit["shot_target"] != NOBODY:
            reach = UNITS["colossus"]["splash"]["length"] / 2
            dx, dy = unit["sweep_x"] * reach, unit["sweep_y"] * reach
            ends = _point(x - dx, y - dy), _point(x + dx, y + dy)
            yield from (Ray(source, *line) for line in ((here, ends[0]), (here, ends[1]), ends))
    elif unit["missile_speed"] and unit["shot_target"] != NOBODY and here != (x, y):
        tail = min(1.5 / math.dist(here, (x, y)), 1)
        yield Ray(source, _point(x + (here[0] - x) * tail, y + (here[1] - y) * tail), (x, y))
    elif unit["target"] != NOBODY and unit["planted"] and unit["health"] > 0:
        target = units[unit["target"]]
        if unit["style"] == HEALER:
            yield Ray("healer", here, _point(target["x"], target["y"]))
        elif unit["cooldown"] > unit["period"] - 8:
            yield Ray(source, here, _point(target["x"], target["y"]))


def _point(x: float, y: float) -> tuple[float, float]:
    return round(float(x), 3), round(float(y), 3)


def _rounded(value: Any) -> Any:
    return round(value.item(), 3)
