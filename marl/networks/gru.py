"""The agents' GRU (Cho et al., 2014): compiled on the CPU, and torch's own elsewhere."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from marl.networks.cpu import functions


class GRU(nn.GRU):
    """One layer, called as `gru(x, memory)`."""

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__(inputs, hidden)

    def forward(self, x: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        """Map x [B, T, N, I] and memory [B, N, H] to the states [B, T, N, H] and the last one."""
        steps, agents = x.shape[1:3]
        if steps == 1:
            state = self.step(x.flatten(0, 2), memory.flatten(0, 1)).unflatten(0, (-1, agents))
            return state[:, None], state
        by_time = x.transpose(0, 1).flatten(1, 2)
        if functions.is_compilable(x) and not memory.requires_grad and not memory.any():
            states = self.unroll(by_time.flatten(0, 1), np.full(steps, by_time.shape[1]))
        else:
            states = super().forward(by_time, memory.flatten(0, 1)[None].contiguous())[0]
        states = states.reshape(steps, len(x), agents, -1).transpose(0, 1)
        return states, states[:, -1]

    def step(self, x: Tensor, hidden: Tensor) -> Tensor:
        """Advance hidden [R, H] by one input x [R, I]."""
        return torch.gru_cell(x, hidden, *self._weights())

    def unroll(self, x: Tensor, sizes: np.ndarray) -> Tensor:
        """Map x [R, I] to states [R, H], from zeros.

        Step t owns the next `sizes[t]` rows, with the longest sequence first.
        """
        if functions.is_compilable(x):
            plain = partial(_packed_gru, sizes, True)
            return functions.GRUUnroll.apply(plain, sizes, x, *self._weights())
        return self.plain_unroll(x, sizes)

    def plain_unroll(self, x: Tensor, sizes: np.ndarray) -> Tensor:
        """`unroll` by torch: the GPU path, and the oracle of the compiled one."""
        return _packed_gru(sizes, self.training, x, *self._weights())

    def _weights(self) -> tuple[Any, ...]:
        return self.weight_ih_l0, self.weight_hh_l0, self.bias_ih_l0, self.bias_hh_l0


def _packed_gru(sizes: np.ndarray, training: bool, x: Tensor, *weights: Tensor) -> Tensor:
    start = x.new_zeros(1, int(sizes[0]), weights[1].shape[1])
    return torch.gru(x, torch.from_numpy(sizes), start, weights, True, 1, 0.0, training, False)[0]
