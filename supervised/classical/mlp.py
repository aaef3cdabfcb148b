"""The multi-layer perceptron as an estimator. Its weights are NumPy arrays, and torch loads only when it is used."""

import math
import warnings
from collections.abc import Sequence
from itertools import pairwise
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from runkit.errors import UserError
from runkit.memory import require
from runkit.optimisers import RULES
from runkit.storage import State
from supervised.classical.supervision import classes_of, targets_of

USUAL_BATCH = 200
COPIES_OF_WEIGHTS = 16  # with the gradient, the optimiser's moments, their temporaries and the best so far


class _MLP(BaseEstimator):
    """Minibatch descent on the mean loss plus alpha |W|^2 / (2 batch_size), with gradients by backpropagation."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "hidden_layer_sizes": ["array-like", Interval(Integral, 1, None, closed="left")],
        "activation": [StrOptions({"relu", "tanh", "logistic", "identity", "elu", "silu", "gelu"})],
        "alpha": [Interval(Real, 0, None, closed="left")],
        "learning_rate_init": [Interval(Real, 0, None, closed="neither")],
        "batch_size": [StrOptions({"auto"}), Interval(Integral, 1, None, closed="left")],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "tol": [Interval(Real, 0, None, closed="left")],
        "n_iter_no_change": [Interval(Integral, 1, None, closed="left")],
        "early_stopping": ["boolean"],
        "validation_fraction": [Interval(Real, 0, 1, closed="neither")],
        "optimiser": [StrOptions(set(RULES))],
        "device": [StrOptions({"auto", "cpu", "cuda", "mps"})],
        "random_state": ["random_state"],
    }

    coefs_: list[np.ndarray]  # each [inputs, outputs]
    intercepts_: list[np.ndarray]
    moments_: State  # what the optimiser remembers
    loss_curve_: list[float]
    validation_loss_curve_: list[float]
    t_: int  # rows seen, over all epochs

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | int = (100,),
        activation: str = "relu",
        *,
        alpha: float = 1e-4,
        learning_rate_init: float = 1e-3,
        batch_size: int | str = "auto",
        max_iter: int = 200,
        tol: float = 1e-4,
        n_iter_no_change: int = 10,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        optimiser: str = "adam",
        device: str = "auto",
        random_state: Any = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.alpha = alpha
        self.learning_rate_init = learning_rate_init
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.tol = tol
        self.n_iter_no_change = n_iter_no_change
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.optimiser = optimiser
        self.device = device
        self.random_state = random_state

    @property
    def loss_(self) -> float:
        return self.loss_curve_[-1]

    @property
    def n_iter_(self) -> int:
        return len(self.loss_curve_)

    def _learn(self, x: Any, targets: np.ndarray, outputs: int, epochs: int, fresh: bool) -> bool:
        """Whether the loss settled within `epochs`."""
        from supervised.classical.mlp_torch import Training

        widths = [x.shape[1], *self._hidden(), outputs]
        wanted = min(USUAL_BATCH if isinstance(self.batch_size, str) else self.batch_size, len(targets))
        numbers = COPIES_OF_WEIGHTS * sum(a * b for a, b in pairwise(widths)) + 4 * wanted * sum(widths)
        require(4 * numbers, "Training this network", "Use fewer columns, smaller hidden layers or a smaller batch.")
        if fresh:
            self.seed_ = int(check_random_state(self.random_state).randint(2**31 - 1))
            self.loss_curve_, self.validation_loss_curve_, self.t_ = [], [], 0
        rng = np.random.default_rng([self.seed_, self.t_])
        start = _glorot(widths, self.activation, rng) if fresh else dict(vars(self))
        rows, held_out = self._split(targets, rng)
        size = min(wanted, len(rows))
        steps = epochs * math.ceil(len(rows) / size)
        training = Training(x, targets, start, self.activation, self.optimiser, size, steps, self.device)

        best, kept, waited = math.inf, None, 0
        with training.active():
            for _ in range(epochs):
                loss = training.epoch(rows, self.learning_rate_init, self.alpha, rng)
                _check_finite(loss)
                self.loss_curve_.append(loss)
                self.t_ += len(rows)
                if self.early_stopping:
                    loss = training.loss(held_out)
                    self.validation_loss_curve_.append(loss)
                    kept = training.state() if loss < best else kept
                waited = 0 if loss < best - self.tol else waited + 1
                best = min(best, loss)
                if waited > self.n_iter_no_change:
                    break
        state = kept or training.state()
        _check_finite(*state["coefs_"], *state["moments_"].values())
        self.coefs_, self.intercepts_, self.moments_ = state["coefs_"], state["intercepts_"], state["moments_"]
        return waited > self.n_iter_no_change

    def _fit(self, x: Any, targets: np.ndarray, outputs: int) -> Self:
        if not self._learn(x, targets, outputs, self.max_iter, fresh=True):
            message = f"The loss was still falling after {self.max_iter} epochs. Raise max_iter or learning_rate_init."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return self

    def _prepare(self, X: Any, y: Any, partial: bool, **checks: Any) -> tuple[Any, np.ndarray, bool]:
        """The checked data, and whether learning starts from nothing."""
        self._validate_params()
        if partial and self.early_stopping:
            raise UserError("partial_fit makes one pass, so it cannot stop early. Set early_stopping=False.")
        if not partial and self.__sklearn_is_fitted__():
            del self.coefs_  # a fit that fails must not leave old weights beside new classes
        fresh = not self.__sklearn_is_fitted__()
        if not fresh and self._hidden() != [len(bias) for bias in self.intercepts_[:-1]]:
            raise UserError("hidden_layer_sizes has changed since the last fit. Call fit to start again.")
        x, y = validate_data(self, X, y, reset=fresh, accept_sparse="csr", dtype=np.float32, order="C", **checks)
        return x, y, fresh

    def _hidden(self) -> list[int]:
        sizes = np.atleast_1d(self.hidden_layer_sizes).tolist()
        if not all(isinstance(size, int) and size > 0 for size in sizes):
            raise UserError(f"hidden_layer_sizes must be positive whole numbers, not {self.hidden_layer_sizes!r}.")
        return sizes

    def _split(self, targets: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Rows to train on and rows to stop by, which are evenly spaced through the sorted targets."""
        count = len(targets)
        if not self.early_stopping:
            return np.arange(count), np.arange(0)
        if count < 2:
            raise UserError("early_stopping holds rows out, and there is only 1 sample.")
        order = rng.permutation(count)
        order = order[np.argsort(targets.reshape(count, -1)[order, 0], kind="stable")]
        held = min(math.ceil(self.validation_fraction * count), count - 1)
        places = ((np.arange(held) + 0.5) * count / held).astype(int)
        return np.delete(order, places), order[places]

    def _outputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        x = validate_data(self, X, reset=False, accept_sparse="csr", dtype=[np.float64, np.float32])

        from supervised.classical.mlp_torch import outputs_of

        return outputs_of(x, self.coefs_, self.intercepts_, self.activation)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coefs_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class MLPClassifier(ClassifierMixin, _MLP):
    """A softmax over the last layer, or a sigmoid for two classes, fitted by cross-entropy."""

    def fit(self, X: Any, y: Any) -> Self:
        x, y, _ = self._prepare(X, y, partial=False)
        return self._fit(x, *self._encoded(y, y))

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """One pass over these rows. The first call must name every class."""
        x, y, fresh = self._prepare(X, y, partial=True)
        if fresh and classes is None:
            raise UserError("classes must be passed on the first call to partial_fit.")
        if not fresh and classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise UserError(f"classes is {classes!r}, and was {self.classes_!r} on the first call to partial_fit.")
        self._learn(x, *self._encoded(y, classes if fresh else self.classes_), epochs=1, fresh=fresh)
        return self

    def _encoded(self, y: np.ndarray, classes: Any) -> tuple[np.ndarray, int]:
        """Each row's index in `classes_`, and how many outputs those need."""
        present = classes_of(y)
        self.classes_ = np.unique(classes)
        if len(self.classes_) < 2:
            raise UserError(f"There is only one class, {self.classes_.tolist()}, and a classifier needs two.")
        if not (known := np.isin(present, self.classes_)).all():
            raise UserError(f"y holds {present[~known].tolist()}, which are not among {self.classes_.tolist()}.")
        return np.searchsorted(self.classes_, y), 1 if len(self.classes_) == 2 else len(self.classes_)

    def decision_function(self, X: Any) -> np.ndarray:
        """The logits; for two classes, the log-odds of the second."""
        logits = self._outputs(X)
        return logits[:, 0] if logits.shape[1] == 1 else logits

    def predict_proba(self, X: Any) -> np.ndarray:
        logits = self.decision_function(X)
        return expit(np.column_stack([-logits, logits])) if logits.ndim == 1 else softmax(logits, 1)

    def predict(self, X: Any) -> np.ndarray:
        logits = self.decision_function(X)
        return self.classes_[(logits > 0).astype(int) if logits.ndim == 1 else logits.argmax(1)]


