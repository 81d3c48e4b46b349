"""From a sweep's file and options to the settings of each of its runs."""

import itertools
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from marl.common.errors import UserError
from marl.common.files import read_yaml
from marl.common.formats import is_recorded
from marl.common.settings import flattened

MAX_RUNS = 10_000
DEFAULT_SEEDS = 3

Settings = dict[str, Any]


def read_sweep(
    file: str | os.PathLike[str] | None, overrides: Mapping[str, Any]
) -> tuple[list[Settings], str | None]:
    """Return each run's settings, and the file's `out`.

    A list is an axis of the grid. Each entry of `grids` is a grid of its own on top of the
    other keys, and `overrides` apply to all of them. Seeds vary slowest, so that every method
    has a first result early, and more seeds leave the earlier runs' indices alone.
    """
    shared = read_yaml(Path(file).expanduser()) if file is not None else {}
    out, grids = shared.pop("out", None), shared.pop("grids", [{}])
    if not (isinstance(grids, list) and grids and all(isinstance(grid, dict) for grid in grids)):
        raise UserError(f"In {file}, grids must be a list whose entries hold 'key: value' lines.")
    if not isinstance(out, str | None):
        raise UserError(f"In {file}, out must be the name of a folder. Put it in quotes.")

    runs: dict[str, tuple[int, Settings]] = {}
    total = 0
    for grid in grids:
        axes = _axes(shared) | _axes(grid) | _axes(overrides)
        seeds = axes.pop("seed", range(DEFAULT_SEEDS))
        for key, example in ("env", "battle:3m"), ("alg", "vdn,qmix"):
            if key not in axes:
                raise UserError(f"The sweep has no {key}. Give one, such as --{key} {example}.")
        if is_recorded(axes):
            _refuse_other_defaults(axes, _axes(shared))
            if "schedule_steps" not in overrides and shared.get("schedule_steps") == shared.get(
                "steps"
            ):
                axes["schedule_steps"] = [None]  # it followed the steps, which may be others now
        axes = {"env": axes["env"], "alg": axes["alg"]} | axes
        total += len(seeds) * math.prod(map(len, axes.values()))
        if total > MAX_RUNS:
            raise UserError(f"The sweep has more than the limit of {MAX_RUNS:,} runs.")
        for position, seed in enumerate(seeds):
            for values in itertools.product(*axes.values()):
                run = _without_ablated(dict(zip(axes, values, strict=True)), axes) | {"seed": seed}
                runs.setdefault(repr(sorted(run.items())), (position, run))
    return [run for _, run in sorted(runs.values(), key=lambda entry: entry[0])], out


def _refuse_other_defaults(axes: Mapping[str, Any], in_file: Mapping[str, Any]) -> None:
    """A run's config.yaml sets every value, which leaves another preset nothing to choose."""
    drops_agent = any(in_file.get("agent", ())) and None in axes["agent"]
    for key in ["preset", "alg"] + ["agent"] * drops_agent:
        if axes[key] != in_file.get(key, axes[key])[:1]:
            raise UserError(
                f"These are all the settings of one run, so a sweep cannot change their {key}. "
                "Write a file with only the settings that the runs share."
            )


def _axes(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the choices for each dotted key, with `seeds` spelt out as `seed`."""
    flat = {_short(key): value for key, value in flattened(values).items()}
    if "seeds" in flat:
        seeds = flat.pop("seeds")
        if isinstance(seeds, str) and seeds.isdecimal() and len(seeds) < 20:
            seeds = int(seeds)
        if "seed" in flat:
            raise UserError("Give either seeds (how many) or seed (which ones), not both.")
        if not _is_axis(seeds) and not (type(seeds) is int and seeds > 0):
            raise UserError(f"seeds must be a positive count or a list, not {seeds!r:.40}.")
        flat["seed"] = seeds if _is_axis(seeds) else range(min(seeds, MAX_RUNS + 1))
    axes = {}
    for key, value in flat.items():
        if key in ("env", "alg") and isinstance(value, str):
            value = [name.strip() for name in value.split(",") if name.strip()]
        choices = value if _is_axis(value) else [value]
        axes[key] = list(itertools.islice(choices, MAX_RUNS + 1))
        if not axes[key]:
            raise UserError(f"The sweep's {key} has no values. For an empty list, write [[]].")
    return axes


def _short(key: str) -> str:
    """`X.name` as `X`, so that either spelling overrides the other."""
    section = key.removesuffix(".name")
    return section if section in ("env", "mixer") or _is_optional(section) else key


def _is_optional(key: str) -> bool:
    """Whether it names a plug-in that a run can do without."""
    return key in ("agent", "model") or (key.startswith("callbacks.") and key.count(".") == 1)


def _without_ablated(run: Settings, axes: Mapping[str, Any]) -> Settings:
    """Where a plug-in is null, its settings are meant for the runs that have it."""
    absent = [key for key in run if _is_optional(key) and run[key] is None and any(axes[key])]
    prefixes = tuple(f"{key}." for key in absent)
    return {key: value for key, value in run.items() if not key.startswith(prefixes)}


def _is_axis(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0
