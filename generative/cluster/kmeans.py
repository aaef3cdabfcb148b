"""k-means: the k centres that minimise the inertia, the sum over rows of |x - its nearest centre|^2."""

import warnings
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from generative.cluster.centres import Assignment, as_rows, errors, pull
from runkit.errors import UserError
from runkit.jit import unlocked
from runkit.threads import blocks, shared
from supervised.classical.nearest.pairwise import (
    STRIP,
    Rows,
    SquaredDistances,
    columns_of,
    costs_from,
    dense,
    require_measurable,
)


class Clustering(NamedTuple):
    centres: np.ndarray
    labels: np.ndarray
    inertia: float
    rounds: int
    converged: bool


def plus_plus(X: Rows, k: int, random: np.random.RandomState) -> np.ndarray:
    """k rows, each drawn with a chance in proportion to its squared distance from those already drawn.

    Of a few such draws, the one that leaves the least inertia is kept (Arthur and Vassilvitskii, 2007).
    """
    n, d = X.shape
    columns = None if sparse.issparse(X) else columns_of(X)
    parts = blocks(n, max(2**20 // (d + 4), STRIP))
    costs, trials = np.full(n, np.inf), np.empty((2 + int(np.log(k)), n))
    candidates, chosen = np.array([int(random.uniform() * n)]), []

    def try_out(points: np.ndarray) -> None:
        if columns is None:
            trials[: len(points)] = np.minimum(SquaredDistances(points, sparse_rows=True)(X).T, costs)
        else:
            shared(lambda part: _costs_with(points, columns, part.start, part.stop, costs, trials), parts)

    for _ in range(k):
        try_out(dense(X[candidates]).astype(float, order="C"))
        best = trials[: len(candidates)].sum(axis=1).argmin()
        chosen.append(candidates[best])
        costs[:] = trials[best]
        cumulative = costs.cumsum()
        if len(chosen) < k:
            candidates = cumulative[:-1].searchsorted(random.uniform(size=len(trials)) * cumulative[-1])
    return np.array(chosen)


@unlocked
def _costs_with(
    points: np.ndarray, columns: np.ndarray, start: int, stop: int, costs: np.ndarray, trials: np.ndarray
) -> None:
    for first in range(start, stop, STRIP):
        now = costs[first : min(first + STRIP, stop)]
        for t in range(len(points)):
            trial = trials[t, first : first + len(now)]
            costs_from(points[t], columns, first, 2.0, trial)
            for i in range(len(now)):
                trial[i] = min(trial[i], now[i])


def lloyd(X: Rows, centres: np.ndarray, max_iter: int, tolerance: float) -> Clustering:
    """Give each row to its nearest centre, move each centre to the mean of its rows, and repeat (Lloyd, 1957).

    The gaps from a mean sum to zero, so the next move depends only on the rows that came and went.
    """
    nearest = Assignment(X, centres)
    gaps, counts = pull(X, np.arange(X.shape[0]), nearest.labels, centres)
    rounds, converged = 0, False
    while rounds < max_iter and not converged:
        rounds += 1
        before, centres = centres, centres + gaps / np.maximum(counts, 1)[:, None]
        if not counts.all():
            _refill(X, centres, nearest.labels, np.flatnonzero(counts == 0))
        rows, left = nearest.follow(centres)
        gained, came = pull(X, rows, nearest.labels[rows], centres)
        lost, went = pull(X, rows, left, centres)
        gaps, counts = gained - lost, counts + came - went
        converged = not len(rows) or (((centres - before) ** 2).sum() <= tolerance and bool(counts.all()))
    return Clustering(centres, nearest.labels, float(nearest.errors().sum()), rounds, converged)


def _refill(X: Rows, centres: np.ndarray, labels: np.ndarray, empty: np.ndarray) -> None:
    """Centres that have no rows jump to the rows that are served worst, each in a different place."""
    costs = errors(X, centres, labels)
    rounding = 1e-14 * (centres**2).sum(axis=1).max() if sparse.issparse(X) else 0
    for cluster in empty:
        if costs[worst := costs.argmax()] <= rounding:
            return
        centres[cluster] = dense(X[[worst]])[0]
        costs = np.minimum(costs, errors(X, centres[[cluster]], np.zeros_like(labels)))


def _mean_variance(X: Rows) -> float:
    n, d = X.shape
    labels, first = np.zeros(n, np.int32), dense(X[[0]]).astype(float)
    return float(errors(X, first + pull(X, np.arange(n), labels, first)[0] / n, labels).sum()) / (n * d)


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """The best of `n_init` runs. One ends when the centres' squared moves sum to `tol` x the columns' mean variance."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_clusters": [Interval(Integral, 1, None, closed="left")],
        "init": [StrOptions({"k-means++", "random"}), "array-like"],
        "n_init": [StrOptions({"auto"}), Interval(Integral, 1, None, closed="left")],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "tol": [Interval(Real, 0, None, closed="left")],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        self._validate_params()
        X = self._rows(X, reset=True)
        if X.shape[0] < self.n_clusters:
            raise UserError(f"n_clusters={self.n_clusters} needs as many rows, and n_samples={X.shape[0]}.")
        require_measurable(variance := _mean_variance(X))
        random = check_random_state(self.random_state)
        best = lloyd(X, self._start(X, random), self.max_iter, self.tol * variance)
        for _ in range(self._runs() - 1):
            run = lloyd(X, self._start(X, random), self.max_iter, self.tol * variance)
            if run.inertia < best.inertia * (1 - 1e-12):  # else the same clusters, renumbered
                best = run
        self.cluster_centers_, self.labels_, self.inertia_, self.n_iter_, converged = best
        self.counts_ = np.bincount(self.labels_, minlength=self.n_clusters)
        if not converged:
            warnings.warn(f"k-means was still moving after max_iter={self.max_iter} rounds.", ConvergenceWarning, 2)
        elif (found := np.count_nonzero(self.counts_)) < self.n_clusters:
            message = f"There are too few distinct rows for {self.n_clusters} clusters: {found} were found."
            warnings.warn(message, ConvergenceWarning, 2)
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """One mini-batch step: each centre stays the mean of all the rows that it was ever given (Sculley, 2010).

        The first batch is clustered in full. `labels_` and `inertia_` describe the latest batch.
        """
        if not hasattr(self, "cluster_centers_"):
            return self.fit(X)
        X, centres = self._rows(X), self._centres()
        nearest = Assignment(X, centres)
        if not self.counts_.all():  # earlier batches had too few distinct rows
            _refill(X, centres, nearest.labels, np.flatnonzero(self.counts_ == 0))
            nearest = Assignment(X, centres)
        gaps, counts = pull(X, np.arange(X.shape[0]), nearest.labels, centres)
        self.counts_ = self.counts_ + counts
        self.cluster_centers_ = centres + gaps / np.maximum(self.counts_, 1)[:, None]
        nearest.follow(self.cluster_centers_)
        self.labels_, self.inertia_ = nearest.labels, float(nearest.errors().sum())
        return self

    def predict(self, X: Any) -> np.ndarray:
        return Assignment(self._rows(X, finite=sparse.issparse(X)), self._centres()).labels

    def transform(self, X: Any) -> np.ndarray:
        """Each row's distance from each centre."""
        X = self._rows(X)
        return SquaredDistances(self._centres(), sparse.issparse(X)).table(X, np.sqrt, X.dtype)

    def score(self, X: Any, y: Any = None) -> float:
        """Minus the inertia of X, so that higher is better."""
        return -float(Assignment(self._rows(X), self._centres()).errors().sum())

    def _rows(self, X: Any, reset: bool = False, finite: bool = True) -> Rows:
        if not reset:
            check_is_fitted(self, "cluster_centers_")
        floats = [np.float64, np.float32]
        return as_rows(validate_data(self, X, reset=reset, accept_sparse="csr", dtype=floats, ensure_all_finite=finite))

    def _centres(self) -> np.ndarray:
        """A copy, of a shape that the kernels can trust even if it came from a file."""
        centres = np.array(self.cluster_centers_, float, order="C")
        if centres.shape[1:] != (self.n_features_in_,) or not centres.size or not np.isfinite(centres).all():
            raise UserError("The model is damaged: cluster_centers_ must hold a finite number for each column.")
        return centres

    def _runs(self) -> int:
        if not isinstance(self.init, str):
            return 1
        return int(self.n_init) if self.n_init != "auto" else 10 if self.init == "random" else 1

    def _start(self, X: Rows, random: np.random.RandomState) -> np.ndarray:
        (n, d), k = X.shape, self.n_clusters
        if isinstance(self.init, str):
            rows = plus_plus(X, k, random) if self.init == "k-means++" else random.choice(n, k, replace=False)
            return dense(X[rows]).astype(float, order="C")
        centres = check_array(self.init, dtype=float, order="C", copy=True, input_name="init")
        if centres.shape != (k, d):
            raise UserError(f"init must hold {k} centres of {d} columns, and its shape is {centres.shape}.")
        return centres

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
