"""What a loss is computed on: sequences of frames laid end to end."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from marl.common.spec import ActionSpec, EnvSpec, Task
from marl.data.episodes import Array, Episodes, on_host

Columns = dict[str, Tensor]
"""Tensors with one row per frame. A sequence's last frame has zeros for the missing step."""

EXTRA = "extra_"
_FRAME_COLUMNS = ("obs", "state", "avail", "alive", "snapshot")


@dataclass(frozen=True)
class Rows:
    """Some rows of a column: listed in a packed batch, and masked in a static one."""

    index: Tensor | None = None
    mask: Tensor | None = None

    def pick(self, values: Tensor) -> Tensor:
        """Take the rows from values [F, ...]. A static batch keeps the others too."""
        return values if self.index is None else values.index_select(0, self.index)

    def place(self, picked: Tensor, length: int) -> Tensor:
        """The inverse of `pick`, with zeros in the other rows."""
        if self.index is None:
            return self.finite(picked)
        return picked.new_zeros(length, *picked.shape[1:]).index_copy(0, self.index, picked)

    def finite(self, picked: Tensor) -> Tensor:
        """Zero whatever `pick` has kept of the other rows."""
        if self.mask is None:
            return picked
        return picked.where(self.mask.view(-1, *[1] * (picked.ndim - 1)), 0.0)

    def mean(self, picked: Tensor) -> Tensor:
        """Average what `pick` gave over the rows, and over any further axes."""
        if self.mask is None:
            return picked.mean()
        return self.finite(picked).sum() / (self.mask.sum().clamp(min=1) * picked[0].numel())


