"""Rollouts in a learned model, branched from replay, and the batches that are drawn from them."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from marl.algorithms.off_policy import OffPolicy
from marl.data.batch import Batch, encode_actions, static_length, to_columns, to_tensor
from marl.data.episodes import Episodes, on_host
from marl.networks.agent import AgentNetwork
from marl.networks.models.dynamics import Dynamics
from marl.networks.models.steps import Frame, Move


class Rollouts:
    """`count` rollouts of at most `length` steps, played with the algorithm's exploration.

    Each starts from a real frame. For agents with a memory it also holds the real steps before
    that frame, from which training rebuilds the memory.
    """

    def __init__(
        self,
        algorithm: OffPolicy,
        dynamics: Dynamics,
        rng: np.random.Generator,
        count: int,
        length: int,
    ) -> None:
        replay, self.algorithm, self.length = algorithm.replay, algorithm, length
        chosen, times = replay.draw_steps(rng, count)
        first = times
        if algorithm.config.recurrent:
            # Any episode, though it may end first. Taking only those that last until the branch
            # would train on their real steps as if no episode ended there.
            chosen, first = rng.integers(len(replay), size=count), np.zeros_like(times)
        branches = times < replay.lengths[chosen]
        past = replay.windows(chosen, first, np.minimum(times, replay.lengths[chosen]) - first)
        self.episodes = _continued(algorithm, dynamics, past, times, branches, length)

        self._task = replace(algorithm.task, codec=None)
        shown = self.episodes if algorithm.on_device else self.episodes.on_host()
        extra = algorithm.annotate(shown)
        self._columns = to_columns(self.episodes, self._task, algorithm.device, extra)
        self._previous = past.previous_actions[past.first]

    def batch(self, rng: np.random.Generator, count: int, window: int) -> Batch:
        """Draw `count` whole sequences for agents with a memory, or else windows of them."""
        algorithm, lengths = self.algorithm, self.episodes.lengths
        if algorithm.config.recurrent:
            chosen, offsets = rng.integers(len(lengths), size=count), np.zeros(count, np.int64)
            steps = lengths[chosen]
        else:
            # Where a window may start must not depend on how its rollout went on.
            starts = np.argwhere(self.episodes.valid[:, : starts_per_rollout(self.length, window)])
            chosen, offsets = starts[rng.integers(len(starts), size=count)].T
            steps = np.minimum(window, lengths[chosen] - offsets)
        rows = (np.cumsum(lengths + 1) - lengths - 1)[chosen] + offsets
        padded_to = static_length(steps) * algorithm.static
        batch = Batch.gather(self._columns, rows, steps, self._task, padded_to, offsets)
        opening = np.flatnonzero(offsets == 0)
        sequences, rollouts = (to_tensor(x, algorithm.device) for x in (opening, chosen[opening]))
        batch.previous_actions[batch.first[sequences]] = self._previous[rollouts]
        return batch


def starts_per_rollout(length: int, window: int) -> int:
    """The places at which a whole window fits into a rollout, or else only its first."""
    return max(1, length - window + 1)


@torch.no_grad()
def _continued(
    algorithm: OffPolicy,
    dynamics: Dynamics,
    past: Batch,
    times: np.ndarray,
    branches: np.ndarray,
    length: int,
) -> Episodes:
    """Continue the sequences of `past` that `branches` [B] marks, from steps `times` [B].

    A rollout ends where the model says so, and is otherwise cut off like an episode out of time.
    """
    spec, device, network = algorithm.spec, algorithm.device, algorithm.exploring_policy.network
    names = ["obs", "state", "avail", "alive", "actions", "reward", "terminated"]
    series = {}
    for name in names + ["agent_rewards"] * spec.has_agent_rewards:
        real = past.unpack(getattr(past, name))
        series[name] = torch.cat([real, real[:, -1:].expand(-1, length, *real.shape[2:])], dim=1)

    frame, previous = Frame.of(past, past.last), past.previous_actions[past.last]
    memory, lengths, going = _memory(network, past), past.lengths.copy(), branches.copy()
    for ahead in range(length):
        with network.playing():
            outputs, memory = network.step(frame.obs, previous, memory, frame.alive)
        actions, is_last = (
            algorithm.explore(outputs, frame.avail),
            times + ahead + 1 >= spec.horizon,
        )
        outcome = dynamics.sample(Move(frame, actions, to_tensor(is_last, device)))
        frame, previous = outcome.frame, encode_actions(actions, spec.actions)

        step = {"actions": actions, "reward": outcome.rewards[:, 0]}
        step |= {"terminated": outcome.terminated, "agent_rewards": outcome.rewards[:, 1:]}
        rows, at = to_tensor(np.flatnonzero(going), device), to_tensor(lengths[going], device)
        for name, values in series.items():
            new, later = (step[name], 0) if name in step else (getattr(frame, name), 1)
            values[rows, at + later] = new[rows]
        lengths += going
        going &= ~(on_host(outcome.terminated) | is_last)

    arrays: dict[str, Any] = {
        name: values if name in vars(frame) else values[:, :-1] for name, values in series.items()
    }
    arrays |= {name: on_host(arrays[name]) for name in arrays.keys() - {*vars(frame), "actions"}}
    time = np.arange(arrays["reward"].shape[1])
    truncated = (time == lengths[:, None] - 1) & ~arrays["terminated"]
    return Episodes(**arrays, valid=time < lengths[:, None], truncated=truncated)


def _memory(network: AgentNetwork, past: Batch) -> Tensor:
    """What the agents remember on arriving at each sequence's last frame, [B, N, M]."""
    memory = network.blank(len(past.lengths))[2]
    for time in range(past.longest):
        sequences = to_tensor(np.flatnonzero(past.lengths > time), memory.device)
        rows = past.first[sequences] + time
        seen = (past.obs[rows], past.previous_actions[rows], memory[sequences], past.alive[rows])
        with network.playing():
            memory[sequences] = network.step(*seen)[1]
    return memory
