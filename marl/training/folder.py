"""The run folder: who may write to it, and whether a command continues what it holds."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from marl.errors import UserError
from marl.files import PARTIAL_SUFFIX, dump_yaml, read_json, read_yaml, write_atomic
from marl.settings import flattened
from marl.spec import EnvSpec
from marl.training.run_config import ADJUSTABLE
from marl.training.storage import check_format

LOCK = ".lock"
OUTPUTS = ("run.json", "metrics.csv", "curves.png", "checkpoint", "*.npy", "*.safetensors")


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

    def stored_settings(self) -> dict[str, Any] | None:
        return read_yaml(self.config) if self.config.is_file() else None

    def stored_record(self) -> dict[str, Any]:
        """The content of run.json, or nothing before it is first written."""
        if not self.record.is_file():
            return {}
        record = read_json(self.record, 2**20)
        check_format(record, self.record)
        return record

    def check_continues(self, settings: Mapping[str, Any], spec: EnvSpec) -> None:
        """Raise a UserError unless the folder is free or holds this very run."""
        elsewhere = "Choose another --out."
        if self.path.exists() and not self.path.is_dir():
            raise UserError(f"{self.path} is a file, not a folder. {elsewhere}")
        stored, record = self.stored_settings(), self.stored_record()
        if stored is None:
            if any(any(self.path.glob(pattern)) for pattern in OUTPUTS):
                raise UserError(f"{self.path} holds results but no config.yaml. {elsewhere}")
            return
        if not record and not isinstance(stored.get("schedule_steps"), int):
            raise UserError(f"A run would replace your own {self.config}. {elsewhere}")
        self.check_settings(stored, settings)
        if "spec" in record and record["spec"] != json.loads(json.dumps(spec.to_dict())):
            raise UserError(f"The environment has changed since {self.path} began. {elsewhere}")
        if record and not self.has_checkpoint:
            raise UserError(f"{self.path} holds results but no checkpoint to go on. {elsewhere}")

    def check_settings(self, stored: Mapping[str, Any], settings: Mapping[str, Any]) -> None:
        old, new = flattened(stored), flattened(settings)
        differences = [
            f"{key} is {old.get(key)!r:.60} there and {new.get(key)!r:.60} here"
            for key in old | new
            if key not in ADJUSTABLE and old.get(key) != new.get(key)
        ]
        if differences:
            more = f"; and {len(differences) - 4} more" if len(differences) > 4 else ""
            raise UserError(
                f"{self.path} holds a run with other settings: {'; '.join(differences[:4])}{more}. "
                "Repeat its settings to continue it, or choose another --out."
            )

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
