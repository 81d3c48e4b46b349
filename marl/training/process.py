"""Process-wide matters: device, threads, memory and signals."""

import ctypes
import platform
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING

import psutil
from threadpoolctl import threadpool_limits

from marl.common.errors import UserError

if TYPE_CHECKING:
    import torch  # imported late below, so that a sweep's own process does without it


def choose_device(name: str) -> "torch.device":
    import torch

    if name != "cpu" and torch.cuda.is_available():
        return torch.device("cuda")
    if name == "cuda":
        raise UserError("This torch finds no CUDA device. Use --device cpu or auto.")
    return torch.device("cpu")


def memory_limit() -> int:
    """The bytes that this process could use: the machine's, or its container's or job's."""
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


class Interrupted(BaseException):
    """A signal arrived, and the run is at a point where it can be saved."""


class Signals:
    """Defers SIGINT and SIGTERM to a safe point. A second Ctrl-C is not deferred."""

    def __init__(self) -> None:
        self.received: int | None = None

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """On leaving, deliver what arrived as KeyboardInterrupt or SystemExit."""
        in_main = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if in_main else ()
        previous = {number: signal.signal(number, self._note) for number in numbers}
        try:
            with suppress(Interrupted):
                yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)
        if self.received == signal.SIGINT:
            raise KeyboardInterrupt
        if self.received is not None:
            raise SystemExit(128 + self.received)

    def check(self) -> None:
        if self.received is not None:
            raise Interrupted

    def _note(self, number: int, frame: FrameType | None) -> None:
        if number == self.received == signal.SIGINT:
            raise KeyboardInterrupt
        self.received = number
