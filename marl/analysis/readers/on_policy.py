"""The MAPPO code base (marlbenchmark/on-policy): `ENV/TASK/ALG/EXPERIMENT/runN/logs`.

A run writes summary.json when it ends. Until then it has only events, in a folder per tag.
"""

import os
import re
from pathlib import Path
from typing import Any

from marl.analysis.readers.places import method_and_seed, task_name
from marl.analysis.readers.series import add_log
from marl.analysis.readers.tensorboard import from_points, read_scalars
from marl.analysis.readers.values import mapping, number, read_results
from marl.analysis.runs import Request, Run
from marl.common.errors import UserError

FORMAT = "on-policy"
_KEY = re.compile(r"(?:.*/)?([^/]+)/([^/]+)/([^/]+)/([^/]+)/run\d+/logs/(.*)")


def is_logs(folder: Path, files: set[str], folders: set[str]) -> bool:
    tagged = "summary.json" in files or bool({"value_loss", "agent0"} & folders)
    return tagged and bool(_KEY.fullmatch(_as_key(folder)))


def read_logs(folder: Path, request: Request) -> Run:
    summary = folder / "summary.json"
    if summary.is_file() and (runs := read_summary(summary, read_results(summary), request)):
        return runs[0]
    run = _described(folder, _as_key(folder))
    run.complete = False
    return add_log(run, read_scalars(list(folder.glob("**/*tfevents*"))), request)


def read_summary(path: Path, content: Any, request: Request) -> list[Run]:
    """Return the run, or none if the file has another shape.

    tensorboardX keys each series of [time, step, value] by the folder that it logged it to.
    """
    matches = {key: _KEY.fullmatch(key[-1000:].replace("\\", "/")) for key in mapping(content)}
    keys = {key: match for key, match in matches.items() if match}
    if not keys:
        return []
    points = {}
    for key, match in keys.items():
        try:
            rows = [(_real(x), _real(y), _real(time)) for time, x, y in content[key]]
        except (TypeError, ValueError):
            raise UserError(f"{match[5]} is not a list of [time, step, value].") from None
        points[re.sub(r"^(.+)/\1$", r"\1", match[5])] = rows
    here = _as_key(path.parent)
    run = _described(path, here if _KEY.fullmatch(here) else match[0])
    run.complete = True
    return [add_log(run, from_points(points), request)]


def _real(value: Any) -> float:
    result = number(value)
    return float("nan") if result is None else result


def _as_key(folder: Path) -> str:
    return Path(os.path.abspath(folder)).as_posix() + "/"


def _described(path: Path, key: str) -> Run:
    """Runs of one experiment are its seeds. Their numbers are not the seeds' own."""
    match = _KEY.fullmatch(key)
    assert match is not None
    family, task, alg, experiment, _ = match.groups()
    experiment, seed = method_and_seed(experiment)
    settings = {"experiment": experiment, "folder": Path(key[: match.start(1)])}
    return Run(str(path), FORMAT, task_name(family, task), alg, seed=seed, settings=settings)
