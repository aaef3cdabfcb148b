"""What the clusterings that link rows to each other share: a spanning tree, and sets that merge."""

from numbers import Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import validate_data

from runkit import memory
from runkit.errors import UserError
from runkit.jit import inlined, unlocked
from supervised.classical.nearest.distances import searcher
from supervised.classical.nearest.pairwise import (
    METRICS,
    Metric,
    Rows,
    columns_of,
    cost_between,
    costs_from,
    dense,
    require_few_rows,
    require_measurable,
)
from supervised.classical.supervision import N_JOBS

ADVICE = "Cluster a sample of the rows, or use KMeans, GaussianMixture or DBSCAN."


class AllPairs:
    """A method whose time grows with the square of the rows."""

    def check_size(self, rows: int) -> None:
        require_few_rows(rows, type(self).__name__, ADVICE)


class DensityClustering(ClusterMixin, BaseEstimator):
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "metric": [StrOptions(METRICS)],
        "p": [Interval(Real, 1, None, closed="left"), None],
        "n_jobs": N_JOBS,
    }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class Walk(NamedTuple):
    order: np.ndarray  # the rows, as they were reached
    costs: np.ndarray  # of reaching each, in that order
    sources: np.ndarray  # the row that each was reached from, or -1


def points_to_pair(model: AllPairs, X: Any, metric: Metric) -> np.ndarray:
    """The checked, dense rows."""
    X = validate_data(model, X, accept_sparse="csr", dtype=float, ensure_min_samples=2)
    (n, d), name = X.shape, type(model).__name__
    model.check_size(n)
    memory.require(24 * n * d, f"{name} of {n:,} x {d:,} values", "Reduce the columns with PCA first.")
    points = metric.points(dense(X))
    with np.errstate(over="ignore"):
        require_measurable(n * (np.ptp(points, axis=0) ** metric.p).sum())
    return points


def core_costs(points: Rows, min_samples: int, p: float, n_jobs: int | None) -> np.ndarray:
    """The cost from each row to its `min_samples`-th nearest, counting itself."""
    if min_samples > len(points):
        raise UserError(f"min_samples={min_samples} needs as many rows, and n_samples={len(points)}.")
    last = searcher(points, p).nearest(points, min_samples, n_jobs)[1][:, -1].copy()
    costs = np.empty(len(points))
    _measure(points, last, p, costs)  # again, so that they round as the walk's will, and ties stay ties
    return costs


@unlocked
def _measure(points: np.ndarray, others: np.ndarray, p: float, costs: np.ndarray) -> None:
    for i in range(len(points)):
        costs[i] = cost_between(points[i], points[others[i]], p)


def walk(points: np.ndarray, p: float, leaving: np.ndarray, entering: np.ndarray, limit: float = np.inf) -> Walk:
    """Prim's algorithm: from row 0, always go next to the row that is cheapest to reach from any visited so far.

    A step from a to b costs max(cost(a, b), leaving[a], entering[b]), and none above `limit` is taken.
    """
    n = len(points)
    found = Walk(np.arange(n), np.full(n, np.inf), np.full(n, -1))
    columns, entering, scratch = columns_of(points), entering.copy(), np.empty(n)
    for first in range(0, n, 256):  # Ctrl-C is heard between calls
        _walk(points, columns, p, leaving, entering, limit, *found, scratch, first, min(first + 256, n))
    return Walk(*(part[::-1].copy() for part in found))


@unlocked
def _walk(
    points: np.ndarray,
    columns: np.ndarray,
    p: float,
    leaving: np.ndarray,
    entering: np.ndarray,
    limit: float,
    rows: np.ndarray,
    costs: np.ndarray,
    sources: np.ndarray,
    scratch: np.ndarray,
    first: int,
    stop: int,
) -> None:
    """Visited rows are swapped to the end, so that those still waiting lie side by side."""
    for visited in range(first, stop):
        waiting = len(rows) - visited - 1
        best, least = 0, costs[0]
        for i in range(waiting + 1):
            if costs[i] <= least and (costs[i] < least or rows[i] < rows[best]):
                best, least = i, costs[i]
        row = rows[best]
        rows[best], rows[waiting] = rows[waiting], row
        costs[best], costs[waiting] = costs[waiting], costs[best]
        sources[best], sources[waiting] = sources[waiting], sources[best]
        entering[best] = entering[waiting]
        for j in range(len(columns)):
            columns[j, best] = columns[j, waiting]
        floor = leaving[row]
        if floor <= limit:
            costs_from(points[row], columns, 0, p, scratch[:waiting])
            for i in range(waiting):
                cost = max(scratch[i], floor, entering[i])
                if (cost < costs[i]) & (cost <= limit):
                    costs[i], sources[i] = cost, row


@inlined
def root(parents: np.ndarray, item: int) -> int:
    """The name of the item's set. The path to it is halved on the way."""
    while parents[item] != item:
        parents[item] = parents[parents[item]]
        item = parents[item]
    return item


class Dendrogram(NamedTuple):
    """Merge i joins two nodes into node n + i. Nodes below n are rows."""

    children: np.ndarray
    heights: np.ndarray

    @classmethod
    def of_links(cls, a: np.ndarray, b: np.ndarray, heights: np.ndarray, stable: bool = True) -> Dendrogram:
        """From links between rows, in any order, each of which joins the clusters that hold them."""
        order = np.argsort(heights, stable=stable)
        children = np.column_stack([a[order], b[order]])
        _name_clusters(children, np.arange(2 * len(children) + 1))
        return cls(children, heights[order])

    def sizes(self) -> list[int]:
        """The number of rows under each node."""
        sizes = [1] * (len(self.children) + 1)
        for a, b in self.children.tolist():
            sizes.append(sizes[a] + sizes[b])
        return sizes


@unlocked
def _name_clusters(links: np.ndarray, parents: np.ndarray) -> None:
    for i in range(len(links)):
        for side in range(2):
            links[i, side] = root(parents, links[i, side])
            parents[links[i, side]] = len(links) + 1 + i


def tops(parents: np.ndarray) -> np.ndarray:
    """The root above every node of a forest, in which a root is its own parent."""
    while ((above := parents[parents]) != parents).any():
        parents = above
    return parents


def numbered(names: np.ndarray) -> np.ndarray:
    """Labels from 0 up, in order of first appearance. A negative name is noise, and becomes -1."""
    labels, named = np.full(len(names), -1), names >= 0
    _, firsts, inverse = np.unique(names[named], return_index=True, return_inverse=True)
    labels[named] = firsts.argsort().argsort()[inverse]
    return labels
