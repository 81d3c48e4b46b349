"""PPO's advantages and objectives. Pure mathematics."""

import torch
from torch import Tensor, nn

from marl.data.batch import Batch
from marl.rl.returns import td_targets

HUBER_THRESHOLD = 10.0


def gae(batch: Batch, reward: Tensor, values: Tensor, gamma: float, lam: float) -> Tensor:
    """Return generalised advantage estimates (Schulman et al., 2016): lambda-return less value.

    Arguments are as for `td_targets`. The result means something where `is_step`.
    """
    return td_targets(batch, reward, values, gamma, lam) - values.detach()


def clipped_surrogate(ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """PPO's objective L_CLIP = min(r A, clip(r, 1 - clip, 1 + clip) A), to be maximised.

    See Schulman et al. (2017), eq. 7.
    """
    return torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)


def value_errors(value: Tensor, old_value: Tensor, target: Tensor, clip: float | None) -> Tensor:
    """MAPPO's critic loss (Yu et al., 2022): max(huber(V - G), huber(clip(V) - G)).

    With `clip`, it does not fall once a value has moved that far from `old_value`.
    """

    def huber(estimate: Tensor) -> Tensor:
        return nn.functional.huber_loss(estimate, target, reduction="none", delta=HUBER_THRESHOLD)

    if clip is None:
        return huber(value)
    return torch.maximum(huber(value), huber(value.clamp(old_value - clip, old_value + clip)))
