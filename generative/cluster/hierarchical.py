"""Agglomerative clustering: start with a cluster for each row, and keep merging the two that are nearest."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from generative.cluster.graphs import AllPairs, Dendrogram, numbered, points_to_pair, tops, walk
from runkit import memory
from runkit.errors import UserError
from runkit.jit import inlined, unlocked
from runkit.threads import blocks, shared
from supervised.classical.nearest.pairwise import Metric, columns_of, costs_from

WARD, COMPLETE, AVERAGE = range(3)
LINKAGES = {"ward": WARD, "complete": COMPLETE, "average": AVERAGE}


def single_linkage(points: np.ndarray, metric: Metric) -> Dendrogram:
    """Clusters are as near as their nearest rows, so the merges are the edges of the minimum spanning tree."""
    free = np.zeros(len(points))
    order, costs, sources = walk(points, metric.p, free, free)
    return Dendrogram.of_links(sources[1:], order[1:], metric.distance(costs[1:]))


def chained_linkage(points: np.ndarray, metric: Metric, linkage: int) -> Dendrogram:
    """Go from a cluster to its nearest, and on, until two are each other's nearest. They can be merged at once.

    Ward's gap is 2 |A| |B| / (|A| + |B|) |mean A - mean B|^2, twice what the merge adds to the inertia, so it needs
    only the means. The others keep a table of the gaps, as does Ward where the table is little larger than X.
    """
    n, d = points.shape
    if linkage == WARD and n > 16 * d:
        means, table = columns_of(points - points[0]), np.empty(0)
    else:
        means, table = np.empty((0, n)), _table(points, metric, squared=linkage == WARD)
    names, sizes, chain, scratch = np.arange(n), np.ones(n), np.zeros(n, int), np.empty(n + len(means))
    links, gaps, length = np.empty((2, n - 1), int), np.empty(n - 1), 0
    for block in blocks(n - 1, 256):  # Ctrl-C is heard between calls
        length = _chain(
            linkage, means, table, names, sizes, chain, length, scratch, links, gaps, block.start, block.stop
        )
    return Dendrogram.of_links(links[0], links[1], np.sqrt(gaps) if linkage == WARD else gaps)


def _table(points: np.ndarray, metric: Metric, squared: bool) -> np.ndarray:
    """The distance of each pair i < j, in SciPy's condensed order."""
    n, d = points.shape
    table, columns = np.empty(n * (n - 1) // 2), columns_of(points)

    def fill(block: slice) -> None:
        _fill_table(points, columns, metric.p, block.start, block.stop, max(2**15 // d, 256), table)
        part = table[_cell(n, block.start, block.start + 1) : _cell(n, block.stop, block.stop + 1)]
        part[:] = part if squared else metric.distance(part)

    shared(fill, blocks(n - 1, max(2**18 // n, 32)))
    return table


@inlined
def _cell(n: int, a: int, b: int) -> int:
    i, j = min(a, b), max(a, b)
    return (i * (2 * n - i - 3) >> 1) + j - 1


@unlocked
def _fill_table(
    points: np.ndarray, columns: np.ndarray, p: float, first: int, stop: int, width: int, table: np.ndarray
) -> None:
    n = len(points)
    for edge in range(first, n, width):
        for i in range(first, min(stop, edge + width)):
            start, end = max(edge, i + 1), min(edge + width, n)
            costs_from(points[i], columns, start, p, table[_cell(n, i, start) :][: end - start])


@unlocked
def _chain(
    linkage: int,
    means: np.ndarray,
    table: np.ndarray,
    names: np.ndarray,
    sizes: np.ndarray,
    chain: np.ndarray,
    length: int,
    scratch: np.ndarray,
    links: np.ndarray,
    gaps: np.ndarray,
    first: int,
    stop: int,
) -> int:
    """The live clusters fill the first places of `names`, `sizes` and `means`. Each is named after a row in it."""
    n = len(names)
    for merge in range(first, stop):
        to_top = scratch[: n - merge]
        if not length:
            chain[0], length = 0, 1
        while True:
            top = chain[length - 1]
            _gaps_from(top, means, table, names, sizes, scratch[n:], to_top)
            nearest = back = chain[length - 2] if length > 1 else top  # on a tie go back, or the chain could circle
            least = to_top[nearest]
            for i in range(len(to_top)):
                if to_top[i] < least:
                    nearest, least = i, to_top[i]
            if nearest == back:
                break
            for i in range(length):  # rounding may bring a merged cluster a hair nearer to an earlier link
                if chain[i] == nearest:
                    chain[0], length = top, 1
                    break
            chain[length], length = nearest, length + 1
        gone, kept, length = min(top, nearest), max(top, nearest), length - 2
        links[0, merge], links[1, merge], gaps[merge] = names[gone], names[kept], least
        if len(table):
            _merge_in_table(linkage, table, names, sizes, top, nearest, to_top)
        sizes[kept] += sizes[gone]
        for j in range(len(means)):
            means[j, kept] += (means[j, gone] - means[j, kept]) * (sizes[gone] / sizes[kept])
            _close_up(means[j, gone : len(to_top)])
        _close_up(names[gone : len(to_top)])
        _close_up(sizes[gone : len(to_top)])
        for i in range(length):
            chain[i] -= chain[i] > gone
    return length


@inlined
def _close_up(values: np.ndarray) -> None:
    for i in range(len(values) - 1):
        values[i] = values[i + 1]


@inlined
def _gaps_from(
    top: int,
    means: np.ndarray,
    table: np.ndarray,
    names: np.ndarray,
    sizes: np.ndarray,
    mean: np.ndarray,
    out: np.ndarray,
) -> None:
    name, size = names[top], sizes[top]
    if len(table):
        for i in range(len(out)):
            out[i] = table[_cell(len(names), name, names[i])]
    else:
        for j in range(len(mean)):
            mean[j] = means[j, top]
        costs_from(mean, means, 0, 2.0, out)
        for i in range(len(out)):
            out[i] *= 2 * size * sizes[i] / (size + sizes[i])
    out[top] = np.inf


@inlined
def _merge_in_table(
    linkage: int, table: np.ndarray, names: np.ndarray, sizes: np.ndarray, a: int, b: int, to_a: np.ndarray
) -> None:
    """The gap to a merged cluster follows from the gaps to its parts (Lance and Williams, 1967)."""
    n, of_a, of_b, name_b, kept = len(names), sizes[a], sizes[b], names[b], names[max(a, b)]
    for i in range(len(to_a)):
        if i != a and i != b:
            to_b, own = table[_cell(n, name_b, names[i])], sizes[i]
            if linkage == COMPLETE:
                gap = max(to_a[i], to_b)
            elif linkage == AVERAGE:
                gap = (of_a * to_a[i] + of_b * to_b) / (of_a + of_b)
            else:
                gap = ((of_a + own) * to_a[i] + (of_b + own) * to_b - own * to_a[b]) / (of_a + of_b + own)
            table[_cell(n, kept, names[i])] = gap


class AgglomerativeClustering(AllPairs, ClusterMixin, BaseEstimator):
    """The whole tree of merges, cut into `n_clusters`, or below `distance_threshold`."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_clusters": [Interval(Integral, 1, None, closed="left"), None],
        "metric": [StrOptions({"euclidean", "manhattan", "cosine"})],
        "linkage": [StrOptions({"single", *LINKAGES})],
        "distance_threshold": [Interval(Real, 0, None, closed="left"), None],
    }

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        metric: str = "euclidean",
        linkage: str = "ward",
        distance_threshold: float | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.linkage = linkage
        self.distance_threshold = distance_threshold

    def fit(self, X: Any, y: Any = None) -> Self:
        self._validate_params()
        if (self.n_clusters is None) == (self.distance_threshold is None):
            raise UserError("Give one of n_clusters and distance_threshold, and set the other to None.")
        if self.linkage == "ward" and self.metric != "euclidean":
            raise UserError(f"Ward linkage is Euclidean. For the {self.metric} metric, choose another linkage.")
        metric = Metric.named(self.metric)
        n = len(points := points_to_pair(self, X, metric))
        if (self.n_clusters or 0) > n:
            raise UserError(f"n_clusters={self.n_clusters} needs as many rows, and n_samples={n}.")
        if self.linkage == "single":
            tree = single_linkage(points, metric)
        else:
            tree = chained_linkage(points, metric, LINKAGES[self.linkage])
        self.children_, self.distances_, self.n_leaves_ = np.sort(tree.children, axis=1), tree.heights, n
        self.n_clusters_ = self.n_clusters or int((tree.heights >= self.distance_threshold).sum()) + 1
        parents, merges = np.arange(2 * n - 1), n - self.n_clusters_
        parents[tree.children[:merges]] = n + np.arange(merges)[:, None]
        self.labels_ = numbered(tops(parents)[:n])
        return self

    def check_size(self, rows: int) -> None:
        super().check_size(rows)
        if self.linkage in ("complete", "average"):
            advice = "Ward and single linkage need no such table."
            memory.require(4 * rows**2, f"The distances between {rows:,} rows", advice)

    @property
    def linkage_matrix(self) -> np.ndarray:
        """A row for each merge (two nodes, distance, size), as `scipy.cluster.hierarchy.dendrogram` takes it."""
        check_is_fitted(self)
        sizes = Dendrogram(self.children_, self.distances_).sizes()
        return np.column_stack([self.children_, self.distances_, sizes[self.n_leaves_ :]])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
