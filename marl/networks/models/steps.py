"""Single steps of a team, and their layout as the numbers and flags that a model predicts."""

from dataclasses import dataclass

import torch
from torch import Tensor

from marl.common.spec import EnvSpec
from marl.data.batch import Batch, encode_actions


@dataclass(frozen=True)
class Frame:
    obs: Tensor  # [R, N, O]
    state: Tensor  # [R, S]
    avail: Tensor  # bool [R, N, A]
    alive: Tensor  # bool [R, N]

    @classmethod
    def of(cls, batch: Batch, rows: Tensor) -> "Frame":
        return cls(batch.obs[rows], batch.state[rows], batch.avail[rows], batch.alive[rows])


@dataclass(frozen=True)
class Move:
    """What a step starts from."""

    frame: Frame
    actions: Tensor  # [R, N, ...]
    is_last: Tensor  # bool [R]: it reaches the time limit, which the state may not show


@dataclass(frozen=True)
class Outcome:
    """What a step leads to."""

    frame: Frame
    rewards: Tensor  # [R, 1] for the team's, or [R, 1 + N] with the agents' own
    terminated: Tensor  # bool [R]

    @classmethod
    def of(cls, batch: Batch, rows: Tensor) -> "Outcome":
        own = [] if batch.agent_rewards is None else [batch.agent_rewards[rows]]
        rewards = torch.cat([batch.reward[rows, None], *own], dim=1)
        return cls(Frame.of(batch, rows + 1), rewards, batch.terminated[rows])


class Layout:
    """A frame as numbers [R, n_numbers] and flags, bool [R, n_flags].

    The flags are the masks, who is alive, and which parts of an observation are not blank. The
    parts are each entity's row and the whole, since a blank one must be exactly zero.
    """

    def __init__(self, spec: EnvSpec) -> None:
        self.spec, groups = spec, [group for group in spec.entities if group.width]
        self.parts = [(0, spec.obs_dim)]
        self.parts += [(i, i + g.width) for g in groups for i in range(g.start, g.end, g.width)]
        self.n_numbers = spec.n_agents * spec.obs_dim + spec.state_dim * (not spec.state_is_obs)
        self.n_flags = spec.n_agents * (spec.n_actions + 1 + len(self.parts))
        self.n_rewards = 1 + spec.n_agents * spec.has_agent_rewards

    def numbers(self, frame: Frame) -> Tensor:
        obs = frame.obs.flatten(1)
        return obs if self.spec.state_is_obs else torch.cat([obs, frame.state], dim=1)

    def flags(self, frame: Frame) -> Tensor:
        shown = [frame.obs[..., start:end].any(dim=-1, keepdim=True) for start, end in self.parts]
        return torch.cat([frame.avail, frame.alive[..., None], *shown], dim=-1).flatten(1)

    def actions(self, move: Move) -> Tensor:
        """The joint action [R, N * A], without the agents whose action has no effect."""
        encoded = encode_actions(move.actions, self.spec.actions)
        return (encoded * move.frame.alive[..., None]).flatten(1)

    def frame(self, numbers: Tensor, margins: Tensor) -> Frame:
        """Build frames whose flags are true where `margins` are positive.

        A choice that this leaves without an option keeps the one with the highest margin.
        """
        spec = self.spec
        obs = numbers[:, : spec.n_agents * spec.obs_dim].unflatten(1, (spec.n_agents, -1)).clone()
        by_agent = margins.unflatten(1, (spec.n_agents, -1))
        options, alive, shown = by_agent.split([spec.n_actions, 1, len(self.parts)], dim=-1)
        for part, (start, end) in enumerate(self.parts):
            obs[..., start:end] *= shown[..., part, None] > 0
        avail, sizes = options > 0, [*spec.actions.choices, spec.actions.n_continuous]
        for own, legal in zip(options.split(sizes, -1)[:-1], avail.split(sizes, -1), strict=False):
            legal.scatter_(-1, own.argmax(dim=-1, keepdim=True), True)
        state = obs.flatten(1) if spec.state_is_obs else numbers[:, -spec.state_dim :]
        return Frame(obs, state, avail, alive[..., 0] > 0)
