"""How the actor-critic methods play while they train."""

import numpy as np
import torch
from torch import Tensor

from marl.networks.policy import Policy, PolicyActor
from marl.rl.choices import best_choices
from marl.rl.sampling import squashed_gaussian


class Squashed(PolicyActor):
    """Draws continuous actions from the policy's own tanh-Gaussian."""

    def choose(self, outputs: Tensor, avail: Tensor) -> Tensor:
        return squashed_gaussian(outputs, avail)[0]


class Choosing(PolicyActor):
    """Draws choices from the policy's softmax, or with probability epsilon uniformly.

    An agent keeps its random draws for the next step with probability `memory`. It then tries
    the same thing for a while, and each step's distribution is still as stated.
    """

    def __init__(
        self, policy: Policy, memory: float, epsilon: float, rng: np.random.Generator
    ) -> None:
        super().__init__(policy)
        self.kept, self.epsilon, self.rng = memory, epsilon, rng

    def begin(self, n_episodes: int) -> None:
        super().begin(n_episodes)
        self.noise = np.zeros(tuple(self.previous.shape))
        self.heeds = np.ones((*self.noise.shape[:-1], 1), bool)
        self._redraw(np.ones(self.noise.shape[:-1], bool))

    def choose(self, outputs: Tensor, avail: Tensor) -> Tensor:
        scores = torch.from_numpy(outputs.cpu().numpy() * self.heeds + self.noise)
        self._redraw(self.rng.random(self.noise.shape[:-1]) >= self.kept)
        return best_choices(scores.to(avail.device), avail, self.policy.spec.actions)

    def _redraw(self, agents: np.ndarray) -> None:
        count = np.count_nonzero(agents)
        self.noise[agents] = self.rng.gumbel(size=(count, self.noise.shape[-1]))
        self.heeds[agents] = self.rng.random((count, 1)) >= self.epsilon


class Noisy(PolicyActor):
    """Adds noise to continuous actions; an agent's whole action is uniform with chance epsilon.

    The noise has standard deviation `scale` from an episode's first step on. Each step keeps
    the share `memory` of it: 0 is Gaussian noise, and more an Ornstein-Uhlenbeck process.
    """

    def __init__(
        self, policy: Policy, scale: float, memory: float, epsilon: float, rng: np.random.Generator
    ) -> None:
        super().__init__(policy)
        self.scale, self.kept, self.epsilon, self.rng = scale, memory, epsilon, rng

    def begin(self, n_episodes: int) -> None:
        super().begin(n_episodes)
        self.noise = self.rng.standard_normal(tuple(self.previous.shape))

    def choose(self, outputs: Tensor, avail: Tensor) -> Tensor:
        shape, rng = self.noise.shape, self.rng
        self.noise = self.kept * self.noise + rng.normal(0, np.sqrt(1 - self.kept**2), shape)
        actions = self.policy.greedy(outputs, avail).cpu().numpy() + self.scale * self.noise
        if self.epsilon:
            explores = rng.random((*shape[:-1], 1)) < self.epsilon
            actions = np.where(explores, rng.uniform(-1, 1, shape), actions)
        return torch.from_numpy(actions.clip(-1, 1).astype(np.float32)).to(avail.device) * avail
