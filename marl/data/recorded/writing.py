"""Writing episodes to a file, a batch at a time."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from marl.common.errors import require
from marl.common.spec import EnvSpec
from marl.data.batch import encode_actions
from marl.data.episodes import Episodes
from marl.data.recorded.layout import HEADER, WITHOUT_TIME, Header

CHUNK_BYTES = 2**19  # a reader decompresses whole chunks


def write_episodes(path: Path, header: Header, batches: Iterable[Episodes]) -> None:
    """Write every batch as it comes. Arrays have a row for each frame up to the time limit."""
    frames, start = header.spec.horizon + 1, 0
    with require("h5py", "offline").File(path, "w", locking=False) as file:
        file.attrs[HEADER] = header.model_dump_json()
        for episodes in batches:
            for name, values in _arrays(episodes, header.spec).items():
                if name not in file:
                    _create(file, name, values, frames)
                file[name].resize(start + len(values), axis=0)
                file[name][(slice(start, None), *map(slice, values.shape[1:]))] = values
            start += len(episodes)


def _create(file: Any, name: str, first: np.ndarray, frames: int) -> None:
    shape = first.shape[1:] if name in WITHOUT_TIME else (frames, *first.shape[2:])
    rows = max(1, CHUNK_BYTES // (first.itemsize * math.prod(shape[1:])))
    span = tuple(min(size, rows) for size in shape[:1])
    chunks = (min(256, rows // math.prod(span)), *span, *shape[1:])
    options = {"maxshape": (None, *shape), "chunks": chunks, "compression": "gzip"}
    file.create_dataset(name, (0, *shape), first.dtype, **options)


def _arrays(episodes: Episodes, spec: EnvSpec) -> dict[str, np.ndarray]:
    """With ODIS's types and trailing axes, and zeros as padding."""
    filled = episodes.valid_frames
    actions = _padded(episodes.actions, episodes.valid)
    steps = {
        "actions": actions.reshape(*actions.shape[:3], -1).astype(spec.actions.dtype),
        "reward": episodes.reward[..., None].astype(np.float32),
        "terminated": episodes.terminated[..., None].astype(np.uint8),
        "agent_rewards": episodes.agent_rewards,
    }
    if not spec.actions.n_continuous:
        steps["actions_onehot"] = encode_actions(torch.from_numpy(actions), spec.actions).numpy()
    frames = {
        "filled": filled[..., None].astype(np.int64),
        "obs": episodes.obs,
        "state": episodes.state,
        "avail_actions": episodes.avail.astype(np.int32),
        "alive": episodes.alive.astype(np.uint8),
        "achieved": episodes.achieved,
    }
    whole = {"goal": episodes.goal}
    whole["won"] = None if episodes.won is None else episodes.won[:, None].astype(np.uint8)
    return (
        {k: _padded(v, episodes.valid) for k, v in steps.items() if v is not None}
        | {k: _padded(v, filled) for k, v in frames.items() if v is not None}
        | {k: v for k, v in whole.items() if v is not None}
    )


def _padded(values: np.ndarray, real: np.ndarray) -> np.ndarray:
    padded = np.zeros(values.shape, values.dtype)
    padded[real] = values[real]
    return padded
