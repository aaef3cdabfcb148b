"""`partial_fit` for logistic regression and the SVM: stochastic descent, one row at a time."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from runkit.jit import unlocked
from supervised.classical.linear.common import LinearClassifier, TakesSparse
from supervised.classical.linear.rows import Rows, add, as_rows, dot, squared_lengths
from supervised.classical.supervision import Matrix


class OnlineClassifier(TakesSparse, LinearClassifier):
    """Minimises |w|^2 / 2 + C sum loss. With t rows seen, one row's part in that is loss + |w|^2 / (2 C t)."""

    _hinge: ClassVar[bool]  # or else the log loss
    C: float
    t_: int  # rows seen
    mean_square_: float  # of their lengths, which sets the step size

    def partial_fit(self, X: Matrix, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """One pass over these rows, in order. Steps shrink as 1 / sqrt(t)."""
        X, codes, first = self._more_examples(X, y, classes)
        weights, seen = self._weights_so_far(X, first), 0 if first else int(self.t_)
        before = 0.0 if first else self.mean_square_ * seen
        t = seen + np.arange(1.0, len(codes) + 1)
        squares = (before + np.cumsum(squared_lengths(X))) / t
        age = t / (20 + X.shape[1])  # the more weights, the longer it takes to reach them all
        rates = (1 if self._hinge else 4) / (squares * np.sqrt(1 + age))  # the log loss curves by 1/4 at most
        slopes = np.empty(len(weights))
        _descend(as_rows(X), codes, self._positives(), self._hinge, rates, rates / (self.C * t), weights, slopes)
        self._keep(weights)
        self.t_, self.mean_square_ = int(t[-1]), float(squares[-1])
        return self


@unlocked
def _descend(
    rows: Rows,
    codes: np.ndarray,
    positives: np.ndarray,
    hinge: bool,
    rates: np.ndarray,
    decays: np.ndarray,
    weights: np.ndarray,
    slopes: np.ndarray,
) -> None:
    size = 1.0  # the true w is size * weights, so that shrinking it touches none of a sparse row's zeros
    for i in range(len(codes)):
        top = 0.0 if len(weights) == 1 else -np.inf  # the first of two classes scores 0
        for k in range(len(weights)):
            intercept = weights[k, -1]
            slopes[k] = size * (dot(rows, i, weights[k]) - intercept) + intercept
            top = max(top, slopes[k])
        if hinge:
            for k in range(len(weights)):
                sign = 1.0 if codes[i] == positives[k] else -1.0
                slopes[k] = -sign if sign * slopes[k] < 1 else 0.0
        else:
            total = np.exp(-top) if len(weights) == 1 else 0.0
            for k in range(len(weights)):
                slopes[k] = np.exp(slopes[k] - top)
                total += slopes[k]
            for k in range(len(weights)):
                slopes[k] = slopes[k] / total - (codes[i] == positives[k])
        for k in range(len(weights)):
            if slopes[k] != 0:
                intercept = weights[k, -1] - rates[i] * slopes[k]  # which is not shrunk
                add(rows, i, -rates[i] * slopes[k] / size, weights[k])
                weights[k, -1] = intercept
        size /= 1 + decays[i]
        if size < 1e-3 or i == len(codes) - 1:
            for k in range(len(weights)):
                for j in range(weights.shape[1] - 1):
                    weights[k, j] *= size
            size = 1.0
