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

LOCK = ".lock"
RESULTS = ("run.json", "metrics.csv", "curves.png", "*.npy", "*.safetensors")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.yaml"
        self.record = path / "run.json"
        self.checkpoint = path / "checkpoint"
        self.best_policy = path / "best.safetensors"
        self.final_policy = path / "final.safetensors"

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
        if not self.config.is_file():
            return None
        return upgrade_settings(read_yaml(self.config), self.config)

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
