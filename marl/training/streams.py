"""Random streams that depend only on a seed and a position, so there is no state to save."""

from enum import IntEnum

import numpy as np
import torch


class Stream(IntEnum):
    """Stored runs depend on these numbers: add to them, and never renumber."""

    INITIALISE = 0
    COLLECT = 1
    LEARN = 2
    EVALUATE = 3
    CONFIRM = 4
    PLAY = 5  # `marl evaluate` and its like, which never meet a run's own episodes
    RECORD = 6
    SHUFFLE = 7  # the order in which a data set is read
    IMAGINE = 8


def start_stream(seed: int, stream: Stream, position: int = 0) -> np.random.Generator:
    """Return the stream's generator at `position`, and seed torch's global one from it."""
    rng = np.random.default_rng([int(stream), position, seed])
    torch_seed = int(rng.integers(2**63))
    torch.default_generator.manual_seed(torch_seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed_all(torch_seed)
    return rng


def episode_seeds(rng: np.random.Generator, count: int) -> np.ndarray:
    return rng.integers(2**31, size=count)
