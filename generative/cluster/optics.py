"""OPTICS (Ankerst et al., 1999): an order of the rows in which clusters of any density are valleys in a plot."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions

from generative.cluster.graphs import AllPairs, DensityClustering, core_costs, points_to_pair, walk
from generative.cluster.valleys import valleys
from runkit.errors import UserError
from supervised.classical.nearest.pairwise import Metric

COUNT_OR_SHARE = [Interval(Integral, 2, None, closed="left"), Interval(RealNotInt, 0, 1, closed="right")]


class OPTICS(AllPairs, DensityClustering):
    """Row b's reachability from a is max(distance(a, b), a's core distance). The most reachable row is visited next.

    A core distance is that to the `min_samples`-th nearest row, counting itself.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **DensityClustering._parameter_constraints,
        "min_samples": COUNT_OR_SHARE,
        "max_eps": [Interval(Real, 0, np.inf, closed="both")],
        "cluster_method": [StrOptions({"xi", "dbscan"})],
        "eps": [Interval(Real, 0, np.inf, closed="both"), None],
        "xi": [Interval(Real, 0, 1, closed="neither")],
        "min_cluster_size": [*COUNT_OR_SHARE, None],
    }

    def __init__(
        self,
        *,
        min_samples: float = 5,
        max_eps: float = np.inf,
        metric: str = "minkowski",
        p: float = 2,
        cluster_method: str = "xi",
        eps: float | None = None,
        xi: float = 0.05,
        min_cluster_size: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.min_samples = min_samples
        self.max_eps = max_eps
        self.metric = metric
        self.p = p
        self.cluster_method = cluster_method
        self.eps = eps
        self.xi = xi
        self.min_cluster_size = min_cluster_size
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        self._validate_params()
        if (self.eps or 0) > self.max_eps:
            raise UserError(f"eps={self.eps} must not exceed max_eps={self.max_eps}.")
        metric = Metric.named(self.metric, self.p)
        n = len(points := points_to_pair(self, X, metric))
        min_samples, limit = _count(self.min_samples, n), metric.cost(self.max_eps)
        core = core_costs(points, min_samples, metric.p, self.n_jobs)
        order, costs, sources = walk(points, metric.p, core, np.zeros(n), limit)
        plot, places = metric.distance(costs), order.argsort()
        self.ordering_, self.reachability_, self.predecessor_ = order, plot[places], sources[places]
        self.core_distances_ = np.where(core <= limit, metric.distance(core), np.inf)
        if self.cluster_method == "xi":
            smallest = _count(self.min_cluster_size or self.min_samples, n)
            spans = valleys(plot, np.where(sources < 0, -1, places[sources]), self.xi, min_samples, smallest)
            self.cluster_hierarchy_ = np.array(spans, int).reshape(-1, 2)
            labels = _innermost(spans, n)
        else:
            labels = _below(plot, self.core_distances_[order], self.max_eps if self.eps is None else self.eps)
        self.labels_ = labels[places]
        return self


def _count(size: float, n: int) -> int:
    return int(size) if isinstance(size, Integral) else max(2, int(size * n))


def _below(plot: np.ndarray, core_distances: np.ndarray, eps: float) -> np.ndarray:
    """DBSCAN's clusters. A row that is out of reach starts a cluster if it is a core row, and is noise if not."""
    out_of_reach, core = (plot > eps) | np.isinf(plot), core_distances <= eps
    return np.where(out_of_reach & ~core, -1, (out_of_reach & core).cumsum() - 1)


def _innermost(spans: list[tuple[int, int]], n: int) -> np.ndarray:
    labels, count = np.full(n, -1), 0
    for first, last in spans:
        if labels[first : last + 1].max() < 0:
            labels[first : last + 1], count = count, count + 1
    return labels
