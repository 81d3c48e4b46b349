"""A map and the user's options, turned into the engine's constants and the task's spec."""

from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from marl.common.settings import Config
from marl.common.spec import ActionSpec, EnvSpec, TargetLayout
from marl.envs.battle import records, terrain
from marl.envs.battle.maps import MAX_SIGHT, BattleMap
from marl.envs.battle.records import ALLY, ENEMY, FIRST_TARGET, PLACEMENT, WORLD
from marl.envs.battle.units import KINDS, UNITS, templates

V1_SIGHT, V1_SHOOT_RANGE = 9, 6
SCRIPTS = {
    "none": records.STAND,
    "attack_move": records.ATTACK_MOVE,
    "attack_move_random_point": records.ATTACK_MOVE,
    "attack_ally_group": records.ATTACK_GROUP,
    "idle_units_attack_nearest": records.HUNT,
}


class BattleOptions(Config):
    """The `env.` settings. All but the last three have SMAC's names, meanings and defaults."""

    reward_sparse: bool = False
    reward_only_positive: bool = True
    reward_death_value: float = Field(10, ge=0, le=1e6)
    reward_win: float = Field(200, ge=0, le=1e6)
    reward_defeat: float = Field(0, ge=-1e6, le=1e6)
    reward_negative_scale: float = Field(0.5, ge=0, le=1e6)
    reward_scale: bool = True
    reward_scale_rate: float = Field(20, gt=0, le=1e6)
    state_last_action: bool = True
    obs_last_action: bool = False
    obs_timestep_number: bool = False
    state_timestep_number: bool = False
    prob_obs_enemy: float = Field(1, ge=0, le=1)
    action_mask: bool = True
    step_mul: int = Field(8, ge=1, le=64)
    move_amount: float = Field(2, gt=0, le=4)
    sight_range: float | None = Field(None, ge=0, le=MAX_SIGHT, description="Of every agent.")
    threads: int = Field(1, ge=1, le=64, description="Threads that share a large batch.")
    map: dict[str, Any] | None = Field(None, description="A YAML map's content, as recorded.")

    @model_validator(mode="after")
    def _refuse_idle_options(self) -> Self:
        sparse, scaled = self.reward_sparse, self.reward_scale
        for names, idle, condition in (
            (
                ["reward_only_positive", "reward_negative_scale", "reward_defeat"],
                sparse,
                "reward_sparse is true",
            ),
            (["reward_death_value", "reward_win"], sparse and not scaled, "reward_sparse is true"),
            (["reward_negative_scale"], self.reward_only_positive, "reward_only_positive is true"),
            (["reward_scale_rate"], not scaled, "reward_scale is false"),
        ):
            for name in names:
                if idle and getattr(self, name) != BattleOptions.model_fields[name].default:
                    raise ValueError(f"env.{name} has no effect while env.{condition}")
        return self


def build_world(scenario: BattleMap, options: BattleOptions) -> np.ndarray:
    """Return the WORLD record, in an array of one."""
    worlds = np.zeros(1, WORLD)
    world = worlds[0]
    for name, value in options.model_dump(exclude={"sight_range", "threads", "map"}).items():
        world[name] = value
    for name in ("n_agents", "n_enemies", "episode_limit"):
        world[name] = getattr(scenario, name)
    world["v2"], world["script"] = scenario.is_v2, SCRIPTS[scenario.enemy_order]
    (world["attack_x0"], world["attack_y0"]), (world["attack_x1"], world["attack_y1"]) = (
        scenario.attack_line
    )
    world["pathable"] = terrain.pathable_cells(scenario.terrain)
    world["near_wall"] = terrain.cells_near_walls(world["pathable"] > 0)
    world["type_bits"] = len(scenario.ally_types)
    for side, order in ((ALLY, scenario.ally_types), (ENEMY, scenario.enemy_types)):
        present = scenario.possible_units(side)
        world["shield_bits"][side] = any(UNITS[name]["body"]["shield"] for name in present)
        world["medivac_rules"] |= "medivac" in present
        for kind, name in enumerate(KINDS):
            world["type_index"][side, kind] = order.index(name) if name in order else 0
    for kind, name in enumerate(KINDS):
        body, smac = templates()[kind], UNITS[name].get("smac")
        world["per_health"][kind] = 1 / body["health"]
        world["per_shield"][kind] = 1 / body["shield"] if body["shield"] else 0
        if name in scenario.possible_units(ALLY):
            world["heals"][kind] = bool(UNITS[name]["healing"])
            world["per_charge"][kind] = 1 / smac["cooldown_divisor"]
            world["sight"][kind] = smac["v2_sight"] if scenario.is_v2 else V1_SIGHT
            world["shoot_range"][kind] = (
                smac["v2_shoot_range"] if scenario.is_v2 else V1_SHOOT_RANGE
            )
    if options.sight_range is not None:
        world["sight"] = options.sight_range
    return worlds


def build_spec(scenario: BattleMap, world: np.void) -> EnvSpec:
    """Return the sizes that follow from SMAC's layouts."""
    n, e = scenario.n_agents, scenario.n_enemies
    ally_bits, enemy_bits = (int(bits + world["type_bits"]) for bits in world["shield_bits"])
    n_actions = FIRST_TARGET + (max(n, e) if world["heals"].any() else e)
    own = 1 + ally_bits + 2 * scenario.is_v2
    teammate = 5 + ally_bits + (n_actions if world["obs_last_action"] else 0)
    # SMAC makes room for the time twice, and leaves the first entry at zero. SMACv2 does not.
    clock = (1 if scenario.is_v2 else 2) if world["obs_timestep_number"] else 0
    state_dim = n * (4 + ally_bits) + e * (3 + enemy_bits) + int(world["state_timestep_number"])
    state_dim += n * n_actions if world["state_last_action"] else 0
    agents = sorted(group.unit for group in scenario.allies for _ in range(group.count))
    types = sorted(set(agents))
    obs_dim = 4 + e * (5 + enemy_bits) + (n - 1) * teammate + own + clock
    shown = scenario.ally_types  # an observation ends with the agent's own type, then the time
    healer_flag = (
        obs_dim - clock - len(shown) + shown.index("medivac") if "medivac" in shown else -1
    )
    if n_actions < FIRST_TARGET + n:  # a medivac only among the enemies
        healer_flag = -1
    return EnvSpec(
        n_agents=n,
        obs_dim=obs_dim,
        state_dim=state_dim,
        actions=ActionSpec(choices=(n_actions,)),
        horizon=scenario.episode_limit,
        roles=tuple(types.index(unit) for unit in agents),
        has_wins=True,
        unit_dim=4 + ally_bits,
        entities=TargetLayout(4, e, 5 + enemy_bits, FIRST_TARGET, teammate).groups(n, obs_dim),
        healer_flag=healer_flag,
    )


def fixed_roster(scenario: BattleMap) -> np.ndarray:
    """The PLACEMENT [U] of each unit of a map with fixed groups, in order of creation."""
    groups = scenario.allies + scenario.enemies
    rows = [(*group.at, KINDS.index(group.unit), 0) for group in groups for _ in range(group.count)]
    return np.array(rows, PLACEMENT)


def team_odds(scenario: BattleMap) -> np.ndarray:
    """The cumulative probability of each kind in a SMACv2 team."""
    odds = np.cumsum([dict(scenario.team_weights).get(name, 0.0) for name in sorted(UNITS)])
    return odds / odds[-1]
