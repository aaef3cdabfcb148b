"""Optimiser rules as functions of arrays. They use only operators, so they serve NumPy and torch alike."""

from typing import Any, NamedTuple

Array = Any


class Moments(NamedTuple):
    mean: Array  # running mean of the gradient
    square: Array  # running mean of its square
    updates: Array  # how many gradients they have seen


def adam(
    gradient: Array, past: Moments, b1: float = 0.9, b2: float = 0.999, eps: float = 1e-5
) -> tuple[Array, Moments]:
    """The direction m / (sqrt(v) + eps), with both means corrected for starting at zero (Kingma and Ba, 2015)."""
    new = Moments(b1 * past.mean + (1 - b1) * gradient, b2 * past.square + (1 - b2) * gradient**2, past.updates + 1)
    mean = new.mean * (1 / (1 - b1**new.updates))
    square = new.square * (1 / (1 - b2**new.updates))
    return mean / (square**0.5 + eps), new


def clip_norm(gradient: Array, limit: float) -> Array:
    """The gradient, shortened to `limit` if it is longer."""
    norm = (gradient * gradient).sum() ** 0.5
    return gradient * (limit / norm.clip(min=limit))


def orthogonalised(matrix: Array) -> Array:
    """The matrix with every singular value moved near to 1, by Newton-Schulz steps. The step of Muon (Jordan, 2024)."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    x = matrix / ((matrix * matrix).sum() ** 0.5 + 1e-12)
    for _ in range(5):
        gram = x @ x.T
        x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
    return x
