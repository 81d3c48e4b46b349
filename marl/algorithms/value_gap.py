"""Learned values beside earned returns, for the learners that keep values."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from marl.algorithms.off_policy import OffPolicy
from marl.data.batch import Batch
from marl.data.episodes import Episodes

EPISODES_AT_ONCE = 32


class ValueLearner(OffPolicy):
    @abstractmethod
    def greedy_values(self, batch: Batch, rows: Tensor) -> Tensor:
        """The value [R, K] of greedy play from these rows, in the task's units. K is 1 or N."""

    def diagnose(self, episodes: Episodes) -> dict[str, float]:
        """The value at the first state, beside the discounted return then earned."""
        estimate = self._values(episodes.beginnings(), "first").mean()
        earned = self.bootstrapped_returns(self.with_endings(episodes))[:, 0].mean()
        return {"value_estimate": float(estimate), "value_earned": float(earned)}

    def bootstrapped_returns(self, episodes: Episodes) -> np.ndarray:
        """`returns_to_go`, with the value of the last frame added where time ran out."""
        cut = np.flatnonzero((episodes.truncated & episodes.valid).any(axis=1))
        if not len(cut):
            return self.returns_to_go(episodes)
        shares = np.split(cut, range(EPISODES_AT_ONCE, len(cut), EPISODES_AT_ONCE))
        values = np.concatenate([self._values(episodes.select(rows), "last") for rows in shares])
        beyond = np.zeros((len(episodes), values.shape[1]))
        beyond[cut] = values
        if not self.own_rewards:
            beyond = beyond.mean(axis=1, keepdims=True)
        return self.returns_to_go(episodes, beyond)

    @torch.no_grad()
    def _values(self, episodes: Episodes, end: str) -> np.ndarray:
        batch = Batch.from_episodes(episodes, replace(self.task, codec=None), self.device)
        self.online.eval()
        try:
            return self.greedy_values(batch, getattr(batch, end)).cpu().numpy()
        finally:
            self.online.train()
