"""Process-wide matters: device, threads and memory."""

import ctypes
import gc
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import psutil
from threadpoolctl import threadpool_limits

from marl.common.errors import UserError

if TYPE_CHECKING:
    import torch  # imported late below, so that a sweep's own process does without it


def load_libraries() -> None:
    """In a process of our own, import torch and numba out of the cycle collector's sight.

    It would otherwise search their objects again and again, while they load and at exit.
    """
    if "torch" not in sys.modules:
        gc.disable()
        try:
            for name in ("torch", "numba", "scipy.linalg.cython_blas"):
                import_module(name)
            gc.freeze()
        finally:
            gc.enable()


def choose_device(name: str) -> "torch.device":
    import torch

    if name != "cuda":  # "auto" too, for as long as training on a GPU is untested
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise UserError("This torch finds no CUDA device. Use --device cpu.")
    return torch.device("cuda")


def memory_limit() -> int:
    """The resident size that this process could grow to, under `ulimit -v` and `-d` too."""
    process, limits = psutil.Process(), [shared_memory_limit()]
    if sys.platform == "linux":
        used = process.memory_info()
        for kind, counted in (psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                limits.append(used.rss + limit - counted)
    return min(limits)


def shared_memory_limit() -> int:
    """The bytes for all our processes together: the machine's, or its container's or job's."""
    limits = [psutil.virtual_memory().total]
    files = [Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")]
    with suppress(OSError, IndexError):
        group = Path(Path("/proc/self/cgroup").read_text().split("0::")[1].strip().lstrip("/"))
        files += [Path("/sys/fs/cgroup", each, "memory.max") for each in (group, *group.parents)]
    for file in files:
        with suppress(OSError, ValueError):
            limits.append(int(file.read_text()))
    return min(limits)


@contextmanager
def isolated_torch(threads: int) -> Iterator[None]:
    """Use `threads` threads, and give the caller back its own settings and generator."""
    import torch

    import_module("scipy.linalg.cython_blas")  # numba's BLAS must be loaded to be limited
    previous = torch.get_num_threads()
    with threadpool_limits(1, user_api="blas"), torch.random.fork_rng(devices=[]):
        torch.set_num_threads(threads)
        try:
            with torch.enable_grad():
                yield
        finally:
            torch.set_num_threads(previous)


def keep_freed_memory() -> None:
    """Stop glibc from handing each update's buffers back, only to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 512 * 2**20)
        mallopt(mmap_threshold, 32 * 2**20)
