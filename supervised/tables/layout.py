"""Where the table is among a sheet's cells: under any title, and above any total. What is left out is said."""

import itertools
import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from runkit.errors import UserError, first_few
from supervised.tables.config import Reading
from supervised.tables.files import Grid
from supervised.tables.header import FIGURE, TALLEST_TITLE, Head
from supervised.tables.spellings import FIGURES, all_match, matches, numbers_in

TOTAL = re.compile(r"((grand|sub) ?)?totals?:?", re.IGNORECASE)
MEAN = re.compile(r"(average|mean):?", re.IGNORECASE)
FEWEST_TERMS = 5  # of a sum that is no accident
SUBTOTAL = r"(?i)\stotal:?$|^sub-?total"


def find_table(
    grid: Grid, source: str, reading: Reading, expected: Collection[str]
) -> tuple[dict[str, pa.Array], np.ndarray, list[str]]:
    """The columns by name, the rows' numbers as a spreadsheet shows them, and notes for the user."""
    filled = np.stack([pc.not_equal(cells, "").to_numpy(zero_copy_only=False) for cells in grid.columns], 1)
    header_row = reading.header_row
    used, notes = np.flatnonzero(filled.any(1)), list(grid.notes)
    if not len(used):
        raise UserError(f"{source} is empty.")
    if header_row and header_row - 1 not in used:
        raise UserError(f"Row {header_row:,} of {source} is empty, so it cannot be the --header-row.")
    head = Head(grid, used if header_row is None else used[used >= header_row - 1], reading.gaps)
    first, headed = head.start(expected) if header_row is None else (0, header_row > 0)
    top = int(head.rows[first])
    if not headed and first and head.rows[first - 1] == top - 1 and grid.lengths[top - 1] < grid.lengths[top]:
        _check_lengths(grid, filled, used[used >= top], top - 1, source)  # that is a header with too few names
    header = _row(grid, top) if headed else [""] * len(grid.columns)
    if not headed and header_row is None:
        notes.append(f"Row {top + 1} is read as data. If it holds the column names, give --header-row {top + 1}.")
    elif headed and header_row is None and sum(bool(FIGURE.fullmatch(name)) for name in header) > 1:
        notes.append(f"Row {top + 1} is read as the column names. If it is data, give --header-row 0.")

    body = used[used >= top + headed]
    left_out = {
        "above the table": used[used < top],
        "as a repeat of the column names": _repeats(grid, body, header),
        "as units or a second header": body[: int(headed and len(body) > 3 and head.names_numbers(first + 1, least=2))],
        "as a total or a note below the table": (foot := _foot(grid, filled, body)),
        "as a subtotal": _subtotals(grid, body[: len(body) - len(foot)])
        if (filled[foot].sum(1) > 1).any()
        else foot[:0],
    }
    for reason, rows in left_out.items():
        body = np.setdiff1d(body, rows, assume_unique=True)
        if len(rows):
            shown = [f"row {row + 1:,} ({_start_of(grid, row)})" for row in rows[:3]] + [""] * (len(rows) - 3)
            notes.append(f"Left out {reason}: {', '.join(first_few(shown, 3))}.")
    if not len(body):
        raise UserError(f"{source} has column names ({_start_of(grid, top)}) but no rows under them.")
    if empty := body[-1] - body[0] + 1 - np.count_nonzero((used >= body[0]) & (used <= body[-1])):
        notes.append(f"Passed over {empty:,} empty row{'s' * int(empty > 1)}.")
    _check_lengths(grid, filled, body, top if headed else body[0], source)

    kept = np.flatnonzero(filled[body].any(0) | np.array(header, object).astype(bool))
    names = [" ".join(header[i].split()) or f"column {i + 1}" for i in kept]
    return named(names, [grid.columns[i].take(body) for i in kept], notes), body + 1, notes


def named(names: list[str], columns: list[pa.Array], notes: list[str]) -> dict[str, pa.Array]:
    table: dict[str, pa.Array] = {}
    for name, cells in zip(names, columns, strict=True):
        if name in table and cells.equals(table[name]):  # a copy of the target would give it away
            notes.append(f"Left out a second copy of the column {name!r}.")
            continue
        own = next(each for i in itertools.count(1) if (each := name + f" ({i})" * (i > 1)) not in table)
        if own != name:
            notes.append(f"Another column named {name!r} is called {own!r}.")
        table[own] = cells
    return table


