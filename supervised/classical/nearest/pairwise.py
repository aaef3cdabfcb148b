"""Distances between rows: exact ones, and the quick estimates that matrix products give.

Kernels work with the cost, sum_j |a_j - b_j|^p. It ranks pairs as the distance does, and needs no root.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import row_norms

from runkit.errors import UserError
from runkit.jit import inlined, unlocked
from runkit.threads import blocks, shared

Rows = Any  # a 2-D array, or a sparse matrix in CSR format

METRICS = {"euclidean", "manhattan", "minkowski", "cosine"}
MOST_ROWS = 200_000  # for a method that visits every pair
STRIP = 512  # rows whose running sums stay in the fastest cache
CANCELLED = 1e-6  # a difference this much smaller than its terms has lost too many digits
UNKNOWN = -1e37  # stands for a squared length that float32 cannot work with, and sinks every floor that it enters


class Metric(NamedTuple):
    """Every metric is a Minkowski one. Between unit vectors, the cosine distance 1 - a.b is |a - b|^2 / 2."""

    p: float
    cosine: bool = False

    @classmethod
    def named(cls, name: str, p: float | None = None) -> Metric:
        return cls(float({"minkowski": p or 2, "manhattan": 1}.get(name, 2)), name == "cosine")

    def points(self, X: Rows) -> Rows:
        """The rows as the kernels take them."""
        if self.cosine:
            X = normalize(X.astype(float), copy=False)
            empty = (row_norms(X) == 0)[:, None]  # these get an axis of their own, at right angles to all else
            X = sparse.hstack([X, sparse.csr_array(empty)], "csr") if sparse.issparse(X) else np.hstack([X, empty])
        return tidy(X) if sparse.issparse(X) else frozen(X, float)

    def distance(self, cost: Any) -> Any:
        return cost / 2 if self.cosine else cost ** (1 / self.p)

    def cost(self, distance: float) -> float:
        return float(distance) * 2 if self.cosine else float(np.float64(distance) ** self.p)


def frozen(X: np.ndarray, dtype: Any = None) -> np.ndarray:
    """A read-only view in C order, so that a kernel is compiled once, whatever the user's array was like."""
    view = np.ascontiguousarray(X, dtype).view()
    view.flags.writeable = False
    return view


def tidy(X: Any) -> sparse.csr_array:
    """A checked copy, with each row's entries in order and 64-bit numbers throughout."""
    X = sparse.csr_array(X, dtype=float, copy=True)
    X.check_format()
    X.sum_duplicates()
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def without_repeats(X: Any) -> Any:
    """A CSR matrix may hold a cell as several entries. Looking for those is much quicker than sorting every row."""
    if _has_repeats(frozen(X.indptr, np.int64), frozen(X.indices, np.int64), np.full(X.shape[1], -1)):
        X = X.copy()
        X.sum_duplicates()
    return X


@unlocked
def _has_repeats(starts: np.ndarray, columns: np.ndarray, last_seen: np.ndarray) -> bool:
    for row in range(len(starts) - 1):
        for column in columns[starts[row] : starts[row + 1]]:
            if last_seen[column] == row:
                return True
            last_seen[column] = row
    return False


def dense(X: Rows) -> np.ndarray:
    return X.toarray() if sparse.issparse(X) else X


