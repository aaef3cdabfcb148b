"""Losses to descend, with their gradients written out. Each takes many sets of weights at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn.datasets import load_diabetes, load_digits

Rows = np.ndarray | None  # the batch, where there are data


class Problem(NamedTuple):
    loss: Callable[[np.ndarray], np.ndarray]  # whose least value, or lower bound, is 0
    gradient: Callable[[np.ndarray, Rows], np.ndarray]
    weights: int
    rows: int = 0


def saddle() -> Problem:
    """8 x^2 + (y^2 - 1)^2 / 4: a saddle at the origin, between minima at y = -1 and y = 1."""

    def gradient(w: np.ndarray, _: Rows) -> np.ndarray:
        return np.stack([16 * w[..., 0], w[..., 1] ** 3 - w[..., 1]], -1)

    return Problem(lambda w: 8 * w[..., 0] ** 2 + (w[..., 1] ** 2 - 1) ** 2 / 4, gradient, 2)


def plateau() -> Problem:
    """r^2 / (1 + r^2): a well, with almost no slope far from it."""

    def gradient(w: np.ndarray, _: Rows) -> np.ndarray:
        return 2 * w / (1 + (w**2).sum(-1, keepdims=True)) ** 2

    return Problem(lambda w: 1 - 1 / (1 + (w**2).sum(-1)), gradient, 2)


def diabetes(columns: list[int] | slice) -> Problem:
    """Half the squared error of a linear model on standardised data, less the least that it can be."""
    x, y = load_diabetes(return_X_y=True)
    x, y = x[:, columns] / x[:, columns].std(0), (y - y.mean()) / y.std()
    best, curvature = np.linalg.lstsq(x, y)[0], x.T @ x / len(x)

    def gradient(w: np.ndarray, rows: Rows) -> np.ndarray:
        return (w @ x[rows].T - y[rows]) @ x[rows] / len(y[rows])

    return Problem(lambda w: ((w - best) @ curvature * (w - best)).sum(-1) / 2, gradient, x.shape[1], len(x))


def digits() -> Problem:
    """The cross-entropy of softmax regression on 8x8 pictures of digits."""
    pixels, labels = load_digits(return_X_y=True)
    x, targets = np.column_stack([pixels / 16, np.ones(len(pixels))]), np.eye(10)[labels]

    def logits(w: np.ndarray, rows: Rows | slice) -> np.ndarray:
        return w.reshape(*w.shape[:-1], 10, -1) @ x[rows].T

    def loss(w: np.ndarray) -> np.ndarray:
        return -(log_softmax(logits(w, slice(None)), -2) * targets.T).sum(-2).mean(-1)

    def gradient(w: np.ndarray, rows: Rows) -> np.ndarray:
        errors = softmax(logits(w, rows), -2) - targets[rows].T
        return (errors @ x[rows]).reshape(w.shape) / errors.shape[-1]

    return Problem(loss, gradient, 10 * x.shape[1], len(x))
