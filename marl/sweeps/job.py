"""One run of a sweep, and what carries it out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

LOG = "train.log"
PROCESS_BYTES = 600 * 2**20  # torch, numba, the networks and a batch; replay comes on top
WORKER_BYTES = 150 * 2**20  # an environment's own process, without any game that it launches


class Checked(NamedTuple):
    """What validation found out about a run."""

    out: Path
    steps: int
    cores: int
    memory: int
    wants_gpu: bool
    finished: bool
    resolved: str
    """All its settings, to tell a repeated run from a rival for the same folder."""


class Failure(NamedTuple):
    message: str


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


class Backend(Protocol):
    """Where runs go. Leaving its context saves and stops whatever is still running."""

    def check(self, runs: Sequence[dict[str, Any]], tick: Callable[[], None]) -> list[Any]:
        """Validate runs, giving a `Checked` for each. A `Failure` may end the list early."""

    def train(self, jobs: Sequence[Job], tick: Callable[[], None]) -> None:
        """Bring every job to its end. `tick` is called often, and may raise to stop."""
