"""The built-in battle simulator: `battle:3m`, `battle:protoss_7_vs_9` or `battle:my_map.yaml`.

`maps` and `units` hold the data. `engine` runs the rules, which are in `spawn`, `orders`, `enemy`,
`combat` and `movement`. `encode` and `outcome` are SMAC's observations and rewards.
"""

from collections.abc import Mapping
from typing import Any

from marl.envs.base import BatchedEnv
from marl.envs.battle.maps import names

__all__ = ["make", "names"]


def make(task: str, options: Mapping[str, Any]) -> BatchedEnv:
    """Build the simulator for a built-in map, a SMACv2 scenario of any size or a YAML map."""
    from marl.envs.battle.env import BattleEnv  # listing the maps should not import numba

    return BattleEnv(task, options)
