"""What a loss is computed on: sequences of frames laid end to end, without padding."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from marl.common.spec import ActionSpec, Task
from marl.data.episodes import Episodes

Columns = dict[str, np.ndarray]
"""Arrays with one row per frame. A sequence's last frame has zeros for the missing step."""

EXTRA = "extra_"


@dataclass
class Batch:
    """B sequences, each a whole episode or a window of one: F = sum(lengths + 1) frames.

    Row f holds a frame and the step taken from it, which leads to row f + 1. No step is taken
    from a sequence's last frame: there `is_step` is false, and action and reward are zero.
    """

    obs: Tensor  # [F, N, O], float32 even for images
    state: Tensor  # [F, S]
    avail: Tensor  # bool [F, N, A]
    alive: Tensor  # bool [F, N]
    actions: Tensor  # [F, N, ...]
    previous_actions: Tensor  # [F, N, A] as `encode_actions` gives, zero at an episode's start
    reward: Tensor  # [F]
    agent_rewards: Tensor | None  # [F, N]
    terminated: Tensor  # bool [F]
    is_step: Tensor  # bool [F]
    first: Tensor  # int64 [B], the row at which each sequence starts
    last: Tensor  # int64 [B], the row of each sequence's last frame
    extra: dict[str, Tensor]  # each [F, ...], whatever the algorithm stored with its episodes
    # Host copies, so that laying out an unroll never waits for a GPU.
    lengths: np.ndarray  # [B], in steps
    host_alive: np.ndarray  # [F, N]
    cache: dict[Any, Any] = field(default_factory=dict)
    """Work that the online and target networks share."""

    @property
    def n_steps(self) -> int:
        return int(self.lengths.sum())

    @property
    def longest(self) -> int:
        return int(self.lengths.max())

    @property
    def continues(self) -> Tensor:
        """bool [F]: another step of the same sequence follows this one."""
        return self.is_step & following(self.is_step)

    def step_rows(self) -> Tensor:
        """int64 [T]: the rows where `is_step`. A boolean index would wait for a GPU."""
        return to_tensor(np.flatnonzero(_is_step(self.lengths)), self.obs.device)

    def decision_rows(self) -> Tensor:
        """int64 [R]: the steps of living agents, as rows of the flattened [F * N] axis."""
        decides = self.host_alive & _is_step(self.lengths)[:, None]
        return to_tensor(np.flatnonzero(decides), self.obs.device)

    def discount(self, gamma: float) -> Tensor:
        """[F]: gamma where a value lies beyond the step, and zero elsewhere."""
        return gamma * (self.is_step & ~self.terminated)

    def mean(self, values: Tensor) -> Tensor:
        """Average values [F, ...] over steps, and over any further axes."""
        per_frame = values.flatten(1).mean(dim=1) if values.ndim > 1 else values
        return per_frame.where(self.is_step, 0.0).sum() / self.n_steps

    @classmethod
    def from_episodes(
        cls,
        episodes: Episodes,
        task: Task,
        device: torch.device | str = "cpu",
        extra: Mapping[str, np.ndarray] | None = None,
    ) -> "Batch":
        """Drop the padding. `extra` holds further arrays [B, T, ...]."""
        columns = to_columns(episodes, task, extra)
        return cls.from_columns(columns, episodes.lengths, task, device)

    @classmethod
    def from_columns(
        cls, columns: Columns, lengths: np.ndarray, task: Task, device: torch.device | str
    ) -> "Batch":
        """Build a batch from what `to_columns` returns.

        Windows that start inside an episode come with `lead_in`, the actions [B, N, ...] before
        them, and `has_lead_in` [B].
        """
        if task.codec is not None:
            obs, state, avail, alive = task.codec.decode(columns["snapshot"])
        else:
            obs, avail, alive = columns["obs"], columns["avail"], columns["alive"]
            state = obs.reshape(len(obs), -1) if task.spec.state_is_obs else columns["state"]

        def tensor(array: np.ndarray) -> Tensor:
            return to_tensor(array, device)

        last = np.cumsum(lengths + 1) - 1
        first, is_step = last - lengths, _is_step(lengths)
        previous, has_previous = np.roll(columns["actions"], 1, axis=0), np.roll(is_step, 1)
        if "lead_in" in columns:
            previous[first], has_previous[first] = columns["lead_in"], columns["has_lead_in"]
        encoded = encode_actions(tensor(previous), task.spec.actions)
        own_rewards = columns.get("agent_rewards")
        return cls(
            obs=tensor(obs).float(),
            state=tensor(state).float(),
            avail=tensor(avail),
            alive=tensor(alive),
            actions=tensor(columns["actions"]).to(
                torch.float32 if task.spec.actions.n_continuous else torch.int64
            ),
            previous_actions=encoded.mul_(tensor(has_previous)[:, None, None]),
            reward=tensor(columns["reward"]),
            agent_rewards=None if own_rewards is None else tensor(own_rewards),
            terminated=tensor(columns["terminated"]),
            is_step=tensor(is_step),
            first=tensor(first),
            last=tensor(last),
            extra={k.removeprefix(EXTRA): tensor(v) for k, v in columns.items() if EXTRA in k},
            lengths=lengths,
            host_alive=alive,
        )


