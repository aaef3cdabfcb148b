"""Figures, drawn without pyplot so that they need no display and leave the user's own plots alone."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from runkit.logs import Row
from runkit.storage import write_atomically

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

BLUE, ORANGE, GREY = "#1f6fb4", "#e07b1a", "#8a8f98"
OTHER_SCRIPTS = {"Noto Sans CJK JP", "Arial Unicode MS", "Microsoft YaHei", "Yu Gothic", "Malgun Gothic"}


def style(axes: Axes, xlabel: str, ylabel: str) -> None:
    axes.set(xlabel=xlabel, ylabel=ylabel)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)


def save(figure: Figure, path: Path) -> None:
    image = io.BytesIO()
    figure.savefig(image, format=path.suffix[1:].lower())
    write_atomically(path, image.getvalue())


@contextmanager
def any_words() -> Iterator[None]:
    """For drawing a user's words: a $ is only a $, and other scripts take any font that the machine has for them."""
    from matplotlib import font_manager, rc_context

    fonts = sorted({font.name for font in font_manager.fontManager.ttflist} & OTHER_SCRIPTS)
    with rc_context({"text.parse_math": False, "font.family": ["DejaVu Sans", *fonts]}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


@contextmanager
def picture(path: Path, inches: tuple[float, float], title: str = "") -> Iterator[Figure]:
    """A figure that is saved at the end of the block."""
    from matplotlib.figure import Figure

    with any_words():
        figure = Figure(figsize=inches, dpi=110, layout="constrained")
        if title:
            figure.suptitle(title)
        yield figure
        save(figure, path)


def draw_learning_curve(
    path: Path, title: str, history: list[Row], curves: dict[str, str], xlabel: str, ylabel: str
) -> None:
    """`curves` maps tags to their labels."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), dpi=110)
    axes = figure.add_axes((0.12, 0.13, 0.85, 0.78))
    for (tag, label), colour in zip(curves.items(), (BLUE, GREY, ORANGE), strict=False):
        rows = [row for row in history if tag in row]
        if not rows:
            continue
        marker = "o" if len(rows) < 50 else ""
        axes.plot(
            [row["steps"] for row in rows], [row[tag] for row in rows], marker=marker, ms=3, c=colour, label=label
        )
    style(axes, xlabel, ylabel)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.set_title(title, parse_math=False)
    if axes.lines:
        axes.legend(loc="best", frameon=False)
    save(figure, path)
