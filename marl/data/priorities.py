"""Prioritised replay (Schaul et al., 2016) of whole episodes, as PyMARL2 has it.

Each episode's losses are weighted by P^-beta. Unlike PyMARL2, a loss is divided by the batch's
total weight, so it keeps its size.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from marl.data.batch import Batch
from marl.data.replay import Replay

FLOOR = 1e-4  # of the highest priority, so that an episode without error can still be drawn


class Priorities:
    """One priority for each episode of `replay`, whose saved parts never change."""

    def __init__(self, replay: Replay, exponent: float) -> None:
        self.replay, self.exponent = replay, exponent
        self._values = np.zeros(0)  # infinite until an episode's error has been measured
        self._added = 0
        self._drawn = np.zeros(0, np.int64)

    def probabilities(self) -> np.ndarray:
        """P = p^exponent / sum(p^exponent), from the oldest episode to the latest.

        One that has not been replayed yet counts as the highest that has.
        """
        unseen = np.full(self.replay.added - self._added, np.inf)
        self._values = np.concatenate([self._values, unseen])[-len(self.replay) :]
        self._added = self.replay.added
        seen = np.isfinite(self._values)
        highest = self._values[seen].max(initial=0.0) or 1.0
        powers = np.where(seen, self._values / highest, 1.0).clip(min=FLOOR) ** self.exponent
        return powers / powers.sum()

    def sample(
        self, rng: np.random.Generator, count: int, beta: float, static: bool = False
    ) -> Batch:
        """Draw once from each of `count` equal slices of P, with weights (P / min P)^-beta."""
        chances = self.probabilities()
        points = (np.arange(count) + rng.random(count)) / count
        self._drawn = np.searchsorted(chances.cumsum()[:-1], points, side="right")
        weights = (chances[self._drawn] / chances.min()) ** -beta
        return self.replay.episodes(self._drawn, static, weights)

    def renew(self, errors: np.ndarray, lengths: np.ndarray) -> None:
        """Set p = sum |error| / sqrt(length) for the latest sample, given those sums [B]."""
        if len(self._drawn):  # only once, since later updates may be on imagined steps
            self._values[self._drawn] = errors / np.sqrt(lengths)
        self._drawn = self._drawn[:0]

    def state_dict(self) -> dict[str, Any]:
        return {"values": self._values, "added": self._added}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._values, self._added = state["values"].copy(), state["added"]
