"""From a match's scores to an Elo difference, with an interval."""

import math
from collections.abc import Sequence

import numpy as np

Z = 1.959964  # for 95%


def elo(score: float) -> float:
    """The lead in rating at which a player expects this share of the points: 400 log10(s / (1 - s))."""
    return 400 * math.log10(score / (1 - score)) if 0 < score < 1 else math.copysign(math.inf, score - 0.5)


def score_interval(scores: Sequence[float], weights: Sequence[float]) -> tuple[float, float]:
    """95%, for the weighted mean of independent scores from 0 to 1.

    As Agresti and Coull (1998) do for a proportion, it adds z^2 imagined scores, half 0 and half 1, to a normal
    interval. So it keeps a width when all the scores are alike. Uneven weights count as fewer scores (Kish, 1965).
    """
    shares = np.divide(weights, sum(weights))
    counts = np.append(shares / (shares**2).sum(), [Z**2 / 2, Z**2 / 2])
    values = np.append(scores, [0, 1])
    mean = np.average(values, weights=counts)
    margin = Z * math.sqrt(np.average((values - mean) ** 2, weights=counts) / counts.sum())
    return max(float(mean - margin), 0.0), min(float(mean + margin), 1.0)
