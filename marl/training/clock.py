"""A run's wall-clock time, without the time spent compiling."""

import time

from numba.core import event


class _Compiling(event.Listener):
    """Numba holds this lock whenever it compiles, or loads what it has compiled before."""

    seconds = 0.0
    _depth = 0

    def on_start(self, event: object) -> None:
        self._depth += 1
        if self._depth == 1:
            self._since = time.monotonic()

    def on_end(self, event: object) -> None:
        self._depth -= 1
        if self._depth == 0:
            self.seconds += time.monotonic() - self._since


_compiling = _Compiling()
event.register("numba:compiler_lock", _compiling)


def now() -> float:
    """Seconds from an arbitrary start, on a clock that stands still during compilation."""
    return time.monotonic() - _compiling.seconds
