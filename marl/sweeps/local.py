"""Running a sweep on this machine, within its cores, its memory and its GPUs' memory."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import loky
import psutil

from marl.common.errors import UserError
from marl.sweeps.cards import Card, choose_card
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
    pool = LocalPool(root, Capacity(loky.cpu_count(), memory, workers))
    try:
        yield pool
    finally:
        pool.dismiss([*pool.idle, *pool.busy.values()])


class LocalPool:
    """Workers go from one run to the next, since each takes seconds to import torch.

    A run on a GPU has a new one, which sees only its card and gives all its memory back.
    """

    def __init__(self, root: Path, capacity: Capacity) -> None:
        self.root, self.capacity = root, capacity
        self.idle: list[Worker] = []
        self.busy: dict[Future[Any], Worker] = {}
        self.on_cards: set[Worker] = set()

    def check(self, runs: Sequence[dict[str, Any]], tick: Callable[[], None]) -> list[Any]:
        capacity = self.capacity
        size = max(1, min(capacity.workers or capacity.cores, capacity.memory // PROCESS_BYTES))
        answers: list[Future[Any]] = []
        failed = False
        while self.busy or (len(answers) < len(runs) and not failed):
            while len(self.busy) < size and len(answers) < len(runs) and not failed:
                answers.append(self._ask(request("check", runs[len(answers)], self.root)))
            failed |= any(isinstance(answer.result(), Failure) for answer in self._collect(tick))
        return [answer.result() for answer in answers]

    def train(self, jobs: Sequence[Job], tick: Callable[[], None]) -> None:
        waiting = list(jobs)
        cards = self.cards(tick) if any(job.plan.device_memory for job in jobs) else []
        running: dict[Future[Any], tuple[Job, Card | None]] = {}
        while waiting or running:
            while waiting and self.capacity.admits(
                [*(job.plan for job, _ in running.values()), waiting[0].plan]
            ):
                card = None
                if need := waiting[0].plan.device_memory:
                    loads = {
                        each: [job.plan.device_memory for job, on in running.values() if on == each]
                        for each in cards
                    }
                    if (card := choose_card(loads, need)) is None:
                        break
                job = waiting.pop(0)
                running[self._ask(request("train", job.settings, self.root), card)] = job, card
                job.state = "running"
            self.dismiss(self.idle)  # they would hold memory that is not accounted for
            for answer in self._collect(tick):
                running.pop(answer)[0].end(answer.result())

    def cards(self, tick: Callable[[], None]) -> list[Card]:
        """The visible GPUs, with the memory that is free once our own processes have let go."""
        self.dismiss(self.idle[1:])
        del self.idle[1:]
        answer = self._ask(request("cards", True))
        while self.busy:
            self._collect(tick)
        self.dismiss(self.idle)
        if isinstance(found := answer.result(), Failure):
            raise UserError(f"Cannot list the GPUs: {found.message}")
        if not found:
            raise UserError("No visible GPU takes another process. See CUDA_VISIBLE_DEVICES.")
        return found

    def dismiss(self, workers: list[Worker]) -> None:
        """Empty the list, letting the workers save side by side."""
        with ExitStack() as stack:
            stack.callback(workers.clear)
            for worker in workers:
                stack.callback(worker.kill)
                worker.stop()
            for worker in workers:
                worker.join()

    def _ask(self, packed: bytes, card: Card | None = None) -> Future[Any]:
        if card:
            worker = Worker({"CUDA_VISIBLE_DEVICES": card.name})
            self.on_cards.add(worker)
        else:
            worker = self.idle.pop() if self.idle else Worker()
        answer = worker.ask(packed)
        self.busy[answer] = worker
        return answer

    def _collect(self, tick: Callable[[], None]) -> set[Future[Any]]:
        done = wait(self.busy, POLL_SECONDS, FIRST_COMPLETED).done
        tick()  # first, so that a run ended by Ctrl-C is not taken for a failure
        for answer in done:
            worker = self.busy.pop(answer)
            # Whatever went wrong in one run must not reach the next.
            if worker in self.on_cards or isinstance(answer.result(), Failure):
                self.on_cards.discard(worker)
                self.dismiss([worker])
            else:
                self.idle.append(worker)
        return done
