"""`smac:MAP`: the original StarCraft Multi-Agent Challenge."""

from collections.abc import Mapping
from typing import Any

from marl.common.errors import UserError, unknown
from marl.envs.base import BatchedEnv
from marl.envs.battle.maps import map_data
from marl.envs.starcraft.env import Scenario, StarCraftEnv
from marl.envs.starcraft.game import GameOptions


def names() -> list[str]:
    return list(map_data()["smac"])


def make(task: str, options: Mapping[str, Any]) -> BatchedEnv:
    if task in map_data()["smacv2"]:
        raise UserError(f"{task} is a SMACv2 scenario. Say smacv2:{task}.")
    if task not in names():
        raise unknown("SMAC map", task, names())
    return StarCraftEnv(Scenario("smac", task, task, {"map_name": task}, GameOptions), options)
