"""Means and variances of columns, which stay accurate under huge offsets and can be gathered a batch at a time."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from runkit.errors import UserError
from runkit.jit import kernel
from supervised.classical.nearest.pairwise import frozen

ROUNDING = 1e-14  # a column that varies by less than this share of its mean is constant


class ColumnMoments(NamedTuple):
    counts: np.ndarray  # of values that are not NaN
    mean: np.ndarray
    variance: np.ndarray

    def merged(self, other: ColumnMoments) -> ColumnMoments:
        """Those of both sets of rows together (Chan, Golub and LeVeque, 1979)."""
        count = self.counts + other.counts
        share, gap = other.counts / np.maximum(count, 1), other.mean - self.mean
        variance = (1 - share) * self.variance + share * other.variance + share * (1 - share) * gap * gap
        return ColumnMoments(count, self.mean + share * gap, variance)

    @property
    def pooled(self) -> ColumnMoments:
        """From those of each class, those of all the rows."""
        count = self.counts.sum(axis=0)
        shares, anchor = self.counts / count, self.mean[self.counts[:, 0].argmax()]
        mean = anchor + (shares * (self.mean - anchor)).sum(axis=0)
        return ColumnMoments(count, mean, (shares * (self.variance + (self.mean - mean) ** 2)).sum(axis=0))

    @property
    def varies(self) -> np.ndarray:
        return np.sqrt(self.variance) > ROUNDING * np.abs(self.mean)

    @property
    def scale(self) -> np.ndarray:
        """The standard deviation, or 1 for a constant column."""
        return np.where(self.varies, np.sqrt(self.variance), 1.0)


def column_moments(X: Any) -> ColumnMoments:
    if not sparse.issparse(X):
        return ColumnMoments(*(part[0] for part in class_moments(X, np.zeros(len(X), np.intp), 1)))
    X, (count, width) = X.tocsr(), X.shape
    columns = X.indices.astype(np.intp)
    mean = np.bincount(columns, X.data, width) / count
    zeros = count - np.bincount(columns, minlength=width)
    squares = np.bincount(columns, (X.data - mean[columns]) ** 2, width) + zeros * mean**2
    return checked(ColumnMoments(np.full(width, count), mean, squares / count))


def class_moments(X: np.ndarray, codes: np.ndarray, classes: int) -> ColumnMoments:
    """Each part is [class, column]. Where there are no values, all three are 0."""
    return checked(ColumnMoments(*_moments(frozen(X, float), frozen(codes, np.intp), classes)))


def blocks(X: np.ndarray, at_least: int = 16) -> Iterator[slice]:
    """Runs of rows that are short enough for their temporaries to stay in the processor's cache."""
    step = max(2**15 // X.shape[1], at_least)
    return (slice(start, start + step) for start in range(0, X.shape[0], step))


def checked(moments: ColumnMoments) -> ColumnMoments:
    if not np.isfinite(moments.variance).all():
        raise UserError("The input contains infinity, or values too large to square (above 1e150).")
    return moments


@kernel
def _moments(X: np.ndarray, codes: np.ndarray, classes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The second pass measures from the first one's mean, and corrects it by the mean of what is left."""
    shape = classes, X.shape[1]
    count, mean, variance = np.zeros(shape), np.zeros(shape), np.zeros(shape)
    for _ in range(2):
        count, gaps, squares = np.zeros(shape), np.zeros(shape), np.zeros(shape)
        for i in range(len(X)):
            k = codes[i]
            for j in range(shape[1]):
                known = not np.isnan(X[i, j])
                gap = X[i, j] - mean[k, j] if known else 0.0
                count[k, j] += 1.0 if known else 0.0
                gaps[k, j] += gap
                squares[k, j] += gap * gap
        for k in range(classes):
            for j in range(shape[1]):
                values = max(count[k, j], 1.0)
                mean[k, j] += gaps[k, j] / values
                variance[k, j] = abs(squares[k, j] / values - (gaps[k, j] / values) ** 2)
    return count, mean, variance
