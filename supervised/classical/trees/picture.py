"""A tree drawn from left to right, which leaves room for long names and for many branches."""

import re
import textwrap
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyBboxPatch
from matplotlib.text import Text

from runkit.figures import GREY, save
from supervised.classical.trees.outline import Branch, Outline, rows

MOST_BRANCHES, MOST_ENDS, MOST_LEVELS = 12, 64, 10  # that one picture can show legibly
LINE = 26  # characters
MARGIN, PADDING, STEM, SPACING = 0.25, 0.07, 0.16, 0.1  # inches


@dataclass
class Box:
    """A test or a prediction, and the answer that leads to it."""

    nodes: list[int]
    depth: int = 0
    answer: str = ""
    left_out: int = 0  # how many branches it stands in for
    children: list[Box] = field(default_factory=list)
    texts: tuple[Text, ...] = ()  # the answer, the heading and the detail
    width: float = 0
    height: float = 0
    y: float = 0  # of its middle, downwards


def draw_outline(outline: Outline, path: Path, max_depth: float, title: str) -> None:
    figure = Figure(dpi=130)
    FigureCanvasAgg(figure)
    boxes = _boxes(outline, min(max_depth, MOST_LEVELS))
    styles = [_write(figure, outline, box) for box in boxes]
    heading = _text(figure, "\n".join(textwrap.fill(line, 80) for line in title.splitlines()), 12, ha="left", va="top")
    shares = any(box.children and outline.shares_gaps(box.nodes[0]) for box in boxes)
    note = _text(figure, "A row with a missing value is shared among the branches." * shares, 8, ha="left", va="bottom")

    # Each level has a strip for its answers and one for its boxes.
    lefts, right = [], MARGIN
    for depth in range(boxes[-1].depth + 1):
        level = [box for box in boxes if box.depth == depth]
        lefts.append(right + (max(_size(box.texts[0])[0] for box in level) + 2 * STEM) * bool(depth))
        right = lefts[-1] + max([box.width for box in level if box.children], default=0) + STEM
    bottom = _place(boxes[0], MARGIN + (_size(heading)[1] + 2 * SPACING) * bool(title))
    width = max(MARGIN + _size(heading)[0], MARGIN + _size(note)[0], *(lefts[box.depth] + box.width for box in boxes))
    height = bottom + _size(note)[1] + MARGIN
    figure.set_size_inches(width + MARGIN, height)

    inches = figure.dpi_scale_trans
    heading.set_position((MARGIN, height - MARGIN))
    note.set_position((MARGIN, MARGIN / 2))
    for box, style in zip(boxes, styles, strict=True):
        x, y = lefts[box.depth], height - box.y
        corner, shape = (x, y - box.height / 2), "round,pad=0,rounding_size=0.05"
        figure.add_artist(FancyBboxPatch(corner, box.width, box.height, shape, transform=inches, **style))
        box.texts[1].set_position((x + box.width / 2, y + box.height / 2 - PADDING))
        box.texts[2].set_position((x + box.width / 2, y - box.height / 2 + PADDING))
        fork = lefts[box.depth] + max(other.width * bool(other.children) for other in boxes if other.depth == box.depth)
        for child in box.children:
            xs = x + box.width, fork + STEM, fork + STEM, lefts[child.depth]
            figure.add_artist(Line2D(xs, (y, y, height - child.y, height - child.y), c=GREY, lw=1, transform=inches))
            child.texts[0].set_position((fork + 2 * STEM, height - child.y))
    save(figure, path)


def _boxes(outline: Outline, max_depth: float) -> list[Box]:
    """Level by level, and within one the heaviest first, for as long as there is room."""
    boxes, n_ends = [Box([0])], 1
    for depth in range(int(max_depth)):
        tests = [box for box in boxes if box.depth == depth and not box.left_out and outline.is_test(box.nodes[0])]
        for box in sorted(tests, key=lambda box: -outline.weight(box.nodes)):
            children = _children(outline, box)
            if n_ends + len(children) - 1 <= MOST_ENDS:
                box.children, n_ends = children, n_ends + len(children) - 1
                boxes += children
    return boxes


