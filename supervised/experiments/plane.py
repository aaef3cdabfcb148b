"""Labelled points in a plane, and the regions that a classifier gives them."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes

from supervised.classical.plots import palette, shade_decisions


def draw_points(axes: Axes, points: np.ndarray, labels: np.ndarray) -> None:
    """Two classes, which differ in shape as well as colour."""
    for label, (colour, marker) in enumerate(zip(palette(2), "o^", strict=True)):
        x, y = points[labels == label].T
        axes.scatter(x, y, s=22, color=colour, marker=marker, edgecolors="white", linewidths=0.4)


def draw_regions(
    axes: Axes, predict: Callable[[np.ndarray], np.ndarray], points: np.ndarray, labels: np.ndarray, title: str
) -> None:
    shade_decisions(axes, predict, points, np.arange(2))
    draw_points(axes, points, labels)
    axes.set_title(title)
