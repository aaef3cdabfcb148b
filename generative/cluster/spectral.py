"""Spectral clustering: k-means on the smoothest functions over a graph of similar rows (Shi and Malik, 2000)."""

import contextlib
import warnings
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigsh, splu
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import validate_data

from generative.cluster.graphs import AllPairs
from generative.cluster.kmeans import KMeans
from runkit import memory
from runkit.errors import UserError
from supervised.classical.nearest.distances import searcher
from supervised.classical.nearest.pairwise import (
    Metric,
    Rows,
    SquaredDistances,
    dense,
    require_few_rows,
    require_measurable,
)
from supervised.classical.supervision import N_JOBS

MOST_DENSE_ROWS = 20_000  # factorising the full graph takes n^3 / 3 operations
SHIFT = 1e-9  # makes the Laplacian invertible


def rbf_graph(X: Rows, gamma: float) -> np.ndarray:
    """W_ij = exp(-gamma |x_i - x_j|^2), and no row is its own neighbour."""
    graph = SquaredDistances(X, sparse.issparse(X)).table(X, lambda costs, out: np.exp(-gamma * costs, out=out))
    np.fill_diagonal(graph, 0)
    return graph


def neighbour_graph(X: Rows, k: int, n_jobs: int | None) -> sparse.csr_array:
    """W_ij = 1 if each is among the other's k nearest, counting itself, and 1/2 if only one is."""
    n = X.shape[0]
    if k > n:
        raise UserError(f"n_neighbors={k} needs as many rows, and n_samples={n}.")
    points = Metric(2.0).points(X)
    rows, neighbours = np.repeat(np.arange(n), k), searcher(points, 2.0).nearest(points, k, n_jobs)[1].ravel()
    others = rows != neighbours
    graph = sparse.csr_array((np.full(others.sum(), 0.5), (rows[others], neighbours[others])), (n, n))
    return graph + graph.T


def embedding(graph: Rows, k: int, random: np.random.RandomState, flat: bool) -> np.ndarray:
    """The k solutions of (D - W) v = lambda D v with the least lambda, where D holds W's row sums. W is overwritten.

    With u = D^1/2 v they are the top eigenvectors of D^-1/2 W D^-1/2. Each separate piece of the graph has one with
    lambda = 0, on which v is constant, and these are taken out first since Lanczos's method would miss repeats.
    """
    n, degrees = graph.shape[0], graph.sum(axis=1)
    require_measurable(degrees.sum())
    linked = degrees > 0
    if not linked.all():
        message = f"{n - linked.sum():,} rows are similar to no other. Scale the columns, or lower gamma."
        warnings.warn(message, UserWarning, 3)
    scale = 1 / np.sqrt(np.where(linked, degrees, 1))
    if sparse.issparse(graph):
        count, pieces = connected_components(graph, directed=False)
        if count > k:
            message = f"The graph falls into {count:,} pieces, and nothing says which to join. Raise n_neighbors."
            warnings.warn(message, UserWarning, 3)
        graph = sparse.diags_array(scale) @ graph @ sparse.diags_array(scale)
    else:
        pieces = np.zeros(n, int)
        graph *= scale
        graph *= scale[:, None]
    volumes = np.bincount(pieces, degrees)
    largest = np.argsort(-volumes, kind="stable")[: min(k, np.count_nonzero(volumes))]
    vectors = (pieces == largest[:, None]) * np.sqrt(degrees / volumes[largest, None])
    if len(vectors) < k:
        vectors = np.vstack([vectors, _next_eigenvectors(graph, vectors, k - len(vectors), random, flat)])
    rows = vectors.T * scale[:, None]
    return rows / abs(rows).max()


def _next_eigenvectors(graph: Rows, known: np.ndarray, k: int, random: np.random.RandomState, flat: bool) -> np.ndarray:
    n = graph.shape[0]
    if n <= max(200, 5 * k):
        return linalg.eigh(dense(graph) - 3 * known.T @ known)[1][:, -k:].T
    start = random.uniform(-1, 1, n)

    def rest(v: np.ndarray) -> np.ndarray:
        return v - known @ v @ known

    def top(apply: Callable[[np.ndarray], np.ndarray], restarts: int) -> np.ndarray:
        operator = LinearOperator((n, n), lambda v: rest(apply(rest(v))), dtype=float)
        return eigsh(operator, k, which="LA", v0=start, ncv=max(2 * k + 1, 20), tol=1e-6, maxiter=restarts)[1].T

    # The graph of a few columns has eigenvalues too crowded for plain Lanczos steps, but is cheap to factorise.
    if sparse.issparse(graph) and not flat:
        with contextlib.suppress(ArpackNoConvergence):
            return top(lambda v: graph @ v + v, 300)
    try:
        return top(_inverse_of_laplacian(graph), 100)
    except ArpackNoConvergence:
        raise UserError("The graph is in too many near-separate pieces. Lower gamma, or raise n_neighbors.") from None


def _inverse_of_laplacian(graph: Rows) -> Callable[[np.ndarray], np.ndarray]:
    """Its largest eigenvalues are the wanted ones, and far apart."""
    if sparse.issparse(graph):
        laplacian = (sparse.eye_array(graph.shape[0]) * (1 + SHIFT) - graph).tocsc()
        return splu(laplacian, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}).solve
    graph *= -1
    np.fill_diagonal(graph, 1 + SHIFT)
    factor = linalg.cho_factor(graph.T, lower=True, overwrite_a=True, check_finite=False)[0]
    return lambda v: linalg.blas.dtrsv(factor, linalg.blas.dtrsv(factor, v, lower=1), lower=1, trans=1)


class SpectralClustering(AllPairs, ClusterMixin, BaseEstimator):
    """Cuts the graph where its links are weakest, so clusters may have any shape."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_clusters": [Interval(Integral, 1, None, closed="left")],
        "affinity": [StrOptions({"rbf", "nearest_neighbors"})],
        "gamma": [Interval(Real, 0, None, closed="neither")],
        "n_neighbors": [Interval(Integral, 2, None, closed="left")],
        "n_init": [Interval(Integral, 1, None, closed="left")],
        "random_state": ["random_state"],
        "n_jobs": N_JOBS,
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        affinity: str = "rbf",
        gamma: float = 1.0,
        n_neighbors: int = 10,
        n_init: int = 10,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.affinity = affinity
        self.gamma = gamma
        self.n_neighbors = n_neighbors
        self.n_init = n_init
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        self._validate_params()
        X = validate_data(self, X, accept_sparse="csr", dtype=float, ensure_min_samples=2)
        self.check_size(X.shape[0])
        if X.shape[0] < self.n_clusters:
            raise UserError(f"n_clusters={self.n_clusters} needs as many rows, and n_samples={X.shape[0]}.")
        random = check_random_state(self.random_state)
        graph = (
            rbf_graph(X, self.gamma) if self.affinity == "rbf" else neighbour_graph(X, self.n_neighbors, self.n_jobs)
        )
        self.embedding_ = embedding(graph, self.n_clusters, random, flat=X.shape[1] <= 2)
        self.labels_ = KMeans(self.n_clusters, n_init=self.n_init, random_state=random).fit(self.embedding_).labels_
        return self

    def check_size(self, rows: int) -> None:
        if self.affinity == "rbf":
            advice = "Use affinity='nearest_neighbors', or KMeans."
            require_few_rows(rows, "SpectralClustering with the rbf affinity", advice, MOST_DENSE_ROWS)
            memory.require(8 * rows**2, f"The affinities between {rows:,} rows", advice)
        super().check_size(rows)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