def _repeats(grid: Grid, body: np.ndarray, header: list[str]) -> np.ndarray:
    """Joining files leaves these."""
    for cells, name in zip(grid.columns, header, strict=True):
        body = body[pc.equal(cells.take(body), name).to_numpy(zero_copy_only=False)]
        if not len(body):
            break
    return body if sum(bool(name) and not FIGURE.fullmatch(name) for name in header) > 1 else body[:0]


def _foot(grid: Grid, filled: np.ndarray, body: np.ndarray) -> np.ndarray:
    end, several = len(body), filled[body].any(0).sum() > 1
    for i in range(len(body) - 1, max(len(body) - TALLEST_TITLE, 0), -1):
        row, column = body[i], int(filled[body[i]].argmax())
        cells = _row(grid, row)
        once = pc.sum(pc.equal(grid.columns[column], cells[column])).as_py() == 1
        sums = [cell for cell in cells[column + 1 :] if cell]
        total = TOTAL.fullmatch(cells[column]) and once and sums and all(map(FIGURE.fullmatch, sums))
        total = total or _sums_up(grid, body[: i + 1], bool(MEAN.fullmatch(cells[column])))
        remark = several and filled[row].sum() == 1 and column == 0 and once and not FIGURE.fullmatch(cells[0])
        if not total and not remark:
            break
        # A lone cell may be a row with gaps, unless it stands apart or was written without separators.
        if (
            total
            or (row > body[i - 1] + 1 and " " in cells[0] and filled[body[:i]].sum(1).min() > 1)
            or grid.lengths[row] < grid.lengths[body[0]]
        ):
            end = i
    return body[end:]


def _sums_up(grid: Grid, rows: np.ndarray, mean: bool) -> bool:
    """Whether each figure in the last row is the sum, or the mean, of those above it."""
    figures = [cells for cells, last in zip(grid.columns, _row(grid, rows[-1]), strict=True) if FIGURE.fullmatch(last)]
    return bool(figures) and all(_ends_in_its_sum(cells.take(rows), mean) for cells in figures)


def _ends_in_its_sum(cells: pa.Array, mean: bool) -> bool:
    cells = cells.filter(pc.not_equal(cells, ""))
    for values in (numbers_in(cells, mark) for mark in FIGURES if all_match(cells, FIGURES[mark])):
        above, last = values[:-1], values[-1]
        if np.count_nonzero(above) < FEWEST_TERMS:
            continue
        # A sum must tower over the others, which chance seldom brings about.
        towers = last > 2.5 * np.abs(above).max()
        if np.isclose(above.mean(), last, 1e-2, 0) if mean else towers and np.isclose(above.sum(), last, 1e-6, 0):
            return True
    return False


def _subtotals(grid: Grid, body: np.ndarray) -> np.ndarray:
    """Sought only in a table that ends in a total."""
    return body[np.any([matches(cells.take(body), SUBTOTAL) for cells in grid.columns[:2]], 0)]


def _check_lengths(grid: Grid, filled: np.ndarray, body: np.ndarray, top: int, source: str) -> None:
    """With a cell too many or too few, nothing says which column the others belong to."""
    least = filled.shape[1] - int(filled[top, ::-1].argmax())
    odd = body[(grid.lengths[body] < least) | filled[body, grid.lengths[top] :].any(1)]
    if len(odd):
        others = f" So it is in {len(odd) - 1:,} more rows." * (len(odd) > 1)
        raise UserError(
            f"Row {odd[0] + 1:,} of {source} ({_start_of(grid, odd[0])}) has {grid.lengths[odd[0]]} cells, and row "
            f"{top + 1} has {grid.lengths[top]}.{others} Put quotation marks around a cell that holds the separator, "
            "and keep the separators of empty cells; or give --separator or --header-row."
        )


def _row(grid: Grid, row: int) -> list[str]:
    return [cells[row].as_py() for cells in grid.columns]


def _start_of(grid: Grid, row: int) -> str:
    text = ", ".join(filter(None, _row(grid, row)))
    return repr(text if len(text) <= 40 else text[:39] + "…")
