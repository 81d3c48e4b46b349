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
KINDS = (*sorted(UNITS), "hydralisk", "medivac")
"""A unit's `kind` indexes this. It is alphabetical, as agents' slots are, up to the kinds whose
body differs for the enemy. Stored snapshots hold these numbers, so a body with another health or
shield is a new kind at the end, and the old one stays."""

# Figures of the game's data (4.10, as units.json) that units.json does not list.
_FOOTPRINT = {"stalker": 0.5, "colossus": 0.5625, "medivac": 0.75, "spine_crawler": 0.875}
_USUAL_FOOTPRINT = 0.375  # the inner radius, which counts against walls and when a unit is created
_BACKSWING = {"marine": 0.75, "marauder": 0.0, "colossus": 0.0}  # a turret holds nothing up
_USUAL_BACKSWING = 0.5  # seconds for which a unit stands after a strike, unless ordered away
# And those that it gives only in its notes.
_TENTACLE_SPEED = 28.0  # a spine crawler's, which covers its range in a quarter of a second
_HYDRALISK_MELEE = {"range": 0.5, "cooldown": 0.75, "wind_up": 0.3}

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
        body = unit["body"] | (unit["enemy_body"] if kind >= len(UNITS) else {})
        arms = _weapon(name, unit) if unit["weapon"] else _healing(unit["healing"])
        for field, value in (_body(body, unit["regeneration"]) | arms).items():
            table[field][kind] = value
        table["enemy_kind"][[KINDS.index(name), kind]] = kind
        table["footprint"][kind] = _FOOTPRINT.get(name, _USUAL_FOOTPRINT)
        table["backswing"][kind] = _BACKSWING.get(name, _USUAL_BACKSWING) * LOOPS_PER_SECOND
    table["kind"] = np.arange(len(KINDS))
    for field in ("target", "action", "locked", "provoker", "shot_target", "victim", "spotter"):
        table[field] = NOBODY
    return table


def _body(body: dict[str, Any], regeneration: dict[str, Any]) -> dict[str, float]:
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


def _weapon(name: str, unit: dict[str, Any]) -> dict[str, float]:
    weapon, splash = unit["weapon"], unit["splash"] or {}
    styles = {None: records.DIRECT, "circle": records.BLAST, "line": records.BEAM}
    melee = _HYDRALISK_MELEE if name == "hydralisk" else weapon | {"range": 0}
    missile_speed = _TENTACLE_SPEED if name == "spine_crawler" else weapon["projectile_speed"]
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
        "scan": weapon["scan_range"],
        "hits_planes": flags(*weapon["targets"]),
        "wind_up": math.ceil(weapon["wind_up"] * LOOPS_PER_SECOND),
        "missile_speed": (missile_speed or 0) / LOOPS_PER_SECOND,
        "melee_range": melee["range"],
        "melee_period": melee["cooldown"] * LOOPS_PER_SECOND,
        "melee_wind_up": math.ceil(melee["wind_up"] * LOOPS_PER_SECOND),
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
