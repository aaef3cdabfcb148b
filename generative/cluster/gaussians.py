"""A mixture of Gaussians: its density, and the sums over rows from which both EM and the gradient follow."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from runkit.errors import UserError
from runkit.jit import unlocked
from runkit.threads import blocks, shared
from supervised.classical.nearest.pairwise import frozen

NEGLIGIBLE = 1e-20  # a responsibility too small to show in any sum
COLLAPSED = "A component has no spread in some direction. Raise reg_covar, use fewer components, or scale the columns."


class Sums(NamedTuple):
    """Over the rows, for each component, with r its responsibility for a row. Gaps from its mean keep their digits."""

    mass: np.ndarray  # r
    pull: np.ndarray  # r (x - mean)
    scatter: np.ndarray  # r (x - mean)(x - mean)^T, or only the diagonal


class Gaussians:
    """`covariances` is [k, d, d], or [1, d, d] if they are tied, or [k, d] if diagonal, or [k, 1] if spherical."""

    def __init__(self, weights: np.ndarray, means: np.ndarray, covariances: np.ndarray) -> None:
        self.weights, self.means, self.covariances = weights, frozen(means, float), covariances
        self.diagonal = covariances.ndim == 2

    @cached_property
    def roots(self) -> np.ndarray:
        """L with L L^T = covariance."""
        try:
            roots = np.sqrt(np.maximum(self.covariances, 0)) if self.diagonal else np.linalg.cholesky(self.covariances)
        except np.linalg.LinAlgError:
            raise UserError(COLLAPSED) from None
        if not np.isfinite(roots).all() or (self.diagonal and not roots.all()):
            raise UserError(COLLAPSED)
        return roots

    @cached_property
    def whiteners(self) -> np.ndarray:
        """L^-1, which turns x - mean into a standard normal."""
        return 1 / self.roots if self.diagonal else np.array([lapack.dtrtri(L, lower=1)[0] for L in self.roots])

    @cached_property
    def _terms(self) -> tuple[np.ndarray, ...]:
        (k, d), origin = self.means.shape, self.means[self.weights.argmax()]
        if self.diagonal:
            centres, scales = self.means - origin, np.broadcast_to(self.whiteners, (k, d)).copy()
            log_volumes = -np.log(scales).sum(axis=1)
        else:
            centres, scales = (self.whiteners @ (self.means - origin)[..., None])[..., 0], np.ones((k, d))
            log_volumes = np.log(self.roots.diagonal(0, 1, 2)).sum(axis=1)
        return origin, centres, scales, np.log(self.weights) - log_volumes - d / 2 * np.log(2 * np.pi)

    def log_joint(self, X: np.ndarray) -> np.ndarray:
        """log w_k + log N(x | mean_k, covariance_k), with a column for each row of X."""
        origin, centres, scales, constants = self._terms
        columns = np.subtract(X.T, origin[:, None], order="C")
        if not self.diagonal:
            columns = self.whiteners.reshape(-1, len(origin)) @ columns
        out = np.empty((len(centres), len(X)))
        _less_half_squares(constants, columns.reshape(-1, *X.shape[::-1]), centres, scales, out)
        return out

    def posterior(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """log p(x), and by Bayes' rule the responsibilities p(k | x)."""
        shares = self.log_joint(X)
        highest = shares.max(axis=0)
        shares -= highest
        np.exp(np.maximum(shares, -700, out=shares), out=shares)  # exp is slow where it underflows
        total = shares.sum(axis=0)
        shares /= total
        return highest + np.log(total), shares

    def parts(self, n: int) -> list[list[slice]]:
        """Blocks that fit in the cache, grouped for threads in a way that does not depend on how many there are."""
        k, d = self.means.shape
        size = max(2**16 // (k + d * (2 if self.diagonal else len(self.covariances))), 256 if self.diagonal else 512)
        every = blocks(n, size + 8)  # a power of two would put all columns in the same lines of the cache
        return [every[part] for part in blocks(len(every), max(len(every) // 8 + 1, 4))]

    def sums(self, X: np.ndarray, labels: np.ndarray | None = None) -> tuple[float, Sums]:
        """The mean log-likelihood and the sums: the E step. With `labels`, each row belongs wholly to one component."""
        k, d = self.means.shape

        def add_up(part: list[slice]) -> tuple[float, Sums]:
            total, sums = 0.0, Sums(np.zeros(k), np.zeros((k, d)), np.zeros((k, d) if self.diagonal else (k, d, d)))
            for block in part:
                if labels is None:
                    log_density, shares = self.posterior(X[block])
                    total += log_density.sum()
                else:
                    shares = (labels[block] == np.arange(k)[:, None]).astype(float)
                self._add(X[block], shares, sums)
            return total, sums

        totals, parts = zip(*shared(add_up, self.parts(len(X))), strict=True)
        return sum(totals) / len(X), Sums(*(sum(values[1:], values[0]) for values in zip(*parts, strict=True)))

    def _add(self, X: np.ndarray, shares: np.ndarray, sums: Sums) -> None:
        sums.mass[:] += shares.sum(axis=1)
        if self.diagonal:
            return _add_diagonal(X, shares, self.means, sums.pull, sums.scatter)
        gaps = np.empty(X.shape)
        for c, mean in enumerate(self.means):
            used = gaps[: _weighted_gaps(X, shares[c], mean, sums.pull[c], gaps)]
            sums.scatter[c] += used.T @ used


@unlocked
def _less_half_squares(
    constants: np.ndarray, columns: np.ndarray, centres: np.ndarray, scales: np.ndarray, out: np.ndarray
) -> None:
    for c in range(len(out)):
        total = out[c]
        total[:] = constants[c]
        for j in range(centres.shape[1]):
            column, centre, scale = columns[c % len(columns), j], centres[c, j], scales[c, j] ** 2 / 2
            for i in range(len(total)):
                total[i] -= (column[i] - centre) ** 2 * scale


@unlocked
def _add_diagonal(X: np.ndarray, shares: np.ndarray, means: np.ndarray, pull: np.ndarray, scatter: np.ndarray) -> None:
    for c in range(len(means)):
        mean, first, second = means[c], pull[c], scatter[c]
        for i in range(len(X)):
            x, share = X[i], shares[c, i]
            if share > NEGLIGIBLE:
                for j in range(len(x)):
                    gap = x[j] - mean[j]
                    first[j] += share * gap
                    second[j] += share * gap * gap


@unlocked
def _weighted_gaps(X: np.ndarray, shares: np.ndarray, mean: np.ndarray, pull: np.ndarray, gaps: np.ndarray) -> int:
    """sqrt(r) (x - mean) for the rows that count, whose product with itself is the scatter."""
    count = 0
    for i in range(len(X)):
        if shares[i] > NEGLIGIBLE:
            x, out, weight = X[i], gaps[count], np.sqrt(shares[i])
            for j in range(len(x)):
                out[j] = weight * (x[j] - mean[j])
                pull[j] += weight * out[j]
            count += 1
    return count