def _children(outline: Outline, box: Box) -> list[Box]:
    branches, saw_gaps, others = outline.branches(box.nodes[0]), outline.saw_gaps(box.nodes[0]), []
    if len(branches) > MOST_BRANCHES:
        branches.sort(key=lambda branch: -outline.weight(branch.nodes))
        branches, light = branches[: MOST_BRANCHES - 1], branches[MOST_BRANCHES - 1 :]
        others = [Box([node for branch in light for node in branch.nodes], box.depth + 1, "others", len(light))]
    return [Box(branch.nodes, box.depth + 1, _answer(branch, saw_gaps)) for branch in branches] + others


def _answer(branch: Branch, saw_gaps: bool) -> str:
    names = [name if len(name) <= 60 else f"{name[:38]}…{name[-20:]}" for name in branch.categories]
    shown = max(1, int(np.sum(np.cumsum([len(name) + 2 for name in names]) <= 72)))
    more = f" and {len(names) - shown:,} more" * (len(names) > shown)
    answer = ", ".join(names[:shown]) + more or branch.side.replace("<=", "≤").removeprefix("is ")
    return f"{answer}{' or missing' * (branch.takes_gaps and saw_gaps)}" if answer else "missing"


def _write(figure: Figure, outline: Outline, box: Box) -> dict[str, Any]:
    """Make the box's texts and measure it. Return its style."""
    node = box.nodes[0]
    if box.children:
        heading, detail = outline.name(node), rows(outline.weight(box.nodes))
        style: dict[str, Any] = {"fc": "white", "ec": "#444444"}
    else:
        value, heading, detail = outline.outcome(box.nodes)
        colour = np.array(_colour(outline, value))
        style = {"fc": 0.65 + 0.35 * colour, "ec": colour}
        if box.left_out or outline.is_test(node):
            detail += (
                f"\n… {box.left_out:,} more branches" if box.left_out else f"\n… {outline.n_rules[node]:,} more rules"
            )
            style = {"fc": 0.88 + 0.12 * colour, "ec": colour, "ls": "--"}
    backing = {"fc": "white", "ec": "none", "pad": 2}
    box.texts = (
        _text(figure, _wrapped(box.answer), 9, ha="left", va="center", bbox=backing),
        _text(figure, _wrapped(heading), 9.5, ha="center", va="top", weight="bold"),
        _text(figure, detail, 8, ha="center", va="bottom", color="#333333"),
    )
    widths, heights = zip(*map(_size, box.texts[1:]), strict=True)
    box.width, box.height = max(widths) + 3 * PADDING, sum(heights) + 2.5 * PADDING
    return style


def _colour(outline: Outline, value: float) -> tuple[float, float, float]:
    if outline.classes:
        return to_rgb(colormaps["tab10"](int(value) % 10))
    values = outline.nodes.values
    return to_rgb(colormaps["viridis"](0.9 * float(value - values.min()) / (np.ptp(values) or 1)))


def _place(box: Box, top: float) -> float:
    """Give the box and those beyond it a band of their own from `top` down, and return where it ends."""
    own = max(box.height, _size(box.texts[0])[1]) + SPACING
    bottom = top
    for child in box.children:
        bottom = _place(child, bottom)
    middle = (box.children[0].y + box.children[-1].y) / 2 if box.children else top
    box.y = max(middle, top + own / 2)
    return max(bottom, box.y + own / 2)


def _wrapped(text: str) -> str:
    """A very long name keeps both its ends, since either may be what tells it from another."""
    text, lines = text if len(text) <= 120 else f"{text[:75]}…{text[-40:]}", [""]
    for phrase in re.split(r"(?<=, )", text):  # a category's name stays on one line if it can
        for piece in [phrase] if len(phrase) <= LINE else re.findall(rf"[^ _/-]{{0,{LINE - 1}}}.", phrase):
            if len(lines[-1] + piece.rstrip()) > LINE:
                lines.append("")
            lines[-1] += piece
    return "\n".join(line.strip() for line in lines)


def _text(figure: Figure, text: str, size: float, **style: Any) -> Text:
    return figure.text(0, 0, text, size=size, parse_math=False, usetex=False, transform=figure.dpi_scale_trans, **style)


def _size(text: Text) -> np.ndarray:
    return text.get_transform().inverted().transform(text.get_window_extent().size)
