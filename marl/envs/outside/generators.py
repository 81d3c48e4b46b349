"""Keeping environments that draw from generators that no seed reaches reproducible."""

import random
import sys
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from types import ModuleType
from typing import Any

import numpy as np

MAX_DEPTH = 8
MAX_MEMBERS = 256  # of one container
MAX_OBJECTS = 20_000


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


def own_generators(env: Any) -> dict[str, Any]:
    """The generators that `env` holds, or its class or module does, by their paths."""
    found: dict[str, Any] = {}
    waiting, seen = deque([("env", env, 0)]), {id(env)}
    while waiting and len(seen) < MAX_OBJECTS:
        path, value, depth = waiting.popleft()
        if _is_generator(value):
            found[path] = value
        elif depth < MAX_DEPTH:
            for name, member in _members(value):
                if id(member) not in seen and not isinstance(member, int | float | str):
                    seen.add(id(member))
                    waiting.append((f"{path}.{name}", member, depth + 1))
    return found


def _members(value: Any) -> list[tuple[Any, Any]]:
    if isinstance(value, dict):
        return list(islice(value.items(), MAX_MEMBERS))
    if isinstance(value, list | tuple):
        return list(enumerate(value[:MAX_MEMBERS]))
    if isinstance(value, type | ModuleType) or not hasattr(value, "__dict__"):
        return []
    kind = type(value)
    if not hasattr(kind, "step"):
        return list(vars(value).items())
    if isinstance(getattr(kind, "np_random", None), property):
        getattr(value, "np_random", None)  # Gymnasium makes it on first use
    spaces: list[Any] = [vars(cls) for cls in kind.__mro__]
    spaces += [getattr(getattr(kind, name, None), "__globals__", {}) for name in ("reset", "step")]
    shared = [(name, one) for space in spaces for name, one in space.items() if _is_generator(one)]
    return [*vars(value).items(), *shared]


def _is_generator(value: Any) -> bool:
    if isinstance(value, random.SystemRandom):
        return False
    torch = sys.modules.get("torch")
    is_torchs = torch is not None and type(value) is torch.Generator
    return is_torchs or isinstance(
        value, np.random.Generator | np.random.RandomState | random.Random
    )


def state_of(generator: Any) -> str:
    """Something that changes whenever the generator is used."""
    if isinstance(generator, random.Random):
        return repr(generator.getstate())
    if isinstance(generator, np.random.Generator):
        return repr(generator.bit_generator.state)
    if isinstance(generator, np.random.RandomState):
        return repr(generator.get_state())
    return repr(generator.get_state().tolist())


def reseed(generator: Any, seed: int, path: str) -> None:
    """Give `generator`, in place, a stream of its own for the episode with this seed."""
    key = hash((seed, zlib.crc32(path.encode()))) & 0xFFFFFFFF
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(key).state
    elif hasattr(generator, "manual_seed"):
        generator.manual_seed(key)
    else:
        generator.seed(key)
