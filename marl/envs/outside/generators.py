"""Keeping environments that draw from the global generators reproducible and harmless."""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np


def seed_globals(seed: int, step: int) -> None:
    """Make global draws depend on one episode's seed and step, whatever other copies drew."""
    key = hash((seed, step)) & 0xFFFFFFFF
    random.seed(key)
    np.random.seed(key ^ 0x5BD1E995)  # all three are Mersenne Twisters: keep their streams apart
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(key ^ 0x27D4EB2F)


def globals_touched(seed: int, step: int) -> bool:
    """Whether anything has used the global generators since `seed_globals(seed, step)`."""
    found = _next_draws()
    seed_globals(seed, step)
    return found != _next_draws()


def _next_draws() -> tuple[float, ...]:
    torch = sys.modules.get("torch")
    return random.random(), np.random.random(), torch.rand(()).item() if torch else 0.0


@contextmanager
def globals_preserved() -> Iterator[None]:
    """Leave the caller's global generators as they were."""
    torch = sys.modules.get("torch")
    torch_state = torch.get_rng_state() if torch else None
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        if torch:
            torch.set_rng_state(torch_state)
