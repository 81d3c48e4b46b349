"""The unit types of units.json, converted to the engine's records and to game loops."""

import json
import math
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from marl.envs.battle import records
from marl.envs.battle.records import LOOPS_PER_SECOND, NOBODY, UNIT

_DATA = json.loads(Path(__file__).with_name("units.json").read_text(encoding="utf-8"))
UNITS: dict[str, Any] = _DATA["units"]
RULES: dict[str, Any] = _DATA["rules"]
KINDS = tuple(sorted(UNITS))
"""A unit's `kind` indexes this. It is alphabetical, as agents' slots are."""

# Two figures of the game's data (4.10, as units.json) that units.json does not list.
_FOOTPRINT = {"stalker": 0.5, "colossus": 0.5625, "medivac": 0.75, "spine_crawler": 0.875}
_USUAL_FOOTPRINT = 0.375  # the inner radius, which counts against walls and when a unit is created
_BACKSWING = {"marine": 0.75, "marauder": 0.0}
_USUAL_BACKSWING = 0.5  # seconds for which a unit stands after a strike, unless ordered away
_SCAN_MARGIN = 0.5  # fitted to the enemy's choice of targets in recorded 3m episodes

_FLAGS = ("ground", "air", "light", "armored", "biological", "mechanical", "massive", "structure")


def flags(*names: str) -> int:
    """The bit set of some attributes or planes."""
    return sum(1 << _FLAGS.index(name) for name in names)


@cache
def templates() -> np.ndarray:
    """A newly created unit of each kind."""
    table = np.zeros(len(KINDS), UNIT)
    for kind, name in enumerate(KINDS):
        unit = UNITS[name]
        arms = _weapon(unit) if unit["weapon"] else _healing(unit["healing"])
        for field, value in (_body(unit) | arms).items():
            table[field][kind] = value
        table["footprint"][kind] = _FOOTPRINT.get(name, _USUAL_FOOTPRINT)
        table["backswing"][kind] = _BACKSWING.get(name, _USUAL_BACKSWING) * LOOPS_PER_SECOND
    table["kind"] = np.arange(len(KINDS))
    for field in ("target", "action", "locked", "provoker", "shot_target"):
        table[field] = NOBODY
    return table


def _body(unit: dict[str, Any]) -> dict[str, float]:
    body, regeneration = unit["body"], unit["regeneration"]
    tall = len(body["targetable_as"]) == 2
    return {
        "radius": body["radius"],
        "layer": records.AIR if body["flying"] else records.CLIFFS if tall else records.GROUND,
        "health": body["health"],
        "max_health": body["health"],
        "shield": body["shield"],
        "max_shield": body["shield"],
        "armour": body["armour"],
        "attributes": flags(*body["attributes"]),
        "planes": flags(*body["targetable_as"]),
        "speed": body["speed"] / LOOPS_PER_SECOND,
        "acceleration": body["acceleration"] / LOOPS_PER_SECOND**2,
        "health_regen": regeneration["health_per_second"] / LOOPS_PER_SECOND,
        "shield_regen": regeneration["shield_per_second"] / LOOPS_PER_SECOND,
        "shield_delay": regeneration["shield_delay"] * LOOPS_PER_SECOND,
    }


def _weapon(unit: dict[str, Any]) -> dict[str, float]:
    weapon, splash = unit["weapon"], unit["splash"] or {}
    styles = {None: records.DIRECT, "circle": records.BLAST, "line": records.BEAM}
    return {
        "style": styles[splash.get("shape")],
        "splash": splash.get("radius") or splash.get("half_width", 0),
        "damage": weapon["damage"],
        "bonus": sum(weapon["bonus"].values()),
        "bonus_against": flags(*weapon["bonus"]),
        "strikes": weapon["attacks"],
        "period": weapon["cooldown"] * LOOPS_PER_SECOND,
        "range": weapon["range"],
        "slop": weapon["range_slop"],
        "scan": max(RULES["acquisition"]["min_scan_range"], weapon["range"]) + _SCAN_MARGIN,
        "hits_planes": flags(*weapon["targets"]),
        "wind_up": math.ceil(weapon["wind_up"] * LOOPS_PER_SECOND),
        "missile_speed": (weapon["projectile_speed"] or 0) / LOOPS_PER_SECOND,
    }


def _healing(healing: dict[str, Any]) -> dict[str, float]:
    return {
        "style": records.HEALER,
        "damage": healing["health_per_second"] / LOOPS_PER_SECOND,
        "range": healing["range"],
        "scan": healing["autocast_range"],
        "energy": healing["energy_start"],
        "max_energy": healing["energy_max"],
        "energy_regen": healing["energy_per_second"] / LOOPS_PER_SECOND,
    }
