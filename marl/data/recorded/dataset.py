"""Some files of recorded episodes, taken together and checked from end to end."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from marl.common.errors import UserError
from marl.common.spec import EnvSpec
from marl.data.episodes import Episodes
from marl.data.recorded.file import RecordedFile, stamp
from marl.data.recorded.reading import PIECE_BYTES, Piece, check_shapes, pieces

SUFFIXES = (".h5", ".hdf5")
MAX_FILES = 10_000


def open_files(names: Sequence[str | os.PathLike[str]]) -> list[RecordedFile]:
    """A folder stands for the HDF5 files under it, in name order."""
    paths: list[Path] = []
    for path in (Path(name).expanduser() for name in names):
        found = sorted(files_under(path)) if path.is_dir() else [path]
        if not found:
            raise UserError(f"{path} holds no .h5 file.")
        paths += found
    if len(paths) > MAX_FILES:
        raise UserError(f"The data set has more than the limit of {MAX_FILES:,} files.")
    return [RecordedFile(path) for path in paths]


def files_under(folder: Path) -> Iterator[Path]:
    """Hidden ones, such as those that macOS adds to an archive, hold no episodes."""
    return (file for file in folder.rglob("[!.]*") if file.suffix.lower() in SUFFIXES)


class DataSet:
    """Episodes that are all sound, and of the task's sizes. None is kept in memory."""

    def __init__(self, files: Sequence[RecordedFile], spec: EnvSpec) -> None:
        self.files, self.spec = files, spec
        for file in files:
            check_shapes(file, spec)
        shared = set.intersection(*(set(file.shapes) for file in files))
        self.extra = shared & {"agent_rewards"}
        self.extra |= {"achieved", "goal"} if {"achieved", "goal"} <= shared else set()
        self.n_episodes, self.n_steps = sum(file.n_episodes for file in files), 0
        seen: dict[str, Path] = {}
        for file in files:
            digest, steps = _scanned(file.path, stamp(file.path), spec)
            if digest in seen:
                raise file.fault(f"repeats {seen[digest]}. Give each file once.")
            seen[digest], self.n_steps = file.path, self.n_steps + steps
        self.digest = hashlib.sha256("".join(seen).encode()).hexdigest()[:12]

    @property
    def piece_bytes(self) -> int:
        """No piece takes more memory."""
        sizes = [(file.episode_bytes(), file.n_episodes) for file in self.files]
        return max(max(each, min(PIECE_BYTES, each * count)) for each, count in sizes)

    def pieces(self, most: int) -> list[Piece]:
        """All its episodes, at most `most` to a piece."""
        return [each for file in self.files for each in pieces(file, file.episode_bytes(), most)]

    def read(self, piece: Piece) -> Episodes:
        return piece.episodes(self.spec, self.extra)


@lru_cache(maxsize=MAX_FILES)  # a sweep plans many runs on the same files
def _scanned(path: Path, stamp: tuple[int, ...], spec: EnvSpec) -> tuple[str, int]:
    """Read all of a file, and return its hash and its number of steps."""
    file = RecordedFile(path)
    extra = set(file.shapes) - (set() if "achieved" in file.shapes else {"goal"})
    parts = pieces(file, file.episode_bytes())
    steps = sum(int(piece.episodes(spec, extra).lengths.sum()) for piece in parts)
    with open(path, "rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest(), steps
