"""CUDA graphs, which replay recorded work without Python's cost for each operation.

A graph repeats the same kernels on the same addresses. Whatever the host computed or decided while
it was recorded is frozen into it, without an error.
"""

import gc
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

import torch

from marl.common.errors import RunError

T = TypeVar("T")
Chore = Callable[[], None]
_deferred: ContextVar[list[Chore] | None] = ContextVar("deferred", default=None)


def available(device: torch.device) -> bool:
    return device.type == "cuda"


def warm_up(work: Callable[[], T]) -> T:
    """Do `work` as a graph will, so that libraries set themselves up before it is captured."""
    with _side_stream():
        return work()


def capture(work: Callable[[], T]) -> Callable[[], T]:
    """Record `work` without doing it. Read a replay's result before any other graph is replayed."""
    graph = torch.cuda.CUDAGraph()
    try:
        with _side_stream(), _no_collection():
            graph.capture_begin(pool=_pool().pool())
            try:
                with _no_waiting():
                    result = work()
            finally:
                graph.capture_end()
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        raise RunError(
            f"A CUDA graph could not be captured ({error}). To train without, repeat the command "
            "with --set cuda_graphs=false."
        ) from error

    def replay() -> T:
        graph.replay()
        return result

    return replay


def between_replays(chore: Chore) -> None:
    """Do work that needs the host: now or, while a step is recorded, before each of its replays."""
    if (chores := _deferred.get()) is None:
        chore()
    else:
        chores.append(chore)


def capture_step(work: Callable[[], T]) -> Callable[[], T]:
    """As `capture`, for work that may call `between_replays`."""
    chores: list[Chore] = []
    token = _deferred.set(chores)
    try:
        replay = capture(work)
    finally:
        _deferred.reset(token)

    def step() -> T:
        for chore in chores:
            chore()
        return replay()

    return step


@cache
def _stream() -> Any:
    return torch.cuda.Stream()


@cache
def _pool() -> Any:
    """A graph that is kept for its memory, which all others share, since none run at once."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(_stream()):
        graph.capture_begin()
        torch.zeros(1, device="cuda")
        graph.capture_end()
    return graph


@contextmanager
def _side_stream() -> Iterator[None]:
    usual = torch.cuda.current_stream()
    _stream().wait_stream(usual)
    with torch.cuda.stream(_stream()):
        yield
    usual.wait_stream(_stream())


@contextmanager
def _no_waiting() -> Iterator[None]:
    """Have torch refuse a wait for the device before CUDA does, so that the capture can end.

    One that CUDA has broken off leaves torch's allocator and generator unusable.
    """
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # that the mode is a prototype
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(before)


@contextmanager
def _no_collection() -> Iterator[None]:
    """Freeing an earlier graph would break the capture."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
