"""A batch as the rectangles [B, T, N, ...] that any agent takes."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from marl.common.spec import EntityGroup
from marl.data.batch import Batch, to_tensor
from marl.networks.agents.base import AgentInputs
from marl.networks.agents.standard import Scale

MAX_PARTS = 4
ROWS_PER_PART = 600  # of padding, that a further call of the agent must save


class Sequences:
    """Episodes of like lengths go together, so that little time is spent on padding.

    A static batch is one rectangle already.
    """

    def __init__(self, batch: Batch, groups: tuple[EntityGroup, ...], scale: Scale) -> None:
        columns = (batch.obs, batch.previous_actions, batch.alive)
        self._places: Tensor | None = None
        if batch.padded_to:
            laid_out = [[batch.unpack(column) for column in columns]]
        else:
            frames, places = _rectangles(batch.lengths, batch.alive.shape[1])
            self._places = to_tensor(places, batch.obs.device)
            laid_out = [
                [c.index_select(0, rows.flatten()).unflatten(0, rows.shape) for c in columns]
                for rows in (to_tensor(each, batch.obs.device) for each in frames)
            ]
        self.parts = [AgentInputs(obs, last, alive, groups, scale) for obs, last, alive in laid_out]

    def pack(self, parts: Sequence[Tensor]) -> Tensor:
        """Bring a result [B, T, ...] for each of `parts` back to the batch's rows, [F, ...]."""
        rows = [part.flatten(0, 1) for part in parts]
        joined = torch.cat(rows) if len(rows) > 1 else rows[0]
        return joined if self._places is None else joined.index_select(0, self._places)


def _rectangles(lengths: np.ndarray, n_agents: int) -> tuple[list[np.ndarray], np.ndarray]:
    """Each rectangle's rows [B, T] of the batch, and where each row [F] lies in them all."""
    order, first = np.argsort(lengths, kind="stable"), np.cumsum(lengths + 1) - lengths - 1

    def cost(shares: list[np.ndarray]) -> int:
        return sum(len(s) * lengths[s[-1]] * n_agents + ROWS_PER_PART for s in shares)

    counts = range(1, min(MAX_PARTS, len(order)) + 1)
    frames, real = [], []
    for share in min((np.array_split(order, count) for count in counts), key=cost):
        time, ends = np.arange(lengths[share[-1]] + 1), lengths[share, None]
        frames.append(first[share, None] + np.minimum(time, ends))
        real.append((time <= ends).ravel())
    kept = np.flatnonzero(np.concatenate(real))
    return frames, kept[np.argsort(np.concatenate([rows.ravel() for rows in frames])[kept])]
