"""Differentiable ways to draw or bound an action. Pure mathematics."""

import math

import torch
from torch import Tensor, nn

from marl.common.spec import ActionSpec
from marl.data.batch import encode_actions
from marl.rl.choices import best_choices, masked

LOG_STD_RANGE = (-10.0, 2.0)


def gumbel_like(values: Tensor) -> Tensor:
    """Standard Gumbel noise, always finite."""
    tiny = torch.finfo(values.dtype).tiny
    return -torch.rand_like(values).clamp_(min=tiny).log_().neg_().log_()


def sample(logits: Tensor, avail: Tensor, spec: ActionSpec | None = None) -> Tensor:
    """Draw available actions from the softmax. Here and below, `spec` is for several choices."""
    return best_choices(logits + gumbel_like(logits), avail, spec)


def log_softmax(logits: Tensor, avail: Tensor, spec: ActionSpec | None = None) -> Tensor:
    """Log-probabilities [..., A] within each choice; -inf where unavailable."""
    spec = spec or ActionSpec((logits.shape[-1],))
    heads = [head.log_softmax(dim=-1) for head in masked(logits, avail).split(spec.choices, -1)]
    return heads[0] if len(heads) == 1 else torch.cat(heads, dim=-1)


def entropy(log_probs: Tensor, avail: Tensor) -> Tensor:
    """The entropy [...] of independent choices, given `log_softmax`."""
    return -(log_probs.exp() * log_probs.where(avail, 0.0)).sum(dim=-1)


def gumbel_softmax(
    logits: Tensor, avail: Tensor, spec: ActionSpec | None = None, temperature: float = 1.0
) -> Tensor:
    """Draw one-hots [..., A] from the softmax, with the relaxed draw's gradient.

    This is the straight-through Gumbel-softmax (Jang et al., 2017).
    """
    spec = spec or ActionSpec((logits.shape[-1],))
    noisy = logits + gumbel_like(logits)
    soft = log_softmax(noisy / temperature, avail, spec).exp()
    return encode_actions(best_choices(noisy.detach(), avail, spec), spec) + (soft - soft.detach())


def squashed_gaussian(outputs: Tensor, avail: Tensor) -> tuple[Tensor, Tensor]:
    """Draw tanh(Gaussian) actions [..., A], and return their log-density [...] too.

    `outputs` [..., 2A] holds means, then log standard deviations. Padded slots count for nothing.
    """
    mean, log_std = outputs.chunk(2, dim=-1)
    log_std, noise = log_std.clamp(*LOG_STD_RANGE), torch.randn_like(mean)
    raw = mean + log_std.exp() * noise
    # The tanh correction of SAC (Haarnoja et al., 2018, eq. 21), kept finite through softplus.
    log_det_jacobian = 2 * (math.log(2) - raw - nn.functional.softplus(-2 * raw))
    log_density = -0.5 * (noise.square() + math.log(2 * math.pi)) - log_std - log_det_jacobian
    return raw.tanh() * avail, (log_density * avail).sum(dim=-1)


def invert_gradients(ascent: Tensor, values: Tensor) -> Tensor:
    """Scale dQ/dp by the share of [-1, 1] that is left in its direction, negative past a bound.

    These are the inverting gradients of Hausknecht and Stone (2016).
    """
    return ascent * (1 - ascent.sign() * values) / 2
