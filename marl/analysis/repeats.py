"""Runs that share their seed and every setting, which must not pass for two seeds."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from marl.analysis.runs import OWN_FORMAT, Run, Skipped, shared_start, split


def resolve_repeats(runs: list[Run]) -> tuple[list[Run], list[Skipped]]:
    """Leave out runs that only repeat another, and set apart folders whose same seeds disagree.

    Those that disagree come from other code, another machine or other evaluation settings.
    """
    originals: dict[Run, Run] = {}
    for alike in split(runs, lambda run: (run.env, run.method())).values():
        # Only our own runs are determined by their seeds. StarCraft II's, for one, are not.
        alike = [run for run in alike if run.curves]
        apart = alike and alike[0].format == OWN_FORMAT and _disagree(alike)
        for part in _set_apart(alike) if apart else [alike]:
            originals |= _repeats(part)
    skipped = [
        Skipped(run.path, f"It repeats {original.path}, so the two count once.")
        for run, original in originals.items()
    ]
    return [run for run in runs if run not in originals], skipped


def _repeats(alike: list[Run]) -> dict[Run, Run]:
    """Map each run that adds nothing to the fullest run of its seed that covers it."""
    originals = {}
    for same in split((run for run in alike if run.seed is not None), lambda r: r.seed).values():
        kept: list[Run] = []
        for run in sorted(same, key=_fullness, reverse=True):
            if original := next((other for other in kept if _covers(other, run)), None):
                originals[run] = original
            else:
                kept.append(run)
    return originals


def _fullness(run: Run) -> tuple[int, bool]:
    return max(len(curve.x) for curve in run.curves.values()), bool(run.complete)


def _covers(whole: Run, part: Run) -> bool:
    """Whether every evaluation of `part` is also one of `whole`."""
    for name in part.curves.keys() & {"win_rate", "return"} or part.curves:
        if name not in whole.curves:
            return False
        ours, theirs = part.curves[name], whole.curves[name]
        if not np.array_equal(theirs.y[np.isin(theirs.x, ours.x)], ours.y):
            return False
    return True


def _disagree(alike: list[Run]) -> bool:
    """Whether some seed has two different results."""
    repeats = _repeats(alike)
    seeds = [run.seed for run in alike if run.seed is not None and run not in repeats]
    return len(set(seeds)) < len(seeds)


def _set_apart(alike: list[Run]) -> list[list[Run]]:
    """Make a setting of the widest folders within which no seed has two results."""
    for folders in _divisions(alike):
        parts = list(split(alike, folders.__getitem__).values())
        if not any(map(_disagree, parts)):
            break
    for run, folder in folders.items():
        run.settings["folder"] = folder
    return parts


def _divisions(runs: list[Run]) -> Iterator[dict[Run, Path]]:
    """The folders that the user named, then ever deeper ones, down to the runs' own."""
    places = {run: Path(os.path.abspath(run.path)) for run in runs}
    named_singly = shared_start([places[run] for run in runs if not run.source])
    yield {run: Path(os.path.abspath(run.source or named_singly)) for run in runs}
    for depth in range(1, max(len(place.parts) for place in places.values())):
        yield {run: Path(*place.parent.parts[:depth]) for run, place in places.items()}
    yield places
