"""A batch as n-step transitions: where each starts, what it earned, and where it led."""

from dataclasses import dataclass

import torch
from torch import Tensor

from marl.data.batch import Batch
from marl.networks.agent import AgentNetwork


class Frames:
    """R rows of a batch. Where `mask` [R] is false they are only filler, with nobody alive."""

    def __init__(self, batch: Batch, rows: Tensor, mask: Tensor | None = None) -> None:
        self.batch, self.rows, self.mask = batch, rows, mask
        self.obs, self.state = self.pick(batch.obs), self.pick(batch.state)
        self.avail, self.alive = self.pick(batch.avail), self.pick(batch.alive)
        if mask is not None:
            self.alive = self.alive & mask[:, None]

    def pick(self, column: Tensor) -> Tensor:
        """Take these rows of [F, ...]."""
        return column.index_select(0, self.rows)

    def outputs(self, network: AgentNetwork) -> Tensor:
        """Return [R, N, K]. Only a recurrent network needs the batch's other frames."""
        if network.memory_dim:
            return self.pick(network(self.batch))
        previous = self.pick(self.batch.previous_actions)
        return network.step(self.obs, previous, self.obs[..., :0], self.alive)[0]

    def counted(self, values: Tensor) -> Tensor:
        """Zero the values [R, N, A] of agents whose action has no effect."""
        return values * self.alive[..., None]

    def mean(self, values: Tensor) -> Tensor:
        """Average values [R, N] over the frames in which each agent is alive, giving [N]."""
        return (values * self.alive).sum(dim=0) / self.alive.sum(dim=0).clamp(min=1)


@dataclass
class Transitions:
    current: Frames
    next: Frames
    """n steps later, or at the sequence's last frame if that comes first."""
    reward: Tensor
    """The discounted sum in between: [R, N], or [R, 1] for the team's."""
    discount: Tensor
    """[R, 1], the weight of the value of `next`: zero after a termination."""


def transitions(
    batch: Batch, reward: Tensor, gamma: float, n_step: int, every_step: bool
) -> Transitions:
    """Start one at `every_step`, or else at each sequence's first. `reward` is [F, N] or [F, 1]."""
    rows, last, mask = batch.first, batch.last, None
    if every_step:
        rows = batch.steps().pick(torch.arange(len(reward), device=reward.device))
        last, mask = last[torch.searchsorted(batch.first, rows, right=True) - 1], batch.steps().mask
        rows = rows.minimum(last - 1)  # filler repeats its sequence's last step
    span = (last - rows).clamp(max=n_step)[:, None]
    ahead = torch.arange(min(n_step, batch.longest) + 1, device=reward.device)
    powers, ahead = (gamma ** ahead.double()).float(), ahead[:-1]
    steps = rows[:, None] + ahead.minimum(span - 1)  # [R, n], repeating the last
    weights = powers[:-1] * (ahead < span)
    return Transitions(
        current=Frames(batch, rows, mask),
        next=Frames(batch, steps[:, -1] + 1),
        reward=(reward[steps] * weights[..., None]).sum(dim=1),
        discount=powers[span] * ~batch.terminated[steps[:, -1:]],
    )
