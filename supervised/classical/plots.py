"""Pictures of a fitted model and of its predictions."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.lines import Line2D
from numpy import ndarray

from runkit.figures import BLUE, GREY, ORANGE, picture, style
from supervised.classical.metrics import confusion_matrix, roc_curve
from supervised.tables.overview import brief

NAMED_CLASSES, BARS, DRAWN_POINTS = 20, 20, 3_000
GRID = 200  # points along each side of a shaded plane


def palette(count: int) -> ndarray:
    """An RGBA row for each class."""
    if count > 20:
        return colormaps["turbo"](np.linspace(0.05, 0.95, count))
    return colormaps["tab10" if count <= 10 else "tab20"](np.arange(count))


def shade_decisions(axes: Axes, predict: Callable[[ndarray], ndarray], points: ndarray, classes: ndarray) -> None:
    """Colour the plane around `points` [N, 2] by what `predict` says, in the `palette` of the sorted `classes`."""
    low, high = points.min(0), points.max(0)
    margin = 0.06 * np.where(high > low, high - low, 1)
    xs, ys = np.linspace(low - margin, high + margin, GRID).T
    plane = np.stack(np.meshgrid(xs, ys), -1).reshape(-1, 2)
    regions = np.searchsorted(classes, predict(plane)).reshape(GRID, GRID)
    colours = ListedColormap(palette(len(classes)))
    extent = xs[0], xs[-1], ys[0], ys[-1]
    axes.imshow(
        regions,
        colours,
        aspect="auto",
        alpha=0.22,
        vmin=-0.5,
        vmax=len(classes) - 0.5,
        origin="lower",
        extent=extent,
        interpolation="nearest",
    )


def scatter_classes(axes: Axes, points: ndarray, codes: ndarray, labels: Sequence[str]) -> None:
    """Points [N, 2] in their classes' colours, with a legend beside the axes if it would fit."""
    colours = palette(len(labels))
    axes.scatter(
        points[:, 0],
        points[:, 1],
        s=18 if len(points) < 1000 else 7,
        c=colours[codes],
        edgecolors="white",
        linewidths=0.3,
    )
    if len(labels) <= NAMED_CLASSES:
        marks = [Line2D([], [], marker="o", ls="", color=colour) for colour in colours]
        axes.legend(marks, map(brief, labels), loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9)


def draw_boundary(
    path: Path,
    predict: Callable[[ndarray], ndarray],
    points: ndarray,
    codes: ndarray,
    labels: list[str],
    names: tuple[str, str],
    title: str,
) -> None:
    with picture(path, (7.5, 5), title) as figure:
        axes = figure.subplots()
        shade_decisions(axes, predict, points, np.arange(len(labels)))
        scatter_classes(axes, points, codes, labels)
        axes.set(xlabel=brief(names[0], 60), ylabel=brief(names[1], 50))


def draw_confusion(path: Path, truth: ndarray, guess: ndarray, labels: list[str], title: str) -> None:
    counts = confusion_matrix(truth, guess, np.arange(len(labels)))
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    side = min(4 + 0.3 * len(labels), 11)
    with picture(path, (side + 1.2, side), title) as figure:
        axes = figure.subplots()
        figure.colorbar(axes.imshow(shares, "Blues", vmin=0, vmax=1), label="share of the true class", shrink=0.8)
        axes.set(xlabel="predicted", ylabel="true")
        if len(labels) <= 2 * NAMED_CLASSES:
            names, size = [brief(label) for label in labels], 10 if len(labels) <= 10 else 8
            slanted: Any = (
                {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if max(map(len, names)) > 4 else {}
            )
            axes.set_xticks(range(len(names)), names, size=size, **slanted)
            axes.set_yticks(range(len(names)), names, size=size)
            for row, column in np.argwhere((counts > 0) | (len(labels) <= 5)):
                colour = "white" if shares[row, column] > 0.55 else "black"
                axes.text(column, row, f"{counts[row, column]:,}", ha="center", va="center", color=colour, size=size)


def draw_roc(path: Path, truth: ndarray, confidence: ndarray, labels: list[str], title: str) -> None:
    """Of two classes, the rarer one's curve. Of more, the commonest ones', each against the rest."""
    codes, counts = np.unique(truth, return_counts=True)
    codes = codes[np.argsort(-counts, kind="stable")]
    with picture(path, (6, 5.4), title) as figure:
        axes, colours = figure.subplots(), palette(len(labels))
        axes.plot([0, 1], [0, 1], c=GREY, ls=":")
        curves, names = [], []
        for code in codes[1:] if len(labels) == 2 else np.sort(codes[:10]):
            false_alarms, hits, _ = roc_curve(truth == code, confidence[:, code])
            curves += axes.plot(false_alarms, hits, c=colours[code])
            names.append(f"{brief(labels[code])}: AUC {np.trapezoid(hits, false_alarms):.3f}")
        axes.legend(curves, names, loc="lower right", frameon=False, fontsize=9)
        style(axes, "false positive rate", "true positive rate")


def draw_residuals(path: Path, truth: ndarray, guess: ndarray, target: str, title: str) -> None:
    drawn, name = slice(None, None, max(len(truth) // DRAWN_POINTS, 1)), brief(target, 30)
    with picture(path, (12, 4), title) as figure:
        against, residuals, spread = figure.subplots(1, 3)
        against.scatter(guess[drawn], truth[drawn], 10, BLUE, alpha=0.6)
        against.axline((truth.mean(), truth.mean()), slope=1, c=GREY, ls=":")
        style(against, f"predicted {name}", f"true {name}")
        residuals.scatter(guess[drawn], (truth - guess)[drawn], 10, BLUE, alpha=0.6)
        residuals.axhline(0, c=GREY, ls=":")
        style(residuals, f"predicted {name}", "residual (true - predicted)")
        spread.hist(truth - guess, int(np.clip(len(truth) ** 0.5 * 1.5, 5, 60)), color=BLUE)
        style(spread, "residual", "rows")


def draw_fit(
    path: Path, predict: Callable[[ndarray], ndarray], x: ndarray, y: ndarray, names: tuple[str, str], title: str
) -> None:
    xs = np.linspace(np.nanmin(x), np.nanmax(x), 2 * GRID)
    with picture(path, (7, 4.5), title) as figure:
        axes = figure.subplots()
        axes.scatter(x, y, 12, GREY, label="training rows")
        axes.plot(xs, predict(xs), c=BLUE, lw=2, label="the model")
        axes.legend(frameon=False)
        style(axes, brief(names[0], 60), brief(names[1], 50))


def draw_bars(path: Path, names: Sequence[str], values: ndarray, meaning: str, title: str) -> None:
    """The largest in size."""
    order = np.argsort(-np.abs(values), kind="stable")[:BARS][::-1]
    with picture(path, (7.5, 1.6 + 0.25 * len(order)), title) as figure:
        axes = figure.subplots()
        axes.barh(range(len(order)), values[order], color=[BLUE if values[i] >= 0 else ORANGE for i in order])
        axes.set_yticks(range(len(order)), [brief(names[i], 40) for i in order])
        style(axes, brief(meaning, 70), "")


def draw_ranking(
    path: Path, names: Sequence[str], means: Sequence[float], spreads: Sequence[float], metric: str
) -> None:
    with picture(path, (7, 1.6 + 0.28 * len(names)), "Each model with its best settings") as figure:
        axes = figure.subplots()
        axes.errorbar(means[::-1], names[::-1], xerr=spreads[::-1], fmt="o", c=BLUE, ecolor=GREY)
        style(axes, f"{metric}, with its spread over the folds", "")
