"""A batch as n-step transitions: where each starts, what it earned, and where it led."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from marl.data.batch import Batch, to_tensor
from marl.networks.agent import AgentNetwork


class Frames:
    """R rows of a batch."""

    def __init__(self, batch: Batch, rows: Tensor) -> None:
        self.batch, self.rows = batch, rows
        self.obs, self.state = self.pick(batch.obs), self.pick(batch.state)
        self.avail, self.alive = self.pick(batch.avail), self.pick(batch.alive)

    def pick(self, column: Tensor) -> Tensor:
        """Take these rows of [F, ...]."""
        return column.index_select(0, self.rows)

    def outputs(self, network: AgentNetwork) -> Tensor:
        """Return [R, N, K]. Only a recurrent network needs the batch's other frames."""
        if network.memory_dim:
            return self.pick(network(self.batch))
        return network.step(self.obs, self.pick(self.batch.previous_actions), self.obs[..., :0])[0]

    def counted(self, values: Tensor) -> Tensor:
        """Zero the values [R, N, A] of agents whose action has no effect."""
        return values * self.alive[..., None]

    def mean(self, values: Tensor) -> Tensor:
        """Average values [R, N] over the frames in which each agent is alive, giving [N]."""
        return (values * self.alive).sum(dim=0) / self.alive.sum(dim=0).clamp(min=1)


@dataclass
class Transitions:
    now: Frames
    then: Frames
    """n steps later, or at the sequence's last frame if that comes first."""
    reward: Tensor
    """The discounted sum in between: [R, N], or [R, 1] for the team's."""
    discount: Tensor
    """[R, 1], the weight of the value of `then`: zero after a termination."""


def transitions(
    batch: Batch, reward: Tensor, gamma: float, n_step: int, every_step: bool
) -> Transitions:
    """Start one at `every_step`, or else at each sequence's first. `reward` is [F, N] or [F, 1]."""
    last = np.cumsum(batch.lengths + 1) - 1
    if every_step:
        rows, last = np.delete(np.arange(last[-1] + 1), last), np.repeat(last, batch.lengths)
    else:
        rows = last - batch.lengths
    span = np.minimum(last - rows, n_step)
    ahead = np.arange(span.max())
    steps = rows[:, None] + np.minimum(ahead, span[:, None] - 1)  # [R, n], repeating the last
    weights = np.where(ahead < span[:, None], gamma**ahead, 0).astype(np.float32)

    def tensor(array: np.ndarray) -> Tensor:
        return to_tensor(array, reward.device)

    index = tensor(steps)
    goes_on = ~batch.terminated[index[:, -1:]]
    return Transitions(
        now=Frames(batch, index[:, 0]),
        then=Frames(batch, index[:, -1] + 1),
        reward=(reward[index] * tensor(weights)[..., None]).sum(dim=1),
        discount=tensor((gamma ** span[:, None]).astype(np.float32)) * goes_on,
    )
