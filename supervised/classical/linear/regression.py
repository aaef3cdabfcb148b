"""Linear regression, y = w.x + b: in closed form, with a prior on w, and by gradient descent."""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Self, get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import StrOptions

from runkit.errors import UserError
from runkit.optimisers import RULES, Moments, Optimiser
from runkit.schedules import Schedule, scheduled
from supervised.classical.linear import least_squares
from supervised.classical.linear.common import MOST_SUMMED, Centred, TakesSparse, kept_sums, predictions
from supervised.classical.linear.least_squares import Sums
from supervised.classical.moments import ColumnMoments, column_moments
from supervised.classical.supervision import (
    COUNT,
    NON_NEGATIVE,
    POSITIVE,
    Matrix,
    new_rows,
    targets_of,
    training_rows,
    warn_unconverged,
)


class _LinearRegressor(TakesSparse, RegressorMixin, BaseEstimator):
    coef_: np.ndarray
    intercept_: Any

    def predict(self, X: Matrix) -> np.ndarray:
        return predictions(new_rows(self, X), self.coef_, self.intercept_)


class _ClosedForm(MultiOutputMixin, _LinearRegressor):
    """The best line passes through the means, which leaves only w to find."""

    tol: float
    sums_: tuple[Any, ...] | None  # the parts of `Sums`, for `partial_fit` to add to

    def fit(self, X: Matrix, y: ArrayLike) -> Self:
        X, targets, flat = self._examples(X, y, first=True)
        level, alpha = targets.mean(axis=1), getattr(self, "alpha", 0.0)
        sums = None if sparse.issparse(X) or len(X) <= X.shape[1] else Sums.of(X, targets)
        if sparse.issparse(X):
            mean = (centred := Centred(X)).moments.mean
            weights, converged = least_squares.iterated(centred, targets - level[:, None], alpha, self.tol)
            if not converged:
                warn_unconverged(self, "Scale the columns, use Ridge with a larger alpha, or pass a dense array.")
        else:
            weights, mean = least_squares.solved(X, sums, targets - level[:, None], alpha)
        self.sums_ = tuple(sums) if sums and X.shape[1] <= MOST_SUMMED else None
        return self._keep(weights, level - weights @ mean, flat)

    def partial_fit(self, X: Matrix, y: ArrayLike) -> Self:
        """The fit to all the rows so far, from their running sums."""
        first = not hasattr(self, "coef_")
        X, targets, flat = self._examples(X, y, first)
        if not first and len(targets) != np.size(self.intercept_):
            raise UserError(f"y has {len(targets)} columns, and had {np.size(self.intercept_)} before.")
        sums = Sums.of(X, targets)
        if not first:
            sums = Sums(*kept_sums(self.sums_)).merged(sums)
        weights = least_squares.solved_from_sums(sums, getattr(self, "alpha", 0.0))
        mean, level = np.split(sums.means, [X.shape[1]])
        self.sums_ = tuple(sums)
        return self._keep(weights, level - weights @ mean, flat)

    def _examples(self, X: Matrix, y: ArrayLike, first: bool) -> tuple[Matrix, np.ndarray, bool]:
        """The rows, a row for each target, and whether y was a plain list."""
        X, given = training_rows(self, X, y, first, widen=sparse.issparse(X), multi_output=True, y_numeric=True)
        return X, targets_of(given).reshape(X.shape[0], -1).T, given.ndim == 1

    def _keep(self, weights: np.ndarray, intercepts: np.ndarray, flat: bool) -> Self:
        self.coef_, self.intercept_ = (weights[0], float(intercepts[0])) if flat else (weights, intercepts)
        return self


class LinearRegression(_ClosedForm):
    """Least squares, w = X^+ y: the most likely w under Gaussian noise, and the shortest if several fit as well.

    Sparse rows are solved iteratively, to within `tol`.
    """

    _parameter_constraints: ClassVar = {"tol": [NON_NEGATIVE]}

    def __init__(self, *, tol: float = 1e-6) -> None:
        self.tol = tol


class Ridge(_ClosedForm):
    """w = (X'X + alpha I)^-1 X'y: the MAP estimate under noise of variance s^2 and the prior w ~ N(0, s^2 / alpha)."""

    _parameter_constraints: ClassVar = {"alpha": [NON_NEGATIVE], "tol": [NON_NEGATIVE]}

    def __init__(self, alpha: float = 1.0, *, tol: float = 1e-6) -> None:
        self.alpha = alpha
        self.tol = tol


