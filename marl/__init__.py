"""Cooperative multi-agent reinforcement learning.

The names in `__all__` are the public API; everything else may change. They load on first use,
so that importing `marl` does not import torch.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "train": "marl.runs.train",
    "evaluate": "marl.tools.evaluate",
    "record": "marl.tools.record",
    "load_policy": "marl.store.policies",
    "sweep": "marl.sweeps",
    "compare": "marl.tools.compare",
    "parallel_env": "marl.envs.parallel",
    "Config": "marl.common.settings",
    "EnvSpec": "marl.common.spec",
    "Goals": "marl.common.spec",
    "MixerContext": "marl.networks.mixers.base",
    "check_mixer": "marl.networks.mixers.check",
    "Agent": "marl.networks.agents.base",
    "AgentInputs": "marl.networks.agents.base",
    "EntityGroup": "marl.common.spec",
    "check_agent": "marl.networks.agents.check",
    "Algorithm": "marl.algorithms.base",
    "AlgorithmConfig": "marl.algorithms.base",
    "OffPolicy": "marl.algorithms.off_policy",
    "OffPolicyConfig": "marl.algorithms.off_policy",
    "QLearner": "marl.algorithms.q_learning.core",
    "QConfig": "marl.algorithms.q_learning.core",
    "PPO": "marl.algorithms.ppo.core",
    "PPOConfig": "marl.algorithms.ppo.core",
    "MADDPG": "marl.algorithms.actor_critic.maddpg",
    "MADDPGConfig": "marl.algorithms.actor_critic.maddpg",
    "Task": "marl.common.spec",
    "Episodes": "marl.data.episodes",
    "Batch": "marl.data.batch",
    "check_algorithm": "marl.runs.checks",
    "Callback": "marl.training.callbacks",
    "RunView": "marl.training.callbacks",
    "UserError": "marl.common.errors",
    "RunError": "marl.common.errors",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "rl":
        return import_module("marl.rl")
    if name not in _HOMES:
        raise AttributeError(f"module 'marl' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted(__all__)