@dataclass
class Batch:
    """B sequences, each a whole episode or a window of one, in F rows.

    Row f holds a frame and the step taken from it, which leads to row f + 1. No step is taken
    from a sequence's last frame: there `is_step` is false, and action and reward are zero.

    A packed batch has no other rows. A static one repeats each last frame, with nobody alive, up
    to one length for all, so that a captured CUDA graph can take one batch after another.

    It holds unscaled `obs` [F, N, O] and `state` [F, S]; `avail` and `previous_actions` [F, N, A];
    `alive`, `actions` and any `agent_rewards` [F, N]; and `reward`, `terminated` and `is_step` [F].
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
    lengths: np.ndarray
    """Steps in each sequence, [B], on the host. A captured graph would freeze them."""
    padded_to: int = 0
    """In a static batch, every sequence has this many rows and one more."""
    cache: dict[Any, Any] = field(default_factory=dict)
    """Work that the online and target networks share."""
    weights: Tensor | None = None
    """[F], under prioritised replay: what each row counts for in `mean`."""

    @property
    def n_steps(self) -> Tensor:
        return self.is_step.sum()

    @property
    def longest(self) -> int:
        """No sequence has more steps."""
        return self.padded_to or int(self.lengths.max())

    @property
    def continues(self) -> Tensor:
        """bool [F]: another step of the same sequence follows this one."""
        return self.is_step & following(self.is_step)

    @property
    def host_alive(self) -> np.ndarray:
        """`alive`, for which a GPU is waited for once."""
        if "host_alive" not in self.cache:
            self.cache["host_alive"] = self.alive.cpu().numpy()
        return self.cache["host_alive"]

    def step_rows(self) -> Tensor:
        """int64 [T]: the rows where `is_step`. Their number differs from batch to batch."""
        return to_tensor(np.flatnonzero(self._host_is_step()), self.obs.device)

    def decision_rows(self) -> Tensor:
        """int64 [R]: the steps of living agents, as rows of the flattened [F * N] axis."""
        decides = self.host_alive & self._host_is_step()[:, None]
        return to_tensor(np.flatnonzero(decides), self.obs.device)

    def steps(self) -> Rows:
        """`step_rows` in a form that can be captured."""
        return Rows(mask=self.is_step) if self.padded_to else self._listed("step_rows")

    def decisions(self) -> Rows:
        """`decision_rows` in a form that can be captured."""
        if self.padded_to:
            return Rows(mask=(self.alive & self.is_step[:, None]).flatten())
        return self._listed("decision_rows")

    def discount(self, gamma: float) -> Tensor:
        """[F]: gamma where a value lies beyond the step, and zero elsewhere."""
        return gamma * (self.is_step & ~self.terminated)

    def mean(self, values: Tensor, where: Tensor | None = None) -> Tensor:
        """Average values [F, ...] over steps, and over any further axes.

        With `where`, such as `alive`, only over the entries at which that is true.
        """
        if where is None and self.weights is not None:
            where = self.is_step
        if where is not None:
            counted = where & self.is_step.view(-1, *[1] * (where.ndim - 1))
            counted = counted.view(*where.shape, *[1] * (values.ndim - where.ndim)).expand_as(
                values
            )
            if self.weights is None:
                return values.where(counted, 0.0).sum() / counted.sum().clamp(min=1)
            weights = self.weights.view(-1, *[1] * (values.ndim - 1)) * counted
            return (values.where(counted, 0.0) * weights).sum() / weights.sum().clamp(min=1e-30)
        per_frame = values.flatten(1).mean(dim=1) if values.ndim > 1 else values
        return per_frame.where(self.is_step, 0.0).sum() / self.n_steps

    def weighted(self, weights: np.ndarray) -> "Batch":
        """The same batch, in whose `mean` the sequences count by `weights` [B]."""
        by_row = np.repeat(weights, _layout(self.lengths, self.padded_to)[2])
        return replace(self, weights=to_tensor(by_row.astype(np.float32), self.obs.device))

    def sequence_sums(self, values: Tensor) -> np.ndarray:
        """Add up values [F] over the steps of each sequence: [B], on the host."""
        widths = _layout(self.lengths, self.padded_to)[2]
        steps = np.where(self._host_is_step(), on_host(values), 0.0).astype(np.float64)
        return np.add.reduceat(steps, np.cumsum(widths) - widths)

    def unpack(self, values: Tensor) -> Tensor:
        """Lay values [F, ...] out as [B, T + 1, ...]. Each sequence's last frame is repeated."""
        if self.padded_to:
            return values.unflatten(0, (len(self.lengths), -1))
        time = torch.arange(self.longest + 1, device=values.device)
        rows = (self.first[:, None] + time).minimum(self.last[:, None])
        return values.index_select(0, rows.flatten()).unflatten(0, rows.shape)

    def pack(self, values: Tensor) -> Tensor:
        """The inverse of `unpack`."""
        if self.padded_to:
            return values.flatten(0, 1)
        rows = np.flatnonzero(np.arange(self.longest + 1) <= self.lengths[:, None])
        return values.flatten(0, 1).index_select(0, to_tensor(rows, values.device))

    def tensors(self) -> list[Tensor]:
        return [v for v in (*vars(self).values(), *self.extra.values()) if isinstance(v, Tensor)]

    def clone(self) -> "Batch":
        own = {f.name: getattr(self, f.name) for f in fields(self)}
        copies: dict[str, Any] = {k: v.clone() for k, v in own.items() if isinstance(v, Tensor)}
        extra = {name: values.clone() for name, values in self.extra.items()}
        return replace(self, **copies, extra=extra, cache={})

    def _host_is_step(self) -> np.ndarray:
        time, ends, _ = _layout(self.lengths, self.padded_to)
        return time < ends

    def _listed(self, name: str) -> Rows:
        if name not in self.cache:
            self.cache[name] = Rows(index=getattr(self, name)())
        return self.cache[name]

    @classmethod
    def from_episodes(
        cls,
        episodes: Episodes,
        task: Task,
        device: torch.device | str = "cpu",
        extra: Mapping[str, np.ndarray] | None = None,
        static: bool = False,
    ) -> "Batch":
        """Take whole episodes. `extra` holds further arrays [B, T, ...]."""
        columns, lengths = to_columns(episodes, task, device, extra), episodes.lengths
        starts = np.cumsum(lengths + 1) - lengths - 1
        return cls.gather(columns, starts, lengths, task, static_length(lengths) * static)

    @classmethod
    def gather(
        cls,
        columns: Columns,
        starts: np.ndarray,
        lengths: np.ndarray,
        task: Task,
        padded_to: int = 0,
        offsets: np.ndarray | None = None,
    ) -> "Batch":
        """Copy sequences of `lengths` [B] steps, from rows `starts` [B] of `to_columns`' result.

        `offsets` [B] say how far into its episode each one starts.
        """
        time, ends, widths = _layout(lengths, padded_to)
        rows = np.repeat(starts, widths) + np.minimum(time, ends)
        is_step, first = time < ends, np.cumsum(widths) - widths
        has_previous = (time + (0 if offsets is None else np.repeat(offsets, widths))) > 0
        blank = len(columns["reward"]) - 1  # a last frame, whose step is all zeros

        def tensor(array: np.ndarray) -> Tensor:
            return to_tensor(array, columns["reward"].device)

        frames, steps = tensor(rows), tensor(np.where(is_step, rows, blank))
        picked = {
            name: column.index_select(0, frames if name in _FRAME_COLUMNS else steps)
            for name, column in columns.items()
        }
        if task.codec is None:
            obs, avail, alive = picked["obs"], picked["avail"], picked["alive"]
            if (depth := stack_depth(task.spec)) > 1:
                earliest = np.repeat(starts - (0 if offsets is None else offsets), widths)
                past = (tensor(np.maximum(rows - age, earliest)) for age in range(depth - 1, 0, -1))
                screens = [columns["obs"].index_select(0, at) for at in past]
                obs = torch.stack([*screens, obs], dim=-1).flatten(-2)
            state = obs.flatten(1) if task.spec.state_is_obs else picked["state"]
        elif task.resident:
            obs, state, avail, alive = task.codec.decode(picked["snapshot"])
        else:
            obs, state, avail, alive = map(tensor, task.codec.decode(on_host(picked["snapshot"])))
        previous = columns["actions"].index_select(0, tensor(np.maximum(rows - 1, 0)))
        encoded = encode_actions(previous, task.spec.actions)
        return cls(
            obs=obs.float(),
            state=state.float(),
            avail=avail,
            alive=alive & tensor(time <= ends)[:, None] if padded_to else alive,
            actions=picked["actions"].to(
                torch.float32 if task.spec.actions.n_continuous else torch.int64
            ),
            previous_actions=encoded.mul_(tensor(has_previous)[:, None, None]),
            reward=picked["reward"],
            agent_rewards=picked.get("agent_rewards"),
            terminated=picked["terminated"],
            is_step=tensor(is_step),
            first=tensor(first),
            last=tensor(first + lengths),
            extra={k.removeprefix(EXTRA): v for k, v in picked.items() if k.startswith(EXTRA)},
            lengths=lengths,
            padded_to=padded_to,
        )


