"""A Gaussian mixture: p(x) = sum_k w_k N(x | mean_k, covariance_k), fitted by maximum likelihood."""

import warnings
from collections.abc import Callable, Iterator
from itertools import islice
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from generative.cluster.ascent import climb
from generative.cluster.gaussians import Gaussians, Sums
from generative.cluster.kmeans import KMeans
from runkit import memory
from runkit.errors import UserError
from runkit.threads import shared
from supervised.classical.nearest.pairwise import frozen, require_measurable


def maximised(means: np.ndarray, sums: Sums, kind: str, reg_covar: float) -> Gaussians:
    """The M step: each component takes the share, mean and covariance of the rows that it is responsible for."""
    mass = sums.mass + 1e-15  # so a component with no rows stays where it is
    step = sums.pull / mass[:, None]
    if kind in ("diag", "spherical"):
        variances = np.maximum(sums.scatter / mass[:, None] - step**2, 0)
        covariances = (variances if kind == "diag" else variances.mean(axis=1, keepdims=True)) + reg_covar
    else:
        scatter = sums.scatter - mass[:, None, None] * (step[:, :, None] * step[:, None, :])
        covariances = scatter / mass[:, None, None] if kind == "full" else scatter.sum(axis=0)[None] / mass.sum()
        # The second term is for columns so large that rounding would swallow reg_covar.
        covariances += np.eye(means.shape[1]) * (reg_covar + 1e-12 * covariances)
    return Gaussians(mass / mass.sum(), means + step, covariances)


def expectation_maximisation(
    X: np.ndarray, mixture: Gaussians, kind: str, reg_covar: float
) -> Iterator[tuple[float, Gaussians]]:
    """The log-likelihood before each round, which no round lowers, and the mixture after it (Dempster et al., 1977)."""
    while True:
        value, sums = mixture.sums(X)
        mixture = maximised(mixture.means, sums, kind, reg_covar)
        yield value, mixture


class Run(NamedTuple):
    values: list[float]
    mixture: Gaussians
    converged: bool


