"""Rosenblatt's perceptron."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import check_random_state

from runkit.jit import unlocked
from supervised.classical.linear.common import LinearClassifier, TakesSparse
from supervised.classical.linear.rows import Rows, add, as_rows, dot
from supervised.classical.supervision import COUNT, NON_NEGATIVE, Matrix, warn_unconverged

PATIENCE = 5  # epochs


class Perceptron(TakesSparse, LinearClassifier):
    """On each mistake, w <- w + y x and b <- b + y, with y = +1 or -1. Of three or more classes, each faces the rest.

    It stops after an epoch with no mistakes, or five in which the mean of max(0, -y (w.x + b)) has not fallen by `tol`.
    While there are mistakes the weights never settle, so with `average` such a fit keeps their mean over all its steps
    (Freund and Schapire, 1999).
    """

    _parameter_constraints: ClassVar = {
        "max_iter": [COUNT],
        "tol": [NON_NEGATIVE, None],
        "shuffle": ["boolean"],
        "average": ["boolean"],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        *,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        average: bool = True,
        random_state: Any = 0,
    ) -> None:
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.average = average
        self.random_state = random_state

    def fit(self, X: Matrix, y: ArrayLike) -> Self:
        X, codes = self._examples(X, y)
        if self.shuffle:  # once, so that every epoch reads the rows in the order that they lie in memory
            order = check_random_state(self.random_state).permutation(len(codes))
            X, codes = X[order] if sparse.issparse(X) else X.take(order, axis=0), codes[order]
        rows, weights = as_rows(X), self._weights_so_far(X, first=True)
        runs = [self._train(rows, signs, w) for signs, w in zip(self._contests(codes), weights, strict=True)]
        self._keep(weights)
        self.n_iter_ = max(epochs for epochs, _ in runs)
        if not all(stopped for _, stopped in runs):
            warn_unconverged(self, "It still makes mistakes: raise max_iter, unless no plane separates the classes.")
        return self

    def partial_fit(self, X: Matrix, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """One pass of the plain rule over these rows, in order."""
        X, codes, first = self._more_examples(X, y, classes)
        rows, weights = as_rows(X), self._weights_so_far(X, first)
        for signs, w in zip(self._contests(codes), weights, strict=True):
            _epoch(rows, signs, 0, w, np.zeros_like(w))
        self._keep(weights)
        return self

    def _train(self, rows: Rows, signs: np.ndarray, weights: np.ndarray) -> tuple[int, bool]:
        """The epochs taken, and whether it stopped of its own accord."""
        lag, best, stale = np.zeros_like(weights), np.inf, 0
        for epoch in range(self.max_iter):
            mistakes, loss = _epoch(rows, signs, epoch, weights, lag)
            if not mistakes:
                return epoch + 1, True
            best, stale = min(best, loss), stale + 1 if self.tol is not None and loss > best - self.tol else 0
            if stale == PATIENCE:
                break
        if self.average:
            weights -= lag / (epoch + 1)
        return epoch + 1, stale == PATIENCE


@unlocked
def _epoch(rows: Rows, signs: np.ndarray, epoch: int, weights: np.ndarray, lag: np.ndarray) -> tuple[int, float]:
    """`lag` sums each update times the epochs before it, which is what the mean of the weights lacks of the last."""
    mistakes, loss = 0, 0.0
    for i in range(len(signs)):
        margin = signs[i] * dot(rows, i, weights)
        if margin <= 0:
            mistakes, loss = mistakes + 1, loss - margin
            add(rows, i, signs[i], weights)
            add(rows, i, signs[i] * (epoch + i / len(signs)), lag)
    return mistakes, loss / len(signs)
