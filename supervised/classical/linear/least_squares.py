"""The w that minimises |y - (X - mean) w|^2 + alpha |w|^2, and the shortest such w if there are several.

Targets are centred and lie in rows, and so do the weights that come back. Rank is judged with the columns on one scale,
so a small column is never mistaken for rounding error in a large one.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, lsqr

from runkit.memory import require
from supervised.classical.linear.common import Centred
from supervised.classical.moments import ColumnMoments, blocks, checked, column_moments
from supervised.classical.nearest.pairwise import dense, middle
from supervised.classical.supervision import Matrix

WELL_CONDITIONED = 1e-7  # the least share of its variance that a column must add for X'X to keep enough digits
NEGLIGIBLE = 1e-11  # a singular value, where each column has length 1
NEGLIGIBLE_SQUARE = 1e-13  # an eigenvalue of X'X, as a share of the largest


class Sums(NamedTuple):
    """All that least squares needs to know of some rows."""

    rows: int
    means: np.ndarray  # of the columns, and then of the targets
    scatter: np.ndarray  # X'X above y'X, both centred

    @classmethod
    def of(cls, X: Matrix, targets: np.ndarray) -> Sums:
        """In one pass with no copy of X. Measured from a point near the mean, the sums keep their digits."""
        count, width = X.shape
        require(48 * width**2, "The closed form", "GradientDescentRegressor needs less.")
        origin, level = middle(dense(X[:: count // 32 + 1])), targets.mean(axis=1)
        factors = np.vstack([targets - level[:, None], np.ones(count)])
        gram, pull = np.zeros((width, width)), np.zeros((len(factors), width))
        with np.errstate(over="ignore", invalid="ignore"):
            for rows in blocks(X, at_least=4 * width):
                gaps = dense(X[rows]).astype(float)
                gaps -= origin
                gram += gaps.T @ gaps
                pull += factors[:, rows] @ gaps
            rest = np.append(pull[-1], factors[:-1].sum(axis=1)) / count
            scatter = np.vstack([gram, pull[:-1]]) - count * np.outer(rest, rest[:width])
        return cls(count, np.append(origin, level) + rest, scatter)

    def merged(self, other: Sums) -> Sums:
        """Those of both sets of rows, which adds the scatter between their means."""
        count, step = self.rows + other.rows, other.means - self.means
        between = np.outer(step, step[: self.scatter.shape[1]]) * (self.rows * other.rows / count)
        return Sums(count, self.means + step * (other.rows / count), self.scatter + other.scatter + between)

    @property
    def moments(self) -> ColumnMoments:
        squares = np.abs(self.scatter.diagonal())
        return checked(ColumnMoments(np.full(len(squares), self.rows), self.means[: len(squares)], squares / self.rows))

    def among(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """X'X and y'X for the flagged columns, as copies."""
        gram, pull = np.vsplit(self.scatter.compress(columns, axis=1), [len(columns)])
        return gram[columns], pull


def solved(X: np.ndarray, sums: Sums | None, targets: np.ndarray, alpha: float) -> tuple[np.ndarray, np.ndarray]:
    """The weights and the columns' means. Only rows that outnumber the columns come with their `sums`."""
    require(32 * X.size, "The closed form", "GradientDescentRegressor needs less.")
    moments = column_moments(X) if sums is None else sums.moments
    weights, varies = np.zeros((len(targets), X.shape[1])), moments.varies
    if varies.any():
        X, mean, scale = X if varies.all() else X[:, varies], moments.mean[varies], moments.scale[varies]
        try:
            if sums is None:
                weights[:, varies] = _by_dual_equations(X - mean, targets, alpha)
            else:
                weights[:, varies] = _by_normal_equations(X, mean, *sums.among(varies), alpha)
        except linalg.LinAlgError:
            weights[:, varies] = _by_pseudo_inverse(X - mean, scale, targets, alpha)
    return weights, moments.mean


def solved_from_sums(sums: Sums, alpha: float) -> np.ndarray:
    """With the rows gone. Any R with R'R = X'X stands in for them, but has only half their digits."""
    varies = sums.moments.varies
    weights = np.zeros((len(sums.means) - len(varies), len(varies)))
    if varies.any():
        found, null = _by_cholesky(*sums.among(varies), alpha)
        if null.size:
            gram, pull = sums.among(varies)
            scale = np.sqrt(gram.diagonal())
            squares, axes = np.linalg.eigh(gram / np.outer(scale, scale))
            real = squares > NEGLIGIBLE_SQUARE * squares[-1]
            lengths, axes = np.sqrt(squares[real]), axes[:, real]
            found = _by_pseudo_inverse((axes * lengths).T * scale, scale, pull / scale @ axes / lengths, alpha)
        weights[:, varies] = found
    return weights