Slope = Callable[[np.ndarray], tuple[float, np.ndarray]]  # from (w, b) to the loss and its gradient
Batches = Iterable[tuple[Slope, float]]  # each with its share of the rows
DIVERGED = 1e30  # a loss, which begins at 1/2
ADAPTIVE_RATES = {"adagrad": 0.5, "rmsprop": 0.02, "adam": 0.05}  # these rules step by about lr, whatever the slope


class GradientDescentRegressor(_LinearRegressor):
    """Descends (mean (w.x + b - y)^2 + alpha |w|^2) / 2, a batch of rows at a time. None is all of them.

    The target is standardised inside, so one `lr` suits any units, and None picks one from the data. `loss_curve_`
    has each epoch's mean loss in the target's own units, each batch's being taken before its step.
    """

    _parameter_constraints: ClassVar = {
        "alpha": [NON_NEGATIVE],
        "lr": [POSITIVE, None],
        "epochs": [COUNT],
        "batch_size": [COUNT, None],
        "optimiser": [StrOptions(set(RULES))],
        "schedule": [StrOptions(set(get_args(Schedule)))],
        "random_state": ["random_state"],
    }
    lr_: float
    loss_curve_: list[float]
    moments_: tuple[Any, ...]  # what the optimiser remembers
    t_: int  # steps taken

    def __init__(
        self,
        alpha: float = 1e-4,
        *,
        lr: float | None = None,
        epochs: int = 150,
        batch_size: int | None = None,
        optimiser: Optimiser = "momentum",
        schedule: Schedule = "linear",
        random_state: Any = None,
    ) -> None:
        self.alpha = alpha
        self.lr = lr
        self.epochs = epochs
        self.batch_size = batch_size
        self.optimiser = optimiser
        self.schedule = schedule
        self.random_state = random_state

    def fit(self, X: Matrix, y: ArrayLike) -> Self:
        X, z = self._standardised(X, y, first=True)
        count, size = len(z), min(self.batch_size or len(z), len(z))
        whole = _slope_from_sums(X, z, self.alpha) if _is_tall(X) else _slope(X, z, self.alpha)
        columns = column_moments(X)
        squares = _mean_squares(columns)
        self.lr_ = self.lr or self._safe_rate(
            squares, _curvature(whole, len(squares)), size if size < count else np.inf
        )
        rng = check_random_state(self.random_state)

        def batches() -> Batches:
            return [(whole, 1.0)] if size == count else self._batches(X, z, rng.permutation(count), size)

        steps = self.epochs * -(-count // size)
        self._descend(batches, self.epochs, lambda t: scheduled(self.lr_, self.schedule, t / steps))
        loss, gradient = whole(self._weights())
        if not loss < 50:  # a hundred times where it began
            raise self._divergence()
        gains = (gradient[:-1] - columns.mean * gradient[-1]) ** 2 / (columns.scale**2 + self.alpha)
        if gradient[-1] ** 2 + gains.max() > 0.01:  # the R^2 that refitting b and one weight would add
            warn_unconverged(self, "Standardise the columns, raise epochs, or change lr.")
        return self

    def partial_fit(self, X: Matrix, y: ArrayLike) -> Self:
        """One epoch over these rows, in order. There is no end to schedule for: a given `lr` stays, and None decays."""
        first = not hasattr(self, "coef_")
        X, z = self._standardised(X, y, first)
        size, squares = min(self.batch_size or len(z), len(z)), _mean_squares(column_moments(X))
        safe = self._safe_rate(squares, squares.sum() + self.alpha, size)  # the trace bounds the curvature
        self.lr_ = self.lr or (safe if first else min(safe, self.lr_))
        batches = self._batches(X, z, np.arange(len(z)), size)
        self._descend(lambda: batches, 1, lambda t: self.lr or self.lr_ / (1 + t / 100) ** 0.5)
        return self

    def _descend(self, batches: Callable[[], Batches], epochs: int, rate: Callable[[int], float]) -> None:
        rule, weights, past, t = RULES[self.optimiser], self._weights(), Moments(*self.moments_), self.t_
        losses = []
        with np.errstate(over="ignore", invalid="ignore"):
            for _ in range(epochs):
                total = 0.0
                for slope, share in batches():
                    loss, gradient = slope(weights)
                    direction, past = rule(gradient, past)
                    weights = weights - rate(t) * direction
                    total, t = total + share * loss, t + 1
                losses.append(float(total))
                if not total < DIVERGED:
                    break
        if not (total < DIVERGED and np.isfinite(weights).all()):
            raise self._divergence()
        mean, scale = self.target_mean_, self.target_scale_
        self.coef_, self.intercept_ = weights[:-1] * scale, float(weights[-1] * scale + mean)
        self.moments_, self.t_ = tuple(past), t
        self.loss_curve_ += [max(loss, 0) * scale**2 for loss in losses]

    def _divergence(self) -> UserError:
        return UserError(f"Gradient descent diverged with lr={self.lr_:g}. Lower it, and standardise the columns.")

    def _standardised(self, X: Matrix, y: ArrayLike, first: bool) -> tuple[Matrix, np.ndarray]:
        X, given = training_rows(self, X, y, first, y_numeric=True)
        target = targets_of(given)
        if first:
            moments = column_moments(target[:, None])
            self.target_mean_ = float(moments.mean[0])
            self.target_scale_ = float(moments.scale[0]) if moments.varies[0] else abs(self.target_mean_) or 1.0
            self.coef_, self.intercept_ = np.zeros(X.shape[1]), self.target_mean_
            self.moments_ = (0.0, 0.0, 0)
            self.loss_curve_ = []
            self.t_ = 0
        return X, (target - self.target_mean_) / self.target_scale_

    def _weights(self) -> np.ndarray:
        return np.append(self.coef_, self.intercept_ - self.target_mean_) / self.target_scale_

    def _batches(self, X: Matrix, z: np.ndarray, order: np.ndarray, size: int) -> Batches:
        for start in range(0, len(z), size):
            rows = order[start : start + size]
            yield _slope(X[rows], z[rows], self.alpha, len(rows) / size), size / len(z)

    def _safe_rate(self, squares: np.ndarray, curvature: float, size: float) -> float:
        """1 / the loss's greatest curvature, or less for small batches, whose noise momentum adds up tenfold."""
        if self.optimiser in ADAPTIVE_RATES:
            return float(ADAPTIVE_RATES[self.optimiser] / np.sqrt(squares.mean() * (1 + squares.size / size)))
        return float(1 / (curvature + (20 if self.optimiser == "momentum" else 2) * squares.sum() / size))


def _slope(X: Matrix, z: np.ndarray, alpha: float, fullness: float = 1.0) -> Slope:
    """A short last batch counts for less, so that its few rows cannot throw the weights."""
    columns, each = X.T, fullness / len(z)

    def slope(weights: np.ndarray) -> tuple[float, np.ndarray]:
        w = weights[:-1]
        errors = X @ w + (weights[-1] - z)
        gradient = np.empty_like(weights)
        gradient[:-1], gradient[-1] = columns @ errors * each + alpha * fullness * w, errors.sum() * each
        return (errors @ errors * each + alpha * fullness * (w @ w)) / 2, gradient

    return slope


def _slope_from_sums(X: np.ndarray, z: np.ndarray, alpha: float) -> Slope:
    """The same for all rows at once. The loss is a quadratic whose terms can be summed over the rows beforehand."""
    mean = np.ones(len(z)) @ X / len(z)
    hessian = np.empty((len(mean) + 1,) * 2)
    hessian[:-1, :-1] = X.T @ X / len(z) + alpha * np.eye(len(mean))
    hessian[-1] = hessian[:, -1] = np.append(mean, 1)
    pull, start = np.append(z @ X, z.sum()) / len(z), z @ z / len(z)

    def slope(weights: np.ndarray) -> tuple[float, np.ndarray]:
        gradient = hessian.dot(weights) - pull
        return (start + weights.dot(gradient - pull)) / 2, gradient

    return slope


def _is_tall(X: Matrix) -> bool:
    return not sparse.issparse(X) and X.shape[1] < min(X.shape[0], 4000)


def _mean_squares(columns: ColumnMoments) -> np.ndarray:
    """Of each column, and of the 1 that b multiplies."""
    return np.append(columns.variance + columns.mean**2, 1)


def _curvature(slope: Slope, size: int) -> float:
    """The Hessian's largest eigenvalue, by power iteration: H v = gradient(v) - gradient(0)."""
    direction, at_zero = np.cos(np.arange(size) ** 2.0) + 0.1, slope(np.zeros(size))[1]
    for _ in range(10):
        direction = slope(direction / np.sqrt(direction @ direction))[1] - at_zero
    return float(np.sqrt(direction @ direction))
