"""The run folder: what it holds, and who may write to it."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from marl.common.errors import UserError
from marl.common.files import PARTIAL_SUFFIX, dump_yaml, read_json, read_yaml, write_atomic
from marl.common.formats import upgrade_record, upgrade_settings
from marl.common.spec import EnvSpec
from marl.store.storage import read_state

LOCK = ".lock"
RESULTS = ("run.json", "metrics.csv", "curves.png", "*.npy", "*.safetensors")
CURVES = ("metrics.csv", "curves.png", "evaluate_itr.npy", "episodes_rewards.npy")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.yaml"
        self.record = path / "run.json"
        self.checkpoint = path / "checkpoint"
        self.best_policy = path / "best.safetensors"
        self.final_policy = path / "final.safetensors"

    def kept_policy(self, steps: int) -> Path:
        return self.path / f"step-{steps:09}.safetensors"

    @property
    def has_checkpoint(self) -> bool:
        return (self.checkpoint / "state.safetensors").is_file()

    @property
    def has_results(self) -> bool:
        """Whether it holds anything that a run writes after its first checkpoint."""
        return any(any(self.path.glob(pattern)) for pattern in RESULTS)

    @property
    def how_to_repeat(self) -> str:
        return f"To train the same run again: marl train --config {self.config} --out NEW_FOLDER"

    def stored_settings(self) -> dict[str, Any] | None:
        """The content of config.yaml or, if that is lost, the checkpoint's copy of it."""
        if self.config.is_file():
            return upgrade_settings(read_yaml(self.config), self.config)
        if not self.has_checkpoint:
            return None
        state = read_state(self.checkpoint / "state.safetensors")
        return upgrade_settings(state["settings"] | {"format": state["format"]}, self.checkpoint)

    def missing_outputs(self, spec: EnvSpec) -> list[str]:
        """The files that a finished run wrote, and that are gone."""
        names = [self.config.name, self.best_policy.name, self.final_policy.name, *CURVES]
        names += ["win_rates.npy"] * spec.has_wins + ["train_returns.npy"] * bool(spec.milestones)
        return [name for name in names if not (self.path / name).is_file()]

    def stored_record(self) -> dict[str, Any]:
        """The content of run.json, or nothing before it is first written."""
        if not self.record.is_file():
            return {}
        return upgrade_record(read_json(self.record, 2**20), self.record)

    def stored_changes(self) -> dict[str, Any] | None:
        """The settings in which the run departed from the defaults of its day, if it says."""
        changed = self.stored_record().get("changed")
        return changed if isinstance(changed, dict) else None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder. The system frees the lock however the process ends."""
        lock = FileLock(self.path / LOCK, timeout=0)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise UserError(
                f"Another process is training in {self.path}. Use another --seed or --out."
            ) from None
        except OSError as error:
            raise UserError(f"Cannot write to {self.path}: {error.strerror}.") from None
        try:
            yield
        finally:
            lock.release()

    def remove_partial_files(self) -> None:
        """Clear what a kill during a write left behind."""
        for folder in (self.path, self.checkpoint):
            for leftover in folder.glob(f".*{PARTIAL_SUFFIX}"):
                leftover.unlink()

    def write_settings(self, settings: Mapping[str, Any]) -> None:
        write_atomic(self.config, dump_yaml(dict(settings)), durable=True)

    def write_record(self, record: Mapping[str, Any]) -> None:
        write_atomic(self.record, json.dumps(record, indent=2) + "\n", durable=True)
