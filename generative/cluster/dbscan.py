"""DBSCAN (Ester et al., 1996): clusters are regions where rows are dense, whatever their shape."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import validate_data

from generative.cluster.graphs import DensityClustering, numbered, root, tops
from runkit.jit import unlocked
from supervised.classical.nearest.distances import searcher, suits_a_tree
from supervised.classical.nearest.pairwise import Metric, require_few_rows, require_measurable


class DBSCAN(DensityClustering):
    """A core row has `min_samples` rows within `eps`, counting itself. Core rows within `eps` share a cluster.

    Any other row joins the first cluster that has a core row within `eps` of it, or else is noise, labelled -1.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **DensityClustering._parameter_constraints,
        "eps": [Interval(Real, 0, None, closed="neither")],
        "min_samples": [Interval(Integral, 1, None, closed="left")],
    }

    def __init__(
        self,
        eps: float = 0.5,
        *,
        min_samples: int = 5,
        metric: str = "euclidean",
        p: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.metric = metric
        self.p = p
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        self._validate_params()
        metric = Metric.named(self.metric, self.p)
        points = metric.points(validate_data(self, X, accept_sparse="csr", dtype=float))
        n, d = points.shape
        if not suits_a_tree(points):
            require_few_rows(n, f"In {d:,} columns, DBSCAN", "Reduce the columns with PCA, or use KMeans.", 500_000)
        require_measurable(metric.cost(self.eps))
        counts, core, parents, fringe = np.zeros(n, int), np.zeros(n, bool), np.arange(n), []
        # Pairs are dropped as they are used, except those of rows that have few. Two core rows meet twice, and by the
        # second time both are known to be core.
        for rows, neighbours in searcher(points, metric.p).within(metric.cost(self.eps), self.n_jobs):
            _join_core_rows(rows, neighbours, self.min_samples, counts, core, parents)
            sparse = ~core[rows]
            fringe.append((rows[sparse], neighbours[sparse]))
        labels = numbered(np.where(core, tops(parents), -1))
        labels[~core] = n
        for rows, neighbours in fringe:
            reached = core[neighbours]
            np.minimum.at(labels, rows[reached], labels[neighbours[reached]])
        self.labels_, self.core_sample_indices_ = np.where(labels < n, labels, -1), np.flatnonzero(core)
        return self


@unlocked
def _join_core_rows(
    rows: np.ndarray, neighbours: np.ndarray, needed: int, counts: np.ndarray, core: np.ndarray, parents: np.ndarray
) -> None:
    for row in rows:
        counts[row] += 1
        core[row] = counts[row] >= needed
    for i in range(len(rows)):
        if parents[rows[i]] != parents[neighbours[i]] and core[rows[i]] and core[neighbours[i]]:
            a, b = root(parents, rows[i]), root(parents, neighbours[i])
            parents[max(a, b)] = parents[rows[i]] = parents[neighbours[i]] = min(a, b)
