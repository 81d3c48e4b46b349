"""Random bits that depend on an episode's seed alone, for a whole batch at once."""

import numpy as np


def random_words(seeds: np.ndarray, count: int) -> np.ndarray:
    """Return uint64 [B, count]: the first outputs of a SplitMix64 generator per seed [B]."""
    counters = np.arange(1, count + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    words = np.asarray(seeds).astype(np.uint64)[:, None] + counters
    words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return words ^ (words >> np.uint64(31))


def distinct_cells(seeds: np.ndarray, cells: int, count: int) -> np.ndarray:
    """Return int64 [B, count]: different numbers below `cells`, in random order."""
    return random_words(seeds, cells).argsort(axis=1)[:, :count]
