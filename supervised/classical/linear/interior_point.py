"""The SVM by a primal-dual interior-point method: a few dozen Newton steps, however the columns are scaled.

With z_i = y_i (x_i, 1), the optimum has w = sum a_i z_i and z_i.w - 1 = surplus_i - hinge_i, where a_i surplus_i = 0
and (C - a_i) hinge_i = 0, and none of those four is negative. Each step aims both products at a small positive number.
"""

import numpy as np
from scipy import linalg, sparse

from supervised.classical.moments import blocks
from supervised.classical.supervision import Matrix

MOST_COLUMNS = 2000  # each step factorises a matrix of this size squared


def cost_in_visits(X: Matrix) -> float:
    """Roughly how many single rows coordinate descent could visit in the time that `separated` takes."""
    count, width = X.shape
    if width > MOST_COLUMNS:
        return np.inf
    filled = X.nnz / count if sparse.issparse(X) else width
    per_pair = 5 if sparse.issparse(X) else 0.02  # all in nanoseconds
    step = 100_000 + count * (30 + 2 * filled + per_pair * filled**2) + 0.01 * width**3
    return float(15 * step / (20 + filled))


def separated(X: Matrix, signs: np.ndarray, C: float, tol: float, max_iter: int) -> tuple[np.ndarray, int, bool]:
    """The weights with the intercept last, the steps taken, and whether the loss is within `tol` of the least."""
    weights = np.zeros(X.shape[1] + 1)
    duals, slacks = np.full((2, len(signs)), C / 2), np.full((2, len(signs)), 2.0)  # (a, C - a) and (surplus, hinge)
    unmet = 1.0  # the share that remains of the start's error in the linear equations
    for done in range(min(max_iter, 200)):
        gap = np.vdot(duals, slacks)
        if unmet < tol and gap < tol * (weights @ weights / 2 + C * slacks[1].sum()):
            return weights, done, True
        newton = _Newton(X, signs, weights, duals, slacks)
        # Mehrotra's rule: how well a step aimed at zero would do says where to aim, and what the linearisation missed.
        _, to_duals, to_slacks, length = newton.step(np.zeros_like(duals))
        reached = np.vdot(duals + length * to_duals, slacks + length * to_slacks)
        aim = (reached / gap) ** 3 * gap / duals.size - length * to_duals * to_slacks
        to_weights, to_duals, to_slacks, length = newton.step(aim)
        weights, duals, slacks = weights + length * to_weights, duals + length * to_duals, slacks + length * to_slacks
        unmet *= 1 - length
    return weights, done + 1, False


class _Newton:
    """The conditions, linearised at one point. Eliminating all else leaves (I + Z' D Z) dw = Z' (a + D h) - w."""

    def __init__(
        self, X: Matrix, signs: np.ndarray, weights: np.ndarray, duals: np.ndarray, slacks: np.ndarray
    ) -> None:
        self.X, self.signs, self.weights, self.duals, self.slacks = X, signs, weights, duals, slacks
        self.ratios = slacks / duals
        self.d = 1 / (self.ratios[0] + self.ratios[1])
        self.shortfall = 1 - self._margins(weights)
        system = np.empty((len(weights),) * 2)
        system[:-1, :-1] = _weighted_gram(X, self.d)
        system[-1] = system[:, -1] = self._summed(self.d)
        system.flat[:: len(system) + 1] = system.diagonal() * (1 + 1e-12) + 1  # rounding must not make it singular
        self.factor = linalg.cho_factor(system, check_finite=False)

    def step(self, aim: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
        """The changes that would bring the products to `aim`, and the share of them that keeps all four positive."""
        pull = aim / self.duals
        h = self.shortfall + pull[0] - pull[1]
        right = self._summed(self.signs * (self.duals[0] + self.d * h)) - self.weights
        to_weights = linalg.cho_solve(self.factor, right, check_finite=False)
        to_duals = self.d * (h - self._margins(to_weights)) * [[1], [-1]]
        to_slacks = pull - self.slacks - self.ratios * to_duals
        steepest = -min((to_duals / self.duals).min(), (to_slacks / self.slacks).min())
        return to_weights, to_duals, to_slacks, 0.99 / max(steepest, 0.99)

    def _margins(self, weights: np.ndarray) -> np.ndarray:
        return self.signs * (self.X @ weights[:-1] + weights[-1])

    def _summed(self, amounts: np.ndarray) -> np.ndarray:
        return np.append(amounts @ self.X, amounts.sum())


def _weighted_gram(X: Matrix, d: np.ndarray) -> np.ndarray:
    if sparse.issparse(X):
        return (X.T @ (sparse.diags_array(d) @ X)).toarray()
    parts = (X[rows] * np.sqrt(d[rows, None]) for rows in blocks(X, at_least=4 * X.shape[1]))
    return sum((part.T @ part for part in parts), np.zeros((X.shape[1],) * 2))
