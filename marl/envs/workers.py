"""An object that lives in another process, and what happens when that process goes wrong.

A worker is a fresh interpreter that never imports the user's main script, so notebooks and
scripts without a main guard can start one. It leads its own process group, which Ctrl-C does
not reach and which is killed whole, with any game that the worker launched.
"""

import faulthandler
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
import traceback
import weakref
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import IO, Any

import cloudpickle

from marl.common.errors import RunError, UserError

START_SECONDS = 120.0
"""Allowed for imports and constructors, however short the timeout for a step is."""
CLOSE_SECONDS = 10.0
_PULSE_SECONDS = 0.1
_CGROUP = Path("/sys/fs/cgroup")
_OWN_CODE = str(Path(__file__).parent)

_parent: Connection | None = None
_last_pulse = 0.0


class WorkerLost(RunError):
    """The process died or hung."""


class NotPortable(UserError):
    """The object cannot be rebuilt in another process."""


class Worker:
    """Builds `build()` in a new process and calls its methods there, one at a time."""

    def __init__(self, build: Callable[[], Any], timeout: float, timeout_option: str) -> None:
        if os.name != "posix":
            raise NotPortable("Worker processes need Linux or macOS. On Windows, use WSL.")
        payload = _pickled(build)
        self._timeout, self._timeout_option = timeout, timeout_option
        self._allowance = max(timeout, START_SECONDS)
        self._stack = tempfile.TemporaryFile()  # noqa: SIM115
        self._connection, theirs = Pipe()
        handles = (theirs.fileno(), self._stack.fileno())
        search_path = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {__name__} import serve; serve{handles}"],
                stdin=subprocess.DEVNULL,
                stdout=2,  # the parent's stdout may be reserved for JSON
                pass_fds=handles,
                start_new_session=True,
                env={"OMP_NUM_THREADS": "1", **os.environ, "PYTHONPATH": search_path},
            )
        # The guard's input ends when this process does, even by SIGKILL. Unlike a thread in
        # the worker, it still acts when the worker is stuck in C code.
        guard = subprocess.Popen(
            ["/bin/sh", "-c", f"trap '' INT TERM HUP; read _; kill -s KILL -- -{self.process.pid}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._kill = weakref.finalize(
            self, _kill, os.getpid(), self.process, guard, self._connection, self._stack
        )
        self._unsent: bytes | None = payload
        self._busy = False

    def ask(self, method: str, *arguments: Any) -> None:
        """Start a call. `answer` returns its result."""
        self._busy = True
        with suppress(OSError):  # `answer` reports a dead worker
            self._connection.send((self._unsent, method, arguments))
        self._unsent = None

    def answer(self) -> Any:
        """Wait for the result of the last call, or raise what went wrong."""
        while True:
            if not self._wait(self._allowance):
                raise self._lost(hung=self.process.poll() is None)
            try:
                kind, value = self._connection.recv()
            except (EOFError, OSError):
                raise self._lost(hung=False) from None
            self._allowance = max(self._timeout, value if kind == "pulse" else 0)
            if kind != "pulse":
                self._busy = False
                if kind == "error":
                    raise value
                return value

    def call(self, method: str, *arguments: Any) -> Any:
        self.ask(method, *arguments)
        return self.answer()

    def close(self) -> None:
        """Let an idle worker close its object, then end its whole process group."""
        try:
            if self._kill.alive and not self._busy:
                with suppress(OSError):
                    self._connection.send(None)
                    self._wait(CLOSE_SECONDS)
        finally:
            self._kill()

    def _wait(self, seconds: float) -> bool:
        # Counting short waits keeps a suspended laptop or job from looking like a hang, and
        # notices a death even while the worker's children hold the connection open.
        while seconds > 0:
            if self._connection.poll(min(seconds, 0.5)):
                return True
            if self.process.poll() is not None:
                return self._connection.poll(0)
            seconds -= 0.5
        return False

    def _lost(self, hung: bool) -> WorkerLost:
        if hung:
            self.process.send_signal(signal.SIGUSR1)  # makes it write its stack
            message = (
                f"A worker process hung: no progress for {self._allowance:g} s. "
                f"If the environment is just slow, raise {self._timeout_option}."
            )
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(0.5 if hung else 2)
        if not hung:
            code = self.process.returncode or 0
            cause = f"exit code {code}" if code >= 0 else f"{signal.strsignal(-code)}"
            message = f"A worker process died ({cause})."
            if code == -signal.SIGKILL:
                message += " The system may have run out of memory."
        self._stack.seek(0)
        lines = self._stack.read(2**14).decode(errors="replace").splitlines()
        self._kill()
        frames = [line for line in lines if line.startswith("  File") and _OWN_CODE not in line]
        frames = [line for line in frames if '"<string>", line 1 ' not in line]
        where = "\nIt was at (most recent call first):\n" + "\n".join(frames) if frames else ""
        return WorkerLost(message + where)


def usable_cores() -> int:
    if share := os.environ.get("MARL_CORES"):  # a sweep gives each run its share
        return int(share)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    # A container sees all of its host's cores, whatever share of them it may use.
    for names in ["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]:
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join((_CGROUP / n).read_text() for n in names).split())
            if quota > 0:
                return min(cores or 1, max(1, round(quota / period)))
    return cores or 1


def pulse(allowance: float | None = None) -> None:
    """In a worker, show progress inside a long call. `allowance` is for what comes next."""
    global _last_pulse
    if _parent and (allowance is not None or time.monotonic() - _last_pulse > _PULSE_SECONDS):
        _parent.send(("pulse", allowance or 0))
        _last_pulse = time.monotonic()


def users_traceback(error: BaseException) -> str:
    """Format `error` from the first frame that is not this package's."""
    frames = error.__traceback__
    while frames and frames.tb_next and frames.tb_frame.f_code.co_filename.startswith(_OWN_CODE):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()


def serve(connection_handle: int, stack_handle: int) -> None:
    """The worker's main loop."""
    global _parent
    # A scheduler signals every process of a job, and the parent needs us until it has saved.
    # A handler, unlike SIG_IGN, is not inherited by the programs that we launch.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    faulthandler.enable(stack_handle, all_threads=False)
    faulthandler.register(signal.SIGUSR1, stack_handle, all_threads=False)
    os.set_inheritable(connection_handle, False)
    _parent = Connection(connection_handle)
    target = None
    with suppress(EOFError, OSError):
        while request := _parent.recv():
            payload, method, arguments = request
            try:
                if payload:
                    target = _unpickled(payload)()
                    pulse(0)
                reply = ("result", getattr(target, method)(*arguments))
            except (UserError, RunError) as error:
                reply = ("error", error)
            except BaseException as error:
                reply = ("error", RunError(f"A worker process failed:\n{users_traceback(error)}"))
            _parent.send(reply)
    if target is not None:
        target.close()
    sys.stdout.flush()
    os._exit(0)  # the environment's own threads must not keep the process alive


def _pickled(build: Callable[[], Any]) -> bytes:
    # Modules that were loaded from a path cannot be imported by name, so they travel whole.
    strays = [mod for name, mod in list(sys.modules.items()) if name.startswith("marl_plugin_")]
    for module in strays:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps(build)
    except Exception as error:
        raise _not_portable(error) from error
    finally:
        for module in strays:
            cloudpickle.unregister_pickle_by_value(module)


def _unpickled(payload: bytes) -> Any:
    try:
        return pickle.loads(payload)
    except Exception as error:
        raise _not_portable(error) from error


def _not_portable(error: Exception) -> NotPortable:
    return NotPortable(
        f"The environment's factory cannot be sent to a worker process ({error!r}). "
        "Let the factory create whatever it uses, or set env.workers=0."
    )


def _kill(
    owner: int,
    process: subprocess.Popen,
    guard: subprocess.Popen,
    connection: Connection,
    stack: IO[bytes],
) -> None:
    if os.getpid() != owner:  # a forked child is exiting
        return
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    guard.kill()
    guard.communicate()
    process.wait()
    connection.close()
    stack.close()
