"""One run of a sweep, and what carries it out."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from filelock import FileLock

from marl.training.watchdog import settle_status

LOG = "train.log"
PROCESS_BYTES = 600 * 2**20  # torch, numba, the networks and a batch; replay comes on top
CUDA_BYTES = 1500 * 2**20  # what CUDA's libraries add to that on the host
WORKER_BYTES = 150 * 2**20  # an environment's own process, without any game that it launches


class Checked(NamedTuple):
    """What validation found out about a run."""

    out: Path
    steps: int
    cores: int
    memory: int
    device_memory: int
    """On its GPU; 0 for a run on the CPU."""
    finished: bool
    resolved: str
    """All its settings, to tell a repeated run from a rival for the same folder."""


class Failure(NamedTuple):
    message: str
    stopped: bool = False
    """A signal from outside the sweep ended it, and nothing is wrong with the run."""


@dataclass
class Job:
    index: int
    settings: dict[str, Any]
    plan: Checked
    state: str = "waiting"
    """Then "running", and "finished", "failed" or "stopped"; or "done before" from the start."""
    error: str = ""

    def end(self, outcome: Failure | None) -> None:
        self.state, self.error = ("failed", outcome.message) if outcome else ("finished", "")
        if outcome and (record := self.plan.out / "run.json").exists():
            # A process that died could not say so itself, and would pass for a run in progress.
            with suppress(OSError), FileLock(self.plan.out / ".lock", timeout=0):
                status = "interrupted" if outcome.stopped else "failed"
                settle_status(record, status, error=outcome.message)


class Backend(Protocol):
    """Where runs go. Leaving its context saves and stops whatever is still running."""

    def check(self, runs: Sequence[dict[str, Any]], tick: Callable[[], None]) -> list[Any]:
        """Validate runs, giving a `Checked` for each. A `Failure` may end the list early."""

    def train(self, jobs: Sequence[Job], tick: Callable[[], None]) -> None:
        """Bring every job to its end. `tick` is called often, and may raise to stop."""
