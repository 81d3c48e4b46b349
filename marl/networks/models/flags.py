"""The part of a model that answers yes or no: masks, who is alive or in sight, and the ending."""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from marl.networks.critics import StackedMLP
from marl.networks.models.config import ModelConfig
from marl.networks.models.summary import Summary
from marl.rl.optimiser import Optimiser

PERSISTENCE = 3.0  # the log-odds that a flag keeps its value, before any training
CERTAIN = 1e4


class Flags(nn.Module):
    """A classifier of K flags, given x [R, X] and the flags' values `before`, bool [R, K]."""

    def __init__(self, config: ModelConfig, inputs: int, outputs: int) -> None:
        super().__init__()
        self.config, self.flips = config, Summary(outputs)
        sizes = [inputs, *[config.hidden] * config.layers, outputs]
        self.classifier = StackedMLP(1, sizes, layer_norm=False)

    @property
    def changing(self) -> Tensor:
        """bool [K]: those that have ever changed. The others are not predicted, but kept."""
        return self.flips.high > 0

    def optimisers(self) -> dict[str, Optimiser]:
        return {"classifier": Optimiser(self.classifier)}

    def losses(self, x: Tensor, before: Tensor, after: Tensor) -> dict[str, Tensor]:
        """The cross-entropy on a draw of the rows."""
        rows = torch.randint(len(x), (self.config.batch_size,), device=x.device)
        logits, wanted = self._logits(x[rows], before[rows]), after[rows].float()
        counted = self.changing.float()
        return {"classifier": binary_cross_entropy_with_logits(logits, wanted, counted)}

    def sample(self, x: Tensor, before: Tensor) -> Tensor:
        """Draw margins [R, K], each of which is positive with its flag's probability."""
        kept = CERTAIN * (2 * before.float() - 1)
        if not self.changing.any():
            return kept
        logits = self._logits(x, before)
        return (logits - torch.rand_like(logits).logit(1e-7)).where(self.changing, kept)

    def _logits(self, x: Tensor, before: Tensor) -> Tensor:
        return self.classifier(x[None])[0] + PERSISTENCE * (2 * before.float() - 1)
