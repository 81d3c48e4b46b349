"""Code that follows a run without changing what it learns."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

from marl.common.errors import UserError
from marl.common.spec import EnvSpec
from marl.data.episodes import Episodes
from marl.networks.policy import Policy
from marl.rl.optimiser import make_target


class _Run(Protocol):
    spec: EnvSpec
    unit: str
    steps: int
    algorithm: Any

    def log(self, name: str, value: float) -> None: ...

    def stop(self) -> None: ...


class RunView:
    """What a callback may know of its run, and ask of it.

    It has the run's `path`, `spec`, `steps` and `status`.
    """

    def __init__(self, run: _Run, path: Path) -> None:
        self._run = run
        self.path = path
        """The run's folder."""
        self.spec = run.spec
        self.status = "running"
        """In `on_end`: "finished", "interrupted" or "failed"."""

    @property
    def steps(self) -> int:
        return self._run.steps

    @property
    def unit(self) -> str:
        """What `steps` counts: "steps" in the environment, or "updates" on a data set."""
        return self._run.unit

    @property
    def policy(self) -> Policy:
        """A copy of the policy as it is now."""
        return make_target(self._run.algorithm.policy).eval()

    def log(self, name: str, value: float) -> None:
        """Add a column to metrics.csv. Values from rollouts are averaged into the next row."""
        self._run.log(name, float(value))

    def stop(self) -> None:
        """Finish the run, after an evaluation. Only a larger `steps` continues it."""
        self._run.stop()


class Callback:
    """Override what you need. With `state_dict` and `load_state_dict`, it is checkpointed."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        hooks = [name for name in vars(Callback) if name.startswith("on_")]
        for name, member in vars(cls).items():
            if name.startswith("on_") and callable(member) and name not in hooks:
                raise UserError(
                    f"{cls.__name__}.{name} would never be called. The hooks are "
                    f"{', '.join(hooks)}."
                )

    def on_start(self, run: RunView) -> None:
        """Training begins, or goes on in a new process."""

    def on_rollout(self, run: RunView, episodes: Episodes, metrics: Mapping[str, float]) -> None:
        """`episodes` have been learned from, which gave `metrics`."""

    def on_evaluation(self, run: RunView, row: Mapping[str, float]) -> None:
        """`row` is being added to metrics.csv."""

    def on_end(self, run: RunView) -> None:
        """Training has stopped, for the reason in `run.status`."""


class Reporter(Callback):
    """One of our own: it also hears messages, and does not look at the episodes."""

    def say(self, message: str) -> None:
        """Something happened that the user should know."""

    def advance(self, run: RunView) -> None:
        """`run.steps` has grown, whether or not episodes were played."""
