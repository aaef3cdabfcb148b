"""PCA: the directions, at right angles to each other, along which the rows vary most."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, assert_all_finite, check_array, check_random_state
from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from generative.pca.axes import Axes, Spread, centred, has_offsets, of_rows, principal_axes, with_spares
from runkit.errors import UserError
from runkit.threads import blocks, shared
from supervised.classical.nearest.pairwise import Rows, without_repeats

FLOATS = [np.float64, np.float32]


class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """With X - mean = U S V^T, the components are the first rows of V^T, and their variances S^2 / (n - 1).

    `n_components` is a count, a share of the variance to keep, or None for all.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_components": [
            Interval(Integral, 1, None, closed="left"),
            Interval(RealNotInt, 0, 1, closed="neither"),
            None,
        ],
        "whiten": ["boolean"],
        "svd_solver": [StrOptions({"auto", "full"})],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        n_components: float | None = None,
        *,
        whiten: bool = False,
        svd_solver: str = "auto",
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.svd_solver = svd_solver
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        return self._start(X, exact=self.svd_solver == "full")

    def _start(self, X: Any, exact: bool) -> Self:
        self._validate_params()
        X = self._rows(X, reset=True)
        count, random = self._most_components(*X.shape), check_random_state(self.random_state)
        self._keep(X.shape[0], *principal_axes(X, count, exact, random))
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """The rows S V^T have the scatter of all the rows seen so far, and so stand in for them (Ross et al., 2008)."""
        if not hasattr(self, "components_"):
            return self._start(X, exact=True)  # the quicker routes find few spare axes, or none
        self._validate_params()
        batch, rows = centred(self._rows(X))
        old, new = self.n_samples_, len(rows)
        step = batch.mean - self.mean_
        between = step * np.sqrt(old * new / (old + new))  # the scatter between the two means
        spread = Spread(self.mean_ + step * new / (old + new), self.var_ * (old - 1) + batch.squares + between**2)
        rows = np.vstack([self.singular_values_[:, None] * self.components_, self.spare_axes_, rows, between])
        count = min(self._most_components(old + new, len(step)), len(rows))
        self._keep(old + new, spread, of_rows(rows, count))
        return self

    def transform(self, X: Any) -> np.ndarray:
        """z = V^T (x - mean)."""
        check_is_fitted(self, "components_")
        X = self._rows(X)
        weights = self.components_.T / self._scales() if self.whiten else self.components_.T
        if sparse.issparse(X):
            assert_all_finite(X, input_name="X")
            return (X @ weights - self.mean_ @ weights).astype(X.dtype, copy=False)
        origin = (self.mean_ * (shift := has_offsets(self.mean_, self.var_))).astype(X.dtype)
        rest, weights = ((self.mean_ - origin) @ weights).astype(X.dtype), weights.astype(X.dtype, order="C")
        Z, size = np.empty((len(X), len(rest)), X.dtype), max(2**16 // X.shape[1], 512)

        def project(part: slice) -> None:
            for block in blocks(part.stop, size, part.start):
                if not np.isfinite(X[block]).all():  # checked here, since it brings the block into the cache
                    assert_all_finite(X[block], input_name="X")
                np.matmul(X[block] - origin if shift else X[block], weights, out=Z[block])
                Z[block] -= rest

        shared(project, blocks(len(X), 8 * size))
        return Z

    def inverse_transform(self, X: Any) -> np.ndarray:
        """mean + V z: the nearest point to the original row that the components can reach."""
        check_is_fitted(self, "components_")
        Z = check_array(X, dtype=FLOATS)
        if Z.shape[1] != len(self.components_):
            raise UserError(f"X has {Z.shape[1]} columns, and there are {len(self.components_)} components.")
        weights = self.components_ * self._scales()[:, None] if self.whiten else self.components_
        rows = Z @ weights.astype(Z.dtype, copy=False)
        rows += self.mean_.astype(Z.dtype)
        return rows

    def _rows(self, X: Any, reset: bool = False) -> Rows:
        X = validate_data(self, X, reset=reset, accept_sparse="csr", dtype=FLOATS, ensure_all_finite=False)
        return without_repeats(X) if reset and sparse.issparse(X) else X

    def _most_components(self, n: int, d: int) -> int:
        if not isinstance(self.n_components, Integral):
            return min(n, d)
        if (count := int(self.n_components)) > min(n, d):
            raise UserError(f"n_components={count} needs as many rows and columns: n_samples={n}, n_features={d}.")
        return count

    def _keep(self, n: int, spread: Spread, axes: Axes) -> None:
        lengths, directions = axes
        shares = lengths**2 / (spread.squares.sum() or 1)
        count = min(self._most_components(n, len(spread.mean)), len(lengths))
        remembered = with_spares(count)
        if self.n_components is not None and self.n_components < 1:
            count = min(int(shares.cumsum().searchsorted(self.n_components, side="right")) + 1, count)
        components = directions[:count]
        largest = components[np.arange(count), abs(components).argmax(axis=1)]
        self.components_ = np.multiply(components, np.sign(largest)[:, None], order="C")  # the sign is a convention
        self.n_components_, self.n_samples_ = count, n
        self.mean_, self.var_ = spread.mean, spread.squares / max(n - 1, 1)
        self.singular_values_ = lengths[:count].copy()
        self.explained_variance_ = lengths[:count] ** 2 / max(n - 1, 1)
        self.explained_variance_ratio_ = shares[:count]
        self.spare_axes_ = np.multiply(lengths[count:remembered, None], directions[count:remembered], order="C")

    def _scales(self) -> np.ndarray:
        """What whitening divides by. A component that holds only rounding error is left as it is."""
        sizes = np.sqrt(np.where(self.var_ > 0, self.var_, np.median(self.var_)))
        deviations = np.sqrt(self.explained_variance_)
        return np.where(deviations > 1e-7 * (abs(self.components_) @ sizes), deviations, 1)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
