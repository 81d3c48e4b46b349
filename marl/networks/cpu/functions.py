"""The compiled layers as autograd functions. Kernels are imported late: acting needs no compiler.

Their backward passes cannot be differentiated in turn. Under `create_graph`, each therefore
recomputes its torch form, which is the argument `plain`, and differentiates that.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from marl.common.spec import TargetLayout

Plain = Callable[..., Tensor]
Gradients = tuple[Tensor | None, ...]


def is_compilable(x: Tensor) -> bool:
    """Whether a kernel can take x. While exporting, x is a subclass that holds no data."""
    return type(x) is Tensor and x.is_cpu and x.dtype == torch.float32


def _through_torch(plain: Plain, inputs: tuple[Tensor, ...], d_out: Tensor) -> Gradients:
    # Aliases, or an input that was computed from another would count twice.
    aliases = [tensor.view_as(tensor) for tensor in inputs]
    wanted = [alias for alias in aliases if alias.requires_grad]
    found = iter(torch.autograd.grad(plain(*aliases), wanted, d_out, create_graph=True))
    return tuple(next(found) if alias.requires_grad else None for alias in aliases)


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


class BlasLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _product(x, weight.T.contiguous()).add_(bias)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> Gradients:
        x, weight = ctx.saved_tensors
        d_out, product = d_out.contiguous(), torch.mm if torch.is_grad_enabled() else _product
        d_x = product(d_out, weight) if ctx.needs_input_grad[0] else None
        return d_x, product(d_out.T, x), d_out.sum(dim=0)


@np.errstate(all="ignore")  # the runner reports NaN, with its step
def _product(left: Tensor, right: Tensor) -> Tensor:
    out = left.new_empty(left.shape[0], right.shape[1])
    np.matmul(left.detach().numpy(), right.detach().numpy(), out=out.numpy())
    return out


class NormReLU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, plain: Plain, x: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
        from marl.networks.cpu import layer_kernels

        normed = x.clone(memory_format=torch.contiguous_format)
        out, scales = torch.empty_like(normed), x.new_empty(len(x))
        layer_kernels.norm_relu(*_arrays(normed, gain, bias, out, scales))
        ctx.plain = plain
        ctx.save_for_backward(x, gain, bias, out, normed, scales)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> Gradients:
        from marl.networks.cpu import layer_kernels

        x, gain, bias, out, normed, scales = ctx.saved_tensors
        if torch.is_grad_enabled():
            return None, *_through_torch(ctx.plain, (x, gain, bias), d_out)
        results = (torch.empty_like(out), torch.zeros_like(gain), torch.zeros_like(gain))
        layer_kernels.norm_relu_backward(*_arrays(d_out, out, normed, scales, gain, *results))
        return None, *results


class TargetScores(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        plain: Plain,
        outputs: Tensor,
        wanted: Tensor,
        inputs: Tensor,
        layout: TargetLayout,
    ) -> Tensor:
        from marl.networks.cpu import layer_kernels

        total = outputs.clone(memory_format=torch.contiguous_format)
        ctx.plain, ctx.places = plain, (layout.start, layout.count, layout.first_action)
        ctx.save_for_backward(outputs, wanted, inputs)
        layer_kernels.add_target_scores(*_arrays(total, wanted, inputs), *ctx.places)
        return total

    @staticmethod
    def backward(ctx: Any, d_total: Tensor) -> Gradients:
        from marl.networks.cpu import layer_kernels

        _, wanted, inputs = ctx.saved_tensors
        if torch.is_grad_enabled():
            return None, *_through_torch(ctx.plain, ctx.saved_tensors, d_total), None
        d_wanted = d_total.new_zeros(wanted.shape)
        layer_kernels.target_scores_backward(*_arrays(d_total, d_wanted, inputs), *ctx.places)
        return None, d_total, d_wanted, None, None


class GRUUnroll(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, plain: Plain, sizes: np.ndarray, x: Tensor, *weights: Tensor) -> Tensor:
        from marl.networks.cpu import gru_kernels

        w_input, w_hidden, b_input, b_hidden = weights
        width, widest = w_hidden.shape[1], int(sizes[0])
        w_input, w_hidden = w_input.view(3, width, -1), w_hidden.view(3, width, width)
        bias = torch.cat([b_input, b_hidden[2 * width :]])
        bias[: 2 * width] += b_hidden[: 2 * width]
        kept = len(x) if any(ctx.needs_input_grad) else gru_kernels.BLOCK_ROWS + widest
        hidden, gates = x.new_empty(len(x), width), x.new_empty(4, kept, width)
        inputs = _arrays(x, w_input.mT, w_hidden.mT, bias.view(4, width).repeat(1, widest))
        gru_kernels.forward(*inputs, sizes, *_arrays(hidden, gates))
        ctx.plain, ctx.sizes = plain, sizes
        ctx.save_for_backward(x, *weights, hidden, gates)
        return hidden

    @staticmethod
    def backward(ctx: Any, d_hidden: Tensor) -> Gradients:
        from marl.networks.cpu import gru_kernels

        x, *weights, hidden, gates = ctx.saved_tensors
        if torch.is_grad_enabled():
            return None, None, *_through_torch(ctx.plain, (x, *weights), d_hidden)
        width = hidden.shape[1]
        w_input, w_hidden = (weight.view(3, width, -1) for weight in weights[:2])
        d_x, d_bias = x.new_empty(x.shape), x.new_zeros(4, int(ctx.sizes[0]) * width)
        d_weights = x.new_zeros(w_input.shape), x.new_zeros(w_hidden.shape)
        gru_kernels.backward(
            *_arrays(d_hidden, x, w_input, w_hidden),
            ctx.sizes,
            *_arrays(hidden, gates, d_x, *d_weights, d_bias),
        )
        reset, update, candidate, hidden_term = d_bias.view(4, -1, width).sum(dim=1)
        d_biases = torch.cat([reset, update, candidate]), torch.cat([reset, update, hidden_term])
        return None, None, d_x, *(d_weight.flatten(0, 1) for d_weight in d_weights), *d_biases


def sort_units(obs: Tensor, previous: Tensor, layout: TargetLayout) -> tuple[Tensor, ...]:
    from marl.networks.cpu import layer_kernels

    seen, before = obs.contiguous(), previous.contiguous()
    results = (seen.clone(), before.clone(), torch.empty(before.shape, dtype=torch.int64))
    layer_kernels.sort_units(*_arrays(seen, before, *results), *vars(layout).values())
    return results
