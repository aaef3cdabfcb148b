"""Naive Bayes: p(class | x) is proportional to p(class) times p(x_j | class) for each column j, as if independent."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import Tags
from sklearn.utils.validation import check_non_negative

from runkit.errors import UserError
from runkit.jit import unlocked
from runkit.memory import require
from supervised.classical.linear.common import TakesSparse, products
from supervised.classical.moments import ColumnMoments, blocks, class_moments
from supervised.classical.nearest.pairwise import frozen
from supervised.classical.supervision import NON_NEGATIVE, Matrix, ProbabilisticClassifier

LEAST_ALPHA = 1e-10  # with none at all, a row could rule out every class


class _NaiveBayes(ProbabilisticClassifier):
    """Fitting is counting, so batches give the same model as all the rows at once."""

    class_count_: np.ndarray

    def fit(self, X: Matrix, y: ArrayLike) -> Self:
        return self._add(*self._examples(X, y), True)

    def partial_fit(self, X: Matrix, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        return self._add(*self._more_examples(X, y, classes))

    @property
    def class_prior_(self) -> np.ndarray:
        return self.class_count_ / self.class_count_.sum()

    @property
    def class_log_prior_(self) -> np.ndarray:
        with np.errstate(divide="ignore"):  # a class that partial_fit has yet to meet
            return np.log(self.class_prior_)

    def _add(self, X: Matrix, codes: np.ndarray, first: bool) -> Self:
        first = first or not hasattr(self, "class_count_")  # the first batch may have been refused
        self._count(X, codes, first)
        self.class_count_ = np.bincount(codes, minlength=len(self.classes_)) + (0.0 if first else self.class_count_)
        return self

    def _scores(self, X: Matrix) -> np.ndarray:
        return self._log_likelihoods(X) + self.class_log_prior_[:, None]

    def _count(self, X: Matrix, codes: np.ndarray, first: bool) -> None:
        raise NotImplementedError

    def _log_likelihoods(self, X: Matrix) -> np.ndarray:
        """ln p(x | class), as [class, row]."""
        raise NotImplementedError


def _smoothed(counts: np.ndarray, alpha: float) -> np.ndarray:
    """Laplace's rule along each row: ln((count + alpha) / (total + alpha * outcomes))."""
    padded = counts + max(alpha, LEAST_ALPHA)
    return np.log(padded / padded.sum(axis=1, keepdims=True))


