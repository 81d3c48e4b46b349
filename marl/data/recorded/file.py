"""One file of recorded episodes. It is a user's, so nothing in it is taken on trust."""

import json
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from marl.common.errors import UserError, require
from marl.common.formats import upgrade_dataset
from marl.data.recorded.layout import HEADER, OPTIONAL, REQUIRED, WITHOUT_TIME, Header

MAX_EPISODES = 10_000_000
MAX_EPISODE_BYTES = 2**31
MAX_CHUNK_BYTES = 2**28
MAX_BYTES = 2**42
MAX_HEADER_BYTES = 2**20


class RecordedFile:
    """Its structure is checked at once. It is open only while it is read."""

    def __init__(self, path: Path) -> None:
        self.path, self.stamp = path, stamp(path)
        with self._opened() as file:
            arrays = {name: self._array(file, name) for name in REQUIRED + OPTIONAL}
            arrays = {name: array for name, array in arrays.items() if array is not None}
            self.shapes = {name: array.shape for name, array in arrays.items()}
            self.dtypes = {name: array.dtype for name, array in arrays.items()}
            self.header = self._header(file)
        self.n_episodes, self.n_frames = self.shapes["filled"][:2]
        self._check_sizes()

    def fault(self, problem: str) -> UserError:
        return UserError(f"{self.path} {problem}")

    def row_shape(self, name: str) -> tuple[int, ...]:
        """What an array holds for one frame, or for one episode if it has no frames."""
        return self.shapes[name][1 if name in WITHOUT_TIME else 2 :]

    def episode_bytes(self, *names: str) -> int:
        """Of these arrays, or of all, in memory. Narrow numbers are widened to four bytes."""
        sizes = (math.prod(self.shapes[k][1:]) * max(4, self.dtypes[k].itemsize) for k in names)
        return sum(sizes) if names else self.episode_bytes(*self.shapes)

    def read(self, names: list[str], rows: slice, frames: int | None = None) -> dict[str, Any]:
        """The first `frames` of some episodes, as they are stored."""
        with self._opened() as file:
            return {k: file[k][rows if k in WITHOUT_TIME else (rows, slice(frames))] for k in names}

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        h5py = require("h5py", "offline")
        if stamp(self.path) != self.stamp:
            raise self.fault("has changed while it was being read.")
        if not h5py.is_hdf5(self.path):
            raise self.fault("is not an HDF5 file, such as `marl record` writes.")
        try:
            with h5py.File(self.path, "r", locking=False) as file:
                yield file
        except UserError:
            raise
        except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:
            state = "cut short" if "truncated file" in str(error) else "damaged"
            raise self.fault(f"is {state}. Copy or record it again. ({error})") from None

    def _array(self, file: Any, name: str) -> Any:
        h5py = require("h5py", "offline")
        link = file.get(name, getlink=True)
        if link is None and name in OPTIONAL:
            return None
        if link is None:
            raise self.fault(f"has no array {name} at its root. It needs {', '.join(REQUIRED)}.")
        # Any of these could name any other file of this machine.
        array = file[name] if isinstance(link, h5py.HardLink) else None
        if not isinstance(array, h5py.Dataset) or array.is_virtual or array.external:
            raise self.fault(
                f"does not hold {name} itself. Links, groups, virtual data sets and external "
                "storage are not followed: copy the array into the file."
            )
        if array.dtype.kind not in "biuf" or array.ndim < (1 if name in WITHOUT_TIME else 2):
            raise self.fault(
                f"has {name} as {array.dtype} {list(array.shape or ())}. It must hold numbers, "
                "as [episodes, frames, ...]."
            )
        if array.chunks and math.prod(array.chunks) * array.dtype.itemsize > MAX_CHUNK_BYTES:
            raise self.fault(f"has {name} in chunks over the limit of {MAX_CHUNK_BYTES >> 20} MiB.")
        if name in REQUIRED and array.size and not array.id.get_storage_size():
            raise self.fault(f"is cut short: {name} was never written.")
        return array

    def _header(self, file: Any) -> Header | None:
        if HEADER not in file.attrs:
            return None
        text = file.attrs[HEADER]
        if not isinstance(text, str) or len(text) > MAX_HEADER_BYTES:
            raise self.fault(f"has an attribute {HEADER} that is not JSON text of at most 1 MiB.")
        try:
            return Header.model_validate(upgrade_dataset(json.loads(text), self.path))
        except ValidationError as error:
            place = ".".join(map(str, error.errors()[0]["loc"]))
            raise self.fault(f"has a damaged {place} in its attribute {HEADER}.") from None

    def _check_sizes(self) -> None:
        for name, shape in self.shapes.items():
            axes = ("episodes",) if name in WITHOUT_TIME else ("episodes", "frames")
            for axis, size, wanted in zip(axes, shape, self.shapes["filled"], strict=False):
                if size != wanted:
                    raise self.fault(
                        f"is cut short, or in another layout: {name} has {size:,} {axis}, and "
                        f"filled has {wanted:,}."
                    )
        for name in {"filled", "reward", "terminated", "won"} & self.shapes.keys():
            if math.prod(self.row_shape(name)) != 1:
                raise self.fault(
                    f"has {name} as {list(self.shapes[name])}. It must be one number for the team."
                )
        if not self.n_episodes:
            raise self.fault("holds no episodes.")
        limits = {
            f"{MAX_EPISODES:,} episodes": self.n_episodes > MAX_EPISODES,
            f"{MAX_EPISODE_BYTES >> 30} GiB an episode": self.episode_bytes() > MAX_EPISODE_BYTES,
            f"{MAX_BYTES >> 40} TiB a file": self.n_episodes * self.episode_bytes() > MAX_BYTES,
        }
        for limit in filter(limits.get, limits):
            raise self.fault(f"is over the limit of {limit}.")


def stamp(path: Path) -> tuple[int, ...]:
    """Tells whether a file is still the one that was checked."""
    try:
        found = path.stat()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    if not (path.is_file() and os.access(path, os.R_OK)):
        raise UserError(f"{path} is not a file that can be read.")
    return found.st_ino, found.st_size, found.st_mtime_ns
