"""A handle on one `child` process: a loky executor of its own, so that a crash costs one run.

loky starts a fresh interpreter and does not import the user's script, which needs no main guard.
"""

import multiprocessing
import os
import pickle
import re
import signal
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

import cloudpickle
import loky
import psutil

from marl.common.errors import UserError
from marl.sweeps import child
from marl.sweeps.job import Failure
from marl.training.signals import WARNINGS

_THREAD_POOLS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")


def request(verb: str, *arguments: Any) -> bytes:
    """Pack a call of one of `child.VERBS`."""
    try:
        return cloudpickle.dumps((verb, arguments))
    except (pickle.PicklingError, TypeError) as error:
        raise UserError(
            f"The run's settings cannot be sent to another process ({error}). "
            "Put the environment's factory in a file, and name it as py:FILE:NAME."
        ) from None


class Worker:
    def __init__(
        self,
        variables: Mapping[str, str] | None = None,
        search_first: Sequence[Path] = (),
        node_cwd: str | None = None,
    ) -> None:
        """The process gets these variables and import folders. `node_cwd` is for Ray's tasks."""
        _start_trackers()
        self._lifeline, self._far_end = multiprocessing.Pipe()
        self._executor = loky.ProcessPoolExecutor(
            1,
            initializer=child.start,
            initargs=(self._far_end, [*map(str, search_first)], node_cwd),
            env=dict.fromkeys(_THREAD_POOLS, "1") | {"PYTHONSAFEPATH": "1", **(variables or {})},
        )
        self._call: Future[Any] | None = None
        self._process: psutil.Process | None = None

    def ask(self, packed: bytes) -> Future[Any]:
        """Send one request. If the process dies over it, the answer is a `Failure`."""
        answer: Future[Any] = Future()
        try:
            self._call = call = self._executor.submit(child.answer, packed)
        except loky.BrokenProcessPool as error:  # it died while it was idle
            answer.set_result(_death(error))
        else:
            call.add_done_callback(
                lambda _: answer.set_result(_death(e) if (e := call.exception()) else call.result())
            )
        return answer

    def stop(self) -> None:
        """Tell a busy process to save its run and leave."""
        if self._call is None or self._call.done() or self._lifeline.closed:
            return
        with suppress(psutil.Error):
            while self._lifeline.poll():
                self._process = psutil.Process(self._lifeline.recv())
            if self._process and os.name == "posix":
                self._process.terminate()  # also heard while a simulator holds the GIL
        self._lifeline.close()

    def join(self) -> None:
        """Wait until the process has gone."""
        self._executor.shutdown()

    def kill(self) -> None:
        self._executor.shutdown(kill_workers=True)


def _death(error: BaseException) -> Failure:
    """loky gives the exit code only in its message, as in "{SIGKILL(-9)}"."""
    found = re.search(r"\((-?\d+)\)\}", str(error))
    code = int(found[1]) if found else 1
    if code < 0:
        hint = " The system may have run out of memory." if code == -9 else ""
        stopped = -code in (signal.SIGTERM, *WARNINGS)
        return Failure(f"Its process died ({signal.strsignal(-code)}).{hint}", stopped)
    return Failure(f"Its process died (exit code {code})." if found else "Its process died.")


def _start_trackers() -> None:
    """loky's helpers must outlive a warning to the whole job, so they start with it blocked."""
    if os.name == "posix":
        from multiprocessing import resource_tracker as standard

        from loky.backend import resource_tracker

        previous = signal.pthread_sigmask(signal.SIG_BLOCK, WARNINGS)
        try:
            resource_tracker.ensure_running()
            standard.ensure_running()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, previous)
