"""Dense and sparse rows in one form, for kernels that visit them one at a time. Weights end with the intercept."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from runkit.jit import inlined
from supervised.classical.nearest.pairwise import frozen
from supervised.classical.supervision import Matrix


class Rows(NamedTuple):
    values: np.ndarray
    columns: np.ndarray  # of each value; empty if the rows are dense
    starts: np.ndarray  # of each row in `values`, and the end of the last


def as_rows(X: Matrix) -> Rows:
    if sparse.issparse(X):
        return Rows(frozen(X.data, float), frozen(X.indices, np.uint32), frozen(X.indptr, np.intp))
    starts = np.arange(len(X) + 1) * X.shape[1]
    return Rows(frozen(X, float).ravel(), frozen(np.empty(0), np.uint32), frozen(starts, np.intp))


@inlined
def dot(rows: Rows, i: int, weights: np.ndarray) -> float:
    """w.x + b for row i."""
    start, end = rows.starts[i], rows.starts[i + 1]
    x, total = rows.values[start:end], weights[-1]
    if len(rows.columns):
        columns = rows.columns[start:end]
        for j in range(len(x)):
            total += x[j] * weights[columns[j]]
        return total
    a = b = c = 0.0  # four sums, so that no addition waits for the last
    for quad in range(len(x) // 4):
        j = 4 * quad
        total, a = total + x[j] * weights[j], a + x[j + 1] * weights[j + 1]
        b, c = b + x[j + 2] * weights[j + 2], c + x[j + 3] * weights[j + 3]
    for j in range(len(x) // 4 * 4, len(x)):
        total += x[j] * weights[j]
    return (total + a) + (b + c)


@inlined
def add(rows: Rows, i: int, amount: float, weights: np.ndarray) -> None:
    """w += amount x, and b += amount, for row i."""
    start, end = rows.starts[i], rows.starts[i + 1]
    x = rows.values[start:end]
    if len(rows.columns):
        columns = rows.columns[start:end]
        for j in range(len(x)):
            weights[columns[j]] += amount * x[j]
    else:
        for j in range(len(x)):
            weights[j] += amount * x[j]
    weights[-1] += amount


def squared_lengths(X: Matrix) -> np.ndarray:
    """Of each row, with the 1 that the intercept multiplies."""
    if sparse.issparse(X):
        return 1 + sparse.csr_array((X.data**2, X.indices, X.indptr), X.shape) @ np.ones(X.shape[1])
    return 1 + np.einsum("ij,ij->i", X, X)
