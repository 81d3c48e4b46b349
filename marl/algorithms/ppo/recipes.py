"""MAPPO and IPPO as `--alg` names them."""

from marl.algorithms.base import Recipe
from marl.algorithms.ppo.core import PPO, MAPPOConfig, PPOConfig
from marl.algorithms.ppo.presets import PRESETS, paper
from marl.common.spec import ActionKind

ACTION_KINDS: tuple[ActionKind, ...] = ("discrete", "multi_discrete", "continuous")
# A policy file holds no critic, and a new one's advantages would undo a trained team.
FINE_TUNING = {"critic_warmup": 10, "initial_std": 0.2}

ippo = Recipe(
    "PPO in which each agent's critic sees only its own observation",
    PPOConfig,
    PPO,
    PRESETS,
    ACTION_KINDS,
    FINE_TUNING,
)
mappo = Recipe(
    "PPO with a critic that sees the global state",
    MAPPOConfig,
    PPO,
    PRESETS | {"paper": lambda spec: paper(spec) | {"critic_input": "state_and_obs"}},
    ACTION_KINDS,
    FINE_TUNING,
)
