"""PPO's advantages and objectives. Pure mathematics."""

import torch
from torch import Tensor, nn

from marl.data.batch import Batch, following
from marl.rl.returns import lambda_returns

HUBER_THRESHOLD = 10.0


def gae(values: Tensor, batch: Batch, gamma: float, lam: float) -> Tensor:
    """Return generalised advantage estimates [F, K], which mean something where `is_step`.

    `values` [F, K] are in the reward's units. GAE is the TD(lambda) return less the value.
    """
    reward, discount, continues = (
        column[:, None] for column in (batch.reward, batch.discount(gamma), batch.continues)
    )
    returns = lambda_returns(reward, discount, following(values), continues, lam, batch.longest)
    return returns - values


def clipped_surrogate(ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """The objective to maximise: nothing is gained by moving a ratio further than `clip`."""
    return torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)


def value_errors(value: Tensor, old_value: Tensor, target: Tensor, clip: float | None) -> Tensor:
    """Huber losses, which with `clip` do not fall once a value has moved that far."""

    def huber(estimate: Tensor) -> Tensor:
        return nn.functional.huber_loss(estimate, target, reduction="none", delta=HUBER_THRESHOLD)

    if clip is None:
        return huber(value)
    return torch.maximum(huber(value), huber(value.clamp(old_value - clip, old_value + clip)))
