"""What the linear models share: w.x + b on dense or sparse rows, and columns measured from their means."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import Tags

from runkit.errors import UserError
from supervised.classical.moments import ColumnMoments, column_moments
from supervised.classical.supervision import Classifier, Matrix, new_rows

FAR = 100  # standard deviations between a column's mean and zero
MOST_SUMMED = 1000  # columns whose sums `fit` keeps: they grow with the square, and go into every saved model


def products(weights: np.ndarray, X: Matrix) -> np.ndarray:
    """w.x for each row of weights (or the one vector) and each row of X."""
    if sparse.issparse(X):
        return np.ascontiguousarray((X @ weights.T).T)
    return weights @ X.astype(float, copy=False).T


def predictions(X: Matrix, coef: np.ndarray, intercept: Any) -> np.ndarray:
    """w.x + b, a row for each of X's. Single-precision rows are not widened, which would cost more than the product."""
    scores = (X @ (coef.astype(X.dtype) if X.dtype == np.float32 else coef).T).astype(float, copy=False)
    scores += intercept
    return scores


def brought_near(X: Matrix, moments: ColumnMoments | None = None) -> tuple[Matrix, np.ndarray]:
    """X with the mean taken from dense columns that lie far from zero, such as dates, and what was taken."""
    if sparse.issparse(X):
        return X, np.zeros(X.shape[1])
    moments = moments or column_moments(X)
    origin = moments.mean * (np.abs(moments.mean) > FAR * np.sqrt(moments.variance))
    return (X - origin if origin.any() else X), origin


def kept_sums(sums: Any) -> Any:
    """For `partial_fit` to add to. Starting again from nothing would forget the earlier rows in silence."""
    if sums is None:
        raise UserError(
            f"partial_fit can follow fit only on dense rows that outnumber their columns, of {MOST_SUMMED:,} at most. "
            "Give the first batch to partial_fit too, on a new model."
        )
    return sums


class Centred:
    """Products with X - mean, which is not built: that would fill a sparse matrix, and copy a dense one."""

    def __init__(self, X: Matrix) -> None:
        self.moments = column_moments(X)
        self._X, origin = brought_near(X, self.moments)
        self._columns, self._rest = self._X.T, self.moments.mean - origin

    def times(self, weights: np.ndarray) -> np.ndarray:
        result = products(weights, self._X)
        result -= (weights @ self._rest)[..., None]
        return result

    def summed(self, errors: np.ndarray) -> np.ndarray:
        """sum_i e_i (x_i - mean), for each row of errors (or the one vector)."""
        result = products(errors, self._columns)
        result -= errors.sum(axis=-1)[..., None] * self._rest
        return result


class TakesSparse:
    def __sklearn_tags__(self: Any) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.sparse = True
        return tags


class LinearClassifier(Classifier):
    """A row of weights for each class. Two classes share one, which speaks for the second."""

    coef_: np.ndarray
    intercept_: np.ndarray

    def predict(self, X: Matrix) -> np.ndarray:
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)]

    def decision_function(self, X: Matrix) -> np.ndarray:
        scores = predictions(new_rows(self, X), self.coef_, self.intercept_)
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def _scores(self, X: Matrix) -> np.ndarray:
        scores = np.ascontiguousarray(predictions(X, self.coef_, self.intercept_).T)
        return np.vstack([np.zeros_like(scores), scores]) if len(self.classes_) == 2 else scores

    def _positives(self) -> np.ndarray:
        """The class that each row of weights speaks for."""
        return np.arange(len(self.classes_) == 2, len(self.classes_), dtype=np.intp)

    def _contests(self, codes: np.ndarray) -> Iterator[np.ndarray]:
        """For each row of weights, +1 for the examples of its class and -1 for the rest."""
        return (np.where(codes == positive, 1.0, -1.0) for positive in self._positives())

    def _weights_so_far(self, X: Matrix, first: bool) -> np.ndarray:
        weights = np.zeros((len(self._positives()), X.shape[1] + 1))
        if not first:  # stored arrays of another shape fail here, and never reach a kernel
            weights[:, :-1], weights[:, -1] = self.coef_, self.intercept_
        return weights

    def _keep(self, weights: np.ndarray) -> None:
        """The last column holds the intercepts."""
        self.coef_, self.intercept_ = weights[:, :-1].copy(), weights[:, -1].copy()
