"""Pictures of clusters and of components."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy import ndarray
from scipy.cluster.hierarchy import dendrogram

from generative.pca.estimator import PCA
from runkit.figures import BLUE, GREY, ORANGE, picture, style
from supervised.classical.plots import palette, scatter_classes
from supervised.tables.columns import Column
from supervised.tables.overview import brief

DRAWN_POINTS, LEAVES, LOADINGS = 20_000, 60, (10, 30)  # the last: components, and features


def plane(matrix: ndarray, pca: PCA | None = None) -> tuple[ndarray, list[str]]:
    """The rows on their first two components, and those axes' names. One column is drawn against the rows' order."""
    if matrix.shape[1] == 1:
        return np.column_stack([matrix[:, 0], np.arange(len(matrix))]), ["PC1", "row"]
    pca = pca or PCA(2).fit(matrix)
    names = [f"PC{i + 1} ({share:.0%} of the variance)" for i, share in enumerate(pca.explained_variance_ratio_[:2])]
    return matrix @ pca.components_[:2].T - pca.mean_ @ pca.components_[:2].T, names


def draw_groups(path: Path, points: ndarray, names: Sequence[str], groupings: list[Column | None], title: str) -> None:
    """A panel for each way of colouring the points. Those in no group are grey."""
    rows = np.random.default_rng(0).permutation(len(points))[:DRAWN_POINTS]  # so that no group covers the others
    with picture(path, (1 + 6 * len(groupings), 5), title) as figure:
        for axes, groups in zip(figure.subplots(1, len(groupings), squeeze=False)[0], groupings, strict=True):
            style(axes, brief(names[0], 60), brief(names[1], 50))
            if groups is None:
                axes.scatter(*points[rows].T, s=10, c=BLUE, alpha=0.6)
                continue
            if groups.kind == "number":
                figure.colorbar(
                    axes.scatter(*points[rows].T, s=12, c=groups.values[rows]), label=brief(groups.name, 50)
                )
                continue
            apart, within = rows[groups.gaps[rows]], rows[~groups.gaps[rows]]
            axes.scatter(*points[apart].T, s=14, c=GREY, marker="x", linewidths=0.7)
            scatter_classes(axes, points[within], groups.values[within], groups.labels)
            axes.set_title(brief(groups.name, 50), size=10)


def draw_variance(path: Path, shares: ndarray) -> None:
    counts = np.arange(1, len(shares) + 1)
    with picture(path, (7, 4), "Variance explained") as figure:
        axes = figure.subplots()
        axes.stairs(shares, np.arange(len(shares) + 1) + 0.5, fill=True, color=BLUE, label="by each component")
        axes.plot(counts, shares.cumsum(), c=ORANGE, marker="o" * (len(shares) < 40), label="by all up to it")
        axes.set_ylim(0, 1.03)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.legend(frameon=False, loc="center right")
        style(axes, "component", "")


def draw_loadings(path: Path, components: ndarray, names: list[str]) -> None:
    components = components[: LOADINGS[0]]
    kept = np.sort(np.argsort(-np.abs(components).max(0), kind="stable")[: LOADINGS[1]])
    with picture(
        path, (4.5 + 0.5 * len(components), 1.8 + 0.26 * len(kept)), "What the components are made of"
    ) as figure:
        axes, most = figure.subplots(), np.abs(components).max()
        figure.colorbar(
            axes.imshow(components[:, kept].T, "RdBu", aspect="auto", vmin=-most, vmax=most), label="weight"
        )
        axes.set_xticks(range(len(components)), [f"PC{i + 1}" for i in range(len(components))])
        axes.set_yticks(range(len(kept)), [brief(names[i], 36) for i in kept])


def draw_tiles(
    path: Path, tiles: Sequence[ndarray], captions: Sequence[str], shape: tuple[int, int, int], across: int, title: str
) -> None:
    """Flat images with pixels from 0 to 1. The first of them get the captions."""
    across = min(across, len(tiles))
    down, tall = math.ceil(len(tiles) / across), np.clip(shape[0] / shape[1], 0.3, 3)
    with picture(path, (max(1.3 * across, 5), 0.5 + (1.3 * tall + 0.25) * down), title) as figure:
        for i, axes in enumerate(figure.subplots(down, across, squeeze=False).ravel()):
            axes.set_axis_off()
            if i < len(tiles):
                axes.imshow(tiles[i].reshape(shape).clip(0, 1), "gray", vmin=0, vmax=1, interpolation="nearest")
                axes.set_title(captions[i] if i < len(captions) else "", size=9)


def draw_choice(path: Path, ks: list[int], curves: dict[str, tuple[list[float], int]]) -> None:
    """Each curve has its values, and the number of clusters that it speaks for."""
    with picture(path, (4.2 * len(curves) + 0.5, 3.8), "How many clusters?") as figure:
        panels = figure.subplots(1, len(curves), squeeze=False)[0]
        for axes, (name, (values, best)) in zip(panels, curves.items(), strict=True):
            axes.plot(ks, values, c=BLUE, marker="o")
            axes.axvline(best, c=ORANGE, ls=":")
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
            style(axes, "clusters", name)


def draw_radius(path: Path, distances: ndarray, neighbours: int, radius: float) -> None:
    with picture(path, (6, 4), f"eps = {radius:g}") as figure:
        axes = figure.subplots()
        axes.plot(distances, c=BLUE)
        axes.axhline(radius, c=ORANGE, ls=":")
        style(axes, "rows, from the loneliest", f"distance that takes in {neighbours} rows")


def draw_dendrogram(path: Path, linkage: ndarray, clusters: int) -> None:
    cut = linkage[-clusters:, 2][:2].mean() if 1 < clusters <= len(linkage) else 0
    with picture(path, (10, 4.5), "The last merges. A leaf is a row's place, or (how many rows)") as figure:
        axes = figure.subplots()
        dendrogram(linkage, LEAVES, "lastp", ax=axes, link_color_func=lambda link: BLUE, leaf_rotation=90)
        if cut:
            axes.axhline(cut, c=ORANGE, ls=":")
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_ylabel("distance")


def draw_reachability(path: Path, reachability: ndarray, labels: ndarray) -> None:
    """Both in the order of the walk. Each valley is a cluster."""
    drawn = np.flatnonzero(np.isfinite(reachability))[:: max(len(labels) // DRAWN_POINTS, 1)]
    colours = np.vstack([palette(labels.max() + 1), [0.75, 0.75, 0.75, 1]])
    with picture(path, (10, 4), "Reachability: each valley is a cluster") as figure:
        axes = figure.subplots()
        axes.vlines(drawn, 0, reachability[drawn], colours[labels[drawn]], lw=max(600 / len(labels), 0.5))
        style(axes, "rows, in the order of the walk", "reachability distance")
