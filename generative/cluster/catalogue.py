"""The clusterings by name."""

from typing import Any, NamedTuple

from generative import cluster
from generative.cluster.config import Config
from runkit.errors import UserError
from runkit.seeds import derive_seed
from supervised.classical.catalogue import configured, key_among


class Method(NamedTuple):
    title: str
    estimator: str  # its name in `generative.cluster`
    counted_by: str | None  # its setting for the number of clusters, unless it finds that for itself
    choosing_rows: int = 10_000  # that number is chosen on a sample of at most so many
    fixed: tuple[tuple[str, Any], ...] = ()


METHODS = {
    "kmeans": Method("k-means", "KMeans", "n_clusters", fixed=(("n_init", 10),)),
    "gmm": Method("Gaussian mixture", "GaussianMixture", "n_components", fixed=(("n_init", 3),)),
    "hierarchical": Method("Hierarchical clustering", "AgglomerativeClustering", "n_clusters", 2_000),
    "spectral": Method(
        "Spectral clustering", "SpectralClustering", "n_clusters", 2_000, (("affinity", "nearest_neighbors"),)
    ),
    "dbscan": Method("DBSCAN", "DBSCAN", None),
    "optics": Method("OPTICS", "OPTICS", None, fixed=(("min_cluster_size", 0.05),)),
    "hdbscan": Method("HDBSCAN", "HDBSCAN", None),
}
ALIASES = {"k-means": "kmeans", "mixture": "gmm", "agglomerative": "hierarchical"}


def method_of(config: Config) -> Method:
    method = METHODS[key_among(config.model, METHODS, ALIASES)]
    if config.clusters and not method.counted_by:
        raise UserError(f"{method.title} finds the number of clusters for itself. Leave out --clusters.")
    if method.counted_by in config.model_kwargs:
        raise UserError(f"Give the number of clusters with --clusters, not as {method.counted_by}.")
    make(method, config, 2)  # which refuses a setting that it does not have
    return method


def make(method: Method, config: Config, clusters: int | None, **usual: Any) -> Any:
    """The estimator, unfitted. The user's settings override the `usual` ones."""
    usual = dict(method.fixed) | usual | {"random_state": derive_seed(config.seed, "model") % 2**32}
    usual |= {method.counted_by: clusters} if method.counted_by else {}
    return configured([getattr(cluster, method.estimator)()], method.title, usual, config.model_kwargs)[0]


def fit_predict(method: Method, estimator: Any, matrix: Any) -> Any:
    try:
        return estimator.fit_predict(matrix)
    except ValueError as objection:
        raise UserError(f"{method.title} cannot cluster this: {objection}") from None