def iterated(X: Centred, targets: np.ndarray, alpha: float, tol: float) -> tuple[np.ndarray, bool]:
    """For sparse rows, by LSQR, which needs only products with X. Also whether it converged."""
    count, variance = targets.shape[1], X.moments.variance
    # Large columns are scaled down. With no penalty that changes which answer is shortest, so only huge ones are.
    unit = X.moments.varies / np.maximum(np.sqrt(variance) / (1 if alpha else 100), 1)
    prior = np.sqrt(alpha) * unit  # the penalty is the error on one more row for each weight, whose target is 0
    system = LinearOperator(
        (count + len(unit), len(unit)),
        lambda w: np.concatenate([X.times(unit * w), prior * w]),
        lambda errors: unit * X.summed(errors[:count]) + prior * errors[count:],
        dtype=float,
    )
    limit = 1000 + 4 * min(count, len(unit))
    runs = [lsqr(system, np.append(y, 0 * unit), atol=tol, btol=tol, conlim=0, iter_lim=limit) for y in targets]
    return unit * np.array([run[0] for run in runs]), all(run[2] < limit for run in runs)


def _by_dual_equations(X: np.ndarray, targets: np.ndarray, alpha: float) -> np.ndarray:
    """w = X'(XX' + alpha I)^-1 y, which is the smaller system if the columns outnumber the rows."""
    gram = X @ X.T
    # Centring made it singular along (1, ..., 1). The constant fills that direction, of which y has none.
    dual, null = _by_cholesky(gram + gram.trace() / len(X) ** 2, targets, alpha)
    if null.size:
        raise linalg.LinAlgError
    return dual @ X


def _by_normal_equations(
    X: np.ndarray, mean: np.ndarray, gram: np.ndarray, pull: np.ndarray, alpha: float
) -> np.ndarray:
    """w = (X'X + alpha I)^-1 X'y."""
    weights, null = _by_cholesky(gram, pull, alpha)
    if not null.size:
        return weights
    # If the columns left out are exact sums of others, as one-hot columns are, moving along `null` changes no fit.
    if alpha or sum(np.sum(((X[rows] - mean) @ null) ** 2) for rows in blocks(X)) > NEGLIGIBLE**2:
        raise linalg.LinAlgError
    null /= np.abs(null).max(axis=0)
    return weights - (null @ np.linalg.lstsq(null, weights.T)[0]).T


def _by_cholesky(gram: np.ndarray, right: np.ndarray, alpha: float) -> tuple[np.ndarray, np.ndarray]:
    """A solution that leaves out columns which the others all but explain, and for each a v with gram v near 0."""
    gram.flat[:: len(gram) + 1] += alpha
    unit = np.maximum(gram.diagonal(), 1e-300) ** -0.5
    gram *= np.outer(unit, unit)
    factor, order, rank, _ = linalg.lapack.dpstrf(gram.T, tol=WELL_CONDITIONED)
    kept, left = order[:rank] - 1, order[rank:] - 1
    answers = np.zeros((len(gram), len(right) + len(left)))
    answers[kept] = linalg.lapack.dpotrs(factor[:rank, :rank], np.hstack([(right * unit).T, gram[:, left]])[kept])[0]
    solution, null = answers[:, : len(right)], answers[:, len(right) :]
    null[np.abs(null) < NEGLIGIBLE / 100] = 0
    null[left, np.arange(len(left))] = -1
    return solution.T * unit, null * unit[:, None]


def _by_pseudo_inverse(X: np.ndarray, scale: np.ndarray, targets: np.ndarray, alpha: float) -> np.ndarray:
    """w = X^+ y, where X = U S V' gives X^+ = V S^-1 U', over the singular values that are not rounding error."""
    (count, width), y = X.shape, targets.T
    if count > width:  # the triangle of a QR factorisation poses the same problem in fewer rows
        X, y = np.hsplit(_triangle(X, y)[:width], [width])
    u, s, vt = linalg.svd(X / scale, full_matrices=False, check_finite=False)
    real = s > s[0] * max(count * np.finfo(float).eps, NEGLIGIBLE)
    # Back in the columns' own units, X = U S B'. The shortest w lies in the span of B = Q R, so w = Q z.
    largest_first = np.argsort(-scale)  # the order in which QR keeps the digits of small rows
    q, r, pivots = linalg.qr((vt[real] * scale).T[largest_first], mode="economic", pivoting=True)
    s, y = s[real][pivots, None], (u[:, real].T @ y)[pivots]
    if alpha:
        stacked = np.vstack([s * r.T, np.sqrt(alpha) * np.eye(len(r))])
        triangle = _triangle(stacked, np.vstack([y, 0 * y]))[: len(r)]
        z = linalg.solve_triangular(*np.hsplit(triangle, [len(r)]))
    else:
        z = linalg.solve_triangular(r, y / s, trans="T")
    return (q @ z)[np.argsort(largest_first)].T


def _triangle(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """R of [X y] = Q R, gathered a block of rows at a time."""
    triangle = np.empty((0, X.shape[1] + y.shape[1]))
    for rows in blocks(X, at_least=16 * X.shape[1]):
        triangle = np.linalg.qr(np.vstack([triangle, np.hstack([X[rows], y[rows]])]), mode="r")
    return triangle
