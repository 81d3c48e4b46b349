"""Bare .npy curves, which only their folder names describe.

Three-array folders come from torchMARL and its derivatives, and `win_rates_N.npy` files from
MARL-Algorithms.
"""

import os
import re
from pathlib import Path

import numpy as np

from marl.analysis.readers.places import has_algorithm
from marl.analysis.readers.values import episode_means, names_a_run, read_array
from marl.analysis.runs import UNKNOWN_UNIT, Request, Run
from marl.common.errors import UserError

THREE_ARRAYS = {"evaluate_itr.npy", "win_rates.npy", "episodes_rewards.npy"}
NUMBERED = re.compile(r"(?:win_rates|episode_rewards)_(\d+)\.npy")

_CURRENT_LAYOUT = re.compile(r"(.+?)_(\d+(?:\.\d+)?)w_(\d+)(?:_her=(.+))?")
_DATE = re.compile(
    r"(19|20)\d\d[-_.]?[01]?\d[-_.]?[0-3]?\d([-_ T].*|\d{4,6})?|\d\d?-\d\d?([-_ ].*)?"
)


def read_three_arrays(folder: Path, request: Request) -> Run:
    run = _described(folder)
    if run.unit == UNKNOWN_UNIT and request.unit:
        run.unit = request.unit
    steps = read_array(folder / "evaluate_itr.npy")
    for metric, name, axes in ("win_rate", "win_rates", 1), ("return", "episodes_rewards", 2):
        if (path := folder / f"{name}.npy").exists():
            array = read_array(path, axes)
            if len(array) != len(steps):
                raise UserError(
                    f"Its arrays have unequal lengths: {len(array)} in {path.name} and "
                    f"{len(steps)} in evaluate_itr.npy."
                )
            run.add(metric, steps, episode_means(array))
    return run


def read_numbered(folder: Path, index: str, request: Request) -> Run:
    """Read run `index` of `<alg>/<map>/`. The index is not a seed."""
    files = {
        "win_rate": folder / f"win_rates_{index}.npy",
        "return": folder / f"episode_rewards_{index}.npy",
    }
    arrays = {metric: read_array(path) for metric, path in files.items() if path.exists()}
    if len({len(array) for array in arrays.values()}) > 1:
        raise UserError("Its win rates and rewards have unequal lengths.")
    if request.interval is None or request.unit is None:
        raise UserError(
            "It stores no x-axis. Say how far apart its evaluations are, and in what unit, "
            "such as: --interval 5000 --x-unit steps"
        )
    place = Path(os.path.abspath(folder))
    run = Run(
        path=str(files[next(iter(arrays), "win_rate")]),
        format="MARL-Algorithms",
        env=place.name,
        alg=place.parent.name,
        unit=request.unit,
        settings={"folder": place.parent.parent},
    )
    for metric, array in arrays.items():
        run.add(metric, np.arange(len(array)) * request.interval, array)
    return run


def _described(folder: Path) -> Run:
    """Name a three-array run after its folders.

    No settings are stored, so runs count as seeds of one experiment only if they lie under the
    same top folder, which becomes the setting "folder".
    """
    parts = ["unknown"] * 3 + list(Path(os.path.abspath(folder)).parts)
    run = Run(path=str(folder), format="arrays", env="", alg="", unit=UNKNOWN_UNIT)
    if _DATE.fullmatch(parts[-1]) and names_a_run(parts[-2]):
        del parts[-1]
    elif _DATE.fullmatch(parts[-2]):
        del parts[-2]
    current = _CURRENT_LAYOUT.fullmatch(parts[-2])
    if current:  # <map>/<alg>_<anneal>w_<target period>[_her=<value>]/<run>
        run.env, run.alg, run.unit, depth = parts[-3], current[1], "steps", 3
        run.settings = {"anneal": f"{current[2]}w", "target": current[3], "her": current[4]}
    else:
        is_run = names_a_run(parts[-1]) or _DATE.fullmatch(parts[-1])
        depth = 3 if is_run or has_algorithm(parts[-3]) else 2
        run.alg, run.env = parts[-depth], parts[1 - depth]  # <alg>/<map>[/<run>]
        if not has_algorithm(run.alg) and (depth == 2 or has_algorithm(run.env)):
            run.alg, run.env = run.env, run.alg
    run.settings["folder"] = Path(*parts[3:-depth])
    return run
