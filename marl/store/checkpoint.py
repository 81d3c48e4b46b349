"""Checkpoints: one state file, and replay in parts so that only new episodes are written.

Replacing the state file is the single step that commits a checkpoint. The parts that it names
are written before it, and those that it no longer names are deleted after it.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from marl.algorithms.base import Algorithm
from marl.common.errors import UserError
from marl.common.formats import Trained, upgrade_checkpoint, upgrade_replay
from marl.data.replay import Replay
from marl.rl.optimiser import Optimiser
from marl.store.storage import read_state, write_state

PART_BYTES = 32 * 2**20  # writing a part copies it, so this bounds the extra memory


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.state_file = folder / "state.safetensors"
        self._parts: list[list[int]] = []  # the episodes from start to stop in each saved part

    def save(self, state: Mapping[str, Any], replay: Replay | None) -> None:
        self.folder.mkdir(exist_ok=True)
        parts = [] if replay is None else self._write_parts(replay)
        write_state(self.state_file, {**state, "replay_parts": parts}, durable=True)
        self._parts = parts
        for stale in set(self.folder.glob("replay-*")) - {self._path(*part) for part in parts}:
            stale.unlink()

    def load(self, algorithm: Algorithm) -> dict[str, Any]:
        """Return the saved state of a run of `algorithm`, in today's format."""
        state = self._read(self.state_file)
        state = upgrade_checkpoint(state, self.state_file, trained_parameters(algorithm))
        self._parts = state.pop("replay_parts")
        return state

    def refill(self, replay: Replay, settings: dict[str, Any]) -> None:
        """After `load`, put the saved episodes back."""
        for file in (self._path(*part) for part in self._parts):
            replay.load_state_dict(upgrade_replay(self._read(file), file, settings))

    def _read(self, file: Path) -> dict[str, Any]:
        try:
            return read_state(file)
        except UserError as error:
            raise UserError(
                f"{error} Nothing was changed. Restore the file, or start again in another --out."
            ) from None

    def _write_parts(self, replay: Replay) -> list[list[int]]:
        parts = [part for part in self._parts if part[1] > replay.oldest]
        size = max(1, PART_BYTES * len(replay) // max(1, replay.nbytes))
        for start in range(parts[-1][1] if parts else replay.oldest, replay.added, size):
            stop = min(start + size, replay.added)
            write_state(self._path(start, stop), replay.state_dict(start, stop), durable=True)
            parts.append([start, stop])
        return parts

    def _path(self, start: int, stop: int) -> Path:
        return self.folder / f"replay-{start}-{stop}.safetensors"


def trained_parameters(algorithm: Algorithm) -> Trained:
    return {
        owner: {name: tuple(parameter.shape) for name, parameter in part.named.items()}
        for owner, part in algorithm.parts().items()
        if isinstance(part, Optimiser)
    }
