"""Scores for clusterings, and for choosing the number of clusters."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d

from runkit.errors import UserError
from runkit.threads import blocks, shared
from supervised.classical.nearest.pairwise import SquaredDistances, require_few_rows, require_measurable, tidy


def _codes(labels: Any) -> np.ndarray:
    return np.unique(column_or_1d(labels), return_inverse=True)[1]


def silhouette_samples(X: Any, labels: Any) -> np.ndarray:
    """(b - a) / max(a, b), from a row's mean distance to the rest of its cluster, a, and to the nearest other, b.

    A row that is alone in its cluster scores 0.
    """
    X, labels = check_array(X, accept_sparse="csr", dtype=float), _codes(labels)
    check_consistent_length(X, labels)
    n, sizes = len(labels), np.bincount(labels)
    if not 2 <= len(sizes) < n:
        raise UserError(f"A silhouette of {n:,} rows needs from 2 to {n - 1:,} clusters, and there are {len(sizes):,}.")
    require_few_rows(n, "The silhouette", "Give silhouette_score a sample_size.")
    X = tidy(X) if sparse.issparse(X) else X
    order = labels.argsort(kind="stable")
    to_all, starts, places = SquaredDistances(X[order], sparse.issparse(X)), sizes.cumsum() - sizes, order.argsort()

    def score(block: slice) -> np.ndarray:
        costs, own = to_all(X[block]), labels[block]
        rows = np.arange(len(own))
        costs[rows, places[block]] = 0
        sums = np.add.reduceat(np.sqrt(costs, out=costs), starts, axis=1)
        require_measurable(sums.max())
        a = sums[rows, own] / np.maximum(sizes[own] - 1, 1)
        sums[rows, own] = np.inf
        b = (sums / sizes).min(axis=1)
        return np.divide(b - a, np.maximum(a, b), out=np.zeros(len(own)), where=(sizes[own] > 1) & (a != b))

    return np.concatenate(shared(score, blocks(n, max(2**17 // n, min(X.shape[1], 128, 2**22 // n), 16))))


def silhouette_score(X: Any, labels: Any, sample_size: int | None = None, random_state: Any = None) -> float:
    """The mean silhouette, of all the rows or within a random sample: near 1 for tight clusters that lie far apart."""
    if sample_size is not None:
        if sample_size < 3:
            raise UserError(f"sample_size must be at least 3, not {sample_size}.")
        X, labels = check_array(X, accept_sparse="csr"), column_or_1d(labels)
        check_consistent_length(X, labels)
        chosen = check_random_state(random_state).permutation(len(labels))[:sample_size]
        X, labels = X[chosen], labels[chosen]
    return float(silhouette_samples(X, labels).mean())


def elbow(ks: Any, inertias: Any) -> int:
    """The k at which the curve lies furthest below the straight line between its ends, or the least k if none does."""
    ks, inertias = np.asarray(ks), np.asarray(inertias, float)
    if ks.ndim != 1 or ks.shape != inertias.shape or not len(ks) or not np.isfinite(inertias).all():
        raise UserError("elbow needs one or more ks, and a finite inertia for each.")
    order = ks.argsort()
    ks, inertias = ks[order], inertias[order]
    sag = np.interp(ks, ks[[0, -1]], inertias[[0, -1]]) - inertias
    return int(ks[np.argmax(sag >= sag.max() - 1e-12 * abs(inertias).max())])


def adjusted_rand_score(labels_true: Any, labels_pred: Any) -> float:
    """(pairs together in both - as many as chance would give) / (the most there could be - the same).

    It is 1 for the same clusters under any names, and near 0 for unrelated ones (Hubert and Arabie, 1985).
    """
    a, b = _codes(labels_true), _codes(labels_pred)
    check_consistent_length(a, b)

    def pairs(codes: np.ndarray) -> int:
        sizes = np.unique(codes, return_counts=True)[1]
        return int(sizes @ (sizes - 1)) // 2

    both, in_a, in_b, every = pairs(a * len(a) + b), pairs(a), pairs(b), len(a) * (len(a) - 1) // 2
    if both == in_a == in_b:
        return 1.0
    return 2 * (both * every - in_a * in_b) / ((in_a + in_b) * every - 2 * in_a * in_b)
