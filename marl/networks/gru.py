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
        from marl.networks.cpu import gru_kernels

        width, widest = w_hidden.shape[1], int(sizes[0])
        w_input, w_hidden = w_input.view(3, width, -1), w_hidden.view(3, width, width)
        bias = torch.cat([b_input, b_hidden[2 * width :]])
        bias[: 2 * width] += b_hidden[: 2 * width]
        kept = len(x) if any(ctx.needs_input_grad) else gru_kernels.BLOCK_ROWS + widest
        hidden, gates = x.new_empty(len(x), width), x.new_empty(4, kept, width)
        inputs = _arrays(x, w_input.mT, w_hidden.mT, bias.view(4, width).repeat(1, widest))
        gru_kernels.forward(*inputs, sizes, *_arrays(hidden, gates))
        ctx.sizes = sizes
        ctx.save_for_backward(x, w_input, w_hidden, hidden, gates)
        return hidden

    @staticmethod
    def backward(ctx: Any, d_hidden: Tensor) -> tuple[Tensor | None, ...]:
        from marl.networks.cpu import gru_kernels

        x, w_input, w_hidden, hidden, gates = ctx.saved_tensors
        width = hidden.shape[1]
        d_x, d_bias = x.new_empty(x.shape), x.new_zeros(4, int(ctx.sizes[0]) * width)
        d_weights = x.new_zeros(w_input.shape), x.new_zeros(w_hidden.shape)
        gru_kernels.backward(
            *_arrays(d_hidden, x, w_input, w_hidden),
            ctx.sizes,
            *_arrays(hidden, gates, d_x, *d_weights, d_bias),
        )
        reset, keep, new, echo = d_bias.view(4, -1, width).sum(dim=1)
        d_biases = torch.cat([reset, keep, new]), torch.cat([reset, keep, echo])
        return d_x, None, *(d_weight.flatten(0, 1) for d_weight in d_weights), *d_biases


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]
