"""A first-in, first-out store of whole episodes, without padding."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from marl.common.errors import UserError
from marl.common.spec import Task
from marl.data.batch import (
    Batch,
    Columns,
    stack_depth,
    static_length,
    stored_action_dtype,
    to_columns,
)
from marl.data.episodes import Episodes, on_host

SLACK = 1.25  # room beyond the stored frames, so that they are seldom moved


def frame_bytes(task: Task) -> int:
    """Bytes that replay needs for one frame and the step taken from it."""
    spec = task.spec
    action = stored_action_dtype(spec.actions).itemsize * int(np.prod(spec.actions.shape))
    step = spec.n_agents * (action + 4 * spec.has_agent_rewards) + 5
    if task.codec is not None:
        return step + task.codec.snapshot_bytes
    per_agent = spec.obs_dim // stack_depth(spec) * (1 if spec.image else 4) + spec.n_actions + 1
    return step + spec.n_agents * per_agent + (0 if spec.state_is_obs else 4 * spec.state_dim)


class Replay:
    """Keeps the latest `max_episodes` episodes, and at most `max_steps` steps, on `device`.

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
        self._host_memory: dict[str, np.ndarray] = {}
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
    def lengths(self) -> np.ndarray:
        """The steps of each episode that is kept, from the oldest."""
        return np.diff(self._bounds) - 1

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
        self._append(to_columns(episodes, self.task, self.device, extra), episodes.lengths)

    def sample_episodes(self, rng: np.random.Generator, count: int, static: bool = False) -> Batch:
        """Draw whole episodes uniformly, without repeats if there are enough."""
        return self.episodes(rng.choice(len(self), count, replace=count > len(self)), static)

    def episodes(
        self, chosen: np.ndarray, static: bool = False, weights: np.ndarray | None = None
    ) -> Batch:
        """The episodes `chosen` [B], counted from the oldest, with `weights` [B] in its means."""
        starts = self._bounds[chosen]
        lengths = self._bounds[chosen + 1] - starts - 1
        padded_to = static_length(lengths) * static
        batch = Batch.gather(self._filled(), starts, lengths, self.task, padded_to)
        return batch if weights is None else batch.weighted(weights)

    def sample_windows(
        self,
        rng: np.random.Generator,
        count: int,
        length: int,
        static: bool = False,
        overhang: bool = False,
    ) -> Batch:
        """Draw windows of `length` steps, cut off where their episode ends.

        Every step is as likely as any other to be a window's first. With `overhang`, windows may
        also start before their episode, so that every step is as likely to be anywhere in one.
        """
        lead = (length - 1) * overhang
        steps = self.lengths
        places = np.concatenate([[0], np.cumsum(steps + lead)])
        place = rng.integers(places[-1], size=count)
        episode = np.searchsorted(places, place, side="right") - 1
        begin = place - places[episode] - lead
        offsets = np.maximum(begin, 0)
        lengths = np.minimum(begin + length, steps[episode]) - offsets
        return self.windows(episode, offsets, lengths, length * static)

    def draw_steps(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Draw steps uniformly, without repeats if there are enough: their episodes and times."""
        places = np.concatenate([[0], np.cumsum(self.lengths)])
        place = rng.choice(places[-1], count, replace=count > places[-1])
        episode = np.searchsorted(places, place, side="right") - 1
        return episode, place - places[episode]

    def windows(
        self, chosen: np.ndarray, offsets: np.ndarray, lengths: np.ndarray, padded_to: int = 0
    ) -> Batch:
        """Of the episodes `chosen` [B], counted from the oldest, `lengths` steps from `offsets`."""
        starts = self._bounds[chosen] + offsets
        return Batch.gather(self._filled(), starts, lengths, self.task, padded_to, offsets)

    def state_dict(self, start: int | None = None, stop: int | None = None) -> dict[str, Any]:
        """Return episodes `start` up to `stop`, by default all that are kept.

        The arrays are views, valid until the next `add`.
        """
        start, stop = self.oldest if start is None else start, stop or self.added
        bounds = self._bounds[start - self.oldest : stop - self.oldest + 1]
        columns = {k: on_host(v[bounds[0] : bounds[-1]]) for k, v in self._columns.items()}
        return {"start": start, "lengths": np.diff(bounds) - 1, "columns": columns}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Restore a part that `state_dict` returned. Parts must come in order."""
        if state["start"] != self.added:
            self._bounds, self.added = np.zeros(1, np.int64), state["start"]
        if len(state["lengths"]):
            columns = {name: torch.tensor(values) for name, values in state["columns"].items()}
            self._append(columns, state["lengths"])

    def _filled(self) -> Columns:
        return {name: column[: self._bounds[-1]] for name, column in self._columns.items()}

    def _append(self, columns: Columns, lengths: np.ndarray) -> None:
        if not self._columns:
            self._columns = {k: v[:0].to(self.device, copy=True) for k, v in columns.items()}
        for name in sorted(columns.keys() ^ self._columns.keys()):
            raise UserError(
                f"Only some of replay's episodes have the column {name}. A checkpoint was edited, "
                "or the algorithm's extra arrays have changed."
            )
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
        """Move what is kept to the front, and grow if need be."""
        start, kept = int(self._bounds[0]), int(self._bounds[-1] - self._bounds[0])
        for name, column in self._columns.items():
            for row in range(0, kept, start) if start else ():  # in pieces that do not overlap
                end = min(row + start, kept)
                column[row:end] = column[start + row : start + end]
            if (kept + frames) * (1 + SLACK) / 2 > len(column):
                self._grow(name, (int((kept + frames) * SLACK), *column.shape[1:]))
        self._bounds = self._bounds - start

    def _grow(self, name: str, shape: tuple[int, ...]) -> None:
        column = self._columns[name]
        if column.is_cpu:  # NumPy grows an array where it lies, and torch holds a second copy
            memory = self._host_memory.setdefault(name, column[:0].numpy().copy())
            memory.resize(shape, refcheck=False)
            self._columns[name] = torch.from_numpy(memory)
        else:
            column.resize_(shape)
