"""A handle on one `child` process.

It is a fresh interpreter rather than a `multiprocessing` one, so the user's script is never
imported again and needs no main guard.
"""

import json
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Any

import cloudpickle

from marl.common.errors import UserError
from marl.sweeps.job import Failure

_START = "from marl.sweeps.child import main; main()"
_THREAD_POOLS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")


def request(verb: str, settings: dict[str, Any], root: Path) -> bytes:
    """Pack a request to "check" or "train" a run."""
    try:
        return cloudpickle.dumps((verb, settings, root))
    except (pickle.PicklingError, TypeError) as error:
        raise UserError(
            f"The run's settings cannot be sent to another process ({error}). "
            "Put the environment's factory in a file, and name it as py:FILE:NAME."
        ) from None


class Worker:
    def __init__(
        self,
        search_first: Sequence[str] = (),
        cwd: str | None = None,
        relocated: Mapping[str, str] | None = None,
    ) -> None:
        """The arguments say where shipped plug-ins lie, as `Shipment.unpack` does."""
        search = [*search_first, *map(os.path.abspath, sys.path)]
        variables = dict.fromkeys(_THREAD_POOLS, "1") | {"PYTHONPATH": os.pathsep.join(search)}
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, json.dumps(relocated or {})],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=cwd,
            env=os.environ | variables,
        )
        assert self.process.stdin and self.process.stdout
        self._requests, self._answers = self.process.stdin, self.process.stdout

    def ask(self, packed: bytes) -> Future[Any]:
        """Send one request. If the process dies over it, the answer is a `Failure`."""
        with suppress(OSError):
            pickle.dump(packed, self._requests)
            self._requests.flush()
        answer: Future[Any] = Future()
        Thread(target=lambda: answer.set_result(self._receive()), daemon=True).start()
        return answer

    def stop(self) -> None:
        """Tell the process to save its run and leave."""
        with suppress(OSError):
            self._requests.close()

    def join(self) -> None:
        """Wait for a stopped process. An impatient second Ctrl-C kills it."""
        try:
            self.process.wait()
        finally:
            self.process.kill()
            self.process.wait()
            self._answers.close()

    def _receive(self) -> Any:
        try:
            return pickle.load(self._answers)
        except (EOFError, ValueError, pickle.UnpicklingError):
            code = self.process.wait()
        cause = f"exit code {code}" if code >= 0 else signal.strsignal(-code)
        hint = " The system may have run out of memory." if code == -9 else ""
        return Failure(f"Its process died ({cause}).{hint}")
