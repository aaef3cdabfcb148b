"""One nearest neighbour cuts the plane into cells, whose shape follows the distance. More neighbours smooth it."""

import numpy as np
from matplotlib.figure import Figure

from runkit.figures import GREY, style
from supervised.classical import KNeighborsClassifier
from supervised.classical.plots import palette
from supervised.experiments.outcome import Numbers, Outcome, listed, slide
from supervised.experiments.plane import draw_regions

DISTANCES: dict[str, Numbers] = {
    "Euclidean": {"metric": "euclidean"},
    "Manhattan": {"metric": "manhattan"},
    "Minkowski (p = 8)": {"metric": "minkowski", "p": 8},
    "Cosine": {"metric": "cosine"},
}
SITES, ROWS, NOISE = 10, 300, 0.35
KS, SHOWN = (1, 3, 5, 9, 15, 25, 45, 75, 125, 201), (1, 5, 25, 75, 201)


def grid(low: np.ndarray, high: np.ndarray, side: int) -> np.ndarray:
    """[side^2, 2], row by row from the bottom."""
    return np.stack(np.meshgrid(*np.linspace(low, high, side).T), -1).reshape(-1, 2)


def moons(count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Two noisy half circles, each reaching into the other."""
    labels, angle = np.arange(count) % 2, rng.uniform(0, np.pi, count)
    arc = np.column_stack([np.cos(angle) - 0.5, np.sin(angle) - 0.25]) * (1 - 2 * labels[:, None])
    return arc + rng.normal(0, NOISE, arc.shape), labels


def boundary_length(regions: np.ndarray, spacing: np.ndarray) -> float:
    """From how often it parts neighbours on a grid. Over all directions, a staircase is 4 / pi times its line."""
    across, up = np.count_nonzero(np.diff(regions, axis=1)), np.count_nonzero(np.diff(regions, axis=0))
    return (across * spacing[1] + up * spacing[0]) * np.pi / 4


def run(seed: int, side: int = 600) -> Outcome:
    rng = np.random.default_rng(seed)
    sites, square = rng.uniform(-0.9, 0.9, (SITES, 2)), grid(-np.ones(2), np.ones(2), side)
    cells = {  # with a class for each site, the prediction is the cell
        name: KNeighborsClassifier(1, **distance).fit(sites, np.arange(SITES)).predict(square).reshape(side, side)
        for name, distance in DISTANCES.items()
    }
    moved = {name: np.mean(cell != cells["Euclidean"]) for name, cell in cells.items() if name != "Euclidean"}

    (x, y), new = moons(ROWS, rng), moons(10 * ROWS, rng)
    models, coarse = {k: KNeighborsClassifier(k).fit(x, y) for k in KS}, side // 4
    plane, spacing = grid(x.min(0), x.max(0), coarse), np.ptp(x, axis=0) / (coarse - 1)
    train, test = (np.array([model.score(*data) for model in models.values()]) for data in ((x, y), new))
    lengths = [boundary_length(model.predict(plane).reshape(coarse, -1), spacing) for model in models.values()]
    by_k = {"k": KS, "train_accuracy": train, "test_accuracy": test, "boundary_length": lengths}

    best = test.argmax()
    findings = [f"Share of the square whose nearest point is not the Euclidean one: {listed(moved.items(), '.0%')}."]
    findings += [
        f"With k = {KS[i]}{', the best tried' * int(i == best)}, the boundary is {lengths[i]:.1f} long, and "
        f"{train[i]:.1%} of training points and {test[i]:.1%} of new ones are right."
        for i in sorted({0, int(best), len(KS) - 1})
    ]
    numbers = {"sites": sites, "share_unlike_euclidean": moved, "by_k": by_k}
    return Outcome(numbers, findings, {"cells": _draw_cells(sites, cells), "k": _draw_ks(x, y, models, by_k)})


def _draw_cells(sites: np.ndarray, cells: dict[str, np.ndarray]) -> Figure:
    figure, panels = slide("Voronoi cells: where each point is the nearest neighbour", len(cells))
    colours, square = palette(len(sites)), (-1, 1, -1, 1)
    for axes, (name, cell) in zip(panels, cells.items(), strict=True):
        axes.imshow(colours[cell], alpha=0.35, origin="lower", extent=square)
        for site in np.unique(cell):
            axes.contour(cell == site, [0.5], colors="#444444", linewidths=0.7, extent=square)
        axes.scatter(sites[:, 0], sites[:, 1], s=45, c=colours, edgecolors="black", zorder=3)
        axes.set(title=name, xticks=[-1, 0, 1], yticks=[-1, 0, 1])
    panels[-1].set_xlabel("only the angle from the origin counts")
    return figure


def _draw_ks(x: np.ndarray, y: np.ndarray, models: dict[int, KNeighborsClassifier], by_k: Numbers) -> Figure:
    figure, (*panels, last) = slide("More neighbours, a smoother boundary", 3, 2)
    for axes, k in zip(panels, SHOWN, strict=True):
        title = f"k = {k}: {by_k['test_accuracy'][KS.index(k)]:.0%} of new points right"
        draw_regions(axes, models[k].predict, x, y, title)
        axes.set(xticks=[], yticks=[])
    last.semilogx(KS, by_k["train_accuracy"], "o-", c=GREY, label="training points")
    last.semilogx(KS, by_k["test_accuracy"], "o-", c="black", label="new points")
    style(last, "k", "accuracy")
    last.xaxis.set_major_formatter("{x:g}")
    last.yaxis.set_major_formatter("{x:.0%}")
    last.locator_params("y", steps=[1, 5, 10])
    last.legend(frameon=False)
    return figure
