"""Bringing features of any size near zero, with figures that are stored with the weights."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from marl.common.spec import EntityGroup
from marl.data.episodes import Episodes, on_host
from marl.networks.cpu.functions import is_compilable

TINY = 0.05
"""A feature that spans less than this is magnified, to span 1."""
KNEE = 5.0
"""Beyond this, a magnified feature is squeezed, to at most twice as much."""


class Standardiser(nn.Module):
    """Centres each feature and brings it to a size near 1, by the first rollout.

    Large features shrink to a deviation of 1, and tiny ones grow. One that barely moves under
    random play may move a lot later, so what was magnified is squeezed far from the centre.
    Fitting only once keeps the meaning of what has been learnt from drifting. The rows of a group
    of entities share their figures.
    """

    mean: Tensor
    deviation: Tensor
    fitted: Tensor

    def __init__(
        self, field: Literal["obs", "state"], size: int, groups: tuple[EntityGroup, ...] = ()
    ) -> None:
        super().__init__()
        self.field, self.groups = field, groups
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("deviation", torch.ones(size))
        self.register_buffer("fitted", torch.zeros(()))

    def fit_once(self, episodes: Episodes) -> None:
        if self.fitted:
            return
        present = episodes.valid_frames
        if self.field == "obs":
            present = present[..., None] & on_host(episodes.alive)
        rows = on_host(getattr(episodes, self.field))[present].astype(np.float64)
        if not len(rows):
            return
        largest = np.abs(rows).max()
        figures = _figures(rows, largest)
        for group in self.groups:
            if group.count > 1 and group.width:
                pooled = _figures(
                    rows[:, group.start : group.end].reshape(-1, group.width), largest
                )
                figures[:, group.start : group.end] = np.tile(pooled, group.count)
        self.mean.copy_(torch.from_numpy(figures[0]))
        self.deviation.copy_(torch.from_numpy(figures[1]))
        self.fitted.fill_(1)

    def forward(self, features: Tensor) -> Tensor:
        """Map [..., size] to the same shape."""
        scaled = (features - self.mean) / self.deviation
        if is_compilable(features) and self.deviation.numpy().min() >= 1:
            return scaled
        limit = torch.where(self.deviation < 1, KNEE, torch.finfo(scaled.dtype).max)
        inner = scaled.minimum(limit).maximum(-limit)
        return inner + KNEE * nn.functional.softsign((scaled - inner) / KNEE)


def _figures(rows: np.ndarray, largest: float) -> np.ndarray:
    """Each feature's centre and divisor, [2, size]. `largest` is the size of the largest entry."""
    mean, span = rows.mean(axis=0), np.ptp(rows, axis=0)
    divisor = rows.std(axis=0).clip(min=1)
    moved = span > np.maximum(1e-5 * np.abs(mean), 1e-30)  # by more than rounding
    divisor = np.where(moved & (span < TINY), span, divisor)
    # Where every feature is tiny, those that have yet to move will be too.
    return np.stack([mean, np.where(~moved & (1e-30 < largest < TINY), largest, divisor)])
