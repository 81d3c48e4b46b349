"""MAPPO and IPPO as `--alg` names them."""

from typing import Any

from marl.algorithms.ppo.core import PPO, IPPOConfig, PPOConfig
from marl.algorithms.ppo.presets import FINE_TUNING, PRESETS, for_robots, paper, paper_scripts
from marl.algorithms.recipe import Recipe
from marl.common.spec import EnvSpec


def _mappo_paper(spec: EnvSpec) -> dict[str, Any]:
    """The authors' critic has a state for each agent on SMAC, and one for the team elsewhere."""
    return paper(spec) | {"critic_input": "state_and_obs" if spec.unit_dim else "state"}


ippo = Recipe(
    "PPO in which each agent's critic sees only its own observation",
    IPPOConfig,
    PPO,
    PRESETS,
    PPO.action_kinds,
    FINE_TUNING,
    per_benchmark={"general": for_robots, "strong": for_robots, "paper": paper_scripts},
)
mappo = Recipe(
    "PPO with a critic that sees the global state",
    PPOConfig,
    PPO,
    PRESETS | {"paper": _mappo_paper},
    PPO.action_kinds,
    FINE_TUNING,
    per_benchmark={"general": for_robots, "strong": for_robots, "paper": paper_scripts},
)
