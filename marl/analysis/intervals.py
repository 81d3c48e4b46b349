"""95% confidence intervals over episodes. They say nothing of another training seed."""

import numpy as np
from scipy.special import stdtrit

Interval = tuple[float, float]
_Z = 1.959963984540054


def mean_interval(values: np.ndarray) -> Interval | None:
    """Student's interval for the mean of values [B], which one value cannot give."""
    if len(values) < 2:
        return None
    half = stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values))
    return float(values.mean() - half), float(values.mean() + half)


def rate_interval(flags: np.ndarray) -> Interval:
    """The score interval for the share of flags [B] that are set (Wilson, 1927)."""
    count, hits = len(flags), int(flags.sum())
    centre = (hits + _Z**2 / 2) / (count + _Z**2)
    half = _Z * (hits * (count - hits) / count + _Z**2 / 4) ** 0.5 / (count + _Z**2)
    return centre - half if hits else 0.0, centre + half if hits < count else 1.0


def paired_rate_interval(first: np.ndarray, second: np.ndarray) -> Interval:
    """For the difference between the shares of paired flags [B] (Agresti and Min, 2005).

    Half a pair is added to each of the four outcomes, so flags that always agree still leave doubt.
    """
    count = len(first) + 2
    ahead, behind = (first > second).sum() + 0.5, (first < second).sum() + 0.5
    centre = (ahead - behind) / count
    half = _Z * np.sqrt(ahead + behind - count * centre**2) / count
    return max(-1.0, float(centre - half)), min(1.0, float(centre + half))
