"""The passes over the rows that k-means makes, for dense rows and for sparse ones."""

import numpy as np
from scipy import sparse
from sklearn.utils import assert_all_finite

from runkit.jit import unlocked
from runkit.threads import blocks, shared
from supervised.classical.nearest.pairwise import (
    Rows,
    SquaredDistances,
    cost_between,
    frozen,
    lift,
    middle,
    partners,
    require_measurable,
    slack,
    without_repeats,
)


class Assignment:
    """Each row's nearest centre, kept up to date as the centres move.

    A row has a margin: how much further off, at least, every other centre is than its own. A move of the centres wears
    that down by no more than they moved, and only rows with no margin left are looked at again (Hamerly, 2010).
    """

    def __init__(self, X: Rows, centres: np.ndarray) -> None:
        self.X, self.centres = X, centres
        self.origin = np.empty(0) if sparse.issparse(X) else middle(centres)
        self.labels = np.zeros(X.shape[0], np.int32)
        self.margins = np.zeros(X.shape[0])
        self._look_again(np.arange(X.shape[0]))
        if np.isnan(self.margins.min()):  # which spares a pass over X
            assert_all_finite(X, input_name="X")
            require_measurable(np.inf)

    def follow(self, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows that change cluster now that the centres are here, and the clusters that they leave."""
        steps, self.centres = centres - self.centres, centres
        rows = np.empty(len(self.labels), np.int64)
        rows = rows[: _wear_down(np.sqrt(np.einsum("ij,ij->i", steps, steps)), self.labels, self.margins, rows)]
        before = self.labels[rows]
        self._look_again(rows)
        changed = np.flatnonzero(self.labels[rows] != before)
        return rows[changed], before[changed]

    def _look_again(self, rows: np.ndarray) -> None:
        X, (k, d) = self.X, self.centres.shape
        if sparse.issparse(X):
            return self._look_at_sparse(rows)
        others = np.asfortranarray(partners(self.centres, self.origin))  # the order that BLAS is quickest with
        size, norms = max(2**18 // (k + 4 * d), 128), others[:, -1].copy()

        def look(part: slice) -> None:
            for block in blocks(part.stop, size, part.start):
                chosen = rows[block]
                points = np.empty((len(chosen), d + 2), np.float32)
                lift(X, chosen, self.origin, points)
                floors = others @ points.T
                lowest, which = np.full((2, len(chosen)), np.inf, np.float32), np.zeros(len(chosen), np.int32)
                _lowest_two(floors, lowest[0], lowest[1], which)
                _settle(X, chosen, self.centres, points, norms, floors, lowest, which, self.labels, self.margins)

        shared(look, blocks(len(rows), max(8 * size, len(rows) // 64 + 1)))

    def _look_at_sparse(self, rows: np.ndarray) -> None:
        to_centres = SquaredDistances(self.centres, sparse_rows=True)

        def look(block: slice) -> None:
            chosen = rows[block]
            costs = to_centres(self.X[chosen] if len(chosen) < len(self.labels) else self.X)
            self.labels[chosen] = costs.argmin(axis=1)
            nearest = np.sqrt(np.sort(costs, axis=1)[:, :2])
            self.margins[chosen] = nearest[:, -1] - nearest[:, 0]

        shared(look, blocks(len(rows), 2**18 // len(self.centres)))

    def errors(self) -> np.ndarray:
        """Each row's squared distance from its centre."""
        return errors(self.X, self.centres, self.labels)


def errors(X: Rows, centres: np.ndarray, labels: np.ndarray) -> np.ndarray:
    if sparse.issparse(X):
        return SquaredDistances(centres, sparse_rows=True).table(X, np.positive)[np.arange(len(labels)), labels]
    out = np.empty(len(X))
    _errors(X, centres, labels, out)
    return out


def pull(X: Rows, rows: np.ndarray, labels: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each centre c, the sum of x - c over those of `rows` that have its label, and their number."""
    counts = np.bincount(labels, minlength=len(centres))
    if sparse.issparse(X):
        X = X[rows]
        cells = np.repeat(labels.astype(int) * X.shape[1], np.diff(X.indptr)) + X.indices
        return np.bincount(cells, X.data, centres.size).reshape(centres.shape) - counts[:, None] * centres, counts
    sums = np.zeros(centres.shape)
    _add_gaps(X, rows, labels, centres, sums)
    return sums, counts


def as_rows(X: Rows) -> Rows:
    """Dense float32 stays as it is, since a copy would take longer than a prediction."""
    return without_repeats(X.astype(float, copy=False)) if sparse.issparse(X) else frozen(X)


@unlocked
def _wear_down(steps: np.ndarray, labels: np.ndarray, margins: np.ndarray, worn: np.ndarray) -> int:
    furthest, longest, second = 0, 0.0, 0.0
    for c in range(len(steps)):
        second = max(second, min(longest, steps[c]))
        if steps[c] > longest:
            furthest, longest = c, steps[c]
    for c in range(len(steps)):
        steps[c] += second if c == furthest else longest
    count = 0
    for i in range(len(labels)):
        margins[i] -= steps[labels[i]]
        worn[count] = i
        count += margins[i] <= 0
    return count


@unlocked
def _lowest_two(floors: np.ndarray, lowest: np.ndarray, second: np.ndarray, which: np.ndarray) -> None:
    for c in range(len(floors)):
        for i in range(len(which)):
            floor, low = floors[c, i], lowest[i]
            second[i] = min(second[i], max(floor, low))
            which[i] += (c - which[i]) * (floor < low)
            lowest[i] = min(floor, low)


@unlocked
def _settle(
    X: np.ndarray,
    rows: np.ndarray,
    centres: np.ndarray,
    points: np.ndarray,
    centre_norms: np.ndarray,
    floors: np.ndarray,
    lowest: np.ndarray,
    which: np.ndarray,
    labels: np.ndarray,
    margins: np.ndarray,
) -> None:
    """The centre with the lowest floor is the nearest, unless rounding leaves a doubt, which measuring then settles."""
    d = X.shape[1]
    for i in range(len(rows)):
        row, label = rows[i], which[i]
        norms = points[i, d] + centre_norms[label]
        ceiling = lowest[0, i] + 2 * slack(d) * norms + 1e-35 if norms > -1 else np.inf
        if ceiling < lowest[1, i]:
            margins[row] = np.sqrt(np.float64(lowest[1, i])) - np.sqrt(ceiling)
        else:
            least = np.inf
            for c in range(len(centres)):
                cost = cost_between(X[row], centres[c], 2.0) if floors[c, i] <= ceiling else np.inf
                if cost < least:
                    label, least = c, cost
            margins[row] = 0.0 if least < np.inf else np.nan
        labels[row] = label


@unlocked
def _errors(X: np.ndarray, centres: np.ndarray, labels: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(X)):
        out[i] = cost_between(X[i], centres[labels[i]], 2.0)


@unlocked
def _add_gaps(X: np.ndarray, rows: np.ndarray, labels: np.ndarray, centres: np.ndarray, sums: np.ndarray) -> None:
    for i in range(len(rows)):
        x, centre, total = X[rows[i]], centres[labels[i]], sums[labels[i]]
        for j in range(len(x)):
            total[j] += x[j] - centre[j]
