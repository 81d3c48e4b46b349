"""`smacv2:RACE_N_vs_E`: SMACv2, with its standard team and start distributions."""

from collections.abc import Mapping
from typing import Any

from marl.common.errors import UserError
from marl.envs.base import BatchedEnv
from marl.envs.battle.maps import map_data, scenario_data
from marl.envs.starcraft.env import Scenario, StarCraftEnv
from marl.envs.starcraft.game import GameOptionsV2


def names() -> list[str]:
    return list(map_data()["smacv2"])


def make(task: str, options: Mapping[str, Any]) -> BatchedEnv:
    if task in map_data()["smac"]:
        raise UserError(f"{task} is a map of the original SMAC. Say smac:{task}.")
    keywords = scenario_data(task)["wrapper_kwargs"]
    return StarCraftEnv(Scenario("smacv2", task, "32x32_flat", keywords, GameOptionsV2), options)
