"""A GRU over packed sequences: compiled on the CPU, and torch's own elsewhere."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence


class GRU(nn.GRU):
    """One layer that starts from a zero state."""

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__(inputs, hidden)

    def step(self, x: Tensor, hidden: Tensor) -> Tensor:
        """Advance hidden [R, H] by one input x [R, I]."""
        return torch.gru_cell(x, hidden, *self._weights())

    def unroll(self, x: Tensor, sizes: np.ndarray) -> Tensor:
        """Map x [R, I] to states [R, H]. Step t owns the next `sizes[t]` rows, longest first."""
        if x.device.type == "cpu" and x.dtype == torch.float32:
            return _CompiledUnroll.apply(x, sizes, *self._weights())
        return self.plain_unroll(x, sizes)

    def plain_unroll(self, x: Tensor, sizes: np.ndarray) -> Tensor:
        """`unroll` by torch: the GPU path, and the oracle of the compiled one."""
        return self(PackedSequence(x, torch.from_numpy(sizes)))[0].data

    def _weights(self) -> tuple[Any, ...]:
        return self.weight_ih_l0, self.weight_hh_l0, self.bias_ih_l0, self.bias_hh_l0


class _CompiledUnroll(torch.autograd.Function):
    """Large products go to torch, and the loop over time to `gru_kernels`."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        sizes: np.ndarray,
        w_input: Tensor,
        w_hidden: Tensor,
        b_input: Tensor,
        b_hidden: Tensor,
    ) -> Tensor:
        from marl.networks import gru_kernels  # a policy that only acts needs no compiler

        rows, width = len(x), w_hidden.shape[1]
        w_input, w_hidden = w_input.view(3, width, -1), w_hidden.view(3, width, width)
        bias = b_input.view(3, width).clone()
        bias[:2] += b_hidden.view(3, width)[:2]
        gates = x.new_empty(3, rows, width)
        for k in range(3):
            torch.addmm(bias[k], x, w_input[k].T, out=gates[k])
        hidden, before, echo = (x.new_empty(rows, width) for _ in range(3))
        gru_kernels.forward(
            gates.numpy(),
            w_hidden.detach().mT.contiguous().numpy(),
            b_hidden.detach()[2 * width :].repeat(int(sizes[0])).numpy(),
            sizes,
            hidden.numpy(),
            before.numpy(),
            echo.numpy(),
        )
        ctx.sizes = sizes
        ctx.save_for_backward(x, w_input, w_hidden, gates, before, echo)
        return hidden

    @staticmethod
    def backward(ctx: Any, d_hidden: Tensor) -> tuple[Tensor | None, ...]:
        from marl.networks import gru_kernels

        x, w_input, w_hidden, gates, before, echo = (t.detach() for t in ctx.saved_tensors)
        d_gates = x.new_empty(4, *before.shape)
        gru_kernels.backward(
            d_hidden.contiguous().numpy(),
            gates.numpy(),
            w_hidden.numpy(),
            ctx.sizes,
            before.numpy(),
            echo.numpy(),
            d_gates.numpy(),
        )
        d_x = d_gates[0] @ w_input[0]
        d_x.addmm_(d_gates[1], w_input[1]).addmm_(d_gates[2], w_input[2])
        d_bias = d_gates.sum(dim=1)
        return (
            d_x,
            None,
            torch.cat([d_gates[k].T @ x for k in (0, 1, 2)]),
            torch.cat([d_gates[k].T @ before for k in (0, 1, 3)]),
            d_bias[:3].flatten(),
            torch.cat([d_bias[0], d_bias[1], d_bias[3]]),
        )
