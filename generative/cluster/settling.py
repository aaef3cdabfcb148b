"""Settling what the user left open: the number of clusters, the radius, and how dense a cluster is."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray
from scipy.sparse.csgraph import connected_components

from generative import plots
from generative.cluster.catalogue import Method, fit_predict, make
from generative.cluster.choosing import elbow, silhouette_score
from generative.cluster.config import Config
from generative.cluster.spectral import neighbour_graph
from generative.data import Data
from runkit.errors import UserError
from runkit.seeds import derive_seed
from supervised.classical.nearest.neighbours import KNeighborsRegressor
from supervised.tables.overview import figure, show

SILHOUETTE_ROWS = 3_000

Drawing = Callable[[Path], None]


def prepared(method: Method, found: Data, config: Config) -> tuple[Any, dict[str, Any], Drawing | None]:
    """The estimator, unfitted; and the figures and the picture behind any choice."""
    matrix = found.matrix
    summary: dict[str, Any] = {}
    count, usual, choice = config.clusters, _suited(method, found, config), None
    estimator = make(method, config, count or 2, **usual)
    if "distance_threshold" in config.model_kwargs:
        count = None
    elif method.counted_by and not count:
        count = _count_pieces(estimator, matrix, config.most_clusters)
        if not count:
            count, summary["choosing"], choice = _choose_count(method, matrix, config, usual)
    elif hasattr(estimator, "eps") and "eps" not in config.model_kwargs and usual.get("cluster_method") != "xi":
        usual["eps"], choice = _choose_radius(matrix, estimator.min_samples, config.seed)
    return make(method, config, count, **usual), summary, choice


def _suited(method: Method, found: Data, config: Config) -> dict[str, Any]:
    """Settings that follow from the data, where the estimator's own would seldom serve."""
    rows, given = len(found.matrix), config.model_kwargs
    dense = {"min_samples": min(max(rows // 20, 2), 10)}
    # A column of 0s and 1s is often constant within a cluster, whose density would then have no bound.
    discrete = bool(((found.matrix == 0) | (found.matrix == 1)).all(0).any())
    wide = found.matrix.shape[1] > 100  # a full covariance would take far more rows, and time
    return {
        "DBSCAN": dense,
        "OPTICS": dense | {"cluster_method": given.get("cluster_method", "xi" if "xi" in given else "dbscan")},
        "HDBSCAN": {"min_cluster_size": max(rows // 100, 5), "min_samples": min(rows, 5)},
        "GaussianMixture": ({"reg_covar": 0.05} if discrete else {}) | ({"covariance_type": "diag"} if wide else {}),
        "SpectralClustering": {"n_neighbors": min(rows, 10)},
    }.get(method.estimator, {})


def _count_pieces(estimator: Any, matrix: ndarray, most: int) -> int | None:
    """A graph that falls apart has counted its own clusters, whose shapes the silhouette may well dislike."""
    if getattr(estimator, "affinity", "") != "nearest_neighbors" or estimator.n_neighbors not in range(2, len(matrix)):
        return None
    pieces = int(connected_components(neighbour_graph(matrix, estimator.n_neighbors, None), directed=False)[0])
    if not 2 <= pieces <= most:
        return None
    print(f"The graph of neighbours falls into {pieces} pieces. --clusters takes your own number.\n")
    return pieces


def _choose_count(
    method: Method, matrix: ndarray, config: Config, usual: dict[str, Any]
) -> tuple[int, dict[str, Any], Drawing]:
    """By the silhouette. The elbow of the distances within clusters, and a mixture's BIC, are second opinions."""
    sample = _sample(matrix, method.choosing_rows, config.seed)
    distinct = len(np.unique(sample @ np.random.default_rng(0).random(sample.shape[1])))
    ks, rows = [], []
    for k in range(2, min(config.most_clusters, distinct, len(sample) - 1) + 1):
        estimator = make(method, config, k, **usual)
        with warnings.catch_warnings(action="ignore"):
            labels = fit_predict(method, estimator, sample)
        within = sum(sample[labels == label].var(0).sum() * (labels == label).sum() for label in np.unique(labels))
        ks.append(k)
        rows.append([silhouette_of(sample, labels, config.seed) or 0.0, float(within)])
        rows[-1] += [float(estimator.bic(sample))] if hasattr(estimator, "bic") else []
    if not ks:
        raise UserError(f"{len(sample)} rows are too few to choose a number of clusters. Give --clusters.")
    silhouettes, squares, *bics = map(list, zip(*rows, strict=True))
    whole = float(sample.var(0).sum() * len(sample))
    bend = max(int(elbow([1, *ks], [whole, *squares])), 2) if len(ks) > 1 else 2
    curves = {
        "silhouette": (silhouettes, ks[np.argmax(silhouettes)]),
        "squared distance within clusters": (squares, bend),
    }
    if bics:
        curves["BIC"] = bics[0], ks[np.argmin(bics[0])]
    show(["clusters", *curves], [[str(k), *map(figure, row)] for k, row in zip(ks, rows, strict=True)], (0, 1, 2, 3))
    best, bic = curves["silhouette"][1], "".join(f", and the least BIC at {curves['BIC'][1]}" for _ in bics)
    print(f"The silhouette is best with {best}. The elbow is at {bend}{bic}. --clusters takes your own number.\n")
    figures = {"clusters": ks, "rows": len(sample), "elbow": bend} | {
        name: values for name, (values, _) in curves.items()
    }
    return best, figures, partial(plots.draw_choice, ks=ks, curves=curves)


def _choose_radius(matrix: ndarray, neighbours: Any, seed: int) -> tuple[float, Drawing]:
    """Where the sorted distances to the k-th neighbour bend: beyond it lie outliers (Ester and others, 1996)."""
    k = min(neighbours, len(matrix)) if isinstance(neighbours, int) and neighbours > 1 else 2
    index = KNeighborsRegressor(k).fit(matrix, np.zeros(len(matrix)))
    distances = np.sort(index.kneighbors(_sample(matrix, 2_000, seed))[0][:, -1])[::-1]
    radius = distances[int(elbow(np.arange(len(distances)), distances))] if len(distances) > 2 else distances[0]
    radius = float(f"{radius:.3g}") or 1e-9
    print(f"""eps is {radius:g}, where distances to neighbours bend. --model-kwargs '{{"eps": X}}' takes your own.\n""")
    return radius, partial(plots.draw_radius, distances=distances, neighbours=k, radius=radius)


def _sample(matrix: ndarray, rows: int, seed: int) -> ndarray:
    rng = np.random.default_rng(derive_seed(seed, "sample"))
    return matrix if len(matrix) <= rows else matrix[np.sort(rng.choice(len(matrix), rows, replace=False))]


def silhouette_of(matrix: ndarray, labels: ndarray, seed: int) -> float | None:
    """Of the rows that are in a cluster, where it has a meaning."""
    rows = _sample(np.flatnonzero(labels >= 0), SILHOUETTE_ROWS, seed)
    return float(silhouette_score(matrix[rows], labels[rows])) if 1 < len(np.unique(labels[rows])) < len(rows) else None
