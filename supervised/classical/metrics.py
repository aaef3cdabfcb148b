"""How good predictions are. Names and argument order are scikit-learn's."""

import warnings
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import UndefinedMetricWarning

from runkit.errors import UserError
from supervised.classical.labels import as_labels, distinct, positions

Average = Literal["binary", "macro"] | None


def accuracy_score(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    truth, guess = _paired_labels(y_true, y_pred)
    return float(np.mean(truth == guess))


def confusion_matrix(y_true: ArrayLike, y_pred: ArrayLike, labels: ArrayLike | None = None) -> np.ndarray:
    """[i, j] counts the rows of class i that were called j. Rows with a class outside `labels` are left out."""
    truth, guess, count = _numbered(y_true, y_pred, labels)
    listed = (truth >= 0) & (guess >= 0)
    return np.bincount((truth * count + guess)[listed], minlength=count**2).reshape(count, count)


def precision_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: Average = "binary",
) -> Any:
    """TP / (TP + FP): of the rows called positive, the share that are. It is 0 if none was."""
    hits, _, called = _tallies(y_true, y_pred, labels, pos_label, average)
    return _averaged(hits, called, average)


def recall_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: Average = "binary",
) -> Any:
    """TP / (TP + FN): of the positive rows, the share that were found. It is 0 if there are none."""
    hits, actual, _ = _tallies(y_true, y_pred, labels, pos_label, average)
    return _averaged(hits, actual, average)


def f1_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: Average = "binary",
) -> Any:
    """2 TP / (2 TP + FP + FN), the harmonic mean of precision and recall."""
    hits, actual, called = _tallies(y_true, y_pred, labels, pos_label, average)
    return _averaged(2 * hits, actual + called, average)


