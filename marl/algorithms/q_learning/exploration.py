"""Epsilon-greedy exploration on the host, where NumPy draws only the numbers that it needs."""

import numpy as np
import torch
from torch import Tensor


def host_epsilon_greedy(
    outputs: Tensor, avail: Tensor, epsilon: float, rng: np.random.Generator
) -> Tensor:
    """As `rl.epsilon_greedy`. It overwrites `outputs`."""
    values = outputs.numpy()
    explores = rng.random(values.shape[:-1]) < epsilon
    values[explores] = rng.random((np.count_nonzero(explores), values.shape[-1]))
    return torch.from_numpy(np.where(avail.numpy(), values, -np.inf).argmax(axis=-1))
