"""Advantage actor-critic (Mnih et al., 2016) for a team, as in Papoudakis et al. (2021)."""

from typing import Any

from pydantic import Field
from torch import Tensor, nn

import marl
from marl import rl
from marl.algorithms.baselines.policy_gradient import PolicyGradient, PolicyGradientConfig


class A2CConfig(PolicyGradientConfig):
    n_step: int = Field(10, gt=0, le=1000, description="Rewards summed before bootstrapping.")


def paper(spec: marl.EnvSpec) -> dict[str, Any]:
    """uoe-agents/epymarl, ia2c.yaml and maa2c.yaml. Other values are the config's defaults."""
    return {
        "steps": 20_050_000,
        "n_envs": 10,
        "eval_every": 50_000,
        "eval_episodes": 100,
        "hidden": 128,
        "previous_action": False,
        "bootstrap_timeouts": False,
        "n_step": 5,
        "normalise": "rewards",
        "target_tau": 0.01,
    }


class MAA2C(PolicyGradient):
    """Advantage actor-critic with a critic that sees the global state.

    A_i = G - V_i, where G is the n-step return and V_i is judged before the critic learns G.
    """

    config: A2CConfig
    presets = {"paper": paper}
    action_kinds = ("discrete", "multi_discrete")
    central = True

    def build_networks(self) -> dict[str, nn.Module]:
        critic = self.shared_critic(1, obs=not self.central, state=self.central)
        return super().build_networks() | {"critic": critic}

    def returns(self, batch: marl.Batch, reward: Tensor) -> Tensor:
        values = self.as_returns(self.target(self.target.inputs(batch))[..., 0])
        return rl.n_step_targets(batch, reward, values, self.config.gamma, self.config.n_step)

    def values(self, batch: marl.Batch) -> Tensor:
        return self.critic(self.critic.inputs(batch))[..., 0]

    def assess(self, batch: marl.Batch) -> None:
        super().assess(batch)
        batch.extra["advantage"] = batch.extra["returns"] - self.values(batch)

    def advantages(self, batch: marl.Batch) -> Tensor:
        advantage = batch.extra["advantage"]
        if self.config.normalise != "returns":
            return advantage
        advantage = advantage - batch.mean(advantage, where=batch.alive)
        return advantage / (batch.mean(advantage.square(), where=batch.alive).sqrt() + 1e-5)


class IA2C(MAA2C):
    """Advantage actor-critic in which each agent's critic sees only its own observation."""

    presets = {"paper": {"entropy_weight": 0.001}}
    central = False