def roc_curve(
    y_true: ArrayLike, y_score: ArrayLike, *, pos_label: Any = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The false and true positive rates of `score >= threshold`, and the thresholds, which fall from infinity."""
    truth, score = _paired(as_labels(y_true), _numbers(y_score))
    if score.ndim != 1:
        raise UserError("A ROC curve takes one score a row: pass the positive class's column.")
    present = distinct(truth).tolist()
    if pos_label is None and not (set(present) <= {0, 1} or set(present) <= {-1, 1}):
        raise UserError(f"Say which of the classes {present[:10]} is the positive one, with pos_label.")
    if pos_label is not None and len(present) > 1 and pos_label not in present:
        raise UserError(f"pos_label={pos_label!r} is not one of the classes {present[:10]}.")
    return _roc(truth == (1 if pos_label is None else pos_label), score)


def roc_auc_score(y_true: ArrayLike, y_score: ArrayLike, *, labels: ArrayLike | None = None) -> float:
    """The area under the ROC curve: the chance that a positive row outscores a negative one, a tie counting half.

    One score a row is that of the later of two classes. With a column for each of `labels` (by default the sorted
    classes), it is the mean area of each class against the rest, over the classes that occur.
    """
    score = _numbers(y_score)
    truth, columns = _with_columns(y_true, score, labels, other=np.negative)
    judged = [1] if score.ndim == 1 else np.unique(truth).tolist()
    curves = [_roc(truth == label, columns[:, label]) for label in judged]
    return float(np.mean([np.trapezoid(true_rate, false_rate) for false_rate, true_rate, _ in curves]))


def log_likelihood(y_true: ArrayLike, probabilities: ArrayLike, labels: ArrayLike | None = None) -> float:
    """The mean of ln p(the true class), in nats: minus the log loss. Columns are as in `roc_auc_score`.

    A probability of 0 counts as 2.2e-16, so that one row cannot make the mean infinite.
    """
    given = _numbers(probabilities)
    truth, columns = _with_columns(y_true, given, labels, other=lambda p: 1 - p)
    if labels is None and given.ndim == 1 and not truth.any():
        raise UserError("y_true has one class, so pass labels to say which of two the probabilities are for.")
    if columns.min() < -1e-6 or np.abs(columns.sum(axis=1) - 1).max() > 1e-3:
        raise UserError("Probabilities must lie between 0 and 1, and each row's must add up to 1.")
    return float(np.log(columns[np.arange(len(truth)), truth].clip(np.finfo(float).eps, 1)).mean())


def mean_squared_error(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    truth, guess = _paired_numbers(y_true, y_pred)
    return float(np.mean((truth - guess) ** 2))


def mean_absolute_error(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    truth, guess = _paired_numbers(y_true, y_pred)
    return float(np.mean(np.abs(truth - guess)))


def r2_score(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    """1 - MSE / Var(y), averaged over targets. A constant target scores 1 if it is hit exactly, and otherwise 0."""
    truth, guess = _paired_numbers(y_true, y_pred)
    error, variance = np.mean((truth - guess) ** 2, axis=0), np.var(truth - truth[0], axis=0)
    return float(np.mean(1 - np.divide(error, variance, out=np.sign(error), where=variance > 0)))


def _roc(positive: np.ndarray, score: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    order = np.argsort(-score)
    ranked = score[order]
    last_of_tie = np.flatnonzero(np.append(ranked[1:] != ranked[:-1], True))
    true = np.cumsum(positive[order])[last_of_tie]
    false = last_of_tie + 1 - true
    if not (true[-1] and false[-1]):
        warnings.warn("ROC needs both positive and negative rows, so it is NaN.", UndefinedMetricWarning, stacklevel=3)
    with np.errstate(invalid="ignore"):
        return np.append(0, false) / false[-1], np.append(0, true) / true[-1], np.append(np.inf, ranked[last_of_tie])


def _tallies(
    y_true: ArrayLike, y_pred: ArrayLike, labels: ArrayLike | None, pos_label: Any, average: Average
) -> list[np.ndarray]:
    """For each class: TP, TP + FN and TP + FP."""
    if average not in ("binary", "macro", None):
        raise UserError(f"average must be 'binary', 'macro' or None, not {average!r}.")
    if average == "binary":
        present = distinct(*_paired_labels(y_true, y_pred)).tolist()
        if len(present) > 2:
            raise UserError(f"There are {len(present):,} classes, so pass average='macro' or average=None.")
        if len(present) == 2 and pos_label not in present:
            raise UserError(f"pos_label={pos_label!r} is not one of the classes {present}.")
        labels = [pos_label]
    truth, guess, count = _numbered(y_true, y_pred, labels)
    return [np.bincount(codes[codes >= 0], minlength=count) for codes in (truth[truth == guess], truth, guess)]


def _averaged(part: np.ndarray, whole: np.ndarray, average: Average) -> Any:
    shares = part / np.maximum(whole, 1)
    return shares if average is None else float(shares.mean())


def _numbered(y_true: ArrayLike, y_pred: ArrayLike, labels: ArrayLike | None) -> tuple[np.ndarray, np.ndarray, int]:
    truth, guess = _paired_labels(y_true, y_pred)
    classes = distinct(truth, guess) if labels is None else as_labels(labels)
    return positions(truth, classes), positions(guess, classes), len(classes)


def _with_columns(
    y_true: ArrayLike, scores: np.ndarray, labels: ArrayLike | None, other: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's true column, and a column of scores for each class. `other` makes the first of two from the second."""
    truth, _ = _paired(as_labels(y_true), scores)
    classes = distinct(truth) if labels is None else as_labels(labels)
    columns = np.column_stack([other(scores), scores]) if scores.ndim == 1 else scores
    if len(classes) != columns.shape[1] and not (scores.ndim == 1 and len(classes) == 1):
        raise UserError(
            f"The scores are for {columns.shape[1]} classes, and the labels have {len(classes)}. "
            "Pass a column for each class, and labels=model.classes_."
        )
    codes = positions(truth, classes)
    if codes.min() < 0:
        raise UserError(f"y_true has the class {truth[codes.argmin()]}, which is not among the labels.")
    return codes, columns


def _paired(truth: np.ndarray, guess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if len(truth) != len(guess) or not len(truth):
        raise UserError(f"There are {len(truth):,} true values and {len(guess):,} predictions: each row needs both.")
    return truth, guess


def _paired_labels(y_true: ArrayLike, y_pred: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    truth, guess = _paired(as_labels(y_true), as_labels(y_pred))
    if isinstance(truth[0], str) != isinstance(guess[0], str):
        raise UserError("One of y_true and y_pred holds text and the other numbers, so none could match.")
    if any(side.dtype.kind == "f" and (side != side.round()).any() for side in (truth, guess)):
        raise UserError("This metric compares classes, and was given fractions. Pass predictions, not probabilities.")
    return truth, guess


def _paired_numbers(y_true: ArrayLike, y_pred: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    truth, guess = (side.reshape(len(side), -1) for side in _paired(_numbers(y_true), _numbers(y_pred)))
    if truth.shape != guess.shape:
        raise UserError(f"y_true has {truth.shape[1]} columns, and y_pred has {guess.shape[1]}.")
    return truth, guess


def _numbers(values: ArrayLike) -> np.ndarray:
    numbers = np.asarray(values, float)
    if numbers.ndim not in (1, 2) or not np.isfinite(numbers).all():
        raise UserError("A metric takes a list or a matrix of numbers, with no NaN or infinity.")
    return numbers
