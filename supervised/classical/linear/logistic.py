"""Logistic regression for two classes, and softmax regression for more."""

from numbers import Real
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils._param_validation import Interval

from supervised.classical.linear.common import Centred
from supervised.classical.linear.lbfgs import minimised
from supervised.classical.linear.online import OnlineClassifier
from supervised.classical.supervision import COUNT, NON_NEGATIVE, Matrix, ProbabilisticClassifier, warn_unconverged


def logistic_loss(scores: np.ndarray, codes: np.ndarray) -> tuple[float, np.ndarray]:
    """The sum of -ln p(y), where p(1) = 1 / (1 + e^-s), and its gradient in the scores, p(1) - y."""
    size = np.abs(scores)
    likelier = 1 / (1 + np.exp(-size))  # the probability of the likelier class, which cannot overflow
    loss = (size.sum() + scores.sum()) / 2 - scores[0] @ codes - np.log(likelier).sum()
    return loss, np.copysign(likelier - 0.5, scores) + (0.5 - codes)


def softmax_loss(scores: np.ndarray, codes: np.ndarray) -> tuple[float, np.ndarray]:
    """The same for p(k) = e^s_k / sum e^s, whose gradient is p(k) - [y = k]. It overwrites the scores."""
    true = codes * len(codes) + np.arange(len(codes))
    scores -= scores.max(axis=0)
    loss = -scores.take(true).sum()
    p = np.exp(scores, out=scores)
    total = p.sum(axis=0)
    p /= total
    p.ravel()[true] -= 1
    return loss + np.log(total).sum(), p


class LogisticRegression(OnlineClassifier, ProbabilisticClassifier):
    """Minimises |w|^2 / 2 - C sum ln p(y | x), where the scores w.x + b are log odds. C=inf leaves out the penalty."""

    _parameter_constraints: ClassVar = {
        "C": [Interval(Real, 0, None, closed="right")],
        "tol": [NON_NEGATIVE],
        "max_iter": [COUNT],
    }
    _hinge = False

    def __init__(self, C: float = 1.0, *, tol: float = 1e-4, max_iter: int = 1000) -> None:
        self.C = C
        self.tol = tol
        self.max_iter = max_iter

    def fit(self, X: Matrix, y: ArrayLike) -> Self:
        X, codes = self._examples(X, y)
        centred, count, shape = Centred(X), len(codes), (len(self._positives()), X.shape[1] + 1)
        columns, penalty = centred.moments, 1 / (self.C * count)
        loss_of, truth = (logistic_loss, codes.astype(float)) if len(self.classes_) == 2 else (softmax_loss, codes)
        # The search runs in units where the loss curves alike along each weight, so columns of any scale converge.
        unit = np.append(columns.varies / np.sqrt(columns.scale**2 + 10 * penalty), 1)

        def slope(point: np.ndarray) -> tuple[float, np.ndarray]:
            weights = point.reshape(shape) * unit
            w, scores = weights[:, :-1], centred.times(weights[:, :-1])
            scores += weights[:, -1:]
            loss, errors = loss_of(scores, truth)
            gradient = np.empty(shape)
            gradient[:, :-1], gradient[:, -1] = centred.summed(errors) / count + penalty * w, errors.sum(axis=1) / count
            return loss / count + penalty * np.vdot(w, w) / 2, (gradient * unit).ravel()

        start, log_counts = np.zeros(shape), np.log(np.bincount(codes))
        start[:, -1] = np.diff(log_counts) if len(self.classes_) == 2 else log_counts - log_counts.mean()
        point, self.n_iter_, converged = minimised(slope, start.ravel(), self.tol, self.max_iter)
        self._keep(point.reshape(shape) * unit)
        self.intercept_ -= self.coef_ @ columns.mean
        self.t_, self.mean_square_ = count, float(1 + np.sum(columns.variance + columns.mean**2))
        if not converged:
            warn_unconverged(self, "Raise max_iter, or lower C.")
        return self
