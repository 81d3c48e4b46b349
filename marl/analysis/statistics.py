"""Summaries over seeds and tasks, as pure functions. Bootstraps are seeded, so they repeat."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from marl.analysis.runs import Curve

RESAMPLES = 2000
MAX_GRID = 1000
STATISTICS = {
    "median": ("median", "25th to 75th percentile"),
    "mean": ("mean", "95% bootstrap interval"),
    "iqm": ("interquartile mean", "95% bootstrap interval"),
}


class Estimate(NamedTuple):
    """A value and its interval, which one seed cannot give."""

    value: float
    low: float | None
    high: float | None


def smoothed(curve: Curve, window: int) -> Curve:
    """Average each value with the `window - 1` before it, so that nothing appears early."""
    if window == 1:
        return curve
    window = min(window, len(curve.y))
    sums = np.convolve(curve.y, np.ones(window))[: len(curve.y)]
    return curve._replace(y=sums / np.minimum(np.arange(1, len(sums) + 1), window))


def smoothed_over(curve: Curve, span: float) -> Curve:
    """Average each value with those less than `span` before it, however many they are."""
    stops = np.arange(1, len(curve.x) + 1)
    starts = np.minimum(np.searchsorted(curve.x, curve.x - span, "right"), stops - 1)
    # Summed window by window: in a running sum, one huge loss would swamp all later ones.
    sums = np.add.reduceat(np.append(curve.y, 0), np.column_stack([starts, stops]).ravel())[::2]
    return curve._replace(y=sums / (stops - starts))


def aligned(curves: Sequence[Curve]) -> tuple[np.ndarray, np.ndarray]:
    """Return a grid [X] and values [seeds, X]: linear between evaluations, NaN outside them."""
    grid = np.unique(np.concatenate([curve.x for curve in curves]))
    size = max(MAX_GRID, *(len(curve.x) for curve in curves))
    if len(grid) > size:
        ends = [curve.x[end] for curve in curves for end in (0, -1)]
        grid = np.union1d(grid[np.linspace(0, len(grid) - 1, size).astype(int)], ends)
    values = [np.interp(grid, curve.x, curve.y, left=np.nan, right=np.nan) for curve in curves]
    return grid, np.array(values)


def outline(*lines: np.ndarray, stretches: int) -> np.ndarray:
    """The indices that draw lines [X] as they look: their ends, and each stretch's extremes."""
    length = len(lines[0])
    if length <= 4 * stretches:
        return np.arange(length)
    size = -(-length // stretches)
    kept = [np.array([0, length - 1])]
    for line in lines:
        parts = np.pad(np.nan_to_num(line), (0, -length % size), "edge").reshape(-1, size)
        starts = np.arange(len(parts)) * size
        kept += [starts + parts.argmin(axis=1), starts + parts.argmax(axis=1)]
    return np.unique(np.concatenate(kept))


def band(values: np.ndarray, statistic: str) -> np.ndarray:
    """Return centre, low and high [3, X] of values [seeds, X], over the seeds that are not NaN."""
    ordered = np.sort(values, axis=0)  # NaN sorts last
    counts = np.isfinite(values).sum(axis=0)
    result = np.full((3, values.shape[1]), np.nan)
    for count in np.unique(counts[counts > 0]):
        columns = counts == count
        present = ordered[:count, columns]
        if statistic == "median":
            summary = np.quantile(present, [0.5, 0.25, 0.75], axis=0)
        else:
            cut = count // 4 if statistic == "iqm" else 0
            resampled = _rank_weights(int(count), int(cut)) @ present
            centre = present[cut : count - cut].mean(axis=0)
            summary = np.vstack([centre, np.quantile(resampled, [0.025, 0.975], axis=0)])
        result[:, columns] = summary.clip(present[0], present[-1])  # against rounding only
    result[1:, counts < 2] = np.nan
    return result


@lru_cache(maxsize=16)
def _rank_weights(count: int, cut: int) -> np.ndarray:
    """Weights [RESAMPLES, count] that turn sorted values into their resamples' trimmed means."""
    ranks = np.sort(np.random.default_rng(0).integers(count, size=(RESAMPLES, count)))
    kept = ranks[:, cut : count - cut] + count * np.arange(RESAMPLES)[:, None]
    uses = np.bincount(kept.ravel(), minlength=RESAMPLES * count)
    return uses.reshape(RESAMPLES, count) / (count - 2 * cut)


def estimate(scores: np.ndarray, statistic: str) -> Estimate:
    """Summarise one score per seed."""
    value, low, high = map(float, band(scores[:, None], statistic)[:, 0])
    return Estimate(value, low, high) if len(scores) > 1 else Estimate(value, None, None)


def time_to_reach(curves: Sequence[Curve], threshold: float) -> tuple[float | None, int]:
    """Return the median x of the first evaluation at `threshold` or above, and how many got there.

    A seed that never did counts as infinitely slow, so the median is None unless most did.
    """
    times = np.array([c.x[c.y >= threshold - 1e-7].min(initial=np.inf) for c in curves])
    median = float(np.median(times))
    return (median if np.isfinite(median) else None), int(np.isfinite(times).sum())


def interquartile_mean(tasks: Sequence[np.ndarray]) -> Estimate:
    """The interquartile mean of every task's scores [seeds], with a stratified bootstrap interval.

    Each task weighs the same however many seeds it has. With equal numbers, this is
    `scipy.stats.trim_mean(scores, 0.25)`.
    """
    return _with_interval(_resampled_iqm(tasks, 0), tasks)


def _stratified(tasks: Sequence[np.ndarray], seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Scores [1 + RESAMPLES, all seeds], whose row 0 is the sample itself, and their weights."""
    rng = np.random.default_rng(seed)
    draws = [np.vstack([task, rng.choice(task, (RESAMPLES, len(task)))]) for task in tasks]
    weights = np.concatenate([np.full(len(task), 1 / len(task) / len(tasks)) for task in tasks])
    return np.hstack(draws), weights


def _resampled_iqm(tasks: Sequence[np.ndarray], seed: int) -> np.ndarray:
    scores, weights = _stratified(tasks, seed)
    order = np.argsort(scores, axis=1)
    cut = len(weights) // 4 / len(weights)
    kept = np.diff(weights[order].cumsum(axis=1).clip(cut, 1 - cut), axis=1, prepend=cut)
    return (np.take_along_axis(scores, order, axis=1) * kept).sum(axis=1) / kept.sum(axis=1)


def iqm_gap(ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray]) -> Estimate:
    """Our interquartile mean less theirs. The two are resampled independently."""
    return _with_interval(_resampled_iqm(ours, 0) - _resampled_iqm(theirs, 1), [*ours, *theirs])


def performance_profile(tasks: Sequence[np.ndarray], levels: np.ndarray) -> np.ndarray:
    """The share of runs that score above each level [L], each task weighing the same.

    Returns it and its pointwise 95% stratified bootstrap band [3, L] (Agarwal et al., 2021).
    """
    scores, weights = _stratified(tasks, 0)
    shares = (_with_interval((scores > level) @ weights, tasks) for level in levels)
    return np.array(list(shares), float).T


def significantly_below(ours: np.ndarray, best: np.ndarray) -> bool:
    """Whether our mean is lower, at p < 0.05 in Welch's two-sided t-test. Each needs two seeds."""
    from scipy.special import stdtr

    gap, sizes = best.mean() - ours.mean(), np.array([len(ours), len(best)])
    errors = np.array([ours.var(ddof=1), best.var(ddof=1)]) / sizes  # of the means, squared
    if gap <= 1e-12 * abs(best.mean()):
        return False
    if not errors.any():
        return True
    freedom = 1 / ((errors / errors.sum()) ** 2 / (sizes - 1)).sum()
    return bool(2 * stdtr(freedom, -gap / np.sqrt(errors.sum())) < 0.05)


def probability_of_improvement(
    ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray]
) -> Estimate:
    """The chance that a seed of `ours` beats one of `theirs` on a random task. Ties count half."""
    rng = np.random.default_rng(0)

    def shares(count: int) -> np.ndarray:
        even = np.full(count, 1 / count)
        return np.vstack([even, rng.multinomial(count, even, RESAMPLES) / count])

    chances = np.zeros(1 + RESAMPLES)
    for a, b in zip(ours, theirs, strict=True):
        wins = (np.sign(a[:, None] - b) + 1) / 2
        chances += ((shares(len(a)) @ wins) * shares(len(b))).sum(axis=1) / len(ours)
    return _with_interval(chances.clip(0, 1), [*ours, *theirs])


def _with_interval(values: np.ndarray, samples: Sequence[np.ndarray]) -> Estimate:
    """`values` holds the estimate and then its resamples."""
    if min(map(len, samples)) < 2:
        return Estimate(float(values[0]), None, None)
    low, high = np.quantile(values[1:], [0.025, 0.975])
    return Estimate(float(values[0]), float(low), float(high))
