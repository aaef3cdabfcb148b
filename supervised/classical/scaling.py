"""Putting columns on one scale. NaN is ignored in fitting and passes through, and a constant column is only shifted."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from runkit.errors import UserError
from supervised.classical.moments import ROUNDING, ColumnMoments, column_moments

NUMBERS: dict[str, Any] = {"dtype": (np.float64, np.float32), "ensure_all_finite": "allow-nan"}


class _Scaler(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """z = (x - origin) * factor + low. Subtracting first keeps the digits of a column with a huge offset."""

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        self._validate_params()
        self._learn(validate_data(self, X, **NUMBERS), first=True)
        return self

    def partial_fit(self, X: ArrayLike, y: None = None) -> Self:
        first = not hasattr(self, "scale_")
        self._validate_params()
        self._learn(validate_data(self, X, reset=first, **NUMBERS), first)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        origin, factor, low = self._line()
        return _moved(validate_data(self, X, reset=False, **NUMBERS), origin, factor, low)

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        origin, factor, low = self._line()
        scaled = check_array(X, **NUMBERS)
        if scaled.shape[1] != len(origin):
            raise UserError(f"X has {scaled.shape[1]} columns, and the scaler was fitted to {len(origin)}.")
        return _moved(scaled, low, 1 / factor, origin)

    def _learn(self, X: np.ndarray, first: bool) -> None:
        raise NotImplementedError

    def _line(self) -> tuple[np.ndarray, np.ndarray, float]:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class StandardScaler(_Scaler):
    """The z-score, (x - mean) / standard deviation. Without `with_mean`, zeros stay zeros."""

    _parameter_constraints: ClassVar = {"with_mean": ["boolean"]}
    mean_: np.ndarray
    var_: np.ndarray
    n_samples_seen_: np.ndarray  # in each column

    def __init__(self, *, with_mean: bool = True) -> None:
        self.with_mean = with_mean

    def _learn(self, X: np.ndarray, first: bool) -> None:
        seen = column_moments(X)
        if not first:
            seen = ColumnMoments(self.n_samples_seen_, self.mean_, self.var_).merged(seen)
        self.n_samples_seen_ = seen.counts.astype(np.int64)
        self.mean_, self.var_, self.scale_ = seen.mean, seen.variance, seen.scale

    def _line(self) -> tuple[np.ndarray, np.ndarray, float]:
        return self.mean_ * self.with_mean, 1 / self.scale_, 0.0


class MinMaxScaler(_Scaler):
    """(x - min) / (max - min), stretched to `feature_range`. New rows may fall outside it."""

    _parameter_constraints: ClassVar = {"feature_range": [tuple, list]}
    data_min_: np.ndarray
    data_max_: np.ndarray

    def __init__(self, feature_range: tuple[float, float] = (0, 1)) -> None:
        self.feature_range = feature_range

    def _learn(self, X: np.ndarray, first: bool) -> None:
        ends = np.asarray(self.feature_range, float)
        if ends.shape != (2,) or not -np.inf < ends[0] < ends[1] < np.inf:
            raise UserError(f"feature_range must be (low, high) with low below high, not {self.feature_range}.")
        low, high = _down_columns(np.fmin, X), _down_columns(np.fmax, X)
        if not first:
            low, high = np.fmin(low, self.data_min_), np.fmax(high, self.data_max_)
        self.data_min_, self.data_max_ = low, high
        self.scale_ = (ends[1] - ends[0]) / np.where(high - low > ROUNDING * np.abs(low), high - low, 1.0)

    def _line(self) -> tuple[np.ndarray, np.ndarray, float]:
        return np.nan_to_num(self.data_min_), self.scale_, self.feature_range[0]


def _moved(X: np.ndarray, origin: Any, factor: np.ndarray, destination: Any) -> np.ndarray:
    moved = X - np.asarray(origin, X.dtype)
    moved *= factor.astype(X.dtype)
    if np.any(destination):
        moved += destination
    return moved


def _down_columns(extreme: np.ufunc, X: np.ndarray) -> np.ndarray:
    """NumPy reduces long rows much faster than short ones, so 64 rows are first laid end to end."""
    if X.flags.c_contiguous and X.shape[1] < 256 and (whole := len(X) // 64 * 64):
        X = np.vstack([extreme.reduce(X[:whole].reshape(whole // 64, -1)).reshape(64, -1), X[whole:]])
    return extreme.reduce(X).astype(float)
