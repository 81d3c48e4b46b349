"""The process that sees to it that a run obeys a signal to stop.

A thread would not do, since a simulator that hangs in compiled code may hold the GIL. This file
runs as a script beside each run, so it imports only the quickest of the standard library.

Its input is the run's `signal.set_wakeup_fd`, one byte per signal, and the bytes below.
"""

import os
import select
import sys
import time

SAVING, SAVED, OWNS_FOLDER, LEFT_FOLDER = range(200, 204)
SAVE_SECONDS = 120
_ALLOWANCES = {SAVING: SAVE_SECONDS, SAVED: 20}  # after saving, games and loggers are closed
_UNWIND_SECONDS = 3


def settle_status(record: str | os.PathLike[str], status: str, **details: str) -> None:
    """Correct a run.json that says "running" of a run that has ended without saving."""
    import json
    from contextlib import suppress

    with suppress(OSError, ValueError, KeyError, TypeError):
        with open(record, encoding="utf-8") as file:
            content = json.load(file)
        if content["status"] == "running":
            partial = os.path.join(os.path.dirname(record), f".run.json.{os.getpid()}.partial")
            with open(partial, "w", encoding="utf-8") as file:
                file.write(json.dumps(content | {"status": status, **details}, indent=2) + "\n")
                file.flush()
                os.fsync(file.fileno())
            os.replace(partial, record)


def watch(run: int, record: str, grace: float, stops: set[int]) -> None:
    """`grace` seconds after one of `stops`, tell the run to give up. If it cannot, kill it."""
    import signal

    for number in stops:
        signal.signal(number, signal.SIG_IGN)  # a scheduler signals every process of a job
    received: set[int] = set()
    deadline, owns_folder, told = float("inf"), False, False
    while os.getppid() == run:
        if select.select([0], [], [], min(5, max(0, deadline - time.monotonic())))[0]:
            if not (data := os.read(0, 1)):
                return
            if data[0] in stops:
                received.add(data[0])
                deadline = min(deadline, time.monotonic() + grace)
            elif data[0] in _ALLOWANCES:
                deadline, told = time.monotonic() + _ALLOWANCES[data[0]], False
            elif data[0] in (OWNS_FOLDER, LEFT_FOLDER):
                owns_folder = data[0] == OWNS_FOLDER
        elif time.monotonic() < deadline:
            continue
        elif not told:
            os.kill(run, signal.SIGURG)
            deadline, told = time.monotonic() + _UNWIND_SECONDS, True
        elif received <= {signal.SIGINT}:  # which must not cost a notebook its kernel
            deadline = float("inf")
        else:
            if owns_folder:
                settle_status(record, "interrupted")
            os.kill(run, signal.SIGKILL)
            return


if __name__ == "__main__":
    watch(int(sys.argv[1]), sys.argv[2], float(sys.argv[3]), set(map(int, sys.argv[4:])))
