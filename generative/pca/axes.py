"""The leading singular values and right singular vectors of X - mean, by the route that suits X's shape."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, eigsh
from sklearn.utils import assert_all_finite

from runkit import memory
from runkit.threads import blocks, shared
from supervised.classical.moments import column_moments
from supervised.classical.nearest.pairwise import Rows, dense, middle, require_measurable

ADVICE = "Ask for a small number of components, or give partial_fit a batch of rows at a time."
KRYLOV_STEPS = 6
OVERSAMPLING = 10


class Axes(NamedTuple):
    lengths: np.ndarray  # singular values, largest first
    directions: np.ndarray  # one a row


class Spread(NamedTuple):
    mean: np.ndarray
    squares: np.ndarray  # each column's sum of (x - mean)^2


def principal_axes(X: Rows, count: int, exact: bool, random: np.random.RandomState) -> tuple[Spread, Axes]:
    """At least `count` axes."""
    n, d = X.shape
    if sparse.issparse(X) and not exact and count < min(n, d) // 2 and min(n, d) > 100:
        spread = sparse_spread(X)
        return spread, lanczos(X, spread, count, random)
    if not sparse.issparse(X) and not exact and _krylov_pays(n, d, count):
        spread, rows = centred(X, X.dtype)
        return spread, block_krylov(rows, count, random)
    if n >= d:
        spread, scatter = scatter_matrix(X)
        return spread, of_scatter(scatter)
    spread, rows = centred(X)
    return spread, of_rows(rows, count)


def _krylov_pays(n: int, d: int, count: int) -> bool:
    short, width = min(n, d), KRYLOV_STEPS * (count + OVERSAMPLING)
    if max(n, d) <= 500 or (d <= 1000 and n >= 10 * d) or 2 * width > short:
        return False
    return 8 * n * d * width < n * d * short + 15 * short**3  # roughly, in operations


def has_offsets(mean: np.ndarray, variance: np.ndarray) -> bool:
    """Whether taking the mean off after a product, and not before, would cost digits."""
    return bool((mean**2 > 25 * variance).any())


def _require_finite(X: Rows, total: float) -> None:
    """A sum that was needed anyway shows whether there is any need to search X."""
    if not np.isfinite(total):
        assert_all_finite(X, input_name="X", estimator_name="PCA")
        require_measurable(total)


def centred(X: Rows, dtype: type = float) -> tuple[Spread, np.ndarray]:
    memory.require(16 * X.shape[0] * X.shape[1], f"PCA of {X.shape[0]:,} x {X.shape[1]:,} values", ADVICE)
    rows = dense(X)
    first = rows[0].astype(dtype)
    with np.errstate(invalid="ignore", over="ignore"):
        rows = rows - first  # which leaves a constant column at exactly 0
        rest = rows.mean(axis=0, dtype=float)
        rows -= rest.astype(dtype)
        squares = np.einsum("ij,ij->j", rows, rows).astype(float)
    _require_finite(X, squares.sum())
    return Spread(first + rest, squares), rows


def sparse_spread(X: Rows) -> Spread:
    _require_finite(X, np.vdot(X.data, X.data.astype(float)))
    moments = column_moments(X)
    return Spread(moments.mean, moments.variance * X.shape[0])


def scatter_matrix(X: Rows) -> tuple[Spread, np.ndarray]:
    """sum (x - mean)(x - mean)^T in one pass, with no copy of X. The sums are taken about a point near the mean."""
    n, d = X.shape
    memory.require(64 * d * d, f"PCA of {d:,} columns", ADVICE)
    size = max(2**15 // d, min(8 * d, 4096))
    sample = dense(X[:: n // 64 + 1])
    with np.errstate(invalid="ignore", over="ignore"):
        origin = middle(sample)
        origin *= (shift := has_offsets(origin, ((sample - origin) ** 2).mean(axis=0)))
    near, ones = origin.astype(X.dtype), np.ones(size, X.dtype)

    @np.errstate(invalid="ignore", over="ignore")
    def sums(part: slice) -> tuple[np.ndarray, np.ndarray]:
        total, products = np.zeros(d), np.zeros((d, d))
        for block in blocks(part.stop, size, part.start):
            rows = dense(X[block]) - near if shift else dense(X[block])
            total += ones[: len(rows)] @ rows
            products += rows.T @ rows
        return total, products

    # BLAS shares a wide product among threads by itself.
    parts = shared(sums, blocks(n, max(16 * size, n // 16 + 1) if d <= 256 else n))
    with np.errstate(invalid="ignore", over="ignore"):
        rest, products = sum(part[0] for part in parts) / n, np.sum([part[1] for part in parts], axis=0)
    _require_finite(X, np.trace(products))
    scatter = products - n * np.outer(rest, rest)
    return Spread(origin + rest, np.maximum(scatter.diagonal(), 0)), scatter


def _eigen(matrix: np.ndarray) -> Axes:
    values, vectors = np.linalg.eigh(matrix)
    return Axes(np.sqrt(np.maximum(values[::-1], 0)), vectors.T[::-1])


def _svd(rows: np.ndarray) -> Axes:
    return Axes(*linalg.svd(rows, full_matrices=False, check_finite=False)[1:])


def of_scatter(scatter: np.ndarray) -> Axes:
    """The axes are the eigenvectors of X^T X, and their lengths the roots of its eigenvalues."""
    squares = scatter.diagonal()
    varying = squares[squares > 0]
    if not len(varying) or varying.max() < 1e8 * varying.min():
        return _eigen(scatter)
    # The largest column's rounding would swamp the smallest. A root R^T R = X^T X spans half as many digits.
    scale = np.sqrt(np.maximum(squares, 0))
    divisor = np.where(scale > 0, scale, 1)
    lengths, directions = _eigen(scatter / np.outer(divisor, divisor))
    return _svd(lengths[:, None] * directions * scale)


def of_rows(rows: np.ndarray, count: int) -> Axes:
    """For centred rows. If they are wide, X X^T is the smaller matrix, and its eigenvector u gives the axis X^T u."""
    n, d = rows.shape
    if n >= d:
        return of_scatter(rows.T @ rows)
    memory.require(40 * n * n + 24 * n * d, f"PCA of {n:,} x {d:,} values", ADVICE)
    lengths, mixes = _eigen(rows @ rows.T)
    sound = int((lengths > 1e-4 * lengths[0]).sum())
    if sound < min(count, n - 1):  # squaring has drowned some of the axes that are wanted
        return _svd(rows)
    taken = min(sound, with_spares(count))
    directions = (mixes[:taken] / lengths[:taken, None]) @ rows
    if taken < count:  # n centred rows span only n - 1 axes, and the last is whatever is at right angles to them
        column = np.einsum("ij,ij->j", directions, directions).argmin()
        last = mixes[-1] @ rows
        lengths[-1] = np.linalg.norm(last - directions @ last @ directions)
        if lengths[-1] <= 1e-12 * lengths[0]:
            last = np.eye(1, d, column)[0]
        for _ in range(2):
            last -= directions @ last @ directions
        directions = np.vstack([directions, last / np.linalg.norm(last)])
    return Axes(lengths[: len(directions)], directions)


def with_spares(count: int) -> int:
    """How many axes to remember, since later batches may promote one that is not yet among the first `count`."""
    return count + 64


def block_krylov(rows: np.ndarray, count: int, random: np.random.RandomState) -> Axes:
    """The best axes within the span of G, S G, S^2 G..., for S = X^T X and a random G (Musco and Musco, 2015)."""
    width = count + OVERSAMPLING
    basis = np.empty((0, rows.shape[1]), rows.dtype)
    images = np.empty((0, len(rows)), rows.dtype)
    block = random.standard_normal((width, len(rows))).astype(rows.dtype)
    found = np.zeros(count)
    for step in range(1, KRYLOV_STEPS + 1):
        if not len(block := _what_is_new(block @ rows, basis)):
            break
        basis = np.vstack([basis, block])
        images = np.vstack([images, block := block @ rows.T])
        if step in (4, 5):  # if the variances fall off steeply, they have settled by now
            before, found = found, np.linalg.eigvalsh(images @ images.T)[-count:]
            if np.allclose(found, before, rtol=1000 * np.finfo(rows.dtype).eps, atol=0):
                break
    images = images.astype(float, copy=False)
    lengths, mixes = of_scatter(images @ images.T)
    return Axes(lengths[:width], mixes[:width] @ basis)


def _what_is_new(block: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Orthonormal rows for the part of the block outside the basis, or none.

    If that part is small it is mostly rounding error, some of which lies in the basis and must be taken out in turn.
    """
    for attempt in range(5):
        overlap = block @ basis.T
        block = block - overlap @ basis
        if attempt and np.linalg.norm(overlap) < np.finfo(block.dtype).eps ** 0.5:
            return block
        block = linalg.qr(block.T, mode="economic", check_finite=False)[0].T
    return block[:0]


def lanczos(X: Rows, spread: Spread, count: int, random: np.random.RandomState) -> Axes:
    """ARPACK needs only products with X - mean, so X stays sparse."""
    (n, d), X, mean = X.shape, X.astype(float, copy=False), spread.mean
    memory.require(8 * (n + d) * (4 * count + 20), f"{count:,} components of {d:,} columns", "Ask for fewer.")
    if not spread.squares.any():
        return Axes(np.zeros(count), np.eye(count, d))
    transposed = X.T

    def forward(v: np.ndarray) -> np.ndarray:
        return X @ v - mean @ v

    def back(u: np.ndarray) -> np.ndarray:
        return transposed @ u - np.multiply.outer(mean, u.sum(axis=0))

    side = min(n, d)
    square = LinearOperator((side, side), lambda v: back(forward(v)) if n >= d else forward(back(v)), dtype=float)
    values, vectors = eigsh(square, count, v0=random.uniform(-1, 1, side), tol=1e-9)
    if n >= d:
        return Axes(np.sqrt(np.maximum(values[::-1], 0)), vectors.T[::-1])
    directions, lengths, _ = linalg.svd(back(vectors), full_matrices=False, check_finite=False)
    return Axes(lengths, directions.T)
