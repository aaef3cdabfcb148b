"""Optimiser rules as functions of arrays. They use only operators, so they serve NumPy and torch alike."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

Array = Any


class Moments(NamedTuple):
    mean: Array  # running mean of the gradient
    square: Array  # running mean of its square
    updates: Array  # how many gradients they have seen


def sgd(gradient: Array, past: Moments) -> tuple[Array, Moments]:
    """Every rule gives the direction d of the step w <- w - lr d, and what to remember. This one's is the gradient."""
    return gradient, past


def momentum(gradient: Array, past: Moments, beta: float = 0.9) -> tuple[Array, Moments]:
    """The velocity m <- beta m + g, which builds up along a steady slope and cancels across a ravine (Polyak, 1964)."""
    velocity = beta * past.mean + gradient
    return velocity, Moments(velocity, past.square, past.updates)


def adagrad(gradient: Array, past: Moments, eps: float = 1e-10) -> tuple[Array, Moments]:
    """g / sqrt(the sum of every g^2 so far), so each weight's steps only shrink (Duchi, Hazan and Singer, 2011)."""
    square = past.square + gradient**2
    return gradient / (square**0.5 + eps), past._replace(square=square)


def rmsprop(gradient: Array, past: Moments, decay: float = 0.99, eps: float = 1e-8) -> tuple[Array, Moments]:
    """AdaGrad with a running mean in place of the sum, so that old gradients are forgotten."""
    square = decay * past.square + (1 - decay) * gradient**2
    return gradient / (square**0.5 + eps), past._replace(square=square)


def adam(
    gradient: Array, past: Moments, b1: float = 0.9, b2: float = 0.999, eps: float = 1e-5
) -> tuple[Array, Moments]:
    """The direction m / (sqrt(v) + eps), with both means corrected for starting at zero (Kingma and Ba, 2015)."""
    new = Moments(b1 * past.mean + (1 - b1) * gradient, b2 * past.square + (1 - b2) * gradient**2, past.updates + 1)
    mean = new.mean * (1 / (1 - b1**new.updates))
    square = new.square * (1 / (1 - b2**new.updates))
    return mean / (square**0.5 + eps), new


Optimiser = Literal["sgd", "momentum", "adagrad", "rmsprop", "adam"]
Rule = Callable[[Array, Moments], tuple[Array, Moments]]
RULES: dict[str, Rule] = {"sgd": sgd, "momentum": momentum, "adagrad": adagrad, "rmsprop": rmsprop, "adam": adam}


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
