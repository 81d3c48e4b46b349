"""The maps: SMAC's 23, and SMACv2's scenarios at any team sizes."""

import copy
import json
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from marl.common.errors import UserError, unknown

MAP_SIZE = 32
MAX_TEAM = 64  # a team is a 64-bit set in the spatial index
MAX_SIGHT = 100
_SCENARIO = re.compile(r"(protoss|terran|zerg)_([0-9]{1,9})_vs_([0-9]{1,9})")

Point = tuple[float, float]


@dataclass(frozen=True)
class Group:
    """Units of one type that are created together, packed round a point."""

    unit: str
    count: int
    at: Point


@dataclass(frozen=True)
class BattleMap:
    """A scenario. It has either fixed groups or, as in SMACv2, a distribution of teams."""

    n_agents: int
    n_enemies: int
    episode_limit: int
    terrain: tuple[str, ...]
    """Rows of cells from south to north, in the characters of maps.json."""
    ally_types: tuple[str, ...]
    """The order of the type one-hot; empty if there is none."""
    enemy_types: tuple[str, ...]
    enemy_order: str
    attack_line: tuple[Point, Point] = ((0.0, 0.0), (0.0, 0.0))
    """An attack-move goes to a random point between these two, which are usually the same."""
    allies: tuple[Group, ...] = ()
    enemies: tuple[Group, ...] = ()
    team_weights: tuple[tuple[str, float], ...] = ()
    never_alone: str | None = None
    """A drawn team that has only this type is drawn again."""

    @property
    def is_v2(self) -> bool:
        return bool(self.team_weights)

    def possible_units(self, side: int) -> set[str]:
        """The types that can appear among the allies (0) or the enemies (1)."""
        groups = self.enemies if side else self.allies
        return {group.unit for group in groups} | {unit for unit, _ in self.team_weights}


@cache
def map_data() -> dict[str, Any]:
    """maps.json, with its sections `smac`, `smacv2` and `terrains`. Shared: do not modify it."""
    return json.loads(Path(__file__).with_name("maps.json").read_text(encoding="utf-8"))


def names() -> list[str]:
    """The standard maps and scenarios."""
    return [*map_data()["smac"], *map_data()["smacv2"]]


def scenario_data(name: str) -> dict[str, Any]:
    """A fresh copy of a SMACv2 scenario's entry, for `RACE_N_vs_E` at any team sizes.

    The entry leaves out the observation, state and action sizes, which vary with the teams.
    """
    match = _SCENARIO.fullmatch(name)
    if not match:
        raise unknown("SMACv2 scenario", name, map_data()["smacv2"])
    race, n_agents, n_enemies = match[1], int(match[2]), int(match[3])
    if not (1 <= n_agents <= MAX_TEAM and 1 <= n_enemies <= MAX_TEAM):
        raise UserError(f"{name} is not a possible scenario: a side has 1 to {MAX_TEAM} units.")
    entry = copy.deepcopy(map_data()["smacv2"][f"{race}_5_vs_5"])
    for size in ("obs_size", "state_size", "n_actions"):
        del entry[size]
    entry.update(n_agents=n_agents, n_enemies=n_enemies)
    entry["wrapper_kwargs"]["capability_config"].update(n_units=n_agents, n_enemies=n_enemies)
    return entry


def load_map(name: str) -> BattleMap:
    """Return a SMAC map or a SMACv2 scenario."""
    if name in map_data()["smac"]:
        entry = map_data()["smac"][name]
        line = entry.get("attack_point_between") or [entry["attack_point"] or (0, 0)] * 2
        return BattleMap(
            **_common_fields(entry),
            attack_line=(tuple(line[0]), tuple(line[1])),
            allies=_groups(entry, "ally"),
            enemies=_groups(entry, "enemy"),
        )
    if not _SCENARIO.fullmatch(name):
        raise unknown("map", name, names())
    entry = scenario_data(name)
    teams = entry["wrapper_kwargs"]["capability_config"]["team_gen"]
    return BattleMap(
        **_common_fields(entry),
        team_weights=tuple(zip(teams["unit_types"], teams["weights"], strict=True)),
        never_alone=teams.get("exception_unit_types", [None])[0],
    )


def _common_fields(entry: dict[str, Any]) -> dict[str, Any]:
    return {
        "n_agents": entry["n_agents"],
        "n_enemies": entry["n_enemies"],
        "episode_limit": entry["episode_limit"],
        "terrain": tuple(map_data()["terrains"][entry["terrain"]]),
        "ally_types": tuple(entry["ally_type_order"]),
        "enemy_types": tuple(entry["enemy_type_order"]),
        "enemy_order": entry["enemy_order"],
    }


def _groups(entry: dict[str, Any], side: str) -> tuple[Group, ...]:
    groups = [group for group in entry["spawn_groups"] if group["side"] == side]
    return tuple(Group(group["unit"], group["count"], tuple(group["at"])) for group in groups)
