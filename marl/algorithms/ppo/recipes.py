"""MAPPO and IPPO as `--alg` names them."""

from marl.algorithms.ppo.core import PPO, IPPOConfig, PPOConfig
from marl.algorithms.ppo.presets import FINE_TUNING, PRESETS, paper
from marl.algorithms.recipe import Recipe

ippo = Recipe(
    "PPO in which each agent's critic sees only its own observation",
    IPPOConfig,
    PPO,
    PRESETS,
    PPO.action_kinds,
    FINE_TUNING,
)
mappo = Recipe(
    "PPO with a critic that sees the global state",
    PPOConfig,
    PPO,
    PRESETS | {"paper": lambda spec: paper(spec) | {"critic_input": "state_and_obs"}},
    PPO.action_kinds,
    FINE_TUNING,
)
