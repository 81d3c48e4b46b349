"""The process in which a sweep validates and trains its runs, one after another.

When its lifeline closes, the sweep is stopping or has died, and so the current run is saved and
the process ends.
"""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from marl.common.errors import RunError, UserError
from marl.sweeps.cards import CONTEXT_BYTES, visible_cards
from marl.sweeps.job import CUDA_BYTES, LOG, PROCESS_BYTES, WORKER_BYTES, Checked, Failure
from marl.training.process import load_libraries
from marl.training.signals import WARNINGS
from marl.training.watchdog import SAVE_SECONDS

LOCK_SECONDS = 20

_busy = threading.Lock()


def check(settings: dict[str, Any], root: Path) -> Checked:
    load_libraries()
    from marl.runs.planning import plan_run
    from marl.store.folder import RunFolder

    plan = plan_run(settings, root=root)
    run, folder = plan.run, RunFolder(plan.out)
    record, stored = folder.stored_record(), folder.stored_settings() or {}
    targets = ("stop_at_win_rate", "stop_at_return", "confirm_episodes")
    reached_target = record.get("steps", 0) < stored.get("steps", 0) and all(
        stored.get(key) == getattr(run, key) for key in targets
    )
    if record.get("stopped_by_callback"):  # which holds for the budget that it had
        reached_target = run.steps <= stored["steps"]
    workers, threads = (plan.env_options.get(key) for key in ("workers", "threads"))
    if workers == "auto":
        workers = run.threads  # at most, since `train` sets MARL_CORES
    workers, threads = (count if isinstance(count, int) else 0 for count in (workers, threads))
    on_gpu, data = run.device == "cuda", plan.replay_bytes + plan.rollout_bytes
    return Checked(
        out=plan.out,
        steps=run.steps,
        cores=max(run.threads, workers, threads),
        # Collection and evaluation each have workers of their own.
        memory=PROCESS_BYTES + data + 2 * workers * WORKER_BYTES + on_gpu * CUDA_BYTES,
        device_memory=on_gpu * (CONTEXT_BYTES + plan.device_bytes),
        finished=record.get("status") == "finished"
        and (record["steps"] >= run.steps or reached_target)
        and not folder.missing_outputs(plan.spec),
        resolved=repr(plan.settings()),
    )


def train(settings: dict[str, Any], root: Path) -> None:
    load_libraries()
    from marl.runs.planning import plan_run
    from marl.runs.train import execute
    from marl.store.folder import RunFolder
    from marl.training.progress import PlainLines

    plan = plan_run(settings, root=root)
    os.environ["MARL_CORES"] = str(plan.run.threads)  # for environments that size their own pools
    # After a kill or a lost node, the run's last process may still be saving.
    for _ in range(LOCK_SECONDS if plan.out.exists() else 0):
        with suppress(UserError), RunFolder(plan.out).locked():
            break
        time.sleep(1)
    plan.out.mkdir(parents=True, exist_ok=True)
    with _output_in(plan.out / LOG):
        execute(plan, [PlainLines(plan.run.steps)])


@contextmanager
def _output_in(path: Path) -> Iterator[None]:
    """Append all output to `path`, that of compiled code and a failure's traceback included."""
    usual = os.dup(2)
    with open(path, "ab") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    try:
        yield
    except Exception:
        traceback.print_exc()
        raise
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        os.dup2(usual, 1)
        os.dup2(usual, 2)
        os.close(usual)


VERBS: dict[str, Callable[..., Any]] = {"check": check, "train": train, "cards": visible_cards}


def answer(request: bytes) -> Any:
    """Return the result of a `worker.request`, or a `Failure`."""
    try:
        with _busy:
            verb, arguments = pickle.loads(request)
            return VERBS[verb](*arguments)
    except (UserError, RunError) as error:
        return Failure(str(error))
    except (Exception, SystemExit, KeyboardInterrupt) as error:
        for number in signal.SIGTERM, *WARNINGS:
            if isinstance(error, SystemExit) and error.code == 128 + number:
                return Failure(f"It was stopped by {number.name}.", stopped=True)
        return Failure("".join(traceback.format_exception_only(error)).strip())


def start(lifeline: Connection, search_first: list[str], node_cwd: str | None) -> None:
    """Prepare a new process, so that a run finds it as it would find `marl train`."""
    sys.path[:] = [*search_first, *map(os.path.abspath, sys.path)]
    if node_cwd:
        os.chdir(node_cwd)
        if os.name == "posix":
            os.setsid()  # Ray kills a dead task's process group, before a run in it could save
    del os.environ["PYTHONSAFEPATH"]  # it kept loky's start from importing the user's files
    multiprocessing.set_start_method(None, force=True)
    os.dup2(2, 1)  # a user's print() must not end up in the sweep's output
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # outside a run, Ctrl-C is the sweep's business
    with suppress(OSError):
        lifeline.send(os.getpid())
    threading.Thread(target=_leave_with_parent, args=(lifeline,), daemon=True).start()


def _leave_with_parent(lifeline: Connection) -> None:
    with suppress(EOFError, OSError):
        lifeline.recv()
    signal.raise_signal(signal.SIGTERM)
    # Either a run is saving, or an environment's library, such as SDL, has swallowed the signal.
    _busy.acquire(timeout=SAVE_SECONDS)
    os._exit(128 + signal.SIGTERM)
