"""The process in which a sweep validates and trains its runs, one after another.

Requests arrive on standard input and answers leave on standard output, both pickled. When the
input closes, the sweep is stopping or has died, and so the current run is saved and abandoned.
"""

import json
import os
import pickle
import queue
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from marl.common.errors import RunError, UserError
from marl.common.plugins import RELOCATED
from marl.sweeps.job import LOG, PROCESS_BYTES, WORKER_BYTES, Checked, Failure

SAVE_SECONDS = 120
LOCK_SECONDS = 20


def check(settings: dict[str, Any], root: Path) -> Checked:
    from marl.runs.planning import plan_run
    from marl.store.folder import RunFolder

    plan = plan_run(settings, root=root)
    run, folder = plan.run, RunFolder(plan.out)
    record, stored = folder.stored_record(), folder.stored_settings() or {}
    targets = ("stop_at_win_rate", "stop_at_return", "confirm_episodes")
    reached_target = record.get("steps", 0) < stored.get("steps", 0) and all(
        stored.get(key) == getattr(run, key) for key in targets
    )
    workers, threads = (plan.env_options.get(key) for key in ("workers", "threads"))
    if workers == "auto":
        workers = run.threads  # at most, since `train` sets MARL_CORES
    workers, threads = (count if isinstance(count, int) else 0 for count in (workers, threads))
    return Checked(
        out=plan.out,
        steps=run.steps,
        cores=max(run.threads, workers, threads),
        # Collection and evaluation each have workers of their own.
        memory=PROCESS_BYTES + plan.replay_bytes + 2 * workers * WORKER_BYTES,
        wants_gpu=run.device != "cpu",
        finished=record.get("status") == "finished"
        and (record["steps"] >= run.steps or reached_target),
        resolved=repr(plan.settings()),
    )


def train(settings: dict[str, Any], root: Path) -> None:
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


def _listen(source: BinaryIO, requests: queue.SimpleQueue[bytes]) -> None:
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            requests.put(pickle.load(source))
    signal.raise_signal(signal.SIGTERM)
    requests.put(b"")  # an environment's library, such as SDL, may have swallowed the signal
    time.sleep(SAVE_SECONDS)
    os._exit(1)  # the run is stuck, and its last checkpoint stands


def _answer(request: bytes) -> Any:
    try:
        verb, settings, root = pickle.loads(request)
        return {"check": check, "train": train}[verb](settings, root)
    except (UserError, RunError) as error:
        return Failure(str(error))
    except Exception as error:
        return Failure("".join(traceback.format_exception_only(error)).strip())


def main() -> None:
    RELOCATED.update(json.loads(sys.argv[1]))
    source, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # a user's print() must not end up among the answers
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # outside a run, Ctrl-C is the sweep's business
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(source, requests), daemon=True).start()
    with suppress(KeyboardInterrupt, BrokenPipeError):
        while request := requests.get():
            pickle.dump(_answer(request), answers)
            answers.flush()
