"""Where the table is among a sheet's cells: under any title, and above any total. What is left out is said."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from runkit.errors import UserError, first_few
from supervised.tables.files import Grid

SEARCHED_ROWS, TALLEST_TITLE = 200, 30
FIGURE = re.compile(r"[-+\N{MINUS SIGN}(]?[$€£¥]?\s?[.,]?\d[\d\s.,]*(e[-+]?\d+)?\s?[%€)]?", re.IGNORECASE)
TOTAL = re.compile(r"((grand|sub) ?)?totals?:?|(sum|average|mean):?", re.IGNORECASE)


def find_table(grid: Grid, source: str, header_row: int | None) -> tuple[dict[str, pa.Array], np.ndarray, list[str]]:
    """The columns by name, the rows' numbers as a spreadsheet shows them, and notes for the user."""
    filled = np.stack([pc.not_equal(cells, "").to_numpy(zero_copy_only=False) for cells in grid.columns], 1)
    used, notes = np.flatnonzero(filled.any(1)), list(grid.notes)
    if not len(used):
        raise UserError(f"{source} is empty.")
    if header_row and header_row - 1 not in used:
        raise UserError(f"Row {header_row:,} of {source} is empty, so it cannot be the --header-row.")
    top, headed = _find_top(grid, filled, used) if header_row is None else (max(header_row - 1, 0), header_row > 0)
    header = _row(grid, top) if headed else [""] * len(grid.columns)
    if not headed and header_row is None:
        notes.append(f"Row {top + 1} is read as data. If it holds the column names, give --header-row {top + 1}.")
    elif headed and header_row is None and sum(bool(FIGURE.fullmatch(name)) for name in header) > 1:
        notes.append(f"Row {top + 1} is read as the column names. If it is data, give --header-row 0.")

    body = used[used >= top + headed]
    left_out = {
        "above the table": used[used < top],
        "as a repeat of the column names": _repeats(grid, body, header),
        "as a total or a note below the table": _foot(grid, filled, body),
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
    return named(names, [grid.columns[i].take(body) for i in kept], source), body + 1, notes


def named(names: list[str], columns: list[pa.Array], source: str) -> dict[str, pa.Array]:
    table = dict(zip(names, columns, strict=True))
    if len(table) < len(names):
        repeated = next(name for name, first in zip(names, [*table, None], strict=False) if name != first)
        raise UserError(f"{source} has more than one column named {repeated!r}. Give each its own name.")
    return table


def _find_top(grid: Grid, filled: np.ndarray, used: np.ndarray) -> tuple[int, bool]:
    """The table's first row, and whether that holds names."""
    used = used[:SEARCHED_ROWS]
    cells = np.array([column.take(used).to_pylist() for column in grid.columns], object).T
    figures = np.vectorize(lambda cell: bool(FIGURE.fullmatch(cell)), otypes=[bool])(cells)
    lower = slice(len(used) // 2, None)
    numeric = 2 * figures[lower].sum(0) > filled[used][lower].sum(0)
    words = filled[used] & ~figures

    # A title has fewer cells than a row of the table, whose header may leave the first one empty.
    counts = filled[used].sum(1)
    usual = np.sort(counts[lower])[len(counts[lower]) // 2]
    wide = (counts + (~filled[used, 0] & (counts == usual - 1)) >= usual) | (counts > max(2, 0.6 * usual))
    first = int(wide.argmax())
    # Details of an export may be as wide as a narrow table, but an empty row sets them apart.
    for i in range(first + 1, min(len(used) - 1, TALLEST_TITLE)):
        apart = used[i] > used[i - 1] + 1 and numeric.any() and wide[i]
        if apart and words[i].sum() == counts[i] == len(set(cells[i]) - {""}) and words[i, numeric].all():
            data_above = figures[first:i, numeric].all(1).sum() > (i - first) / 2
            if not data_above and any(
                len(cell) > 4 or cell.lower() not in "n/a nan null ? -" for cell in cells[i, numeric]
            ):
                first = i
                break

    if not numeric.any() or not figures[first, numeric].any():
        return int(used[first]), True
    named_anyway = any(
        re.search(r"[^\W\d]", cell) and cell.lower() not in ("na", "n/a", "nan", "null")
        for cell in cells[first, numeric & words[first]]
    )
    return int(used[first]), named_anyway or _counts_up(cells[first, numeric & figures[first]])


def _counts_up(cells: np.ndarray) -> bool:
    """As names do that are years, wavelengths or positions."""
    if not all(re.fullmatch(r"\d+(\.\d+)?", cell) for cell in cells):
        return False
    values = cells.astype(float)
    steps = np.diff(values)
    if len(values) > 7:
        return bool((steps > 0).all())
    return len(values) > 1 and bool((steps == 1).all()) and (values[0] == 0 or 1800 < values[0] < 2200)


def _repeats(grid: Grid, body: np.ndarray, header: list[str]) -> np.ndarray:
    """Joining files leaves these."""
    for cells, name in zip(grid.columns, header, strict=True):
        body = body[pc.equal(cells.take(body), name).to_numpy(zero_copy_only=False)]
        if not len(body):
            break
    return body if sum(map(bool, header)) > 1 else body[:0]


def _foot(grid: Grid, filled: np.ndarray, body: np.ndarray) -> np.ndarray:
    end, several = len(body), filled[body].any(0).sum() > 1
    for i in range(len(body) - 1, max(len(body) - TALLEST_TITLE, 0), -1):
        row, column = body[i], int(filled[body[i]].argmax())
        cells = _row(grid, row)
        once = pc.sum(pc.equal(grid.columns[column], cells[column])).as_py() == 1
        sums = [cell for cell in cells[column + 1 :] if cell]
        total = TOTAL.fullmatch(cells[column]) and once and sums and all(map(FIGURE.fullmatch, sums))
        remark = several and filled[row].sum() == 1 and column == 0 and once and not FIGURE.fullmatch(cells[0])
        if not total and not remark:
            break
        # A lone cell may be a row with gaps, unless it stands apart or was written without separators.
        if (
            total
            or (row > body[i - 1] + 1 and filled[body[:i]].sum(1).min() > 1)
            or grid.lengths[row] < grid.lengths[body[0]]
        ):
            end = i
    return body[end:]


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
