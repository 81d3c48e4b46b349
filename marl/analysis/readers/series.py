"""From a log's named series to a run's curves."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from marl.analysis.metrics import MAIN, UNNAMED, name_metrics
from marl.analysis.runs import Request, Run, standing
from marl.common.errors import UserError


class Series(NamedTuple):
    """Values y [E] at x [E] in the order of writing, and seconds since the start if known."""

    x: np.ndarray
    y: np.ndarray
    seconds: np.ndarray | None = None


def add_log(run: Run, log: Mapping[str, Series], request: Request) -> Run:
    """Keep what a program appended to its log. After a restart, the later values hold."""
    for title, name in name_metrics(log).items():
        x, y, seconds = log[title]
        rows = np.flatnonzero(~np.isnan(y))
        if name in MAIN and (x[rows][1:] < x[rows][:-1]).any():
            run.notes.append("Its steps go back, as after a restart, so the later values count.")
        rows = rows[standing(x[rows])]
        metric = named(name, run, request)
        divisor = percent_divisor(title, y, run) if metric.endswith("win_rate") else 1
        try:
            run.add(metric, x[rows], y[rows] / divisor, None if seconds is None else seconds[rows])
        except UserError:
            if metric in (*MAIN, UNNAMED, request.metric):
                raise
    if "return" not in run.curves and "train_return" in run.curves:
        run.curves["return"], run.untested = run.curves["train_return"], True
    return run


def named(metric: str, run: Run, request: Request) -> str:
    """A column called `value` holds whatever was asked for."""
    if metric != UNNAMED or not request.metric:
        return metric
    run.notes.append(f"Its unnamed values were taken as {request.metric}.")
    return request.metric


def percent_divisor(title: str, rates: np.ndarray, run: Run) -> int:
    """100 for percentages. Most must exceed 1, so that one mistyped rate shrinks no others."""
    if any(sign in title.lower() for sign in ("%", "percent", "pct")):
        return 100
    positive = rates[np.isfinite(rates) & (rates > 0)]
    if 2 * (positive > 1).sum() <= len(positive):
        return 1
    run.notes.append(f"{title} was read as a percentage.")
    return 100
