"""HAPPO (Kuba et al., 2022): each agent in turn takes PPO's steps, on weights of its own."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

import marl
from marl import rl
from marl.algorithms.baselines import harl


def _clip(size: float) -> dict[str, Any]:
    return {"clip": size, "value_clip": size}


_HARD = harl.OWN_STATE | _clip(0.05) | {"gamma": 0.95}
_DECAYING = harl.MUJOCO | {"entropy_weight": 0.0, "lr_final_share": 0.0}
_TUNED = {
    "smac": harl.SMAC,
    "5m_vs_6m": _HARD,
    "8m_vs_9m": _HARD | {"critic_input": "state"},
    "10m_vs_11m": _HARD,
    "27m_vs_30m": _HARD,
    "3s5z_vs_3s6z": _HARD | _clip(0.1) | {"minibatches": 2},
    "6h_vs_8z": _HARD | harl.memory(False) | {"steps": 40_000_000, "epochs": 10, "minibatches": 2},
    "MMM2": harl.memory(False) | {"gamma": 0.95},
    "corridor": harl.OWN_STATE | harl.memory(False),
    "smacv2": harl.SMAC_V2 | _clip(0.05),
    "terran_5_vs_5": {"minibatches": 2},
    "zerg_10_vs_10": {"steps": 20_000_000},
    "zerg_10_vs_11": {"steps": 20_000_000},
    "Ant-4x2": harl.MUJOCO | _clip(0.1) | {"entropy_weight": 0.0},
    "HalfCheetah-2x3": harl.MUJOCO | _clip(0.05) | {"epochs": 15},
    "Hopper-3x1": _DECAYING | _clip(0.05) | {"epochs": 10},
    "Walker2d-2x3": _DECAYING | _clip(0.05) | {"lr": 1e-3, "minibatches": 2},
}


class HAPPO(harl.InTurns):
    """PPO for one agent after another, each with its own weights.

    M is positive, so M min(r A, clip(r) A) is PPO's objective for the advantage M A.
    """

    presets = {"paper": harl.harl_defaults}
    paper_by_task = _TUNED

    def __init__(self, config: harl.InTurnsConfig, task: marl.Task, device: torch.device) -> None:
        super().__init__(config, task, device)
        self.actor_optimisers = [
            rl.Optimiser(
                self.actor_parameters(agent),
                config.optimiser,
                1e-5,
                config.grad_clip,
                config.weight_decay,
            )
            for agent in range(self.spec.n_agents)
        ]

    def take_turn(self, minibatches: list[marl.Batch], agent: int) -> Iterator[harl.Figures]:
        for batch in self.passes(minibatches):
            yield self.run_step(self.update_actor, batch, agent)

    def update_actor(self, batch: marl.Batch, agent: int) -> dict[str, Tensor]:
        loss = self.policy_loss(batch, agent)
        norm = self.actor_optimisers[agent].step(loss, self.scheduled(self.config.lr))
        self.distribution.keep_in_range()
        return {"policy_loss": loss, "grad_norm": norm}
