"""Running a sweep on this machine, within its cores and memory."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from marl.envs.workers import usable_cores
from marl.sweeps.job import PROCESS_BYTES, Checked, Failure, Job
from marl.sweeps.worker import Worker, request
from marl.training.process import shared_memory_limit

POLL_SECONDS = 0.25


@dataclass(frozen=True)
class Capacity:
    cores: int
    memory: float
    workers: int | None = None
    """The user's own number of runs at once, which replaces the count of cores."""

    def admits(self, plans: Sequence[Checked]) -> bool:
        """Whether these may run together. One alone always may."""
        if len(plans) == 1:
            return True
        if sum(plan.memory for plan in plans) > self.memory:
            return False
        if self.workers:
            return len(plans) <= self.workers
        return sum(plan.cores for plan in plans) <= self.cores


@contextmanager
def local_backend(root: Path, workers: int | None) -> Iterator["LocalPool"]:
    memory = 0.9 * min(psutil.virtual_memory().available, shared_memory_limit())
    pool = LocalPool(root, Capacity(usable_cores(), memory, workers))
    try:
        yield pool
    finally:
        pool.dismiss([*pool.idle, *pool.busy.values()])


class LocalPool:
    """Workers go from one run to the next, since each takes seconds to import torch."""

    def __init__(self, root: Path, capacity: Capacity) -> None:
        self.root, self.capacity = root, capacity
        self.idle: list[Worker] = []
        self.busy: dict[Future[Any], Worker] = {}

    def check(self, runs: Sequence[dict[str, Any]], tick: Callable[[], None]) -> list[Any]:
        capacity = self.capacity
        size = max(1, min(capacity.workers or capacity.cores, capacity.memory // PROCESS_BYTES))
        answers: list[Future[Any]] = []
        failed = False
        while self.busy or (len(answers) < len(runs) and not failed):
            while len(self.busy) < size and len(answers) < len(runs) and not failed:
                answers.append(self._ask("check", runs[len(answers)]))
            failed |= any(isinstance(answer.result(), Failure) for answer in self._collect(tick))
        return [answer.result() for answer in answers]

    def train(self, jobs: Sequence[Job], tick: Callable[[], None]) -> None:
        waiting = list(jobs)
        running: dict[Future[Any], Job] = {}
        while waiting or running:
            while waiting and self.capacity.admits(
                [job.plan for job in (*running.values(), waiting[0])]
            ):
                job = waiting.pop(0)
                running[self._ask("train", job.settings)] = job
                job.state = "running"
            self.dismiss(self.idle)  # they would hold memory that is not accounted for
            for answer in self._collect(tick):
                running.pop(answer).end(answer.result())

    def dismiss(self, workers: list[Worker]) -> None:
        """Empty the list, letting the workers save side by side."""
        with ExitStack() as stack:
            stack.callback(workers.clear)
            for worker in workers:
                stack.callback(worker.process.kill)
                worker.stop()
            for worker in workers:
                worker.join()

    def _ask(self, verb: str, settings: dict[str, Any]) -> Future[Any]:
        packed = request(verb, settings, self.root)
        worker = self.idle.pop() if self.idle else Worker()
        answer = worker.ask(packed)
        self.busy[answer] = worker
        return answer

    def _collect(self, tick: Callable[[], None]) -> set[Future[Any]]:
        done = wait(self.busy, POLL_SECONDS, FIRST_COMPLETED).done
        tick()  # first, so that a run ended by Ctrl-C is not taken for a failure
        for answer in done:
            worker = self.busy.pop(answer)
            if isinstance(answer.result(), Failure):
                self.dismiss([worker])  # whatever went wrong must not reach the next run
            else:
                self.idle.append(worker)
        return done
