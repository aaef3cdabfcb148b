"""HDBSCAN (Campello et al., 2013): DBSCAN at every eps at once, keeping the clusters that last longest."""

from numbers import Integral
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from generative.cluster.graphs import (
    AllPairs,
    Dendrogram,
    DensityClustering,
    core_costs,
    numbered,
    points_to_pair,
    walk,
)
from supervised.classical.nearest.pairwise import Metric


class Condensed(NamedTuple):
    """Clusters as the density 1 / distance rises. Cluster 0 holds every row, and children come after parents."""

    parents: np.ndarray
    stabilities: np.ndarray  # the sum over its rows of (density on leaving - density at its birth)
    deaths: np.ndarray  # the highest finite density at which a row leaves it
    homes: np.ndarray  # the last cluster that each row is in
    densities: np.ndarray  # at which each row leaves that


def condensed(tree: Dendrogram, smallest: int) -> Condensed:
    """Undo the merges from the top. A part with under `smallest` rows is no new cluster: its rows just fall away."""
    n, sizes = len(tree.children) + 1, tree.sizes()
    homes, left_at = [0] * len(sizes), [0.0] * len(sizes)
    parents, births, stabilities, deaths = [0], [0.0], [0.0] * n, [0.0] * n
    children, heights = tree.children.tolist(), tree.heights.tolist()
    for node in reversed(range(n, 2 * n - 1)):
        (a, b), height = children[node - n], heights[node - n]
        home = homes[a] = homes[b] = homes[node]
        if sizes[node] < smallest:
            left_at[a] = left_at[b] = left_at[node]
            continue
        density = left_at[a] = left_at[b] = 1 / height if height else np.inf
        splits = height > 0 and min(sizes[a], sizes[b]) >= smallest  # identical rows stay together
        for part in (a, b):
            if splits or sizes[part] < smallest:
                stabilities[home] += (density - births[home]) * sizes[part]
                deaths[home] = density if height else deaths[home]
            if splits:
                homes[part] = len(parents)
                parents.append(home)
                births.append(density)
    return Condensed(
        *map(np.array, (parents, stabilities[: len(parents)], deaths[: len(parents)], homes[:n], left_at[:n]))
    )


def selected(tree: Condensed, leaves_only: bool) -> np.ndarray:
    """For each cluster, the chosen one that holds it, or 0. One is chosen if it is as stable as the best below it."""
    count = len(tree.parents)
    chosen, below = np.zeros(count, bool), np.full(count, -np.inf)
    for cluster in range(count - 1, 0, -1):
        own, parent = tree.stabilities[cluster], tree.parents[cluster]
        chosen[cluster] = below[cluster] < 0 or (not leaves_only and own >= below[cluster])
        below[parent] = max(below[parent], 0) + max(own, below[cluster])
    owners = np.zeros(count, int)
    for cluster in range(1, count):
        owners[cluster] = owners[tree.parents[cluster]] or cluster * chosen[cluster]
    return owners


class HDBSCAN(AllPairs, DensityClustering):
    """Single linkage on max(distance(a, b), a's core distance, b's), which pushes rows in sparse regions away.

    A core distance is that to the `min_samples`-th nearest row, counting itself. Noise is labelled -1.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **DensityClustering._parameter_constraints,
        "min_cluster_size": [Interval(Integral, 2, None, closed="left")],
        "min_samples": [Interval(Integral, 1, None, closed="left"), None],
        "cluster_selection_method": [StrOptions({"eom", "leaf"})],
    }

    def __init__(
        self,
        min_cluster_size: int = 5,
        min_samples: int | None = None,
        *,
        metric: str = "euclidean",
        p: float | None = None,
        cluster_selection_method: str = "eom",
        n_jobs: int | None = None,
    ) -> None:
        self.min_cluster_size = min_cluster_size
        self.min_samples = min_samples
        self.metric = metric
        self.p = p
        self.cluster_selection_method = cluster_selection_method
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        self._validate_params()
        metric = Metric.named(self.metric, self.p)
        points = points_to_pair(self, X, metric)
        core = core_costs(points, self.min_samples or self.min_cluster_size, metric.p, self.n_jobs)
        order, costs, sources = walk(points, metric.p, core, core)
        # Links often tie, and their order can tip a choice of cluster. NumPy's default sort gives scikit-learn's order.
        merges = Dendrogram.of_links(sources[1:], order[1:], metric.distance(costs[1:]), stable=False)
        tree = condensed(merges, self.min_cluster_size)
        owners = selected(tree, self.cluster_selection_method == "leaf")[tree.homes]
        self.labels_ = numbered(owners - 1)
        deaths = tree.deaths[owners]
        strengths = np.divide(tree.densities, deaths, out=np.ones(len(points)), where=tree.densities < deaths)
        self.probabilities_ = strengths * (owners > 0)
        return self
