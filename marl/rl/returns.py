"""Returns over frames that are laid end to end, as in a `Batch`. Pure mathematics."""

import numpy as np
import torch
from torch import Tensor

from marl.data.batch import Batch, following


@torch.no_grad()
def backward_scan(offset: Tensor, factor: Tensor, longest: int) -> Tensor:
    """Solve x[t] = offset[t] + factor[t] * x[t + 1] along the first axis.

    `factor` must be zero at least once in every `longest` entries, and at the last one. Each
    pass doubles the reach, so there are log2(longest) passes rather than a loop over time.
    """
    total, factor = offset.clone(), factor.clone()
    reach = 1
    while reach < min(longest, len(total)):
        total[:-reach] += factor[:-reach] * total[reach:]
        factor[:-reach] = factor[:-reach] * factor[reach:]
        reach *= 2
    return total


@torch.no_grad()
def lambda_returns(
    reward: Tensor,
    discount: Tensor,
    next_value: Tensor,
    continues: Tensor,
    lam: float,
    longest: int,
) -> Tensor:
    """Return G_t = r_t + discount_t ((1 - lam) V_t+1 + lam G_t+1), the lambda-return.

    See Sutton and Barto (2018), section 12.8. Tensors are [F], or broadcast to [F, N].
    `discount` is zero at termination and gamma elsewhere. `continues` is false at a sequence's
    last step, which therefore bootstraps wholly from `next_value` unless it terminated.
    """
    carried = discount * lam * continues
    offset = reward + torch.where(discount > 0, (discount - carried) * next_value, 0.0)
    return backward_scan(offset, carried, longest) if lam else offset


def td_targets(batch: Batch, reward: Tensor, values: Tensor, gamma: float, lam: float) -> Tensor:
    """Return the lambda-return of each step, given each frame's value.

    `values` is [F] or [F, N], and so is the result. `reward` is [F], or each agent's, [F, N].
    """
    reward, discount, continues = _beside(values, reward, batch.discount(gamma), batch.continues)
    return lambda_returns(reward, discount, following(values), continues, lam, batch.longest)


@torch.no_grad()
def n_step_targets(batch: Batch, reward: Tensor, values: Tensor, gamma: float, n: int) -> Tensor:
    """Return G_t = r_t + ... + gamma^(n - 1) r_t+n-1 + gamma^n V_t+n, cut at a sequence's end.

    See Sutton and Barto (2018), section 7.1. Shapes are as for `td_targets`.
    """
    reward, discount, continues = _beside(values, reward, batch.discount(gamma), batch.continues)
    returns = values
    for _ in range(min(n, batch.longest)):
        ahead = following(returns).where(continues, following(values))
        returns = reward + torch.where(discount > 0, discount * ahead, 0.0)
    return returns


def _beside(values: Tensor, *columns: Tensor) -> list[Tensor]:
    """Give columns [F] the axis for agents, if `values` has one."""
    return [column[:, None] if column.ndim < values.ndim else column for column in columns]


def discounted_returns(
    reward: np.ndarray, valid: np.ndarray, gamma: float, beyond: np.ndarray | None = None
) -> np.ndarray:
    """Return the return-to-go of each step: [B, T, ...], zero on padding.

    `beyond` [B, ...] is the value of each episode's last frame.
    """
    returns = np.where(valid.reshape(valid.shape + (1,) * (reward.ndim - 2)), reward, 0)
    returns = returns.astype(np.float64)
    if beyond is not None:
        returns[np.arange(len(valid)), valid.sum(axis=1) - 1] += gamma * beyond
    for t in reversed(range(returns.shape[1] - 1)):
        returns[:, t] += gamma * returns[:, t + 1]
    return returns
