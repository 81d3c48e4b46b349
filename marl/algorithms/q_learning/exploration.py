"""Epsilon-greedy exploration among the available actions."""

import numpy as np
import torch
from torch import Tensor

from marl.networks.policy import Policy, PolicyActor


class EpsilonGreedy(PolicyActor):
    """Each agent acts at random with probability epsilon. Its memory advances either way."""

    def __init__(self, policy: Policy, epsilon: float, rng: np.random.Generator) -> None:
        super().__init__(policy)
        self.epsilon, self.rng = epsilon, rng

    def choose(self, outputs: Tensor, avail: Tensor) -> Tensor:
        values, mask = outputs.cpu().numpy(), avail.cpu().numpy()
        explores = self.rng.random(values.shape[:-1]) < self.epsilon
        # The best of independent draws is uniform over whatever the mask allows.
        values[explores] = self.rng.random((np.count_nonzero(explores), values.shape[-1]))
        return torch.from_numpy(np.where(mask, values, -np.inf).argmax(axis=-1)).to(outputs.device)
