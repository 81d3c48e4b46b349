import numpy as np
import pytest
from scipy import stats

from marl.analysis import statistics
from marl.analysis.runs import Curve


def curve(x, y):
    return Curve(np.array(x, float), np.array(y, float))


def iqm(values, axis=0):
    return stats.trim_mean(values, 0.25, axis=axis)


@pytest.mark.parametrize(("name", "function"), [("mean", np.mean), ("iqm", iqm)])
def test_bootstrap_agrees_with_scipy(name, function):
    scores = np.random.default_rng(1).exponential(size=13)
    expected = stats.bootstrap(
        (scores,), function, method="percentile", n_resamples=20_000, random_state=0
    ).confidence_interval
    value, low, high = statistics.estimate(scores, name)
    assert value == pytest.approx(function(scores))
    assert (low, high) == pytest.approx(expected, abs=0.06 * (expected.high - expected.low))


def test_quartiles_and_one_seed():
    assert statistics.estimate(np.array([4.0, 0, 2, 1, 3]), "median") == (2, 1, 3)
    assert statistics.estimate(np.array([4.0]), "mean") == (4, None, None)


def test_band_uses_only_the_seeds_present():
    values = np.array([[1, 2, np.nan], [3, np.nan, np.nan]])
    np.testing.assert_equal(
        statistics.band(values, "mean"), [[2, 2, np.nan], [1, np.nan, np.nan], [3, np.nan, np.nan]]
    )


def test_a_thinned_grid_keeps_every_end():
    curves = [curve(np.arange(900) * 7 + shift, np.arange(900)) for shift in range(5)]
    grid, values = statistics.aligned(curves)
    assert len(grid) < 1100
    assert np.nanmax(values, axis=1).tolist() == [899] * 5


def test_smoothing_never_looks_ahead():
    assert statistics.smoothed(curve(range(4), [0, 0, 6, 3]), 3).y.tolist() == [0, 0, 2, 3]
    assert statistics.smoothed(curve(range(2), [2, 4]), 10**12).y.tolist() == [2, 3]


def test_seeds_that_never_reach_the_threshold_count_as_slowest():
    fast, slow, never = curve([5, 9], [1, 0]), curve([5, 9], [0, 0.9]), curve([5, 9], [0, 0])
    assert statistics.time_to_reach([fast, slow, never], 0.9) == (9, 2)
    assert statistics.time_to_reach([fast, never, never], 0.9) == (None, 1)


def test_interquartile_mean_across_tasks():
    tasks = list(np.random.default_rng(0).random((3, 5)))
    value, low, high = statistics.interquartile_mean(tasks)
    assert value == pytest.approx(iqm(np.ravel(tasks)))
    assert low < value < high
    # Seeds are resampled within tasks, and a task with more of them weighs no more.
    assert statistics.interquartile_mean([np.zeros(2), np.ones(10)]) == pytest.approx((0.5,) * 3)


def test_probability_of_improvement_is_the_mean_mann_whitney_share():
    rng = np.random.default_rng(0)
    ours, theirs = rng.integers(4, size=(3, 5)) + 1.0, rng.integers(4, size=(3, 7)) + 0.0
    value, low, high = statistics.probability_of_improvement(list(ours), list(theirs))
    assert value == pytest.approx(stats.mannwhitneyu(ours, theirs, axis=1).statistic.mean() / 35)
    assert low < value < high <= 1
