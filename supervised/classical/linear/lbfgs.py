"""L-BFGS (Liu and Nocedal, 1989), for smooth convex losses. SciPy's spends longer on its bounds than on such a loss."""

from collections import deque
from collections.abc import Callable

import numpy as np

MEMORY = 10


def minimised(
    slope: Callable[[np.ndarray], tuple[float, np.ndarray]], x: np.ndarray, tol: float, max_iter: int
) -> tuple[np.ndarray, int, bool]:
    """A point where no part of the gradient exceeds `tol`, the steps taken, and whether it got there."""
    history: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=MEMORY)
    loss, gradient = slope(x)
    for iteration in range(max_iter):
        if np.abs(gradient).max() <= tol:
            return x, iteration, True
        step = _newton_step(gradient, history)
        for _ in range(40):
            new_loss, new_gradient = slope(x + step)
            if new_loss < loss + 1e-4 * step.dot(gradient):  # Armijo's condition
                break
            step /= 3
        else:  # what is left to gain is below rounding error
            return x, iteration, bool(np.abs(gradient).max() <= 1e-6)
        change = new_gradient - gradient
        if (curvature := step.dot(change)) > 0:
            history.append((step, change, curvature))
        x, loss, gradient = x + step, new_loss, new_gradient
    return x, max_iter, bool(np.abs(gradient).max() <= tol)


def _newton_step(gradient: np.ndarray, history: deque[tuple[np.ndarray, np.ndarray, float]]) -> np.ndarray:
    """-H^-1 g, for the Hessian H that explains how the gradient changed over the last few steps."""
    direction, parts = -gradient, []
    for step, change, curvature in reversed(history):
        parts.append(step.dot(direction) / curvature)
        direction -= parts[-1] * change
    if history:
        _, change, curvature = history[-1]
        direction *= curvature / change.dot(change)
    for step, change, curvature in history:
        direction += (parts.pop() - change.dot(direction) / curvature) * step
    return direction