def _is_step(lengths: np.ndarray) -> np.ndarray:
    is_step = np.ones((lengths + 1).sum(), bool)
    is_step[np.cumsum(lengths + 1) - 1] = False
    return is_step


def to_columns(
    episodes: Episodes, task: Task, extra: Mapping[str, np.ndarray] | None = None
) -> Columns:
    """Lay episodes end to end, keeping nothing that can be rebuilt from the rest."""
    frames = episodes.valid_frames
    if task.codec is not None:
        names = ["snapshot"]
    else:
        names = ["obs", "avail", "alive"] + ([] if task.spec.state_is_obs else ["state"])
    columns = {name: getattr(episodes, name)[frames] for name in names}

    steps = {name: getattr(episodes, name) for name in ("actions", "reward", "terminated")}
    if episodes.agent_rewards is not None:
        steps["agent_rewards"] = episodes.agent_rewards
    steps |= {EXTRA + name: values for name, values in (extra or {}).items()}
    is_step = np.pad(episodes.valid, ((0, 0), (0, 1)))[frames]
    for name, values in steps.items():
        dtype = np.dtype(np.float32) if values.dtype.kind == "f" else values.dtype
        if name == "actions":
            dtype = stored_action_dtype(task.spec.actions)
        columns[name] = np.zeros((len(is_step), *values.shape[2:]), dtype)
        columns[name][is_step] = values[episodes.valid]
    return columns


def stored_action_dtype(actions: ActionSpec) -> np.dtype:
    if actions.n_continuous:
        return np.dtype(np.float32)
    return np.dtype(np.uint8 if actions.width <= 256 else np.int32)


def to_tensor(array: np.ndarray, device: torch.device | str) -> Tensor:
    """Copy an array into torch's own memory.

    Matrix products may round differently at another alignment, and NumPy's varies between
    runs, so sharing its memory would break exact resume.
    """
    return torch.from_numpy(array).to(device, copy=True, non_blocking=True)


def encode_actions(actions: Tensor, spec: ActionSpec) -> Tensor:
    """Turn actions [..., N, *spec.shape] into floats [..., N, A], with choices as one-hots."""
    if spec.n_continuous:
        return actions
    slots = actions.long()
    if spec.kind == "discrete":
        slots = slots[..., None]
    else:
        slots = slots + torch.tensor([0, *spec.choices[:-1]], device=slots.device).cumsum(0)
    encoded = torch.zeros(*slots.shape[:-1], spec.width, device=slots.device)
    return encoded.scatter_(-1, slots, 1.0)


def following(values: Tensor) -> Tensor:
    """Row f of the result is row f + 1 of `values` [F, ...]. Meaningful where `is_step`."""
    return values.roll(-1, dims=0)
