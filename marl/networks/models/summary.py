"""What is known of each feature from all the values that it has taken."""

import torch
from torch import Tensor, nn

ROUNDING = 1e-6
"""A smaller size counts as zero, relative to the feature's largest."""


class Summary(nn.Module):
    """Running moments and range of features [R, size], and any grid that they keep to."""

    count: Tensor
    mean: Tensor
    variance: Tensor
    low: Tensor
    high: Tensor
    unit: Tensor
    on_grid: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("count", torch.zeros((), dtype=torch.float64))
        first = {"mean": 0.0, "variance": 0.0, "low": torch.inf, "high": -torch.inf}
        for name, value in (first | {"unit": torch.inf, "on_grid": True}).items():
            self.register_buffer(name, torch.full((size,), value))

    def add(self, values: Tensor) -> None:
        self.count += len(values)
        share = (len(values) / self.count).float()
        variance, mean = torch.var_mean(values, dim=0, correction=0)
        self.variance.lerp_(variance + (1 - share) * (mean - self.mean).square(), share)
        self.mean.lerp_(mean, share)
        self.low = self.low.minimum(values.amin(dim=0))
        self.high = self.high.maximum(values.amax(dim=0))

        # The earlier unit stands for all earlier values.
        sizes = torch.cat([values.abs(), self.unit.nan_to_num(posinf=0.0)[None]])
        is_zero = sizes <= ROUNDING * self.high.maximum(-self.low)
        self.unit = sizes.masked_fill(is_zero, torch.inf).amin(dim=0)
        multiples = sizes / self.unit
        self.on_grid &= ((multiples - multiples.round()).abs() < 1e-3).all(dim=0)

    @property
    def varies(self) -> Tensor:
        return self.high > self.low

    def standardised(self, values: Tensor) -> Tensor:
        return self.scaled(values - self.mean)

    def scaled(self, differences: Tensor) -> Tensor:
        """In deviations. Those of a feature that has never varied become 0."""
        return differences * (self.variance.rsqrt().nan_to_num(posinf=0.0) * self.varies)

    def restored(self, standardised: Tensor) -> Tensor:
        """The inverse of `standardised`, moved into the range and onto the grid."""
        values = self.mean + standardised * self.variance.sqrt()
        snapped = (values / self.unit).round() * self.unit
        return self.clipped(snapped.where(self.on_grid & self.unit.isfinite(), values))

    def clipped(self, values: Tensor) -> Tensor:
        return values.clamp(self.low, self.high)
