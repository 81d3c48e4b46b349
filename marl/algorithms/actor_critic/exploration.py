"""How the actor-critic methods play while they train. Each object serves one rollout.

With a generator `rng`, noise is drawn by NumPy on the host. Without, it is drawn by torch on the
outputs' device, and kept in tensors that never move.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from marl.data.episodes import Array
from marl.networks.actors import Exploration
from marl.networks.policy import Policy
from marl.rl.choices import best_choices
from marl.rl.sampling import gumbel_like


class EpsilonSoftmax(Exploration):
    """Draws choices from the policy's softmax, or with probability epsilon uniformly.

    An agent keeps its random draws for the next step with probability `noise_correlation`. It then
    tries the same thing for a while, and each step's distribution is still as stated.
    """

    def __init__(
        self,
        policy: Policy,
        noise_correlation: float,
        epsilon: float,
        rng: np.random.Generator | None,
    ) -> None:
        self.spec, self.rng = policy.spec.actions, rng
        self.noise_correlation, self.epsilon = noise_correlation, epsilon

    def begin(self, like: Tensor) -> None:
        self.noise = torch.zeros_like(like, dtype=torch.float64 if self.rng else None)
        self.follows_policy = torch.ones_like(like[..., :1], dtype=torch.bool)
        self._redraw(keep=None)

    def __call__(self, outputs: Tensor, avail: Tensor) -> Tensor:
        scores = outputs * self.follows_policy + self.noise
        self._redraw(self.noise_correlation)
        return best_choices(scores, avail, self.spec)

    def _redraw(self, keep: float | None) -> None:
        if rng := self.rng:
            team = self.noise.shape[:-1]
            agents = np.ones(team, bool) if keep is None else rng.random(team) >= keep
            count = np.count_nonzero(agents)
            self.noise.numpy()[agents] = rng.gumbel(size=(count, self.noise.shape[-1]))
            self.follows_policy.numpy()[agents] = rng.random((count, 1)) >= self.epsilon
        else:
            kept = torch.rand_like(self.noise[..., :1]) < (keep or 0.0)
            follows = torch.rand_like(self.noise[..., :1]) >= self.epsilon
            self.noise.copy_(self.noise.where(kept, gumbel_like(self.noise)))
            self.follows_policy.copy_(self.follows_policy.where(kept, follows))


class SoftChoices(Exploration):
    """Plays a Gumbel-softmax draw itself, for a policy whose outputs go through a softmax."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy

    def begin(self, like: Tensor) -> None:
        """Its noise is new at each step, and always torch's."""

    def __call__(self, outputs: Tensor, avail: Tensor) -> Tensor:
        return self.policy.greedy(outputs + gumbel_like(outputs), avail)


class ActionNoise(Exploration):
    """Adds noise to continuous actions; an agent's whole action is uniform with chance epsilon.

    The noise has standard deviation `scale` from an episode's first step on. With a
    `noise_correlation` of 0 it is Gaussian, and with more an Ornstein-Uhlenbeck process.
    """

    def __init__(
        self,
        policy: Policy,
        scale: float,
        noise_correlation: float,
        epsilon: float,
        rng: np.random.Generator | None,
    ) -> None:
        self.policy, self.scale, self.rng = policy, scale, rng
        self.noise_correlation, self.epsilon = noise_correlation, epsilon

    def begin(self, like: Tensor) -> None:
        self.noise = self._normal(like)

    def __call__(self, outputs: Tensor, avail: Tensor) -> Tensor:
        kept, noise, greedy = self.noise_correlation, self.noise, self.policy.greedy(outputs, avail)
        noise *= kept
        noise += math.sqrt(1 - kept**2) * self._normal(noise)
        actions = (greedy.numpy() if self.rng else greedy) + self.scale * noise
        if self.epsilon:
            explores = self._uniform(noise[..., :1]) < self.epsilon
            where: Any = np.where if self.rng else torch.where
            actions = where(explores, 2 * self._uniform(noise) - 1, actions)
        return torch.as_tensor(actions.clip(-1, 1)).float() * avail

    def _normal(self, like: Array) -> Array:
        return self.rng.standard_normal(like.shape) if self.rng else torch.randn_like(like)

    def _uniform(self, like: Array) -> Array:
        return self.rng.random(like.shape) if self.rng else torch.rand_like(like)