class GaussianMixture(DensityMixin, BaseEstimator):
    """The best of `n_init` runs from k-means. One ends when the mean log-likelihood changes by less than `tol`."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_components": [Interval(Integral, 1, None, closed="left")],
        "covariance_type": [StrOptions({"full", "tied", "diag", "spherical"})],
        "tol": [Interval(Real, 0, None, closed="left")],
        "reg_covar": [Interval(Real, 0, None, closed="left")],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "n_init": [Interval(Integral, 1, None, closed="left")],
        "solver": [StrOptions({"em", "gradient"})],
        "learning_rate": [Interval(Real, 0, 1, closed="right")],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float = 1e-6,
        max_iter: int = 100,
        n_init: int = 1,
        solver: str = "em",
        learning_rate: float = 0.05,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.solver = solver
        self.learning_rate = learning_rate
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        self._validate_params()
        X = frozen(validate_data(self, X, dtype=float, ensure_min_samples=2))
        (n, d), k = X.shape, self.n_components
        if n < k:
            raise UserError(f"n_components={k} needs as many rows, and n_samples={n}.")
        if self.covariance_type in ("full", "tied"):
            memory.require(
                128 * k * d * d, f"Covariances of {d:,} columns", "Use covariance_type='diag', or PCA first."
            )
        random = check_random_state(self.random_state)
        best = max((self._run(X, random) for _ in range(self.n_init)), key=lambda run: run.values[-1])
        self._keep(best.mixture, n)
        self.lower_bounds_, self.lower_bound_ = np.array(best.values), float(best.values[-1])
        self.n_iter_, self.converged_ = len(best.values), best.converged
        if not best.converged:
            warnings.warn(f"The likelihood was still changing after max_iter={self.max_iter}.", ConvergenceWarning, 2)
        return self

    def _run(self, X: np.ndarray, random: np.random.RandomState) -> Run:
        kind, (k, d) = self.covariance_type, (self.n_components, X.shape[1])
        clusters = KMeans(k, random_state=random).fit(X)
        centres = Gaussians(np.ones(k), clusters.cluster_centers_, np.empty(_shapes(kind, k, d)[0]))
        start = maximised(centres.means, centres.sums(X, clusters.labels_)[1], kind, self.reg_covar)
        if self.solver == "em":
            steps = expectation_maximisation(X, start, kind, self.reg_covar)
        else:
            steps = climb(X, start, self.reg_covar, self.learning_rate)
        values = [-np.inf]
        for value, mixture in islice(steps, self.max_iter):
            values.append(value)
            if abs(value - values[-2]) < self.tol:
                return Run(values[1:], mixture, True)
        return Run(values[1:], mixture, False)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """One round of EM, in which earlier rows keep the responsibilities they had. The first batch is a full fit."""
        if not hasattr(self, "means_"):
            return self.fit(X)
        X, mixture = self._rows(X), self._mixture()
        (mass, pull, scatter), old = mixture.sums(X)[1], self.n_samples_seen_ * mixture.weights
        if mixture.diagonal:
            scatter += old[:, None] * (mixture.covariances - self.reg_covar)
        else:
            scatter += old[:, None, None] * (mixture.covariances - self.reg_covar * np.eye(X.shape[1]))
        mixture = maximised(mixture.means, Sums(mass + old, pull, scatter), self.covariance_type, self.reg_covar)
        self._keep(mixture, self.n_samples_seen_ + len(X))
        return self

    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        return self.fit(X).predict(X)

    def predict(self, X: Any) -> np.ndarray:
        return self._of_blocks(X, lambda mixture, rows: mixture.log_joint(rows).argmax(axis=0))

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._of_blocks(X, lambda mixture, rows: mixture.posterior(rows)[1].T)

    def score_samples(self, X: Any) -> np.ndarray:
        """log p(x)."""
        return self._of_blocks(X, lambda mixture, rows: mixture.posterior(rows)[0])

    def score(self, X: Any, y: Any = None) -> float:
        return float(self.score_samples(X).mean())

    def bic(self, X: Any) -> float:
        """-2 log-likelihood + parameters x log n. Lower is better."""
        log_density = self.score_samples(X)
        return float(-2 * log_density.sum() + self._parameter_count() * np.log(len(log_density)))

    def aic(self, X: Any) -> float:
        """-2 log-likelihood + 2 parameters. Lower is better."""
        return float(-2 * self.score_samples(X).sum() + 2 * self._parameter_count())

    def sample(self, n_samples: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """New rows, x = mean + L z for a standard normal z, and their components, in order of component."""
        mixture, random = self._mixture(), check_random_state(self.random_state)
        if n_samples < 1:
            raise UserError(f"n_samples must be at least 1, not {n_samples}.")
        counts, rows = random.multinomial(n_samples, mixture.weights), []
        for c, mean in enumerate(mixture.means):
            z, L = random.standard_normal((counts[c], len(mean))), mixture.roots[c % len(mixture.roots)]
            rows.append(mean + (z * L if mixture.diagonal else z @ L.T))
        return np.vstack(rows), np.repeat(np.arange(len(counts)), counts)

    def _parameter_count(self) -> int:
        mixture = self._mixture()
        (k, d), size = mixture.means.shape, mixture.covariances.size
        return k - 1 + k * d + (size if mixture.diagonal else size // d * (d + 1) // 2)

    def _rows(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "means_")
        return frozen(validate_data(self, X, reset=False, dtype=float))

    def _of_blocks(self, X: Any, function: Callable[[Gaussians, np.ndarray], np.ndarray]) -> np.ndarray:
        X, mixture = self._rows(X), self._mixture()
        parts = shared(lambda part: [function(mixture, X[block]) for block in part], mixture.parts(len(X)))
        return np.concatenate([block for part in parts for block in part])

    def _keep(self, mixture: Gaussians, rows: int) -> None:
        require_measurable(mixture.roots.sum())
        self.weights_, self.means_, self.n_samples_seen_ = mixture.weights, mixture.means.copy(), rows
        self.covariances_ = mixture.covariances.reshape(_shapes(self.covariance_type, *mixture.means.shape)[1])

    def _mixture(self) -> Gaussians:
        check_is_fitted(self, "means_")
        k, d = len(self.weights_), self.n_features_in_
        ours, public = _shapes(self.covariance_type, k, d)
        if (self.weights_.shape, self.means_.shape, self.covariances_.shape) != ((k,), (k, d), public):
            raise UserError("The model is damaged, or covariance_type has changed since it was fitted.")
        return Gaussians(self.weights_.astype(float), self.means_, self.covariances_.reshape(ours).astype(float))


def _shapes(kind: str, k: int, d: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Of the covariances: as `Gaussians` holds them, and as scikit-learn does."""
    return {
        "full": ((k, d, d), (k, d, d)),
        "tied": ((1, d, d), (d, d)),
        "diag": ((k, d), (k, d)),
        "spherical": ((k, 1), (k,)),
    }[kind]