class MLPRegressor(RegressorMixin, _MLP):
    """Least squares on (y - target_mean_) / target_scale_, so that the target's unit changes nothing."""

    target_mean_: np.ndarray
    target_scale_: np.ndarray

    def fit(self, X: Any, y: Any) -> Self:
        x, y, fresh = self._prepare(X, y, partial=False, multi_output=True, y_numeric=True)
        return self._fit(x, *self._standardised(y, fresh))

    def partial_fit(self, X: Any, y: Any) -> Self:
        """One pass over these rows."""
        x, y, fresh = self._prepare(X, y, partial=True, multi_output=True, y_numeric=True)
        self._learn(x, *self._standardised(y, fresh), epochs=1, fresh=fresh)
        return self

    def _standardised(self, y: np.ndarray, fresh: bool) -> tuple[np.ndarray, int]:
        y = targets_of(y).reshape(len(y), -1)
        mean = y[0] + (y - y[0]).mean(0)  # exact for a constant
        scale = np.hypot.reduce(y - mean, 0, initial=0) / math.sqrt(len(y))  # the deviation, with no overflow
        if fresh:
            self.target_mean_, self.target_scale_ = mean, scale
        else:
            self._rescale(mean, scale, len(y) / (self.t_ + len(y)))
        return _over(y - self.target_mean_, self.target_scale_), y.shape[1]

    def _rescale(self, mean: np.ndarray, scale: np.ndarray, share: float) -> None:
        """Pool new targets' moments with the old, and alter the last layer so that no prediction moves."""
        old_mean, old_scale = self.target_mean_, self.target_scale_
        if mean.shape != old_mean.shape:
            raise UserError(f"y has {len(mean)} columns, and had {len(old_mean)} on the first call to partial_fit.")
        parts = np.sqrt([[1 - share], [share], [share * (1 - share)]]) * [old_scale, scale, mean - old_mean]
        self.target_mean_, self.target_scale_ = old_mean + share * (mean - old_mean), np.hypot.reduce(parts)
        stretch, shift = _over(old_scale, self.target_scale_), _over(old_mean - self.target_mean_, self.target_scale_)
        self.coefs_[-1], self.intercepts_[-1] = self.coefs_[-1] * stretch, self.intercepts_[-1] * stretch + shift

    def predict(self, X: Any) -> np.ndarray:
        predictions = self._outputs(X) * self.target_scale_ + self.target_mean_
        return predictions[:, 0] if predictions.shape[1] == 1 else predictions

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _glorot(widths: list[int], activation: str, rng: np.random.Generator) -> State:
    """Uniform within sqrt(6 / (inputs + outputs)), and a third of that variance for the sigmoid, as in scikit-learn."""
    state: State = {"coefs_": [], "intercepts_": [], "moments_": {}}
    for inputs, outputs in pairwise(widths):
        bound = math.sqrt((2 if activation == "logistic" else 6) / (inputs + outputs))
        layer = bound * (2 * rng.random((inputs + 1, outputs), np.float32) - 1)
        state["coefs_"].append(layer[1:])
        state["intercepts_"].append(layer[0])
    return state


def _over(values: np.ndarray, scale: np.ndarray) -> np.ndarray:
    return (values / np.where(scale > 0, scale, 1)).astype(np.float32)


def _check_finite(*values: Any) -> None:
    if not all(np.isfinite(value).all() for value in values):
        raise UserError("Training diverged. Standardise the columns (StandardScaler), or lower learning_rate_init.")
