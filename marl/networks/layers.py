"""Layers with a tuned CPU path for training. Each one's torch form is its test oracle."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from marl.common.spec import TargetLayout

COMPILED_FROM_ROWS = 256
BLAS_FROM_PRODUCTS = 2**21


def is_compilable(x: Tensor) -> bool:
    """Whether a kernel can take x. While exporting, x is a subclass that holds no data."""
    return type(x) is Tensor and x.is_cpu and x.dtype == torch.float32


def runs_compiled(x: Tensor) -> bool:
    """Whether x [R, H] is large enough to repay calling a kernel."""
    return is_compilable(x) and x.ndim == 2 and len(x) >= COMPILED_FROM_ROWS


class Linear(nn.Linear):
    """Large products on one thread go to NumPy's BLAS, which on AMD is much faster than torch's."""

    def forward(self, input: Tensor) -> Tensor:
        large = runs_compiled(input) and input.numel() * self.out_features >= BLAS_FROM_PRODUCTS
        if large and self.bias is not None and torch.get_num_threads() == 1:
            return _BlasLinear.apply(input, self.weight, self.bias)
        return super().forward(input)


class _BlasLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _product(x, weight.T.contiguous()).add_(bias)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        d_out = d_out.contiguous()
        d_x = _product(d_out, weight) if ctx.needs_input_grad[0] else None
        return d_x, _product(d_out.T, x), d_out.sum(dim=0)


@np.errstate(all="ignore")  # the runner reports NaN, with its step
def _product(left: Tensor, right: Tensor) -> Tensor:
    out = left.new_empty(left.shape[0], right.shape[1])
    np.matmul(left.detach().numpy(), right.detach().numpy(), out=out.numpy())
    return out


class NormReLU(nn.LayerNorm):
    """Layer norm, then ReLU."""

    def forward(self, input: Tensor) -> Tensor:
        if runs_compiled(input):
            return _CompiledNormReLU.apply(input, self.weight, self.bias)
        return super().forward(input).relu()


class _CompiledNormReLU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
        from marl.networks.cpu import layer_kernels

        normed = x.clone(memory_format=torch.contiguous_format)
        out, scales = torch.empty_like(normed), x.new_empty(len(x))
        layer_kernels.norm_relu(*(t.detach().numpy() for t in (normed, gain, bias, out, scales)))
        ctx.save_for_backward(out, normed, scales, gain)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, ...]:
        from marl.networks.cpu import layer_kernels

        out, *_, gain = ctx.saved_tensors
        results = (torch.empty_like(out), torch.zeros_like(gain), torch.zeros_like(gain))
        tensors = (d_out.contiguous(), *ctx.saved_tensors, *results)
        layer_kernels.norm_relu_backward(*(t.detach().numpy() for t in tensors))
        return results


def add_target_scores(
    outputs: Tensor, wanted: Tensor, inputs: Tensor, layout: TargetLayout
) -> Tensor:
    """Rate each target's row of inputs [R, I] by `wanted` [R, W], and add that to its action."""
    if runs_compiled(inputs) and not inputs.requires_grad:
        return _CompiledScores.apply(outputs, wanted, inputs.contiguous(), layout)
    start, count, width, first = layout.start, layout.count, layout.width, layout.first_action
    rows = inputs[:, start : start + count * width].reshape(-1, count, width)
    scores = (rows * wanted[:, None]).sum(dim=-1)
    return outputs + nn.functional.pad(scores, (first, outputs.shape[1] - first - count))


class _CompiledScores(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, outputs: Tensor, wanted: Tensor, inputs: Tensor, layout: TargetLayout
    ) -> Tensor:
        from marl.networks.cpu import layer_kernels

        total = outputs.clone()
        ctx.inputs, ctx.width = inputs.numpy(), layout.width
        ctx.places = (layout.start, layout.count, layout.first_action)
        layer_kernels.add_target_scores(
            total.numpy(), wanted.detach().numpy(), ctx.inputs, *ctx.places
        )
        return total

    @staticmethod
    def backward(ctx: Any, d_total: Tensor) -> tuple[Tensor | None, ...]:
        from marl.networks.cpu import layer_kernels

        d_wanted = d_total.new_zeros(len(d_total), ctx.width)
        layer_kernels.target_scores_backward(
            d_total.contiguous().numpy(), d_wanted.numpy(), ctx.inputs, *ctx.places
        )
        return d_total, d_wanted, None, None