class MultinomialNB(TakesSparse, _NaiveBayes):
    """For counts, such as of words: each class draws them from its own distribution over the columns."""

    _parameter_constraints: ClassVar = {"alpha": [NON_NEGATIVE]}
    feature_count_: np.ndarray

    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = alpha

    def _count(self, X: Matrix, codes: np.ndarray, first: bool) -> None:
        check_non_negative(X, "MultinomialNB, which takes counts")
        classes, width = len(self.classes_), X.shape[1]
        if sparse.issparse(X):
            cells = np.repeat(codes * width, np.diff(X.indptr)) + X.indices
            counts = np.bincount(cells, X.data, classes * width).reshape(classes, width)
        else:
            counts = sparse.csc_array((np.ones(len(X)), codes, np.arange(len(X) + 1)), (classes, len(X))) @ X
        self.feature_count_ = counts if first else counts + self.feature_count_
        self.feature_log_prob_ = _smoothed(self.feature_count_, self.alpha)

    def _log_likelihoods(self, X: Matrix) -> np.ndarray:
        return products(self.feature_log_prob_, X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = tags.classifier_tags.poor_score = True
        return tags


class CategoricalNB(_NaiveBayes):
    """For categories coded 0, 1, 2... NaN, or a code that training never saw, says nothing about the class."""

    _parameter_constraints: ClassVar = {"alpha": [NON_NEGATIVE]}
    category_count_: list[np.ndarray]  # for each column, [class, code]

    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = alpha

    @property
    def feature_log_prob_(self) -> list[np.ndarray]:
        return [_smoothed(counts, self.alpha) for counts in self.category_count_]

    def _count(self, X: np.ndarray, codes: np.ndarray, first: bool) -> None:
        if (X < 0).any():
            raise UserError("Negative values in data passed to CategoricalNB. Mark a missing category with NaN.")
        if any((np.floor(X[rows]) < X[rows]).any() for rows in blocks(X)):
            raise UserError("CategoricalNB takes whole numbers that stand for categories. For amounts, use GaussianNB.")
        sizes = np.fmax.reduce(X, initial=0) + 1
        if not first:
            sizes = np.maximum(sizes, self._sizes(X))
        require(32 * len(self.classes_) * sizes.sum(), "Counting these categories", "Number each column's from 0.")
        starts = np.append(0, np.cumsum(sizes)).astype(np.intp)
        table = np.zeros((len(self.classes_), starts[-1]))
        _tally(frozen(X, float), codes, starts, table)
        counts = np.hsplit(table, starts[1:-1])
        for new, old in zip(counts, [] if first else self.category_count_, strict=False):
            new[:, : old.shape[1]] += old
        self.category_count_ = [part.copy() for part in counts]

    def _log_likelihoods(self, X: np.ndarray) -> np.ndarray:
        starts = np.cumsum([0, *self._sizes(X)])
        table = np.hstack(self.feature_log_prob_) * np.hstack(self.category_count_).any(axis=0)
        scores = np.zeros((len(X), len(table)))
        _look_up(frozen(X, float), starts, np.ascontiguousarray(table.T), scores)
        return np.ascontiguousarray(scores.T)

    def _sizes(self, X: np.ndarray) -> list[int]:
        if len(self.category_count_) != X.shape[1]:
            raise UserError("This model is damaged: it lacks the counts of some columns.")
        return [counts.shape[1] for counts in self.category_count_]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.positive_only = tags.input_tags.allow_nan = True
        return tags


@unlocked
def _tally(X: np.ndarray, codes: np.ndarray, starts: np.ndarray, table: np.ndarray) -> None:
    for i in range(len(X)):
        for j in range(X.shape[1]):
            if not np.isnan(X[i, j]):
                table[codes[i], starts[j] + int(X[i, j])] += 1


@unlocked
def _look_up(X: np.ndarray, starts: np.ndarray, table: np.ndarray, scores: np.ndarray) -> None:
    for i in range(len(X)):
        for j in range(X.shape[1]):
            if 0 <= X[i, j] < starts[j + 1] - starts[j] and X[i, j] == int(X[i, j]):
                row = table[starts[j] + int(X[i, j])]
                for k in range(len(row)):
                    scores[i, k] += row[k]


class GaussianNB(_NaiveBayes):
    """For amounts: each column is normal in each class. Variances gain `var_smoothing` times the widest column's."""

    _parameter_constraints: ClassVar = {"var_smoothing": [NON_NEGATIVE]}
    theta_: np.ndarray  # the means
    unsmoothed_var_: np.ndarray

    def __init__(self, *, var_smoothing: float = 1e-9) -> None:
        self.var_smoothing = var_smoothing

    @property
    def var_(self) -> np.ndarray:
        return self.unsmoothed_var_ + self.epsilon_

    def _count(self, X: np.ndarray, codes: np.ndarray, first: bool) -> None:
        seen = class_moments(X, codes, len(self.classes_))
        if not first:
            seen = ColumnMoments(self.class_count_[:, None], self.theta_, self.unsmoothed_var_).merged(seen)
        self.theta_, self.unsmoothed_var_ = seen.mean, seen.variance
        self.epsilon_ = max(self.var_smoothing, 1e-30) * float(seen.pooled.variance.max()) or 1.0

    def _log_likelihoods(self, X: np.ndarray) -> np.ndarray:
        """-sum_j ((x_j - mean_j)^2 / variance_j + ln(2 pi variance_j)) / 2."""
        variances, distances = self.var_, np.empty((len(self.theta_), len(X)))
        # A column that is alike in every class would add the same to each, and if that is huge, drown the rest.
        telling = np.ptp(self.theta_, axis=0).astype(bool) | np.ptp(variances, axis=0).astype(bool)
        precisions = telling / variances
        for rows in blocks(X):
            for k, (mean, precision) in enumerate(zip(self.theta_, precisions, strict=True)):
                gaps = X[rows] - mean
                distances[k, rows] = np.square(gaps, out=gaps) @ precision
        return -(distances + np.log(2 * np.pi * variances).sum(axis=1)[:, None]) / 2
