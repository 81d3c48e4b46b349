"""A first-in, first-out store of whole episodes, without padding."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from marl.common.spec import Task
from marl.data.batch import EXTRA, Batch, Columns, stored_action_dtype, to_columns
from marl.data.episodes import Episodes

SLACK = 1.25  # room beyond the stored frames, so that they are seldom moved


def frame_bytes(task: Task) -> int:
    """Bytes that replay needs for one frame and the step taken from it."""
    spec = task.spec
    action = stored_action_dtype(spec.actions).itemsize * int(np.prod(spec.actions.shape))
    step = spec.n_agents * (action + 4 * spec.has_agent_rewards) + 5
    if task.codec is not None:
        return step + task.codec.snapshot_bytes
    per_agent = spec.obs_dim * (1 if spec.image else 4) + spec.n_actions + 1
    return step + spec.n_agents * per_agent + (0 if spec.state_is_obs else 4 * spec.state_dim)


class Replay:
    """Keeps the latest `max_episodes` episodes, and no more than `max_steps` steps.

    Episodes are numbered in order of arrival; those kept are `oldest` up to `added`.
    """

    def __init__(
        self,
        task: Task,
        max_episodes: int,
        max_steps: int | None = None,
        device: torch.device | str = "cpu",
    ) -> None:
        self.task, self.device = task, device
        self.max_episodes, self.max_steps = max_episodes, max_steps
        self.added = 0
        self._columns: Columns = {}
        self._bounds = np.zeros(1, np.int64)  # episode i fills rows _bounds[i] to _bounds[i + 1]

    def __len__(self) -> int:
        return len(self._bounds) - 1

    @property
    def oldest(self) -> int:
        return self.added - len(self)

    @property
    def n_steps(self) -> int:
        return int(self._bounds[-1] - self._bounds[0]) - len(self)

    @property
    def nbytes(self) -> int:
        """Memory held now."""
        return sum(column.nbytes for column in self._columns.values())

    def most_bytes(self, steps_to_store: int) -> int:
        """Memory needed if every episode lasts to the time limit."""
        horizon = self.task.spec.horizon
        steps = min(self.max_episodes * horizon, steps_to_store, self.max_steps or steps_to_store)
        return int(SLACK * (steps + min(self.max_episodes, steps)) * frame_bytes(self.task))

    def add(self, episodes: Episodes, extra: Mapping[str, np.ndarray] | None = None) -> None:
        """Store episodes. `extra` arrays [B, T, ...] come back in `Batch.extra`."""
        self._append(to_columns(episodes, self.task, extra), episodes.lengths)

    def sample_episodes(self, rng: np.random.Generator, count: int) -> Batch:
        """Draw whole episodes uniformly, without repeats if there are enough."""
        chosen = rng.choice(len(self), count, replace=count > len(self))
        starts = self._bounds[chosen]
        lengths = self._bounds[chosen + 1] - starts - 1
        return Batch.from_columns(self._gather(starts, lengths), lengths, self.task, self.device)

    def sample_windows(self, rng: np.random.Generator, count: int, length: int) -> Batch:
        """Draw steps uniformly, each with those after it: `length` in all, or to the end."""
        steps_before = self._bounds - self._bounds[0] - np.arange(len(self._bounds))
        step = rng.integers(self.n_steps, size=count)
        episode = np.searchsorted(steps_before, step, side="right") - 1
        offset = step - steps_before[episode]
        starts = self._bounds[episode] + offset
        lengths = np.minimum(length, steps_before[episode + 1] - step)
        columns = self._gather(starts, lengths)
        last = np.cumsum(lengths + 1) - 1
        for name, column in columns.items():
            if name.startswith((EXTRA, "actions", "reward", "agent_rewards", "terminated")):
                column[last] = 0  # that step lies outside the window
        columns["lead_in"] = self._columns["actions"][np.maximum(starts - 1, 0)]
        columns["has_lead_in"] = offset > 0
        return Batch.from_columns(columns, lengths, self.task, self.device)

    def state_dict(self, start: int | None = None, stop: int | None = None) -> dict[str, Any]:
        """Return episodes `start` up to `stop`, by default all that are kept.

        The arrays are views, valid until the next `add`.
        """
        start, stop = self.oldest if start is None else start, stop or self.added
        bounds = self._bounds[start - self.oldest : stop - self.oldest + 1]
        columns = {name: column[bounds[0] : bounds[-1]] for name, column in self._columns.items()}
        return {"start": start, "lengths": np.diff(bounds) - 1, "columns": columns}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Restore a part that `state_dict` returned. Parts must come in order."""
        if state["start"] != self.added:
            self._bounds, self.added = np.zeros(1, np.int64), state["start"]
        if len(state["lengths"]):
            self._append(state["columns"], state["lengths"])

    def _gather(self, starts: np.ndarray, lengths: np.ndarray) -> Columns:
        frames = lengths + 1
        rows = np.repeat(starts - np.cumsum(frames) + frames, frames) + np.arange(frames.sum())
        return {name: column.take(rows, axis=0) for name, column in self._columns.items()}

    def _append(self, columns: Columns, lengths: np.ndarray) -> None:
        if not self._columns:
            self._columns = {k: np.empty((0, *v.shape[1:]), v.dtype) for k, v in columns.items()}
        frames = len(columns["reward"])
        if self._bounds[-1] + frames > len(self._columns["reward"]):
            self._make_room(frames)
        end = self._bounds[-1]
        for name, column in self._columns.items():
            column[end : end + frames] = columns[name]
        self._bounds = np.concatenate([self._bounds, end + np.cumsum(lengths + 1)])
        self.added += len(lengths)
        self._bounds = self._bounds[-(self.max_episodes + 1) :]
        while self.max_steps is not None and self.n_steps > self.max_steps and len(self) > 1:
            self._bounds = self._bounds[1:]

    def _make_room(self, frames: int) -> None:
        """Move what is kept to the front and grow if need be, never holding a second copy."""
        start, kept = int(self._bounds[0]), int(self._bounds[-1] - self._bounds[0])
        for column in self._columns.values():
            if start:
                flat, width = column.reshape(-1), column[0].size
                flat[: kept * width] = flat[start * width : (start + kept) * width]
                del flat
            if (kept + frames) * (1 + SLACK) / 2 > len(column):
                column.resize((int((kept + frames) * SLACK), *column.shape[1:]), refcheck=False)
        self._bounds = self._bounds - start
