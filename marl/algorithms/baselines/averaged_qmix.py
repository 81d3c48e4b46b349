"""QMIX with averaged targets.

This is Averaged-DQN (Anschel et al., 2017), applied to agents and mixer together. It stands in for
torchMARL's "averaged" variant of "strapped" QMIX, which was never defined.
"""

from typing import Any

import torch
from pydantic import Field
from torch import Tensor

import marl
from marl import rl


class AveragedConfig(marl.QConfig):
    targets: int = Field(5, ge=1, le=64, description="Latest targets to average; 1 is QMIX.")


def paper(spec: marl.EnvSpec) -> dict[str, Any]:
    """PyMARL's QMIX, with the five targets and no double Q of halleanwoo/Sub-AVG's script."""
    return {**marl.QLearner.presets["pymarl"](spec), "targets": 5, "double_q": False}


class AveragedQMIX(marl.QLearner):
    """QMIX that bootstraps from the mean of its latest targets.

    Without `double_q`, utilities are averaged before the maximum is taken, which divides the bias
    of maximising over independent errors by the root of their number.
    """

    config: AveragedConfig
    presets = {"paper": paper}

    def __init__(self, config: AveragedConfig, task: marl.Task, device: torch.device) -> None:
        super().__init__(config, task, device)
        self.earlier: Any = [rl.make_target(self.target) for _ in range(config.targets - 1)]

    def next_values(self, q: Tensor, batch: marl.Batch) -> Tensor:
        targets = [(each, self.utilities(each, batch)) for each in self.copies()]
        if not self.config.double_q:
            q = torch.stack([own for _, own in targets]).mean(dim=0)
        best = self.greedy(q, batch)
        return torch.stack([self.mix(each, own, best, batch) for each, own in targets]).mean(dim=0)

    def move_target(self) -> None:
        if self.earlier:  # the oldest is overwritten where it lies, since graphs hold addresses
            moves = self.tally.updates // self.config.target_period
            rl.update_target(self.earlier[moves % len(self.earlier)], self.target)
        super().move_target()

    def copies(self) -> list[Any]:
        return [*super().copies(), *self.earlier]
