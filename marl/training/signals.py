"""Stopping a run where it can be saved, when a signal arrives or its output is closed.

After 5 seconds of a hang or a long update, the run leaves with its last checkpoint. If it is stuck
in compiled code, it is killed 3 seconds later, except by Ctrl-C.
"""

import errno
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from types import FrameType
from typing import Any, TextIO

from marl.training import watchdog

GRACE_SECONDS = 5.0
WARNINGS = [
    getattr(signal, name)
    for name in ("SIGHUP", "SIGUSR1", "SIGUSR2", "SIGXCPU")
    if hasattr(signal, name)
]
"""From a closed terminal or a scheduler. They are left alone if ignored (nohup) or handled."""

_SIGPIPE = 13
_in_force: list[ExitStack] = []


class Interrupted(BaseException):
    """A signal arrived, and the run is at a point where it can be saved."""


class _Abandoned(BaseException):
    """No such point came in time. The run may be in mid-update, so it must not be saved."""


class Signals:
    """Defers signals to a safe point. A second Ctrl-C is not deferred.

    Given a run's `record` (its run.json), it waits only `GRACE_SECONDS` for that point.
    """

    def __init__(self, record: Path | None = None) -> None:
        self.record = record
        self.received: int | None = None
        self._to_watchdog: int | None = None
        self._saving = self._abandoned = False

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """On leaving, deliver what arrived as KeyboardInterrupt or SystemExit."""
        with ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                self._take_over(stack)
            with suppress(Interrupted, _Abandoned):
                yield
            if self._abandoned:
                print(
                    "The run did not come to a stop in time, so its last checkpoint stands. "
                    "Repeat the command to continue.",
                    file=sys.stderr,
                )
        if self.received == signal.SIGINT:
            raise KeyboardInterrupt
        if self.received is not None:
            raise SystemExit(128 + self.received)

    def check(self) -> None:
        """Call this wherever the run could be saved."""
        if self.received is not None:
            raise _Abandoned if self._abandoned else Interrupted

    @contextmanager
    def saving(self) -> Iterator[None]:
        """Allow the time that a checkpoint takes."""
        if self._abandoned:  # and a bare `except` in a user's code caught that
            raise _Abandoned
        self._saving = True
        self._report_saving()
        try:
            yield
        finally:
            self._saving = False
            if self.received is not None:
                self._tell(watchdog.SAVED)

    @contextmanager
    def owning_folder(self) -> Iterator[None]:
        """While the folder is locked: however the run is left, it does not stay "running"."""
        assert self.record is not None
        self._tell(watchdog.OWNS_FOLDER)
        try:
            yield
        except (_Abandoned, KeyboardInterrupt, SystemExit):
            watchdog.settle_status(self.record, "interrupted" if self.received else "failed")
            raise
        finally:
            self._tell(watchdog.LEFT_FOLDER)

    def _take_over(self, stack: ExitStack) -> None:
        numbers = [signal.SIGINT, signal.SIGTERM]
        numbers += [number for number in WARNINGS if signal.getsignal(number) == signal.SIG_DFL]
        handlers = dict.fromkeys(numbers, self._note)
        if self.record is not None and os.name == "posix":
            self._to_watchdog = stack.enter_context(_watchdog(self.record, numbers))
            stack.callback(setattr, self, "_to_watchdog", None)
            handlers[signal.SIGURG] = self._give_up

        undo = stack.enter_context(ExitStack())
        _in_force.append(undo)
        stack.callback(_in_force.remove, undo)
        for number, handler in handlers.items():
            previous = signal.signal(number, handler)
            undo.callback(signal.signal, number, signal.SIG_DFL if previous is None else previous)
        if self._to_watchdog is not None:
            undo.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(self._to_watchdog))
        for redirect, stream in (redirect_stdout, sys.stdout), (redirect_stderr, sys.stderr):
            outlet: Any = stream and _Outlet(stream, self._note_closed_output)
            stack.enter_context(redirect(outlet))

    def _note(self, number: int, frame: FrameType | None) -> None:
        if number == self.received == signal.SIGINT:
            raise KeyboardInterrupt
        self.received = number
        self._report_saving()

    def _note_closed_output(self) -> None:
        self.received = self.received or _SIGPIPE

    def _give_up(self, number: int, frame: FrameType | None) -> None:
        if self.received is not None and not self._saving:
            self._abandoned = True
            raise _Abandoned

    def _report_saving(self) -> None:
        if self._saving and self.received is not None:
            self._tell(watchdog.SAVING)

    def _tell(self, message: int) -> None:
        if self._to_watchdog is not None:
            with suppress(OSError):
                os.write(self._to_watchdog, bytes([message]))


@contextmanager
def _watchdog(record: Path, stops: list[signal.Signals]) -> Iterator[int]:
    """Start one, and give the descriptor of its input."""
    arguments = [os.getpid(), record.absolute(), GRACE_SECONDS, *map(int, stops)]
    command = [sys.executable, "-I", "-S", watchdog.__file__, *map(str, arguments)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True
    ) as process:
        assert process.stdin
        os.set_blocking(process.stdin.fileno(), False)
        try:
            yield process.stdin.fileno()
        finally:
            process.kill()


class _Outlet:
    """Stands for stdout or stderr. If its reader has gone, a print does not raise in mid-step."""

    def __init__(self, stream: TextIO, on_close: Callable[[], None]) -> None:
        self._stream, self._on_close = stream, on_close

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        self._attempt(self._stream.write, text)
        return len(text)

    def flush(self) -> None:
        self._attempt(self._stream.flush)

    def _attempt(self, method: Callable[..., object], *arguments: str) -> None:
        try:
            method(*arguments)
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EIO):  # EIO: the terminal was closed
                raise
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())
            self._on_close()


def _release_fork() -> None:
    """A signal to a process that an environment has forked is not meant for the run."""
    for undo in reversed(_in_force):
        undo.close()


if os.name == "posix":
    os.register_at_fork(after_in_child=_release_fork)
