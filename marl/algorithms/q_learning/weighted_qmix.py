"""Weighted QMIX (Rashid et al., 2020): the loss is w (Q_tot - y)^2 + (Q* - y)^2.

QMIX is fitted where that matters for the maximum, to targets y from an unrestricted Q*. The
weight w is 1 or `alpha`. As in the authors' code, the greedy action comes from QMIX's agents.

CW gives the full weight when every living agent acted greedily, or the target exceeds the target Q*
of the greedy action.
"""

from abc import abstractmethod
from typing import Any

import torch
from pydantic import Field
from torch import Tensor, nn

from marl.algorithms.presets import Preset, adjusted
from marl.algorithms.q_learning.core import QConfig, QLearner
from marl.algorithms.q_learning.presets import PRESETS, pymarl, pymarl2
from marl.algorithms.q_learning.recipes import mixer_recipe, narrowed
from marl.algorithms.recipe import Recipe
from marl.common.spec import EnvSpec
from marl.data.batch import Batch
from marl.networks.mixers.base import MixerContext
from marl.networks.mixers.central import Central, CentralConfig
from marl.networks.mixers.qmix import QMIX
from marl.networks.policy import Policy
from marl.rl.choices import chosen


class WeightedConfig(QConfig):
    alpha: float = Field(0.1, gt=0, le=1, description="Weight of the errors that matter less.")
    central_hidden: int = Field(256, ge=1, le=4096, description="Width of Q*'s mixer.")
    central_weight: float = Field(1.0, gt=0, description="Weight of Q*'s error in the loss.")


class WeightedQmix(QLearner):
    config: WeightedConfig

    def build_networks(self) -> dict[str, nn.Module]:
        return super().build_networks() | {
            "central_agents": self.build_agents(),
            "central_mixer": Central(CentralConfig(hidden=self.config.central_hidden), self.spec),
        }

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        monotonic, central = self.loss_terms(batch)
        return {"td": monotonic, "central": self.config.central_weight * central}

    def loss_terms(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return QMIX's weighted error and Q*'s plain one."""
        q = self.outputs(batch)
        value = self.mix(self.online, q, batch.actions, batch)
        with torch.no_grad():
            greedy = self.greedy(q, batch)
            bootstrap = at_greedy = self.central(self.target, greedy, batch)
            if not self.config.double_q:
                best = self.greedy(self.target["agents"](batch, self.config.skip_dead), batch)
                bootstrap = self.central(self.target, best, batch)
            returns = self.td_targets(bootstrap, batch)
            was_greedy = ((batch.actions == greedy) | ~batch.alive).all(dim=1)
            full = self.has_full_weight(value, returns, at_greedy, was_greedy)
        self.report_errors(value - returns)
        weighted = torch.where(full, 1.0, self.config.alpha) * (value - returns).square()
        central = self.central(self.online, batch.actions, batch)
        return batch.mean(weighted), batch.mean((central - returns).square())

    @abstractmethod
    def has_full_weight(
        self, value: Tensor, returns: Tensor, at_greedy: Tensor, was_greedy: Tensor
    ) -> Tensor:
        """Say which steps count in full. `at_greedy` is the target Q* of the greedy action."""

    def central(self, networks: nn.ModuleDict, actions: Tensor, batch: Batch) -> Tensor:
        """Q* of actions [F, N], as [F]."""
        q = chosen(networks["central_agents"](batch, self.config.skip_dead), actions)
        return networks["central_mixer"](q[None], MixerContext(self.state(batch)[None]))[0]

    def joint_value(self, batch: Batch, actions: Tensor | None = None) -> Tensor:
        """Q*, since the weighting biases QMIX's own values on purpose."""
        if actions is None:
            actions = self.greedy(self.outputs(batch), batch)
        return self.central(self.online, actions, batch) / self.reward_factor

    def factored_value(self, batch: Batch, actions: Tensor) -> Tensor:
        """QMIX's value, which the agents maximise: [F], in the task's units."""
        return super().joint_value(batch, actions)

    def rescale_values(self, ratio: float) -> bool:
        if rescaled := super().rescale_values(ratio):
            for networks in (self.online, self.target):
                networks["central_mixer"].rescale(ratio)
        return rescaled

    def adopt(self, policy: Policy) -> None:
        """Q*'s agents start from the policy's too."""
        self.online["central_agents"].load_state_dict(policy.network.state_dict())
        super().adopt(policy)


class CentrallyWeighted(WeightedQmix):
    """CW-QMIX: w = 1 where u is the greedy action, or y > Q*(s, greedy action)."""

    def has_full_weight(
        self, value: Tensor, returns: Tensor, at_greedy: Tensor, was_greedy: Tensor
    ) -> Tensor:
        return was_greedy | (returns > at_greedy)


class OptimisticallyWeighted(WeightedQmix):
    """OW-QMIX: w = 1 where Q_tot < y."""

    def has_full_weight(
        self, value: Tensor, returns: Tensor, at_greedy: Tensor, was_greedy: Tensor
    ) -> Tensor:
        return value < returns


def _for_task(preset: Preset) -> Preset:
    """Battles punish miscoordination little, and a mild weighting learns them faster."""
    return lambda spec: {**preset(spec), "alpha": 0.1 if spec.targets is None else 0.5}


def _paper(spec: EnvSpec) -> dict[str, Any]:
    """oxwhirl/wqmix, whose other task is predator-prey."""
    budget = {"steps": 2_000_000} if spec.targets else {"steps": 1_000_000, "eval_episodes": 16}
    return pymarl(spec) | budget


def _recipe(summary: str, learner: type[WeightedQmix]) -> Recipe:
    presets = PRESETS | {"paper": _paper}
    presets |= {k: adjusted(narrowed(PRESETS[k]), central_hidden=64) for k in ("fast", "strong")}
    fitted = {name: _for_task(preset) for name, preset in presets.items()}
    fitted["pymarl2"] = adjusted(pymarl2, alpha=0.1, loss_scale=1.0, central_weight=0.5)
    return mixer_recipe(summary, QMIX, fitted, learner, WeightedConfig)


cwqmix = _recipe("QMIX, weighted towards actions that may be the best", CentrallyWeighted)
owqmix = _recipe("QMIX, weighted towards actions that it underestimates", OptimisticallyWeighted)
