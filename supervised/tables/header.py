"""Which row a table starts on, and whether that row holds the columns' names."""

import re
from collections.abc import Callable, Collection

import numpy as np
from numpy import ndarray

from supervised.tables.files import Grid
from supervised.tables.spellings import NO_VALUE, loosely

SEARCHED_ROWS, TALLEST_TITLE = 200, 30
FIGURE = re.compile(r"[-+\N{MINUS SIGN}(]?[$€£¥]?\s?[.,]?\d[\d\s.,]*(e[-+]?\d+)?\s?[%€)]?", re.IGNORECASE)
YEAR = re.compile(r"(18|19|20|21)\d\d")


class Head:
    """The first rows that hold anything."""

    def __init__(self, grid: Grid, used: ndarray, gaps: tuple[str, ...]) -> None:
        self.rows = used[:SEARCHED_ROWS]
        self.cells = np.array([column.take(self.rows).to_pylist() for column in grid.columns], object).T
        self.filled, self.figures = self.cells != "", _each(FIGURE.fullmatch, self.cells)
        self.words = _each(lambda cell: re.search(r"[^\W\d]", cell) and not re.match(NO_VALUE, cell), self.cells)
        self.words &= ~self.figures & ~np.isin(self.cells, [*gaps, "missing", "unknown"])
        self.lower = slice(len(self.rows) // 2, None)  # surely data
        self.numeric = 2 * self.figures[self.lower].sum(0) > self.filled[self.lower].sum(0)

    def start(self, expected: Collection[str]) -> tuple[int, bool]:
        """Where the table starts, and whether with a header. A model's `expected` names settle what they can."""
        wanted = set(map(loosely, expected))
        for i, row in enumerate(self.cells[: TALLEST_TITLE if wanted else 0]):
            if wanted <= set(map(loosely, row)):
                return i, True
        unnamed = len(wanted) > 1 and all(re.fullmatch(r"column \d+", name) for name in wanted)
        return (first := self.first()), not unnamed and self.holds_names(first)

    def first(self) -> int:
        """A title has fewer cells than a row of the table, whose header may leave the first one empty."""
        counts = self.filled.sum(1)
        usual = np.sort(counts[self.lower])[len(counts[self.lower]) // 2]
        wide = (counts + ~self.filled[:, 0] >= usual) | (counts > max(2, 0.6 * usual))
        first = int(wide.argmax())
        # Details of an export may be as wide as a narrow table, but an empty row sets them apart.
        for i in range(first + 1, min(len(self.rows) - 1, TALLEST_TITLE)):
            if self.rows[i] > self.rows[i - 1] + 1 and wide[i] and self.names_numbers(i, least=1):
                return first if self.figures[first:i, self.numeric].all(1).sum() > (i - first) / 2 else i
        return first

    def names_numbers(self, i: int, least: int) -> bool:
        """Whether the row has no figure, and words of its own over at least so many columns of figures."""
        cells = self.cells[:, self.numeric]
        own = self.words[i, self.numeric] & ((cells == cells[i]).sum(0) == 1)
        return not self.figures[i].any() and own.sum() >= least

    def holds_names(self, i: int) -> bool:
        row, below, numeric = self.cells[i], self.cells[i + 1 :], self.numeric
        figures = numeric & self.figures[i]
        if self.words[i, numeric].any() or (numeric.any() and not figures.any()):
            return True
        # Where a column's words repeat, a name is none of them.
        below = below[(below != row).any(1)]
        repeating = [k for k in np.flatnonzero(~numeric & self.filled[i]) if 4 * len(set(below[:, k])) <= len(below)]
        recurring = sum(row[k] in below[:, k] for k in repeating)
        if figures.any():
            years = _each(YEAR.fullmatch, row[figures]).all() and not _each(YEAR.fullmatch, below[:, figures]).all()
            return bool(years) or _counts_up(row[figures]) or (len(below) >= 20 and bool(repeating) and not recurring)
        prose = {k for k, cell in enumerate(row) if len(cell.split()) >= 4}
        return recurring < len(set(repeating) - prose) or recurring + bool(prose) < 2


def _counts_up(cells: ndarray) -> bool:
    """As names do that are positions or wavelengths."""
    if not all(re.fullmatch(r"\d+(\.\d+)?", cell) for cell in cells):
        return False
    values = cells.astype(float)
    if len(values) > 7:
        return bool((np.diff(values) > 0).all())
    return bool((np.diff(values) == 1).all()) and len(values) > (1 if values[0] == 0 else 3)


def _each(test: Callable[[str], object], cells: ndarray) -> ndarray:
    return np.asarray(np.frompyfunc(test, 1, 1)(cells), bool)
