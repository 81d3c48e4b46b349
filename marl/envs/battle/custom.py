"""Maps that users write in YAML."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, StrictFloat, StrictInt

from marl.common.errors import UserError, unknown
from marl.common.files import read_yaml
from marl.common.settings import Config, validate
from marl.envs.battle.maps import MAP_SIZE, MAX_TEAM, BattleMap, Group, load_map, map_data
from marl.envs.battle.records import CLIFFS, GROUND
from marl.envs.battle.terrain import pathable_cells
from marl.envs.battle.units import KINDS, UNITS, templates

MAX_EPISODE_LIMIT = 10_000
_SCRIPTS = {"attack_move": "attack_move", "hunt": "idle_units_attack_nearest", "hold": "none"}
_CELLS = ".^/c#"
_Coordinate = Annotated[StrictFloat, Field(ge=0, lt=MAP_SIZE)]


class GroupFile(Config):
    unit: str
    count: StrictInt = Field(1, ge=1, le=MAX_TEAM)
    at: tuple[_Coordinate, _Coordinate]


class MapFile(Config):
    """The keys of a YAML map. The groups are checked one by one, for better messages."""

    allies: list[dict[str, Any]] = Field(min_length=1, max_length=MAX_TEAM)
    enemies: list[dict[str, Any]] = Field(min_length=1, max_length=MAX_TEAM)
    terrain: str = "open"
    episode_limit: int = Field(150, ge=1, le=MAX_EPISODE_LIMIT)
    enemy_script: Literal["attack_move", "hunt", "hold"] = "attack_move"
    attack_point: tuple[_Coordinate, _Coordinate] | None = None


def resolve_map(task: str, recorded: dict[str, Any] | None) -> tuple[BattleMap, dict[str, Any]]:
    """Return the map that `task` names and, for a YAML map, its content with the defaults.

    `recorded` is the content that an earlier run stored. It stands in for a file that is gone,
    and must agree with one that is there.
    """
    if not task.lower().endswith((".yaml", ".yml")):
        if recorded is not None:
            raise UserError(f"env.map belongs to a YAML map, which {task} is not. Remove it.")
        return load_map(task), {}
    path = Path(task).expanduser()
    if recorded is None:
        return _parse(read_yaml(path), task)
    scenario, content = _parse(recorded, "env.map")
    if path.is_file():
        current = _parse(read_yaml(path), task)[1]
        if changed := [key for key in content if content[key] != current[key]]:
            raise UserError(
                f"{task} differs in {', '.join(changed)} from the map recorded in env.map. "
                "Restore the file, or name the environment afresh to use the edited map."
            )
    return scenario, content


def _parse(values: dict[str, Any], source: str) -> tuple[BattleMap, dict[str, Any]]:
    try:
        file = validate(MapFile, values)
        terrain = _terrain(file.terrain)
        allies = _team(file.allies, "allies", terrain)
        enemies = _team(file.enemies, "enemies", terrain)
        if file.attack_point and file.enemy_script != "attack_move":
            raise UserError("attack_point needs enemy_script: attack_move. Remove one of them.")
        if file.attack_point:
            x, y = file.attack_point
            if not pathable_cells(terrain)[CLIFFS, int(x), int(y)]:
                raise UserError(
                    f"attack_point is {[x, y]}, a closed cell, so the enemy would walk into a "
                    "wall and stay there. Choose open ground."
                )
    except UserError as error:
        raise UserError(f"{source}: {error}") from None
    mixed = any(len({group.unit for group in team}) > 1 for team in (allies, enemies))
    types = tuple(sorted({group.unit for group in allies + enemies})) if mixed else ()
    point = file.attack_point or allies[0].at
    scenario = BattleMap(
        n_agents=sum(group.count for group in allies),
        n_enemies=sum(group.count for group in enemies),
        episode_limit=file.episode_limit,
        terrain=terrain,
        ally_types=types,
        enemy_types=types,
        enemy_order=_SCRIPTS[file.enemy_script],
        attack_line=(point, point),
        allies=allies,
        enemies=enemies,
    )
    content = file.model_dump(mode="json")
    for key, team in (("allies", allies), ("enemies", enemies)):
        content[key] = [{"unit": g.unit, "count": g.count, "at": list(g.at)} for g in team]
    if len(file.terrain.split()) > 1:
        content["terrain"] = "\n".join(reversed(terrain))
    return scenario, content


def _terrain(text: str) -> tuple[str, ...]:
    """A built-in terrain's name, or a drawing with north at the top."""
    rows, built_in = text.split(), map_data()["terrains"]
    if len(rows) <= 1:
        if text.strip() not in built_in:
            raise unknown("terrain", text[:100], built_in)
        return tuple(built_in[text.strip()])
    if len(rows) != MAP_SIZE:
        raise UserError(f"A drawn terrain needs {MAP_SIZE} rows, not {len(rows)}.")
    for number, row in enumerate(rows, 1):
        if len(row) != MAP_SIZE or set(row) - set(_CELLS):
            raise UserError(
                f"Row {number} of the terrain must be {MAP_SIZE} of the characters {_CELLS}"
            )
    return tuple(reversed(rows))


def _team(entries: list[dict[str, Any]], key: str, terrain: tuple[str, ...]) -> tuple[Group, ...]:
    groups, pathable = [], pathable_cells(terrain)
    for number, entry in enumerate(entries):
        group = validate(GroupFile, entry, f"{key}.{number}.")
        if group.unit not in UNITS:
            raise unknown("unit", group.unit, sorted(UNITS))
        if key == "allies" and "smac" not in UNITS[group.unit]:
            raise UserError(f"A {group.unit} cannot be an agent. List it under enemies.")
        layer = templates()["layer"][KINDS.index(group.unit)]
        if not pathable[layer, int(group.at[0]), int(group.at[1])]:
            raise UserError(
                f"{key}.{number}.at is {list(group.at)}, where a {group.unit} cannot stand. "
                "Choose open ground; the outer two cells of every map are closed."
            )
        groups.append(Group(group.unit, group.count, group.at))
    size = sum(group.count for group in groups)
    if size > MAX_TEAM:
        raise UserError(f"There are {size} {key}, and the limit is {MAX_TEAM}.")
    if not any(UNITS[group.unit]["weapon"] for group in groups):
        raise UserError(f"The {key} have no weapon, so they have lost at once. Add a fighter.")
    area = sum(g.count * (2 * UNITS[g.unit]["body"]["radius"]) ** 2 for g in groups)
    if area > pathable[GROUND].sum() / 2:
        raise UserError(f"The {key} would fill over half of the ground. Open up the terrain.")
    return tuple(groups)
