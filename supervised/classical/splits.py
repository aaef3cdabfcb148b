"""Holding rows out: one test split, or each of K folds in turn."""

import math
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone, is_classifier
from sklearn.utils import _safe_indexing, check_random_state, indexable

from runkit.errors import UserError
from supervised.classical import metrics
from supervised.classical.labels import as_labels, distinct, positions

Split = tuple[np.ndarray, np.ndarray]
Scorer = Callable[[Any, Any, Any], float]


def split_rows(count: int, test_share: float, seed: int | None, stratify: ArrayLike | None = None) -> Split:
    """The sorted indices of the training rows and of the test rows, whose number is rounded up.

    Given labels to `stratify` by, each class gives its share of the test rows, but always keeps a row for training.
    """
    if not 0 < test_share < 1:
        raise UserError(f"The test share must lie between 0 and 1, not {test_share}.")
    if count < 2:
        raise UserError(f"A split needs at least 2 rows, not {count}.")
    rng = np.random.default_rng(seed)
    order, sizes = _by_class(rng.permutation(count), stratify)
    wanted = min(max(math.ceil(round(count * test_share, 6)), 1), count - len(sizes))
    if not wanted:
        raise UserError("Every class has only one row, which leaves none to test on.")
    # Seats by Sainte-Lague's rule: a class's r-th row has the claim (r + 1/2) / size, and the lowest claims win.
    rank, size = np.arange(count) - np.repeat(np.cumsum(sizes) - sizes, sizes), np.repeat(sizes, sizes)
    claim = np.where(rank == size - 1, np.inf, (rank + 0.5) / size)
    return _held_out(order[np.lexsort((rng.random(count), claim))[:wanted]], count)


@dataclass
class KFold:
    """Each of `n_splits` folds is the test set once. It serves as scikit-learn's `cv=`.

    With `stratify`, each class is dealt evenly among the folds, and a class's only row is never held out.
    """

    n_splits: int = 5
    _: KW_ONLY
    stratify: bool = False
    shuffle: bool = True
    random_state: Any = None

    def __post_init__(self) -> None:
        if not isinstance(self.n_splits, Integral) or self.n_splits < 2:
            raise UserError(f"Cross-validation needs a whole number of folds, 2 or more, not {self.n_splits!r}.")

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def split(self, X: Any, y: ArrayLike | None = None, groups: Any = None) -> Iterator[Split]:
        if self.stratify and y is None:
            raise UserError("Stratified folds need the labels y.")
        if groups is not None:
            raise UserError("KFold does not keep groups together. Use scikit-learn's GroupKFold.")
        count = X.shape[0] if hasattr(X, "shape") else len(X)
        order = check_random_state(self.random_state).permutation(count) if self.shuffle else np.arange(count)
        order, sizes = _by_class(order, y if self.stratify else None)
        order = order[np.repeat(sizes > 1, sizes)]
        if len(order) < self.n_splits:
            raise UserError(f"{self.n_splits} folds need as many rows to test on, and there are {len(order)}.")
        dealt = [order[fold :: self.n_splits] for fold in range(self.n_splits)]
        return (_held_out(test, count) for test in (dealt if self.stratify else np.array_split(order, self.n_splits)))


def _area_under_roc(model: Any, X: Any, y: Any) -> float:
    scores = model.predict_proba(X) if hasattr(model, "predict_proba") else model.decision_function(X)
    return metrics.roc_auc_score(y, scores, labels=model.classes_)


SCORERS: dict[str, Scorer] = {  # higher is better
    "accuracy": lambda model, X, y: metrics.accuracy_score(y, model.predict(X)),
    "f1_macro": lambda model, X, y: metrics.f1_score(y, model.predict(X), average="macro"),
    "roc_auc": _area_under_roc,
    "neg_log_loss": lambda model, X, y: metrics.log_likelihood(y, model.predict_proba(X), model.classes_),
    "r2": lambda model, X, y: metrics.r2_score(y, model.predict(X)),
    "neg_mean_squared_error": lambda model, X, y: -metrics.mean_squared_error(y, model.predict(X)),
    "neg_mean_absolute_error": lambda model, X, y: -metrics.mean_absolute_error(y, model.predict(X)),
}


def cross_val_score(estimator: Any, X: Any, y: Any, cv: Any = 5, scoring: str | Scorer | None = None) -> np.ndarray:
    """The score on each fold of a copy of `estimator` that was fitted to the other folds.

    `cv` is a splitter, a list of (train, test) indices, or a number of folds, which are shuffled with seed 0 and
    stratified for a classifier. `scoring` is a name in `SCORERS`, a function of (model, X, y), or None for `score`.
    """
    scorer = SCORERS.get(scoring) if isinstance(scoring, str) else scoring or (lambda model, X, y: model.score(X, y))
    if not callable(scorer):
        raise UserError(f"scoring must be a function or one of {', '.join(SCORERS)}, not {scoring!r}.")
    if np.isscalar(cv):
        cv = KFold(cv, stratify=is_classifier(estimator), random_state=0)  # type: ignore[arg-type]
    X, y = indexable(X, y)

    def rows(chosen: np.ndarray) -> tuple[Any, Any]:
        return _safe_indexing(X, chosen), None if y is None else _safe_indexing(y, chosen)

    splits = cv.split(X, y) if hasattr(cv, "split") else cv
    return np.array([scorer(clone(estimator).fit(*rows(train)), *rows(test)) for train, test in splits])


def _by_class(order: np.ndarray, y: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
    """The rows with each class's together and otherwise in the same order, and the classes' sizes."""
    if y is None:
        return order, np.array([len(order)])
    labels = as_labels(y)
    if len(labels) != len(order):
        raise UserError(f"There are {len(order):,} rows and {len(labels):,} labels.")
    codes = positions(labels, distinct(labels))
    return order[np.argsort(codes[order], kind="stable")], np.bincount(codes)


def _held_out(test: np.ndarray, count: int) -> Split:
    held = np.zeros(count, bool)
    held[test] = True
    return np.flatnonzero(~held), np.flatnonzero(held)
