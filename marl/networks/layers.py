"""Layers with a tuned CPU path for training. Each one's torch form is its test oracle."""

from functools import partial

import torch
from torch import Tensor, nn

from marl.common.spec import TargetLayout
from marl.networks.cpu import functions

COMPILED_FROM_ROWS = 256
BLAS_FROM_PRODUCTS = 2**21


def runs_compiled(x: Tensor) -> bool:
    """Whether x [R, H] is large enough to repay calling a kernel."""
    return functions.is_compilable(x) and x.ndim == 2 and len(x) >= COMPILED_FROM_ROWS


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Large products on one thread go to NumPy's BLAS, which on AMD is much faster than torch's."""
    large = runs_compiled(x) and x.numel() * len(weight) >= BLAS_FROM_PRODUCTS
    if large and bias is not None and torch.get_num_threads() == 1:
        return functions.BlasLinear.apply(x, weight, bias)
    return nn.functional.linear(x, weight, bias)


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        if input.dtype == torch.bfloat16:  # from `NatureEncoder`; what follows needs 32 bits
            return nn.functional.linear(input, self.weight.bfloat16(), self.bias.bfloat16()).float()
        return linear(input, self.weight, self.bias)


class NormReLU(nn.LayerNorm):
    """Layer norm, then ReLU."""

    def forward(self, input: Tensor) -> Tensor:
        if runs_compiled(input):
            return functions.NormReLU.apply(_norm_relu, input, self.weight, self.bias)
        return _norm_relu(input, self.weight, self.bias)


def _norm_relu(x: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
    return nn.functional.layer_norm(x, gain.shape, gain, bias).relu()


def add_target_scores(
    outputs: Tensor, wanted: Tensor, inputs: Tensor, layout: TargetLayout
) -> Tensor:
    """Rate each target's row of inputs [R, I] by `wanted` [R, W], and add that to its action."""
    plain = partial(_add_target_scores, layout)
    if runs_compiled(inputs) and not inputs.requires_grad:
        return functions.TargetScores.apply(plain, outputs, wanted, inputs, layout)
    return plain(outputs, wanted, inputs)


def _add_target_scores(
    layout: TargetLayout, outputs: Tensor, wanted: Tensor, inputs: Tensor
) -> Tensor:
    start, count, width, first = layout.start, layout.count, layout.width, layout.first_action
    rows = inputs[:, start : start + count * width].reshape(-1, count, width)
    scores = (rows * wanted[:, None]).sum(dim=-1)
    return outputs + nn.functional.pad(scores, (first, outputs.shape[1] - first - count))
