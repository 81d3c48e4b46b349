"""A probabilistic ensemble (Chua et al., 2018), the model of MBPO (Janner et al., 2019).

Unlike MBPO's, the networks are small, all are kept, and they are fitted for a fixed number of steps
with beta-NLL. Endings are learnt.
"""

import torch
from torch import Tensor, nn

from marl.networks.critics import StackedMLP
from marl.networks.models.config import EnsembleConfig
from marl.rl.optimiser import Optimiser

LOG_VARIANCE = (-10.0, 2.0)


class Ensemble(nn.Module):
    """K networks, each a diagonal Gaussian over y [R, Y] given x [R, X], both standardised."""

    def __init__(self, config: EnsembleConfig, inputs: int, outputs: int) -> None:
        super().__init__()
        self.config = config
        sizes = [inputs, *[config.hidden] * config.layers, 2 * outputs]
        self.members = StackedMLP(config.members, sizes, layer_norm=False)

    def optimisers(self) -> dict[str, Optimiser]:
        return {"members": Optimiser(self.members)}

    def gaussians(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Each member's mean and softly bounded log-variance, [K, R, Y], for x [K, R, X]."""
        mean, free = self.members(x).chunk(2, dim=-1)
        low, high = LOG_VARIANCE
        return mean, low + (high - low) * free.sigmoid()

    def losses(self, x: Tensor, y: Tensor) -> dict[str, Tensor]:
        """The loss of each optimiser, with every member on its own draw of the rows.

        It is the negative log-likelihood, weighted by the variance (beta-NLL with beta = 1; Seitzer
        et al., 2022). Unweighted, a member calls rare rewards noise, and then stops fitting them.
        """
        rows = torch.randint(len(x), (self.config.members, self.config.batch_size), device=x.device)
        mean, log_variance = self.gaussians(x[rows])
        nll = (mean - y[rows]).square() * (-log_variance).exp() + log_variance
        return {"members": (nll * log_variance.detach().exp()).mean()}

    def sample(self, x: Tensor) -> Tensor:
        """Draw y for each row, from a member that is picked at random for it."""
        members, count = self.config.members, len(x)
        each = -(-count // members)
        order = torch.randperm(members * each, device=x.device)
        mean, log_variance = self.gaussians(x[order % count].unflatten(0, (members, each)))
        drawn = mean + (log_variance / 2).exp() * torch.randn_like(mean)
        return drawn.flatten(0, 1)[order.argsort()[:count]]
