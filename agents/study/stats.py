"""Statistics for a handful of seeds. Seeds lie along the last axis."""

from typing import Any, NamedTuple

import numpy as np
from scipy import stats

ALPHA = 0.05
FEWEST_SEEDS = 4  # with 3 a side, even a clean sweep comes up by chance one time in ten
RESAMPLES = 9_999


class Estimate(NamedTuple):
    value: Any
    low: Any
    high: Any


def iqm(values: Any, axis: int = -1) -> Any:
    """The interquartile mean: the mean without the lowest and the highest quarter (Agarwal et al., 2021)."""
    return stats.trim_mean(values, 0.25, axis=axis)


def estimate(values: Any) -> Estimate:
    """The IQM and its 95% percentile-bootstrap interval; with too few seeds to resample, their whole range."""
    values = np.asarray(values, float)
    if values.shape[-1] < FEWEST_SEEDS:
        return Estimate(iqm(values), values.min(-1), values.max(-1))
    result = stats.bootstrap(
        (values,), iqm, n_resamples=RESAMPLES, batch=500, axis=-1, method="percentile", rng=np.random.default_rng(0)
    )
    return Estimate(iqm(values), *result.confidence_interval)


def censored_estimate(values: Any) -> Estimate:
    """The median and the range, which keep their meaning when "never" is counted as infinity."""
    return Estimate(float(np.median(values)), float(np.min(values)), float(np.max(values)))


def rank_test(first: Any, second: Any) -> tuple[float, float]:
    """How often a seed of `first` exceeds one of `second` (ties count half), and the two-sided p-value of that.

    This is Mann and Whitney's test by permutation, which holds for ties, infinities and few seeds.
    """
    ranks, count = stats.rankdata(np.concatenate([first, second])), len(first)
    share = float(ranks[:count].sum() - count * (count + 1) / 2) / (count * len(second))
    if min(count, len(second)) < 2:
        return share, 1.0
    result = stats.permutation_test(
        (ranks[:count], ranks[count:]),
        lambda ours, _, axis: ours.sum(axis),
        n_resamples=RESAMPLES,
        rng=np.random.default_rng(0),
    )
    return share, float(result.pvalue)


def mean_height(x: np.ndarray, y: np.ndarray, end: float) -> float:
    """The area under the straight lines through (x, y) from 0 to `end`, divided by `end`. It is flat before x[0]."""
    inside = np.concatenate([[0], x[x < end], [end]])
    heights = np.interp(inside, x, y)
    return float(y[0] + np.trapezoid(heights - y[0], inside) / end)  # from y[0], so that flat curves tie exactly
