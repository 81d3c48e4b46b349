"""Bringing features of any size near zero, with figures that are stored with the weights.

A feature that, in the first rollout,

- has a deviation above 1 is divided by it;
- spans less than 0.05 is magnified to span 1, and squeezed to stay within +-10;
- has outliers, beyond 100 times the span of its middle 96%, is measured without them, and squeezed
  likewise.
"""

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
BULK, FAR = 0.96, 100.0
"""An outlier lies `FAR` times the span of the middle `BULK` of a feature's values outside it."""
UNLIMITED = float(np.finfo(np.float32).max)


class Standardiser(nn.Module):
    """Centres each feature and brings it to a size near 1, by the first rollout.

    Large features shrink to a deviation of 1, and tiny ones grow. One that barely moves under
    random play may move a lot later, so what was magnified is squeezed far from the centre.
    Outliers do not count, and their features are squeezed too. Fitting only once keeps the meaning
    of what has been learnt from drifting. The rows of a group of entities share their figures.
    """

    mean: Tensor
    deviation: Tensor
    limit: Tensor
    fitted: Tensor

    def __init__(
        self, field: Literal["obs", "state"], size: int, groups: tuple[EntityGroup, ...] = ()
    ) -> None:
        super().__init__()
        self.field, self.groups = field, groups
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("deviation", torch.ones(size))
        self.register_buffer("limit", torch.full((size,), UNLIMITED))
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
        rows, had_outliers = _without_outliers(rows, present[0, 0].size)
        largest = np.abs(rows).max()
        figures = _figures(rows, largest)
        for group in self.groups:
            if group.count > 1 and group.width:
                pooled = _figures(
                    rows[:, group.start : group.end].reshape(-1, group.width), largest
                )
                figures[:, group.start : group.end] = np.tile(pooled, group.count)
                wild = had_outliers[group.start : group.end].reshape(group.count, -1)
                wild |= wild.any(axis=0)
        self.mean.copy_(torch.from_numpy(figures[0]))
        self.deviation.copy_(torch.from_numpy(figures[1]))
        squeezed = had_outliers | (figures[1] < 1)
        self.limit.copy_(torch.from_numpy(np.where(squeezed, KNEE, UNLIMITED)))
        self.fitted.fill_(1)

    def forward(self, features: Tensor) -> Tensor:
        """Map [..., size] to the same shape."""
        scaled = (features - self.mean) / self.deviation
        if is_compilable(features) and self.limit.numpy().min() > KNEE:
            return scaled
        inner = scaled.minimum(self.limit).maximum(-self.limit)
        return inner + KNEE * nn.functional.softsign((scaled - inner) / KNEE)


def _without_outliers(rows: np.ndarray, per_frame: int) -> tuple[np.ndarray, np.ndarray]:
    """Move outliers in rows [R, size] to the edge of the bulk, and say which features had any.

    A feature whose bulk is constant, such as a rare flag, has none.
    """
    tail = min(max(per_frame, int(len(rows) * (1 - BULK) / 2)), len(rows) // 4)
    low, high = np.sort(rows, axis=0)[[tail, -1 - tail]]
    inside = rows.clip(low, high)
    far = (np.abs(rows - inside) > FAR * (high - low)) & _has_moved(high - low, high)
    return np.where(far, inside, rows), far.any(axis=0)


def _has_moved(span: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Whether a span is more than rounding."""
    return span > np.maximum(1e-5 * np.abs(centre), 1e-30)


def _figures(rows: np.ndarray, largest: float) -> np.ndarray:
    """Each feature's centre and divisor, [2, size]. `largest` is the size of the largest entry."""
    mean, span = rows.mean(axis=0), np.ptp(rows, axis=0)
    divisor = rows.std(axis=0).clip(min=1)
    moved = _has_moved(span, mean)
    divisor = np.where(moved & (span < TINY), span, divisor)
    # Where every feature is tiny, those that have yet to move will be too.
    return np.stack([mean, np.where(~moved & (1e-30 < largest < TINY), largest, divisor)])
