"""What every experiment gives back, and the look of its slides."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from runkit.figures import BLUE, ORANGE

COLOURS = (BLUE, ORANGE, "#2a9d55", "#c8384f", "#7b52b3")
Numbers = dict[str, Any]


class Outcome(NamedTuple):
    numbers: Numbers
    findings: list[str]  # what the numbers show, in words
    figures: dict[str, Figure]  # by the stem of their file

    def plain(self) -> Numbers:
        """The numbers as JSON holds them: arrays are lists, and what is not finite is None."""
        return msgspec.json.decode(msgspec.json.encode(self.numbers, enc_hook=lambda array: array.tolist()))


def slide(title: str, columns: int, rows: int = 1) -> tuple[Figure, list[Axes]]:
    """Panels under a heading, row by row."""
    figure = Figure(figsize=(12, 6.75 if rows > 1 else 4.8 if columns < 4 else 4), dpi=130, layout="constrained")
    figure.suptitle(title, size=16, weight="bold")
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def listed(values: Iterable[tuple[Any, Any]], form: str) -> str:
    """Such as "sgd 0.31, adam 0.12"."""
    return ", ".join(f"{name} {value:{form}}" for name, value in values)
