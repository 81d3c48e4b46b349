"""A conditional GAN (Mirza and Osindero, 2014) as a model of the next step."""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from marl.networks.critics import StackedMLP
from marl.networks.models.config import GANConfig
from marl.rl.optimiser import Optimiser

SPREAD_TAU = 0.05


class GAN(nn.Module):
    """Generates y [R, Y] given x [R, X], both standardised, as mean(x) + spread * G(x, z).

    The mean is fitted by least squares, and the game is played on the remainder, scaled to a size
    of 1. A discriminator of y itself would hardly see errors that are small beside y's range.
    """

    spread: Tensor

    def __init__(self, config: GANConfig, inputs: int, outputs: int) -> None:
        super().__init__()
        self.config, hidden = config, [config.hidden] * config.layers
        self.mean = StackedMLP(1, [inputs, *hidden, outputs], layer_norm=False)
        self.generator = StackedMLP(1, [inputs + outputs, *hidden, outputs], layer_norm=False)
        self.discriminator = StackedMLP(1, [inputs + outputs, *hidden, 1], layer_norm=False)
        self.register_buffer("spread", torch.ones(outputs))

    def optimisers(self) -> dict[str, Optimiser]:
        """The two players have no momentum, with which they would circle each other."""
        return {
            "mean": Optimiser(self.mean),
            "generator": Optimiser(self.generator, "rmsprop"),
            "discriminator": Optimiser(self.discriminator, "rmsprop"),
        }

    def losses(self, x: Tensor, y: Tensor) -> dict[str, Tensor]:
        """The loss of each optimiser, on a draw of the rows. It also moves `spread`.

        The generator's is the non-saturating one, -log D(G(z)) (Goodfellow et al., 2014).
        """
        rows = torch.randint(len(x), (1, self.config.batch_size), device=x.device)
        x = x[rows]
        remainder = y[rows] - self.mean(x)
        squares = remainder.square().mean(dim=(0, 1))
        self.spread.lerp_((squares.detach() + 1e-12).sqrt(), SPREAD_TAU)
        real, fake = (
            self.discriminator(torch.cat([x, each], dim=-1))
            for each in (remainder.detach() / self.spread, self._generated(x))
        )
        return {
            "mean": squares.mean(),
            "generator": softplus(-fake).mean(),
            "discriminator": (softplus(-real) + softplus(fake)).mean(),
        }

    def sample(self, x: Tensor) -> Tensor:
        """Draw y for each row."""
        return (self.mean(x[None]) + self.spread * self._generated(x[None]))[0]

    def _generated(self, x: Tensor) -> Tensor:
        """G starts as the noise itself. From a narrower start, it collapses onto one outcome."""
        noise = torch.randn(*x.shape[:-1], len(self.spread), device=x.device)
        return noise + self.generator(torch.cat([x, noise], dim=-1))
