"""Results as tables that are safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow

from runkit.errors import UserError
from runkit.storage import write_atomically
from supervised.tables.table import Table

FORMULA = r"^[-+=@\t\r]"
HARMLESS = r"^[-+]+$|^[-+]\p{Sc}?[\d., ]+([eE][-+]?\d+)?[%\p{Sc}]?$"  # a number, or a class such as + or -


def write_csv(path: Path, columns: Mapping[str, Any]) -> None:
    """Each column is a list or an array. With .tsv, tabs separate them."""
    table = pa.table([_inert(column) for column in columns.values()], _inert(list(columns)).to_pylist())
    try:  # Arrow quotes all text or none
        text = _as_csv(table, _separator(path), "none")
    except pa.ArrowInvalid:
        text = _as_csv(table, _separator(path), "needed")
    write_atomically(path, text)


def _as_csv(table: pa.Table, separator: str, quoting: str) -> bytes:
    file = io.BytesIO()
    arrow.write_csv(table, file, arrow.WriteOptions(delimiter=separator, quoting_style=quoting, quoting_header=quoting))
    return file.getvalue()


def _separator(path: Path) -> str:
    return "\t" if path.suffix.lower() == ".tsv" else ","


def beside(table: Table, results: Mapping[str, Any], rows: Any = None) -> dict[str, Any]:
    """The table's own cells, or some `rows` of them, and then the results, whose names come first in a clash."""
    columns = {}
    for name, cells in table.cells.items():
        own = name
        while own in results or (own != name and own in table.cells):
            own += " (input)"
        columns[own] = cells if rows is None else cells.take(rows)
    return columns | dict(results)


def check_writable(path: Path, data: str, result: str) -> None:
    """Before any work. The only file that may be replaced is one that ends in the column `result`, as ours do."""
    if path.suffix.lower() not in (".csv", ".tsv"):
        raise UserError(f"--out must be a file that ends in .csv or .tsv, not {path}.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists():
            with path.open(encoding="utf-8", errors="replace", newline="") as file:
                names = next(csv.reader(file, delimiter=_separator(path)), [result])
            ours = result in names and all(
                name.startswith("probability of") for name in names[names.index(result) + 1 :]
            )
            if not ours or (Path(data).expanduser().exists() and path.samefile(Path(data).expanduser())):
                raise UserError(f"{path} holds other data, which would be lost. Give another --out.")
    except (OSError, csv.Error) as error:
        raise UserError(f"Cannot write {path}: {getattr(error, 'strerror', error)}.") from None


def _inert(column: Any) -> pa.Array:
    """With an apostrophe before what would be a formula."""
    cells = column if isinstance(column, pa.Array) else pa.array(column)
    if not (pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)):
        return cells
    with suppress(pa.ArrowInvalid):  # numbers are harmless, and quick to tell
        cells.cast(pa.float64())
        return cells
    formulas = pc.and_not(pc.match_substring_regex(cells, FORMULA), pc.match_substring_regex(cells, HARMLESS))
    return pc.if_else(formulas, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)