def _layout(lengths: np.ndarray, padded_to: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's time and its sequence's length, both [F], and each sequence's rows [B]."""
    widths = np.full(len(lengths), padded_to + 1) if padded_to else lengths + 1
    time = np.arange(widths.sum()) - np.repeat(np.cumsum(widths) - widths, widths)
    return time, np.repeat(lengths, widths), widths


def static_length(lengths: np.ndarray) -> int:
    """Round the longest up by at most a quarter, so that a run meets only a few shapes."""
    longest = int(lengths.max())
    unit = 1 << max(0, longest.bit_length() - 3)
    return -(-longest // unit) * unit


def to_columns(
    episodes: Episodes,
    task: Task,
    device: torch.device | str = "cpu",
    extra: Mapping[str, np.ndarray] | None = None,
) -> Columns:
    """Lay episodes end to end on `device`, keeping nothing that can be rebuilt from the rest."""
    episode, time = np.nonzero(episodes.valid_frames)
    length = episodes.lengths[episode]

    def take(values: Array, at: np.ndarray) -> Tensor:
        return torch.as_tensor(values[episode, at]).to(device, non_blocking=True)

    if (depth := stack_depth(task.spec)) > 1:
        episodes = replace(episodes, obs=episodes.obs[..., depth - 1 :: depth])
    if task.codec is not None:
        names = ["snapshot"]
    else:
        names = ["obs", "avail", "alive"] + ([] if task.spec.state_is_obs else ["state"])
    columns = {name: take(getattr(episodes, name), time) for name in names}

    steps = {name: getattr(episodes, name) for name in ("actions", "reward", "terminated")}
    if episodes.agent_rewards is not None:
        steps["agent_rewards"] = episodes.agent_rewards
    steps |= {EXTRA + name: values for name, values in (extra or {}).items()}
    last_frames = to_tensor(np.flatnonzero(time == length), device)
    for name, values in steps.items():
        column = take(values, np.minimum(time, length - 1))
        if name == "actions":
            column = column.to(stored_action_dtype(task.spec.actions))
        elif column.is_floating_point():
            column = column.float()
        columns[name] = column.index_fill_(0, last_frames, 0)
    return columns


def stack_depth(spec: EnvSpec) -> int:
    """How many frames an observation shows. Columns hold only the latest."""
    return spec.image[2] if spec.image and spec.stacked_frames else 1


def stored_action_dtype(actions: ActionSpec) -> torch.dtype:
    if actions.n_continuous:
        return torch.float32
    return torch.uint8 if actions.width <= 256 else torch.int32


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
        starts = accumulate(
            spec.choices[:-1], initial=0
        )  # numbers, since a copy cannot be captured
        slots = torch.stack([slots[..., i] + start for i, start in enumerate(starts)], dim=-1)
    encoded = torch.zeros(*slots.shape[:-1], spec.width, device=slots.device)
    return encoded.scatter_(-1, slots, 1.0)


def following(values: Tensor) -> Tensor:
    """Row f of the result is row f + 1 of `values` [F, ...]. Meaningful where `is_step`."""
    return values.roll(-1, dims=0)
