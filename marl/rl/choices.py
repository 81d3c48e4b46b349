"""Discrete choices under a mask of available actions."""

import torch
from torch import Tensor

from marl.common.spec import ActionSpec


def masked(values: Tensor, avail: Tensor) -> Tensor:
    """Make unavailable actions lose every comparison, whatever the others' values."""
    return values.where(avail, -torch.inf)


def best_choices(values: Tensor, avail: Tensor, spec: ActionSpec | None = None) -> Tensor:
    """Return the available choices of highest value: [..., A] to [..., *spec.shape]."""
    values = masked(values, avail)
    if spec is None or spec.kind == "discrete":
        return values.argmax(dim=-1)
    return torch.stack([head.argmax(dim=-1) for head in values.split(spec.choices, -1)], dim=-1)


def chosen(q: Tensor, actions: Tensor) -> Tensor:
    """Pick each agent's utility: q [..., N, A] and actions [..., N] give [..., N]."""
    return q.gather(-1, actions[..., None])[..., 0]


def one_hot(actions: Tensor, n_actions: int) -> Tensor:
    """Turn actions [...] into floats [..., A]."""
    return torch.zeros(*actions.shape, n_actions, device=actions.device).scatter_(
        -1, actions[..., None], 1.0
    )


def epsilon_greedy(values: Tensor, avail: Tensor, epsilon: float) -> Tensor:
    """Each agent's best available action [..., N], or with chance `epsilon` a uniform one."""
    explores = torch.rand_like(values[..., :1]) < epsilon
    # The best of independent draws is uniform over whatever the mask allows.
    return masked(torch.rand_like(values).where(explores, values), avail).argmax(dim=-1)
