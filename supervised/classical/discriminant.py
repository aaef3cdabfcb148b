"""Discriminant analysis: each class is a Gaussian, with one covariance for all (linear) or its own (quadratic)."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from runkit.errors import UserError
from runkit.memory import require
from supervised.classical.linear.common import MOST_SUMMED, LinearClassifier, kept_sums
from supervised.classical.moments import ColumnMoments, blocks, class_moments
from supervised.classical.supervision import COUNT, SHARE, ProbabilisticClassifier, new_rows

FLAT = 1e-10  # a variance below this, where each column's own is 1, is rounding error
ASSUMED_VARIANCE = 0.01  # QDA's, in those units, along a direction in which a class never varied
MOST_COLUMNS = 10_000


class _Discriminant(ProbabilisticClassifier):
    """All that is learnt follows from sums over the rows, so batches give the same model as all the rows at once."""

    class_count_: np.ndarray
    means_: np.ndarray
    variances_: np.ndarray

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        self._learn(*self._examples(X, y), first=True, online=False)
        return self

    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        rows, codes, first = self._more_examples(X, y, classes)
        self._learn(rows, codes, first or not hasattr(self, "means_"), online=True)  # the first may have been refused
        return self

    def _learn(self, rows: np.ndarray, codes: np.ndarray, first: bool, online: bool) -> None:
        raise NotImplementedError

    def _count(self, batch: ColumnMoments, first: bool) -> tuple[ColumnMoments, np.ndarray]:
        """Each class's moments so far, and a row b for each, where b b' is the scatter between old and new means."""
        seen, between = batch, np.zeros(batch.mean.shape)
        if not first:
            old = ColumnMoments(self.class_count_[:, None], self.means_, self.variances_)
            seen = old.merged(batch)
            between = (batch.mean - old.mean) * np.sqrt(old.counts * batch.counts / np.maximum(seen.counts, 1))
        self.class_count_, self.means_, self.variances_ = seen.counts[:, 0].copy(), seen.mean, seen.variance
        self.priors_ = self.class_count_ / self.class_count_.sum()
        return seen, between

    def _log_priors(self) -> np.ndarray:
        """A class that `partial_fit` has yet to meet is ruled out, by a number that sums can still work with."""
        return np.log(self.priors_, out=np.full(len(self.priors_), -1e300), where=self.priors_ > 0)


class LinearDiscriminantAnalysis(ClassNamePrefixFeaturesOutMixin, TransformerMixin, LinearClassifier, _Discriminant):
    """ln p(k | x) = m_k' S^-1 x - m_k' S^-1 m_k / 2 + ln p(k) + a constant, for class means m_k and covariance S.

    `shrinkage` moves S that share of the way to a sphere of the same mean variance. `transform` gives Fisher's
    projection: the `n_components` directions along which the means lie furthest apart, measured by S.
    """

    _parameter_constraints: ClassVar = {"shrinkage": [SHARE, None], "n_components": [COUNT, None]}
    scatter_: np.ndarray | None  # of the rows about their own classes' means, for `partial_fit` to add to

    def __init__(self, *, shrinkage: float | None = None, n_components: int | None = None) -> None:
        self.shrinkage = shrinkage
        self.n_components = n_components

    def _learn(self, rows: np.ndarray, codes: np.ndarray, first: bool, online: bool) -> None:
        most = min(len(self.classes_) - 1, rows.shape[1])
        if (self.n_components or 0) > most:
            raise UserError(f"n_components can be at most {most} for {len(self.classes_)} classes in these columns.")
        width = rows.shape[1]
        summed = online or len(rows) > width
        _refuse_too_large(width if summed else len(rows), 5, rows.nbytes)
        earlier = 0.0 if first else kept_sums(self.scatter_)
        batch = class_moments(rows, codes, len(self.classes_))
        classes, between = self._count(batch, first)
        overall, count = classes.pooled, self.class_count_.sum()
        self.xbar_ = overall.mean

        if shrinkage := self.shrinkage or 0.0:  # a sphere is one only in the columns' own units
            unit = np.full(width, ((self.priors_ @ classes.variance).mean() or 1.0) ** -0.5)
        else:
            unit = overall.varies / overall.scale
        if summed:
            scatter = _scatter(rows, batch.mean, codes) + between.T @ between + earlier
            variances, axes = np.linalg.eigh(scatter / count * np.outer(unit, unit))
        else:  # the same, but no more axes than there are rows
            gaps = (rows - self.means_[codes]) * unit
            axes, lengths, _ = linalg.svd(gaps.T, full_matrices=False, check_finite=False)
            variances = lengths**2 / count
        self.scatter_ = scatter if online or (summed and width <= MOST_SUMMED) else None
        variances = (1 - shrinkage) * variances + shrinkage
        # Where no class varies, means that differ settle the matter, unless there were just too few rows to vary.
        too_few = count - np.count_nonzero(self.class_count_) < width
        stretch = np.where(too_few & (variances < FLAT), 0, np.maximum(variances, FLAT) ** -0.5)
        beyond_axes = shrinkage**-0.5 if shrinkage and axes.shape[1] < len(axes) else 0.0

        def whitened(vectors: np.ndarray) -> np.ndarray:
            """Times S^(-1/2)."""
            return (vectors @ axes * (stretch - beyond_axes)) @ axes.T + beyond_axes * vectors

        centres = whitened((self.means_ - self.xbar_) * unit * (self.priors_ > 0)[:, None])
        coef = whitened(centres) * unit
        intercept = self._log_priors() - (centres**2).sum(axis=1) / 2 - coef @ self.xbar_
        weights = np.column_stack([coef, intercept])
        self._keep(np.diff(weights, axis=0) if len(weights) == 2 else weights)

        _, spreads, directions = np.linalg.svd(np.sqrt(self.priors_)[:, None] * centres, full_matrices=False)
        kept = self.n_components or most
        scalings = whitened(directions[:kept]) * unit
        self.scalings_ = scalings.T * np.where(scalings.max(axis=1) >= -scalings.min(axis=1), 1, -1)
        self.explained_variance_ratio_ = spreads[:kept] ** 2 / (spreads @ spreads or 1)

    def transform(self, X: ArrayLike) -> np.ndarray:
        rows = new_rows(self, X)
        return np.vstack([(rows[part] - self.xbar_) @ self.scalings_ for part in blocks(rows)])

    @property
    def _n_features_out(self) -> int:
        return self.scalings_.shape[1]


class QuadraticDiscriminantAnalysis(_Discriminant):
    """ln p(k | x) = -(x - m_k)' S_k^-1 (x - m_k) / 2 - ln det S_k / 2 + ln p(k) + a constant.

    Each covariance S_k becomes (1 - reg_param) S_k + reg_param I.
    """

    _parameter_constraints: ClassVar = {"reg_param": [SHARE]}
    scatters_: np.ndarray  # of each class about its mean, for `partial_fit` to add to

    def __init__(self, *, reg_param: float = 0.0) -> None:
        self.reg_param = reg_param

    def _learn(self, rows: np.ndarray, codes: np.ndarray, first: bool, online: bool) -> None:
        classes, width, share = len(self.classes_), rows.shape[1], self.reg_param
        _refuse_too_large(width, 3 * classes + 4, rows.nbytes)
        batch = class_moments(rows, codes, classes)
        moments, between = self._count(batch, first)
        overall = moments.pooled
        self.scatters_ = np.zeros((classes, width, width)) if first else self.scatters_.copy()
        unit = overall.varies / np.sqrt((1 - share) * overall.scale**2 + share)
        self.whiteners_, self.log_determinants_ = np.empty((classes, width, width)), np.empty(classes)
        for k in range(classes):
            members = codes == k
            self.scatters_[k] += _scatter(rows[members], batch.mean, codes[members]) + np.outer(between[k], between[k])
            covariance = self.scatters_[k] / max(self.class_count_[k], 1) * np.outer(unit, unit)
            variances, axes = np.linalg.eigh((1 - share) * covariance + np.diag(share * unit**2))
            variances[variances < FLAT] = ASSUMED_VARIANCE
            self.whiteners_[k] = unit[:, None] * axes / np.sqrt(variances)  # W, with W W' = S^-1
            self.log_determinants_[k] = np.log(variances).sum() - 2 * np.log(unit[unit > 0]).sum()

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """A score for each class. With two classes, how far the second leads."""
        scores = self._scores(new_rows(self, X))
        return scores[1] - scores[0] if len(scores) == 2 else scores.T

    def _scores(self, X: np.ndarray) -> np.ndarray:
        distances = np.empty((len(self.means_), len(X)))
        for rows in blocks(X, at_least=512):
            for k, (mean, whitener) in enumerate(zip(self.means_, self.whiteners_, strict=True)):
                gaps = (X[rows] - mean) @ whitener
                distances[k, rows] = np.einsum("ij,ij->i", gaps, gaps)
        return (self._log_priors() - self.log_determinants_ / 2)[:, None] - distances / 2


def _scatter(X: np.ndarray, means: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Of the rows about their own classes' means."""
    gaps = (X[rows] - means.take(codes[rows], axis=0) for rows in blocks(X, at_least=4 * X.shape[1]))
    return sum((part.T @ part for part in gaps), np.zeros((X.shape[1],) * 2))


def _refuse_too_large(width: int, matrices: int, more_bytes: int) -> None:
    advice = "Reduce the columns with PCA, or use GaussianNB or LogisticRegression."
    if width > MOST_COLUMNS:
        raise UserError(f"Discriminant analysis takes at most {MOST_COLUMNS:,} columns. {advice}")
    require(8 * matrices * width**2 + more_bytes, "The covariances", advice)
