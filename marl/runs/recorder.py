"""Keeping a run's folder up to date while it trains."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from typing import Any

import torch

import marl
from marl.analysis.text import run_title
from marl.common.files import write_atomic
from marl.common.formats import FORMAT, check_fields
from marl.common.revisions import Revisions, continued
from marl.runs.budget import SCHEDULES
from marl.runs.continuing import check_same_code, check_same_data, check_same_run, stored_revisions
from marl.runs.plan import Plan
from marl.store.checkpoint import Checkpoint
from marl.store.folder import RunFolder
from marl.store.policies import Origin, save_policy
from marl.training.history import rolling_mean
from marl.training.runner import Runner

_version = cache(version)  # which parses a long file each time


class Chore:
    """Work that is repeated only as often as keeps it to a small share of the run's time."""

    def __init__(self, work: Callable[[], None], pause: float, share: float = 0.02) -> None:
        self.work, self.pause, self.share = work, pause, share
        self.due = time.monotonic() + pause

    def do_if_due(self) -> None:
        if (start := time.monotonic()) >= self.due:
            self.work()
            end = time.monotonic()
            self.due = end + max(self.pause, min(30.0, (end - start) * (1 / self.share - 1)))


class Recorder:
    """The checkpoint is the truth. It can rewrite every other output but the kept policies."""

    def __init__(self, plan: Plan, runner: Runner) -> None:
        self.plan, self.runner = plan, runner
        self.settings = plan.settings()
        self.folder = RunFolder(plan.out)
        self.checkpoint = Checkpoint(self.folder.checkpoint)
        self.saved_steps = self._seen_steps = 0
        self.centralised = bool(runner.algorithm.policy.network.agent.reads_team)
        self.revisions_now = {
            **runner.collector.env.revisions,
            **runner.algorithm.revisions,
            **runner.source.revisions,
            **plan.code,
        }
        self.revisions_before: Revisions = {}
        self._restored_steps, self._saved_settings = 0, self.settings
        self._rows_written = self._rows_drawn = 0
        self._chores = [
            Chore(self.save, plan.run.checkpoint_seconds, share=1),
            Chore(self._write_new_results, 0),
            Chore(self._draw_new_curves, 10),
        ]

    def restore(self) -> None:
        algorithm = self.runner.algorithm
        state = self.checkpoint.load(algorithm)
        # config.yaml may have been edited, or the checkpoint copied from another run.
        plan, saved = self.plan, state["settings"]
        if saved["steps"] != plan.run.steps:  # config.yaml is the first to hear of an extension
            plan = replace(plan, refitted=SCHEDULES)
        check_same_run(saved, plan)
        check_same_code(state, plan)
        check_same_data(state, plan)
        check_fields(state["runner"], self.runner.state_dict(), self.checkpoint.state_file)
        if algorithm.replay is not None:
            self.checkpoint.refill(algorithm.replay, state["settings"])
        self.runner.load_state_dict(state["runner"])
        self.saved_steps = self._restored_steps = self._seen_steps = self.runner.steps
        self.revisions_before = stored_revisions(
            self.folder.stored_record() or state, plan.code, plan.alg
        )
        self._saved_settings = saved

    def restore_outputs(self) -> list[str]:
        """Write again what is missing from a finished run's folder, and return the names."""
        folder, runner = self.folder, self.runner
        missing = folder.missing_outputs(self.plan.spec)
        if folder.config.name in missing:
            folder.write_settings(self._saved_settings)
        if folder.final_policy.name in missing:
            weights = runner.algorithm.policy.state_dict()
            self._write_policy(folder.final_policy, weights, runner.steps, durable=True)
        if folder.best_policy.name in missing:
            self._write_policy(
                folder.best_policy, runner.best["weights"], runner.best["steps"], True
            )
        if any(name.endswith((".csv", ".npy")) for name in missing):
            runner.history.write(folder.path, durable=True)
        if "curves.png" in missing:
            self._draw_new_curves()
        return missing

    @property
    def revisions(self) -> dict[str, str]:
        """Those that the run has trained under. Merely opening it adds none."""
        if self.revisions_before and self.runner.steps == self._restored_steps:
            return dict(self.revisions_before)
        return continued(self.revisions_before, self.revisions_now)

    def begin(self) -> None:
        self.folder.remove_partial_files()
        self.folder.write_settings(self.settings)
        self.save()

    def keep_up(self) -> None:
        steps, every = self.runner.steps, self.plan.run.keep_every
        if every and steps // every > self._seen_steps // every:  # before a checkpoint passes it
            weights = self.runner.algorithm.policy.state_dict()
            self._write_policy(self.folder.kept_policy(steps), weights, steps, durable=True)
        self._seen_steps = steps
        for chore in self._chores:
            chore.do_if_due()

    def save(self, status: str = "running") -> None:
        runner = self.runner
        state = {
            "settings": self.settings,
            "revisions": self.revisions,
            "runner": runner.state_dict(),
        }
        self.checkpoint.save(state, runner.algorithm.replay)
        self.saved_steps = runner.steps
        weights = runner.algorithm.policy.state_dict()
        # Nothing rewrites a finished run's outputs, so they must outlast a power cut.
        durable = status == "finished"
        self._write_policy(self.folder.final_policy, weights, runner.steps, durable)
        self._write_results(durable)
        if status != "running":
            self._draw_new_curves()
        self.write_record(status)

    def write_record(self, status: str, **details: Any) -> None:
        plan, runner = self.plan, self.runner
        record = {
            "format": FORMAT,
            "status": status,
            **details,
            "env": plan.env_name,
            "alg": plan.alg,
            "seed": plan.run.seed,
            "steps": self.saved_steps,
            "unit": runner.unit,
            "changed": dict(plan.changed),
            "best_steps": runner.best.get("steps"),
            "stopped_by_callback": runner.is_over and runner.steps < plan.run.steps,
            "centralised_execution": self.centralised,
            "confirmation": runner.confirmation or None,
            "milestones": runner.history.milestones,
            "discarded_episodes": runner.collector.discarded + runner.evaluator.discarded,
            "revisions": self.revisions,
            "versions": self.versions(),
            "device": runner.algorithm.device.type,
            "threads": plan.run.threads,
            "notes": list(runner.collector.env.notes),
            "spec": plan.spec.to_dict(),
        }
        self.folder.write_record(record)

    def versions(self) -> dict[str, str]:
        own = {"marl": marl.__version__, "python": python_version()}
        libraries = {name: _version(name) for name in ("torch", "numpy", "numba")}
        users = (self.runner.collector.env, self.runner.evaluator.env, self.runner.algorithm)
        return (
            own
            | libraries
            | _card(self.runner.algorithm.device)
            | {k: v for user in users for k, v in user.versions.items()}
        )

    def _write_new_results(self) -> None:
        if len(self.runner.history.rows) > self._rows_written:
            self._write_results()

    def _write_results(self, durable: bool = False) -> None:
        runner = self.runner
        if runner.history.rows:
            best = runner.best
            self._write_policy(self.folder.best_policy, best["weights"], best["steps"], durable)
            runner.history.write(self.folder.path, durable)
            self._rows_written = len(runner.history.rows)

    def _write_policy(
        self, path: Path, weights: Mapping[str, Any], steps: int, durable: bool
    ) -> None:
        options = dict(self.settings["env"])
        changed = {key: value for key, value in self.plan.changed.items() if key.startswith("env.")}
        origin = Origin(options.pop("name"), options, self.revisions, changed)
        policy, interface = self.runner.algorithm.policy, self.runner.collector.env.interface
        save_policy(path, policy, weights, origin, steps, durable, interface)

    def _draw_new_curves(self) -> None:
        plan, history = self.plan, self.runner.history
        if len(history.rows) > self._rows_drawn:
            from marl.analysis.run_plot import draw_run  # matplotlib is slow to import

            title = run_title(self.settings, plan.changed, self.revisions, self.centralised)
            rolling = rolling_mean(history.train_scores)
            curves = (history.rows, history.returns, rolling, history.spec.milestones)
            image = draw_run(title, *curves, self.runner.unit)
            write_atomic(self.folder.path / "curves.png", image)
            self._rows_drawn = len(history.rows)


def _card(device: torch.device) -> dict[str, str]:
    """A run resumes exactly only on the same kind."""
    return {"gpu": torch.cuda.get_device_name(device)} if device.type == "cuda" else {}
