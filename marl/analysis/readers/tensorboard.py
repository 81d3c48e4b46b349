"""TensorBoard's event files, through its own library, and the CSV that its page downloads."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from marl.analysis.metrics import UNNAMED, key_of
from marl.analysis.readers.places import Place, method_and_seed, place_of_file, place_of_folder
from marl.analysis.readers.series import Series, add_log
from marl.analysis.readers.spreadsheet import Sheet
from marl.analysis.runs import Request, Run
from marl.common.errors import UserError, require

MAX_EVENT_BYTES = 256 * 2**20
_CLEANRL = re.compile(r"(.+?)__(.+?)__(\d{1,18})__\d+")
_EPYMARL = re.compile(r"(.+?)_seed(\d{1,18})_(.+)_\d{4}-\d\d-\d\d[ _].*")


def is_events(name: str) -> bool:
    return "tfevents" in name


def read_events(folder: Path, files: Iterable[str], request: Request) -> Run:
    place = _place(Path(os.path.abspath(folder)))
    run = Run(str(folder), "TensorBoard", place.env, place.alg, seed=place.seed)
    run.settings = place.settings
    scalars = read_scalars([folder / name for name in files])
    if "updates_per_second" in scalars:  # our own log of a run on a data set
        run.unit = "updates"
    return add_log(run, scalars, request)


def read_scalars(files: list[Path]) -> dict[str, Series]:
    """Every tag's scalars in the order of writing. A file that was cut off is read that far."""
    loading = require("tensorboard.backend.event_processing.event_file_loader", "tensorboard")
    tensors = require("tensorboard.util.tensor_util", "tensorboard")
    damage = require("google.protobuf.message", "tensorboard").DecodeError
    if sum(file.stat().st_size for file in files) > MAX_EVENT_BYTES:
        raise UserError(f"Its events exceed the limit of {MAX_EVENT_BYTES >> 20} MiB.")
    points = defaultdict(list)
    for file in sorted(files):
        try:
            for event in loading.LegacyEventFileLoader(str(file.absolute())).Load():
                for value in event.summary.value:
                    if value.HasField("simple_value"):
                        y = value.simple_value
                    elif _is_scalar(value.tensor):
                        y = tensors.make_ndarray(value.tensor).item()
                    else:
                        continue
                    points[value.tag].append((event.step, y, event.wall_time))
        except (damage, ValueError):
            raise UserError(f"{file.name} is damaged.") from None
    return from_points(points)


def from_points(points: dict[str, list[tuple[float, float, float]]]) -> dict[str, Series]:
    """Turn each tag's (step, value, seconds since 1970) into a series."""
    start = min((point[2] for some in points.values() for point in some), default=0)
    arrays = {tag: np.array(some, np.float64).T for tag, some in points.items() if some}
    return {tag: Series(x, y, clock - start) for tag, (x, y, clock) in arrays.items()}


def is_download(sheet: Sheet) -> bool:
    return list(map(key_of, sheet.columns)) == ["wall_time", "step", "value"]


def read_download(path: Path, sheet: Sheet, request: Request) -> Run:
    """One tag of one run, which `run-RUN-tag-TAG.csv` names."""
    match = re.fullmatch(r"run[-_](.+?)[-_]tag[-_](.+)", path.stem)
    name, tag = match.groups() if match else (path.stem, UNNAMED)
    place = place_of_file(path.with_name(f"{name}.csv"))
    run = Run(str(path), "CSV", place.env, place.alg, seed=place.seed, settings=place.settings)
    clock, x, y = map(sheet.numbers, sheet.columns)
    order = np.argsort(clock, kind="stable")
    series = Series(x[order], y[order], clock[order] - np.fmin.reduce(clock))
    return add_log(run, {tag: series}, request)


def _is_scalar(tensor: Any) -> bool:
    """TensorFlow 2 writes a scalar as a tensor of float or double without axes."""
    return tensor.dtype in (1, 2) and not tensor.tensor_shape.dim


def _place(folder: Path) -> Place:
    if match := _CLEANRL.fullmatch(folder.name):
        return Place(match[1], match[2], int(match[3]), {"folder": folder.parent})
    if match := _EPYMARL.fullmatch(folder.name):
        return Place(match[3], match[1], int(match[2]), {"folder": folder.parent})
    if folder.parent.name == "tb_logs":  # PyMARL's, where runs on all maps have names alike
        alg, seed = method_and_seed(folder.name)
        return Place("unknown task", alg or folder.name, seed, {"run": folder.name})
    return place_of_folder(folder)
