"""k nearest neighbours: a row gets the commonest class, or the mean target, of the k training rows most like it."""

from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.multiclass import unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from runkit.errors import UserError
from runkit.threads import blocks
from supervised.classical.labels import positions
from supervised.classical.nearest.distances import Scan, Tree, searcher, suits_a_tree
from supervised.classical.nearest.pairwise import METRICS, Metric, Rows, dense
from supervised.classical.supervision import N_JOBS, classes_of, targets_of

ROWS: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}


class Neighbours(BaseEstimator):
    """Keeps the training rows in `rows_`, and their targets, or their classes' indices, in `targets_`."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_neighbors": [Interval(Integral, 1, None, closed="left")],
        "weights": [StrOptions({"uniform", "distance"})],
        "metric": [StrOptions(METRICS)],
        "p": [Interval(Real, 1, None, closed="left")],
        "n_jobs": N_JOBS,
    }
    rows_: Rows
    targets_: np.ndarray

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: str = "uniform",
        metric: str = "minkowski",
        p: float = 2,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.metric = metric
        self.p = p
        self.n_jobs = n_jobs

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """Distances and indices, nearest first. With no X, those of each training row, itself left out."""
        check_is_fitted(self, "rows_")
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        if X is not None:
            distances, indices = self._nearest(validate_data(self, X, reset=False, **ROWS), k)
        else:
            distances, indices = self._nearest(self.rows_, k, spare=1)
            itself = indices == np.arange(len(indices))[:, None]
            itself[:, -1] |= ~itself.any(axis=1)  # its duplicates may have crowded it out
            distances, indices = distances[~itself].reshape(-1, k), indices[~itself].reshape(-1, k)
        return (distances, indices) if return_distance else indices

    def _nearest(self, X: Rows, k: int, spare: int = 0) -> tuple[np.ndarray, np.ndarray]:
        if not isinstance(k, Integral) or not 1 <= int(k) <= self.rows_.shape[0] - spare:
            rows = self.rows_.shape[0] - spare
            raise UserError(f"n_neighbors={k} must be a whole number from 1 to the n_samples={rows} to choose from.")
        metric = Metric.named(self.metric, self.p)
        costs, indices = self._search(metric).nearest(metric.points(X), int(k) + spare, self.n_jobs)
        return metric.distance(costs), indices

    def _search(self, metric: Metric) -> Tree | Scan:
        built = self.__dict__.setdefault("_built", {})
        if metric not in built:
            if self.rows_.shape != (len(self.targets_), self.n_features_in_):
                raise UserError("The model is damaged: rows_ must have a row for each target.")
            built[metric] = searcher(metric.points(self.rows_), metric.p)
        return built[metric]

    def _votes(self, X: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For a block of rows at a time, their neighbours' targets, and weights that sum to 1."""
        check_is_fitted(self, "rows_")
        X = validate_data(self, X, reset=False, **ROWS)
        width = self.n_neighbors * self.targets_[0].size + len(getattr(self, "classes_", ()))
        for block in blocks(X.shape[0], 2**22 // (width + (0 if sparse.issparse(self.rows_) else X.shape[1] // 4))):
            distances, indices = self._nearest(X[block], self.n_neighbors)
            weights = np.ones(distances.shape)
            if self.weights == "distance":  # 1 / distance, so exact matches share all the weight
                np.divide(distances[:, :1], distances, out=weights, where=distances > 0)
            yield self.targets_[indices], weights / weights.sum(axis=1, keepdims=True)

    def _remember(self, X: Rows, targets: np.ndarray, append: bool) -> Self:
        self._built: dict[Metric, Tree | Scan] = {}
        if not append:
            self.rows_, self.targets_ = X, targets
            self._room: dict[str, np.ndarray] = {}
            if suits_a_tree(X):
                self._search(Metric.named(self.metric, self.p))
        elif targets.shape[1:] != self.targets_.shape[1:]:
            raise UserError(f"y has shape {targets.shape}, which does not continue {self.targets_.shape}.")
        else:
            self.targets_ = self._appended("targets_", targets)
            self.rows_ = self._appended("rows_", X)
        return self

    def _appended(self, name: str, new: Rows) -> Rows:
        """The room doubles when it runs out, so many small batches take no longer than one large one."""
        old, room = getattr(self, name), self.__dict__.setdefault("_room", {})
        if sparse.issparse(old):
            return sparse.vstack([old, sparse.csr_array(new)], "csr")
        size, dtype = len(old) + new.shape[0], np.result_type(old.dtype, new.dtype)
        if name not in room or old.base is not room[name] or len(room[name]) < size or dtype != old.dtype:
            room[name] = np.empty((2 * size, *old.shape[1:]), dtype)
            room[name][: len(old)] = old
        room[name][len(old) : size] = dense(new)
        return room[name][:size]

    def __getstate__(self) -> dict[str, Any]:
        return {name: part for name, part in super().__getstate__().items() if name not in ("_built", "_room")}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class KNeighborsClassifier(ClassifierMixin, Neighbours):
    """P(class) is its share of the neighbours' weight. A tied vote goes to the class that sorts first."""

    classes_: np.ndarray

    def fit(self, X: Any, y: Any) -> Self:
        self._validate_params()
        X, y = validate_data(self, X, y, **ROWS)
        self.classes_ = classes_of(y)
        return self._remember(X, positions(y, self.classes_), append=False)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Add rows. A class may first appear in any batch, so `classes` is needed only to name it sooner."""
        self._validate_params()
        append = hasattr(self, "rows_")
        X, y = validate_data(self, X, y, reset=not append, copy=not append, **ROWS)
        known = unique_labels(classes_of(y), self.classes_ if append else y, y if classes is None else classes)
        if append and len(known) > len(self.classes_):
            self.targets_ = known.searchsorted(self.classes_)[self.targets_]
        self.classes_ = known
        return self._remember(X, known.searchsorted(y), append)

    def predict_proba(self, X: Any) -> np.ndarray:
        return np.concatenate([self._shares(*votes) for votes in self._votes(X)])

    def predict(self, X: Any) -> np.ndarray:
        winners = np.concatenate([self._shares(*votes).argmax(axis=1) for votes in self._votes(X)])
        return self.classes_[winners]

    def _shares(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        rows, classes = len(targets), len(self.classes_)
        if targets.min() < 0 or targets.max() >= classes:
            raise UserError("The model is damaged: targets_ must be indices into classes_.")
        cells = targets + classes * np.arange(rows)[:, None]
        shares = np.bincount(cells.ravel(), weights.ravel(), rows * classes).reshape(rows, classes)
        return np.minimum(shares, 1, out=shares)


class KNeighborsRegressor(RegressorMixin, Neighbours):
    """The weighted mean of the neighbours' targets, of which there may be several columns."""

    def fit(self, X: Any, y: Any) -> Self:
        return self._learn(X, y, append=False, copy=False)

    def partial_fit(self, X: Any, y: Any) -> Self:
        """Add rows."""
        append = hasattr(self, "rows_")
        return self._learn(X, y, append, copy=not append)

    def _learn(self, X: Any, y: Any, append: bool, copy: bool) -> Self:
        self._validate_params()
        X, y = validate_data(self, X, y, reset=not append, copy=copy, multi_output=True, y_numeric=True, **ROWS)
        return self._remember(X, np.array(targets_of(y), copy=copy or None), append)

    def predict(self, X: Any) -> np.ndarray:
        return np.concatenate([np.einsum("ik...,ik->i...", *votes) for votes in self._votes(X)])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
