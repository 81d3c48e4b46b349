"""`marl.sweep`: validate every run, train those that are unfinished, and compare them."""

import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from marl.common.credentials import masked_settings
from marl.common.errors import RunError, UserError
from marl.common.files import check_writable, is_replaceable
from marl.common.settings import Config, validate
from marl.sweeps.board import Board
from marl.sweeps.cluster import ray_backend
from marl.sweeps.grid import read_sweep
from marl.sweeps.job import LOG, Backend, Failure, Job
from marl.sweeps.local import local_backend
from marl.training.signals import Interrupted, Signals

if TYPE_CHECKING:
    from marl.analysis.comparison import Comparison
    from marl.envs import EnvName

OUTPUTS = ("comparison.png", "comparison.csv")


class Placement(Config):
    """Where a sweep's runs go, and which of them."""

    ray: str | None = None
    workers: int | None = Field(None, gt=0, le=4096)
    gpus: float | None = Field(None, ge=0, le=1)
    index: int | None = Field(None, ge=0)


def sweep(
    file: str | os.PathLike[str] | None = None,
    *,
    env: "EnvName | Sequence[EnvName] | None" = None,
    alg: str | Sequence[str] | None = None,
    seeds: int | Iterable[int] | None = None,
    steps: int | str | None = None,
    device: str | None = None,
    settings: Mapping[str, Any] | None = None,
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    ray: str | None = None,
    gpus: float | None = None,
    quiet: bool = False,
) -> "Comparison":
    """Train every combination, skipping finished runs and continuing the others.

    The arguments are the options of `marl sweep`, and override `file`. In `settings` a list is
    an axis, as in `{"lr": [1e-3, 5e-4]}`. If runs fail, the others go on, and a RunError names
    the failures at the end. The result holds this sweep's runs; the files that it writes hold
    those of every sweep into `out`.
    """
    named = {"env": env, "alg": alg, "seeds": seeds, "steps": steps, "device": device}
    grid = Sweep(file, named, settings or {}, out, {"ray": ray, "workers": workers, "gpus": gpus})
    grid.run(quiet)
    comparison, _ = grid.compare_folder()
    grid.report_failures()
    assert comparison is not None
    if grid.others():
        from marl.analysis.compare import compare_runs

        return compare_runs([job.plan.out for job in grid.jobs])
    return comparison


class Sweep:
    def __init__(
        self,
        file: str | os.PathLike[str] | None,
        named: Mapping[str, Any],
        settings: Mapping[str, Any],
        out: str | os.PathLike[str] | None,
        placement: Mapping[str, Any],
    ) -> None:
        self.placement = place = validate(Placement, placement)
        if place.ray is None and place.gpus is not None:
            raise UserError("--gpus is a request to Ray. On this machine, use --device cuda.")
        if place.ray is not None and place.workers is not None:
            raise UserError("--workers is for this machine. Ray fits runs to its nodes by itself.")
        given = {key: value for key, value in named.items() if value is not None}
        for key in set(given) & set(settings):
            raise UserError(f"{key} is given twice: as an option and as a setting.")
        runs, folder = read_sweep(file, {**settings, **given})
        if place.index is not None and place.index >= len(runs):
            raise UserError(f"The sweep has {len(runs)} runs, so --index is 0 to {len(runs) - 1}.")
        self.runs = {i: run for i, run in enumerate(runs) if place.index in (None, i)}
        self.root = Path(out or folder or "results").expanduser()
        if place.ray is not None:
            self.root = Path(os.path.abspath(self.root))
        if (self.root / "run.json").is_file():
            raise UserError(f"{self.root} is a single run's folder. Choose another --out.")
        check_writable(self.root)
        self.jobs: list[Job] = []

    def run(self, quiet: bool = False, train: bool = True) -> None:
        """Validate the runs into `jobs`, then train them.

        A signal to stop saves every run, and then takes its usual course.
        """
        signals = Signals()
        with ExitStack() as stack:
            backend = stack.enter_context(self._backend())
            # Joining Ray replaces the signal handlers, so ours come second, yet must outlast it.
            with signals.deferred(), stack.pop_all(), suppress(Interrupted):
                answers = backend.check(list(self.runs.values()), signals.check)
                self.jobs = _as_jobs(self.runs, answers)
                if not train:
                    return
                with Board(self.jobs, self.root, quiet) as board:

                    def tick() -> None:
                        signals.check()
                        board.update()

                    backend.train([job for job in self.jobs if job.state == "waiting"], tick)

    def others(self) -> list[Path]:
        """The runs that other commands have put into the folder."""
        found = {record.parent for record in self.root.glob("*/*/seed-*/run.json")}
        return sorted(found - {job.plan.out for job in self.jobs})

    def compare_folder(self) -> tuple["Comparison | None", list[Path]]:
        """Compare all runs in the folder, since its files stand for it, and say what is written."""
        from marl.analysis.compare import compare_runs

        folders = [job.plan.out for job in self.jobs if job.plan.out.exists()]
        try:
            comparison = compare_runs([*folders, *self.others()])
        except UserError:
            if any(job.state != "failed" for job in self.jobs):
                raise
            return None, []  # `report_failures` says why
        written = []
        for name in OUTPUTS:
            path = _free_name(self.root / name)
            if path.name != name:
                comparison.warnings.append(
                    f"{self.root / name} is left as it is: marl has no record of writing it."
                )
            try:
                comparison.save(path)
                written.append(path)
            except UserError as error:  # such as too many tasks for one figure
                comparison.warnings.append(str(error))
        return comparison, written

    def report_failures(self) -> None:
        if failed := [job for job in self.jobs if job.state == "failed"]:
            lines = [f"  {job.plan.out}: {' '.join(job.error.split())}" for job in failed[:20]]
            raise RunError(
                f"{len(failed)} of {len(self.jobs)} runs failed. Each one's {LOG} has the details, "
                "and repeating the command tries them again.\n" + "\n".join(lines)
            )

    def _backend(self) -> AbstractContextManager[Backend]:
        place = self.placement
        if place.ray is None:
            return local_backend(self.root, place.workers)
        return ray_backend(place.ray, self.root, list(self.runs.values()), place.gpus)


def _free_name(path: Path) -> Path:
    """`path`, or a numbered name beside it. A sweep has no option that names its comparison."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    return next(filter(is_replaceable, itertools.chain([path], numbered)))


def _as_jobs(runs: Mapping[int, dict[str, Any]], answers: Sequence[Any]) -> list[Job]:
    """Raise the first objection, or return one job for each distinct run."""
    jobs: dict[Path, Job] = {}
    for (index, settings), answer in zip(runs.items(), answers, strict=False):
        if isinstance(answer, Failure):
            run = ", ".join(f"{key}={value}" for key, value in masked_settings(settings).items())
            raise UserError(f"{answer.message}\nNo run was started. This one has {run:.300}.")
        job = Job(index, settings, answer, "done before" if answer.finished else "waiting")
        first = jobs.setdefault(answer.out, job)
        is_alike = masked_settings(first.settings) == masked_settings(settings)
        if first.plan.resolved != answer.resolved or (is_alike and first.settings != settings):
            keys = [
                k for k in first.settings | settings if first.settings.get(k) != settings.get(k)
            ]
            raise UserError(
                f"Runs that differ only in {', '.join(keys)} would share the folder {answer.out}. "
                "Give that one value, or sweep each into its own --out."
            )
    return list(jobs.values())
