"""Padded batches of whole episodes: what collection returns and what algorithms learn from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
from torch import Tensor

from marl.common.spec import EnvSpec

Array = Any
"""A NumPy array, or a tensor where the episodes were played on a device."""

FRAME_FIELDS = ("obs", "state", "avail", "alive", "achieved", "snapshot")
STEP_FIELDS = ("actions", "reward", "valid", "terminated", "truncated", "agent_rewards")


@dataclass
class Episodes:
    """B episodes padded to the longest, T steps. Nothing may depend on the padding's content.

    Frame t is what the agents saw before action t, so an episode of L steps has L + 1 frames.
    Fields mean what they do in `Step`. Frames and actions stay where they were played, and the
    outcomes, which are small and which the host reports, are always NumPy arrays.

    A callback gets NumPy arrays: `obs`, `state`, `avail` and `alive` [B, T + 1, ...], `actions`,
    `reward` and `valid` [B, T, ...], and `won` [B].
    """

    obs: Array  # [B, T + 1, N, O]
    state: Array  # [B, T + 1, S]
    avail: Array  # [B, T + 1, N, A]
    alive: Array  # [B, T + 1, N]
    actions: Array  # [B, T, N, ...]
    reward: np.ndarray  # [B, T]
    valid: np.ndarray  # [B, T], false on padding
    terminated: np.ndarray  # [B, T], true at most at the last valid step
    truncated: np.ndarray  # [B, T], likewise
    won: np.ndarray | None = None  # [B]
    agent_rewards: np.ndarray | None = None  # [B, T, N]
    achieved: np.ndarray | None = None  # [B, T + 1, G]
    goal: np.ndarray | None = None  # [B, G]
    snapshot: Array | None = None  # [B, T + 1, K]
    stats: dict[str, np.ndarray] = field(default_factory=dict)  # each [B]

    def __len__(self) -> int:
        return len(self.valid)

    @property
    def lengths(self) -> np.ndarray:
        """Steps in each episode, [B]."""
        return self.valid.sum(axis=1)

    @property
    def valid_frames(self) -> np.ndarray:
        """bool [B, T + 1], false on padding."""
        return np.arange(self.valid.shape[1] + 1) <= self.lengths[:, None]

    def scores(self, spec: EnvSpec) -> np.ndarray:
        """The undiscounted return that the task reports for each episode, float64 [B]."""
        if spec.score == "best_agent":
            assert self.agent_rewards is not None
            own = np.where(self.valid[..., None], self.agent_rewards, 0)
            return own.cumsum(axis=1, dtype=np.float64)[:, -1].max(axis=1)
        # A running sum, unlike a pairwise one, does not depend on the amount of padding.
        return np.where(self.valid, self.reward, 0).cumsum(axis=1, dtype=np.float64)[:, -1]

    def select(self, rows: np.ndarray | slice) -> "Episodes":
        """Return the episodes that `rows` indexes."""
        arrays = {name: array[rows] for name, array in self._arrays().items()}
        return Episodes(**arrays, stats={name: stat[rows] for name, stat in self.stats.items()})

    def beginnings(self) -> "Episodes":
        """Return every episode's first step alone."""
        ends = dict.fromkeys(FRAME_FIELDS, 2) | dict.fromkeys(STEP_FIELDS, 1)
        arrays = self._arrays()
        cut: dict[str, Any] = {k: arrays[k][:, :end] for k, end in ends.items() if k in arrays}
        return replace(self, **cut)

    def without_frames(self) -> "Episodes":
        """Return what is enough to score the episodes."""
        arrays = self._arrays()
        cut: dict[str, Any] = {k: arrays[k][:, :0] for k in FRAME_FIELDS if k in arrays}
        return replace(self, **cut)

    def on_host(self) -> "Episodes":
        """Return the episodes with NumPy arrays throughout."""
        arrays: dict[str, Any] = {name: on_host(array) for name, array in self._arrays().items()}
        return replace(self, **arrays)

    @staticmethod
    def concatenate(parts: Sequence["Episodes"]) -> "Episodes":
        """Join batches, padding them to the longest."""
        if len(parts) == 1:
            return parts[0]
        joined: dict[str, Any] = {}
        for name in parts[0]._arrays():
            arrays = [getattr(part, name) for part in parts]
            timed = name in FRAME_FIELDS + STEP_FIELDS
            joined[name] = _join_padded(arrays) if timed else np.concatenate(arrays)
        stats = {name: np.concatenate([p.stats[name] for p in parts]) for name in parts[0].stats}
        return Episodes(**joined, stats=stats)

    def _arrays(self) -> dict[str, Array]:
        values = {entry.name: getattr(self, entry.name) for entry in fields(self)}
        return {
            name: value for name, value in values.items() if isinstance(value, np.ndarray | Tensor)
        }


def on_host(array: Array) -> np.ndarray:
    return array.cpu().numpy() if isinstance(array, Tensor) else array


def _join_padded(arrays: Sequence[Array]) -> Array:
    rows, longest = sum(len(array) for array in arrays), max(array.shape[1] for array in arrays)
    model = arrays[0]
    shape = (rows, longest, *model.shape[2:])
    joined = model.new_zeros(shape) if isinstance(model, Tensor) else np.zeros(shape, model.dtype)
    row = 0
    for array in arrays:
        joined[row : row + len(array), : array.shape[1]] = array
        row += len(array)
    return joined
