"""What the models share: checking settings, rows and labels, and turning a score for each class into an answer."""

import warnings
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import assert_all_finite, get_tags
from sklearn.utils._param_validation import Interval
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from runkit.errors import UserError
from supervised.classical.labels import as_labels, distinct, positions
from supervised.classical.nearest.pairwise import dense, without_repeats

Matrix = Any  # an array, or a sparse one

POSITIVE = Interval(Real, 0, None, closed="neither")
NON_NEGATIVE = Interval(Real, 0, None, closed="left")
SHARE = Interval(Real, 0, 1, closed="both")
COUNT = Interval(Integral, 1, None, closed="left")
N_JOBS = [COUNT, Interval(Integral, None, -1, closed="right"), None]


def training_rows(
    model: BaseEstimator, X: Matrix, y: ArrayLike, first: bool, widen: bool = True, **checks: Any
) -> tuple[Matrix, Any]:
    model._validate_params()
    X, y = validate_data(model, X, y, reset=first, **_accepted(model), **checks)
    X = X.astype(float, copy=False) if widen else X
    return without_repeats(sparse.csr_array(X)) if sparse.issparse(X) else X, y


def new_rows(model: BaseEstimator, X: Matrix) -> Matrix:
    check_is_fitted(model)
    return validate_data(model, X, reset=False, **_accepted(model))


def _accepted(model: BaseEstimator) -> dict[str, Any]:
    tags = get_tags(model).input_tags
    return {"accept_sparse": tags.sparse and "csr", "ensure_all_finite": "allow-nan" if tags.allow_nan else True}


def warn_unconverged(model: BaseEstimator, advice: str) -> None:
    warnings.warn(f"{type(model).__name__} did not converge. {advice}", ConvergenceWarning, stacklevel=3)


class Classifier(ClassifierMixin, BaseEstimator):
    """Predicts the class with the highest of `_scores`."""

    classes_: np.ndarray

    def predict(self, X: Matrix) -> np.ndarray:
        scores = self._scores(new_rows(self, X))
        return self.classes_[scores.argmax(axis=0)]

    def _scores(self, X: Matrix) -> np.ndarray:
        """[class, row], since NumPy is slow along a short last axis."""
        raise NotImplementedError

    def _examples(self, X: Matrix, y: ArrayLike) -> tuple[Matrix, np.ndarray]:
        """For `fit`: the rows, and each one's place in `classes_`, which is set."""
        X, labels = training_rows(self, X, y, first=True)
        self.classes_ = classes_of(labels)
        return X, positions(labels, self.classes_)

    def _more_examples(self, X: Matrix, y: ArrayLike, classes: ArrayLike | None) -> tuple[Matrix, np.ndarray, bool]:
        """The same for `partial_fit`, and whether this is the first batch."""
        first = not hasattr(self, "classes_")
        if first and classes is None:
            raise UserError("classes must be passed on the first call to partial_fit.")
        X, labels = training_rows(self, X, y, first)
        known = self.classes_ if classes is None else classes_of(as_labels(classes))
        if not first and not np.array_equal(known, self.classes_):
            raise UserError(f"classes={known} is not the same as on the last call to partial_fit: {self.classes_}.")
        codes = positions(labels, known)
        if codes.min() < 0:
            raise UserError(f"y has the label {labels[codes.argmin()]}, which is not among the classes {known}.")
        self.classes_ = known
        return X, codes, first


class ProbabilisticClassifier(Classifier):
    """Its scores are ln p(class | x), give or take a constant for each row."""

    def predict_proba(self, X: Matrix) -> np.ndarray:
        odds = np.exp(self._below_best(X))
        odds /= odds.sum(axis=0)
        return odds.T

    def predict_log_proba(self, X: Matrix) -> np.ndarray:
        scores = self._below_best(X)
        return (scores - np.log(np.exp(scores).sum(axis=0))).T

    def _below_best(self, X: Matrix) -> np.ndarray:
        scores = self._scores(new_rows(self, X))
        return scores - scores.max(axis=0)


def targets_of(y: Matrix) -> np.ndarray:
    """As floats. scikit-learn's validation lets None through, which only then becomes NaN."""
    targets = np.asarray(dense(y), float)
    assert_all_finite(targets, input_name="y")
    return targets


def classes_of(labels: np.ndarray) -> np.ndarray:
    classes = distinct(labels)
    if classes.dtype.kind not in "biuU" and not isinstance(classes[0], str):
        check_classification_targets(labels)
    return classes
