"""The linear support vector machine."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from runkit.jit import inlined, unlocked
from supervised.classical.linear import interior_point
from supervised.classical.linear.common import brought_near
from supervised.classical.linear.online import OnlineClassifier
from supervised.classical.linear.rows import Rows, add, as_rows, dot, squared_lengths
from supervised.classical.supervision import COUNT, POSITIVE, Matrix, warn_unconverged


class LinearSVC(OnlineClassifier):
    """Minimises (|w|^2 + b^2) / 2 + C sum max(0, 1 - y (w.x + b)), with y = +1 or -1: each class against the rest.

    It solves the dual, where (w, b) = sum a_i y_i (x_i, 1) with 0 <= a_i <= C, one a_i at a time. That suits text,
    but crawls where classes overlap or columns differ in scale, and there an interior-point method takes over.
    """

    _parameter_constraints: ClassVar = {
        "C": [POSITIVE],
        "tol": [POSITIVE],
        "max_iter": [COUNT],
        "random_state": ["random_state"],
    }
    _hinge = True

    def __init__(self, C: float = 1.0, *, tol: float = 1e-4, max_iter: int = 1000, random_state: Any = 0) -> None:
        self.C = C
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: Matrix, y: ArrayLike) -> Self:
        X, codes = self._examples(X, y)
        X, origin = brought_near(X)  # or the penalty on b would forbid any use of such a column
        rows, squares, weights = as_rows(X), squared_lengths(X), self._weights_so_far(X, first=True)
        seed = int(check_random_state(self.random_state).randint(2**31))
        runs = [
            self._separate(X, rows, squares, signs, w, seed)
            for signs, w in zip(self._contests(codes), weights, strict=True)
        ]
        self._keep(weights)
        self.intercept_ -= self.coef_ @ origin
        self.n_iter_ = max(passes for passes, _ in runs)
        self.t_, self.mean_square_ = len(codes), float(squares.mean() + origin @ origin)
        if not all(converged for _, converged in runs):
            warn_unconverged(self, "Scale the columns, raise max_iter, or lower C.")
        return self

    def _separate(
        self, X: Matrix, rows: Rows, squares: np.ndarray, signs: np.ndarray, weights: np.ndarray, seed: int
    ) -> tuple[int, bool]:
        """The iterations taken, and whether they converged."""
        C, tol, dual, order = float(self.C), float(self.tol), np.zeros(len(signs)), np.arange(len(signs))
        # Coordinate descent may spend a part of what the other method would, so that neither choice costs much.
        budget = interior_point.cost_in_visits(X) / 4
        leeway = tol / max(C, 1)  # in a row's margin, which costs C times as much in the loss
        passes, converged = _ascend(
            rows, signs, squares, C, leeway, int(self.max_iter), budget, seed, order, dual, weights
        )
        if converged:
            return passes, True
        loss = weights @ weights / 2 + C * np.maximum(0, 1 - signs * (X @ weights[:-1] + weights[-1])).sum()
        excess = 1 - (dual.sum() - weights @ weights / 2) / loss  # the dual's value is a floor under the least loss
        if excess <= tol or budget == np.inf:
            return passes, excess < 0.01
        weights[:], steps, converged = interior_point.separated(X, signs, C, tol, self.max_iter)
        return steps, converged


@unlocked
def _ascend(
    rows: Rows,
    signs: np.ndarray,
    squares: np.ndarray,
    C: float,
    tol: float,
    passes: int,
    visits: float,
    seed: int,
    order: np.ndarray,
    dual: np.ndarray,
    weights: np.ndarray,
) -> tuple[int, bool]:
    """Dual coordinate descent (Hsieh et al., 2008): a_i moves to put row i on the margin, as far as [0, C] allows.

    A row that presses on its bound harder than any row was wrong in the last pass is set aside until the rest settle.
    """
    active, slack = len(order), np.inf
    for done in range(1, passes + 1):
        seed = _shuffle(order[:active], seed)
        visits -= active
        kept, worst = 0, 0.0
        for place in range(active):
            i = order[place]
            short = 1 - signs[i] * dot(rows, i, weights)
            held = (dual[i] == 0 and short < 0) or (dual[i] == C and short > 0)
            if not held:
                worst = max(worst, abs(short))
                moved = min(max(dual[i] + short / squares[i], 0.0), C)
                add(rows, i, (moved - dual[i]) * signs[i], weights)
                dual[i] = moved
            if not held or abs(short) <= slack:
                order[place], order[kept] = order[kept], i
                kept += 1
        if worst <= tol and active == len(order):
            return done, True
        if visits < 0:
            return done, False
        active, slack = (len(order), np.inf) if worst <= tol else (kept, worst)
    return passes, False


@inlined
def _shuffle(order: np.ndarray, seed: int) -> int:
    """Fisher and Yates's shuffle, on Knuth's linear congruential generator. It returns the next seed."""
    for i in range(len(order) - 1, 0, -1):
        seed = seed * 6364136223846793005 + 1442695040888963407
        j = ((seed >> 33) & 0x7FFFFFFF) * (i + 1) >> 31
        order[i], order[j] = order[j], order[i]
    return seed
