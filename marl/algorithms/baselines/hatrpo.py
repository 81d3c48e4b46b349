"""HATRPO (Kuba et al., 2022): each agent in turn takes TRPO's step, on weights of its own."""

from collections.abc import Iterator

import marl
from marl.algorithms.baselines import harl
from marl.algorithms.baselines.trpo import TRPO, TRPOConfig

_FEED_FORWARD = harl.memory(False)
_TUNED = {
    "smac": harl.SMAC | {"backtrack_factor": 0.5},
    "3s5z": _FEED_FORWARD | {"gamma": 0.95},
    "5m_vs_6m": harl.OWN_STATE,
    "8m_vs_9m": harl.OWN_STATE | _FEED_FORWARD | {"max_kl": 0.005},
    "10m_vs_11m": harl.OWN_STATE | _FEED_FORWARD | {"max_kl": 0.005, "gamma": 0.95},
    "27m_vs_30m": harl.OWN_STATE | {"max_kl": 0.001, "backtrack_factor": 0.8},
    "3s5z_vs_3s6z": harl.OWN_STATE | _FEED_FORWARD | {"max_kl": 0.005},
    "6h_vs_8z": harl.OWN_STATE
    | _FEED_FORWARD
    | {"max_kl": 0.001, "backtrack_factor": 0.8, "critic_lr": 1e-3, "steps": 40_000_000},
    "MMM2": _FEED_FORWARD | {"max_kl": 0.06, "gamma": 0.95},
    "corridor": harl.OWN_STATE | {"max_kl": 0.06},
    "smacv2": harl.SMAC_V2 | {"max_kl": 0.005, "backtrack_factor": 0.5},
    "zerg_10_vs_10": {"steps": 20_000_000},
    "zerg_10_vs_11": {"steps": 20_000_000},
    "mpe": {"max_kl": 0.005},
    "Ant-4x2": harl.MUJOCO | {"max_kl": 0.005},
    "HalfCheetah-2x3": harl.MUJOCO,
    "Hopper-3x1": harl.MUJOCO | {"max_kl": 0.001},
    "Walker2d-2x3": harl.MUJOCO,
}


class HATRPOConfig(harl.InTurnsConfig, TRPOConfig):
    """The settings of both."""


class HATRPO(harl.InTurns, TRPO):
    """TRPO for one agent after another, each with its own weights."""

    config: HATRPOConfig
    paper_by_task = _TUNED

    def take_turn(self, minibatches: list[marl.Batch], agent: int) -> Iterator[harl.Figures]:
        yield self.step_within_bound(minibatches, agent)
