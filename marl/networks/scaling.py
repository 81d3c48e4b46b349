"""Bringing features of any size near zero, with figures that are stored with the weights."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from marl.data.episodes import Episodes


class Standardiser(nn.Module):
    """Centres each feature and shrinks it to a deviation of at most 1, by the first rollout.

    It never magnifies: a feature that barely moves under random play may move a lot later.
    Fitting only once keeps the meaning of what has been learnt from drifting.
    """

    mean: Tensor
    deviation: Tensor
    fitted: Tensor

    def __init__(self, field: Literal["obs", "state"], size: int) -> None:
        super().__init__()
        self.field = field
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("deviation", torch.ones(size))
        self.register_buffer("fitted", torch.zeros(()))

    def fit_once(self, episodes: Episodes) -> None:
        if self.fitted:
            return
        present = episodes.valid_frames
        if self.field == "obs":
            present = present[..., None] & episodes.alive
        rows = getattr(episodes, self.field)[present].astype(np.float64)
        if len(rows):
            self.mean.copy_(torch.from_numpy(rows.mean(axis=0)))
            self.deviation.copy_(torch.from_numpy(rows.std(axis=0).clip(min=1)))
            self.fitted.fill_(1)

    def forward(self, features: Tensor) -> Tensor:
        """Map [..., size] to the same shape."""
        return (features - self.mean) / self.deviation