def middle(X: np.ndarray) -> np.ndarray:
    """An origin amid the rows, which removes the columns' offsets and which no outlier drags away."""
    sample = np.sort(X[:: len(X) // 32 + 1], axis=0)
    return sample[len(sample) // 2].astype(float)


def require_measurable(size: float) -> None:
    if not np.isfinite(size):
        raise UserError("The values are so large that the distances between rows overflow. Scale the columns first.")


def require_few_rows(rows: int, what: str, advice: str, most: int = MOST_ROWS) -> None:
    if rows > most:
        raise UserError(
            f"{what} compares every pair of rows, so it takes at most {most:,} rows, and there are {rows:,}. {advice}"
        )


@inlined
def term(gap: float, p: float) -> float:
    if p == 2:
        return gap * gap
    if p == 1:
        return abs(gap)
    return abs(gap) ** int(p) if p == int(p) else abs(gap) ** p


@inlined
def cost_between(a: np.ndarray, b: np.ndarray, p: float) -> float:
    total = 0.0
    for j in range(len(a)):
        total += term(a[j] - b[j], p)
    return total


@inlined
def _strip_costs(point: np.ndarray, columns: np.ndarray, start: int, p: float, out: np.ndarray) -> None:
    out[:] = 0.0
    in_fours = len(point) // 4 * 4  # so the sums are loaded and stored a quarter as often
    for j in range(0, in_fours, 4):
        a, b, c, d = columns[j, start:], columns[j + 1, start:], columns[j + 2, start:], columns[j + 3, start:]
        w, x, y, z = point[j], point[j + 1], point[j + 2], point[j + 3]
        for i in range(len(out)):
            out[i] = out[i] + term(a[i] - w, p) + term(b[i] - x, p) + term(c[i] - y, p) + term(d[i] - z, p)
    for j in range(in_fours, len(point)):
        a, w = columns[j, start:], point[j]
        for i in range(len(out)):
            out[i] += term(a[i] - w, p)


@unlocked
def costs_from(point: np.ndarray, columns: np.ndarray, start: int, p: float, out: np.ndarray) -> None:
    """`cost_between` a point and the rows from `start` on, to the bit. `columns` is X.T, so rows go several at once."""
    for first in range(0, len(out), STRIP):
        strip = out[first : first + STRIP]
        if p == 2:  # with a constant p, the loops compile to vector instructions
            _strip_costs(point, columns, start + first, 2.0, strip)
        elif p == 1:
            _strip_costs(point, columns, start + first, 1.0, strip)
        else:
            out[first : first + STRIP] = 0.0
            for j in range(len(point)):
                for i in range(len(strip)):
                    strip[i] += term(columns[j, start + first + i] - point[j], p)


def columns_of(X: np.ndarray) -> np.ndarray:
    """A copy of X.T. NumPy transposes faster a block at a time."""
    columns = np.empty(X.shape[::-1])
    for block in blocks(len(X), max(2**13 // X.shape[1], 64)):
        columns[:, block] = X[block].T
    return columns


@inlined
def slack(columns: int) -> float:
    """What float32 can lose in |a|^2 + |b|^2 - 2 a.b, as a share of |a|^2 + |b|^2."""
    return (columns + 8) * 2.0**-22


@unlocked
def lift(X: np.ndarray, rows: np.ndarray, origin: np.ndarray, out: np.ndarray) -> None:
    """The chosen rows as (x, |x|^2, 1), in float32. See `partners`."""
    d = X.shape[1]
    for i in range(len(rows)):
        row, x = X[rows[i]], out[i]
        for j in range(d):
            x[j] = row[j] - origin[j]
        a = b = c = e = np.float32(0)
        for j in range(d // 4):
            a, b, c, e = a + x[4 * j] ** 2, b + x[4 * j + 1] ** 2, c + x[4 * j + 2] ** 2, e + x[4 * j + 3] ** 2
        for j in range(d // 4 * 4, d):
            a += x[j] ** 2
        x[d], x[d + 1] = (a + b + c + e) * (1 - slack(d)) - 1e-36, 1
        if not x[d] < 1e30:
            x[:d], x[d] = 0, UNKNOWN


def lifted(X: np.ndarray, origin: np.ndarray) -> np.ndarray:
    out = np.empty((len(X), X.shape[1] + 2), np.float32)
    lift(frozen(X), np.arange(len(X)), origin, out)
    return out


def partners(Y: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """Rows as (-2 y, 1, |y|^2), whose product with a lifted x is |x - y|^2, less a little.

    So one quick matrix product gives floors under all the costs, and only the pairs that might matter are measured.
    """
    out = lifted(Y, origin)
    out[:, -1], out[:, -2] = out[:, -2], 1
    out[:, :-2] *= -2
    return out


class SquaredDistances:
    """|x - y|^2 = |x|^2 + |y|^2 - 2 x.y to the rows of Y. Where dense rows' terms cancel, the pair is measured."""

    def __init__(self, Y: Rows, sparse_rows: bool = False) -> None:
        self.sparse_rows, self.origin = sparse_rows, np.empty(0) if sparse_rows else middle(Y)
        self.Y = Y.astype(float, copy=False) if sparse_rows else np.subtract(Y, self.origin, order="C")
        self.norms = row_norms(self.Y, squared=True)
        self.doubled = -2 * sparse.csr_array(self.Y.T) if sparse.issparse(Y) else np.multiply(self.Y.T, -2, order="C")

    def __call__(self, X: Rows) -> np.ndarray:
        if self.sparse_rows:
            X = X.astype(float, copy=False)
            return np.maximum(dense(X @ self.doubled) + self.norms + row_norms(X, squared=True)[:, None], 0)
        X = np.subtract(X, self.origin, order="C")
        products = X @ self.doubled
        _add_norms(X, self.Y, np.einsum("ij,ij->i", X, X), self.norms, products)
        return products

    def table(self, X: Rows, finish: Any, dtype: Any = float) -> np.ndarray:
        """The ufunc-like `finish` of every squared distance."""
        out = np.empty((X.shape[0], len(self.norms)), dtype)
        size = 2**20 // len(self.norms) if self.sparse_rows else 2**16 // max(self.Y.shape)
        shared(
            lambda block: finish(self(X[block] if size < len(out) else X), out=out[block]),
            blocks(len(out), max(size, 128)),
        )
        return out


@unlocked
def _add_norms(X: np.ndarray, Y: np.ndarray, of_x: np.ndarray, of_y: np.ndarray, products: np.ndarray) -> None:
    for i in range(len(X)):
        row, own, doubtful = products[i], of_x[i], 0
        for j in range(len(Y)):
            row[j] += own + of_y[j]
            doubtful += row[j] < CANCELLED * (own + of_y[j])
        for j in range(len(Y) if doubtful else 0):
            if row[j] < CANCELLED * (own + of_y[j]):
                row[j] = cost_between(X[i], Y[j], 2.0)
