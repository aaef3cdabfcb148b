"""From a file to its cells, as text. What they mean is for `layout` and `values` to say."""

import csv
import datetime
import itertools
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from runkit.errors import UserError
from supervised.tables.config import Reading
from supervised.tables.spellings import loosely

SNIFFED_CHARACTERS, CELLS_AT_ONCE = 2**14, 2**16
MOST_COLUMNS, LONGEST_CELL = 100_000, 2**27
NO_SEPARATOR = "\x1f"  # a control character that no text holds
PADDING = " \t\r\n\0\xa0\u2009\u200b\u202f\u3000\ufeff"


class Grid(NamedTuple):
    columns: list[pa.Array]  # of trimmed text, with "" for nothing
    lengths: np.ndarray  # how many cells each row was written with
    notes: list[str]
    separator: str = ""


def read_text(path: Path, reading: Reading, expected: Collection[str]) -> Grid:
    encoding = "utf-8-sig" if reading.encoding.lower().replace("-", "") == "utf8" else reading.encoding
    csv.field_size_limit(LONGEST_CELL)
    try:
        with path.open(encoding=encoding, newline="") as file:
            sample = "".join(file.readlines(SNIFFED_CHARACTERS))[: 4 * SNIFFED_CHARACTERS].replace("\0", "")
            separator = _separator(reading.separator) if reading.separator else _sniffed(sample, expected)
            grid = encoding == "utf-8-sig" and _rectangle(path, separator, sample)
            return (grid or _parsed(file, separator, path))._replace(separator=separator)
    except (UnicodeError, LookupError) as error:
        raise UserError(
            f"{path} is not {reading.encoding} text ({getattr(error, 'reason', error)}). Save it as CSV UTF-8, or name "
            "its encoding: --encoding cp1252 for Excel's plain CSV in Western languages, utf-16 for its Unicode text."
        ) from None


def _sniffed(sample: str, expected: Collection[str]) -> str:
    """A file of one column has no separator, whatever punctuation its cells hold."""
    from clevercsv import Detector

    first, *others = [line for line in sample.splitlines() if line.strip()] or [""]
    if [loosely(first.strip('"'))] == [loosely(name) for name in expected]:
        return NO_SEPARATOR
    dialect = Detector().detect(sample, delimiters=list(",;\t|"))
    separator = "\t" if "\t" in first and not dialect else (dialect and dialect.delimiter) or ","
    return (
        separator if separator in first or 2 * sum(separator in line for line in others) > len(others) else NO_SEPARATOR
    )


def _rectangle(path: Path, separator: str, sample: str) -> Grid | None:
    """Arrow is ten times as quick as `_parsed`, and agrees with it if rows are equal and quotes hide no separator."""
    from pyarrow import csv as arrow

    names = [str(i) for i in range(re.split("[\r\n]", sample)[0].count(separator) + 1)]
    if separator == " " or not separator.isascii() or len(names) > MOST_COLUMNS:
        return None
    try:
        with pa.OSFile(str(path)) as file:
            table = arrow.read_csv(
                file,
                arrow.ReadOptions(column_names=names),
                arrow.ParseOptions(delimiter=separator, quote_char=False, ignore_empty_lines=False),
                arrow.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
            )
    except pa.ArrowInvalid:
        return None
    columns = []
    for cells in table.columns:
        if pc.any(pc.match_substring(cells, '"')).as_py():
            if not pc.all(pc.match_substring_regex(cells, '^("[^"]*"|[^"]*)$')).as_py():
                return None
            cells = pc.utf8_trim(cells, '"')
        columns.append(pc.utf8_trim(cells, PADDING).combine_chunks())
    return Grid(columns, np.full(table.num_rows, len(names)), [])


def _parsed(file: TextIO, separator: str, path: Path) -> Grid:
    """Many writers of TSV quote nothing, and a quotation mark in their text would swallow the rows after it."""
    file.seek(0)
    rows, quoted = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=True), None
    try:
        quoted = _grid(rows, path, [])
    except csv.Error as error:
        if separator != "\t":
            raise UserError(
                f"{path} has a stray or unclosed quotation mark on line {rows.line_num:,} or before it ({error}). "
                'Inside a quoted cell, write it twice: "5"" nail".'
            ) from None
    if quoted and rows.line_num == len(quoted.lengths):
        return quoted
    if quoted:
        quoted.notes.append(f"Quoted cells span lines, so {rows.line_num:,} lines make {len(quoted.lengths):,} rows.")
        if separator != "\t":
            return quoted
    file.seek(0)
    plain = _grid(csv.reader(file, delimiter=separator, quoting=csv.QUOTE_NONE), path, [])
    return quoted if quoted and len(set(plain.lengths) - {0}) > 1 else plain


def read_workbook(path: Path, reading: Reading) -> Grid:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            merges = path.suffix.lower() != ".ods"  # calamine reads none there
            wanted = reading.sheet and reading.sheet.casefold()
            names = [
                sheet.name
                for sheet in book.sheets_metadata
                if (sheet.name.casefold() == wanted if wanted else sheet.visible == SheetVisibleEnum.Visible)
            ]
            if wanted and not names:
                raise UserError(f"{path} has no sheet {reading.sheet!r}. It has: {', '.join(book.sheet_names)}.")
            sheets = (book.get_sheet_by_name(name, load_merged_cells=merges) for name in names)
            sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
            name, rows = sheet.name, sheet.to_python(skip_empty_area=False)
            for (top, left), (bottom, right) in sheet.merged_cell_ranges if merges else []:
                if left == right and rows and left < len(rows[0]):  # one value for several rows, not a banner
                    for row in rows[top + 1 : bottom + 1]:
                        row[left] = rows[top][left]
    except CalamineError as error:
        raise UserError(f"{path} is damaged, or is not a workbook: {error}") from None
    others = ", ".join(other for other in names if other != name)
    notes = [f"Read the sheet {name}. --sheet takes another: {others}."] * bool(others)
    return _grid(([_spelt(cell) for cell in row] for row in rows), path, notes)


def read_parquet(path: Path) -> pa.Table:
    from pyarrow.parquet import ParquetFile

    try:
        with pa.OSFile(str(path)) as file:
            return ParquetFile(file).read()
    except pa.ArrowException as error:
        raise UserError(f"{path} is damaged, or is not a Parquet file: {error}") from None


def as_text(column: pa.ChunkedArray) -> pa.Array:
    """A typed column as it would be written. Numbers lose nothing on the way."""
    if pa.types.is_timestamp(column.type) and column.type.tz:
        column = pc.local_timestamp(column)
    if pa.types.is_duration(column.type):
        spans = column.cast(pa.duration("us"), safe=False).to_pylist()
        return pa.array(["" if span is None else _spelt(span) for span in spans], pa.large_string())
    try:
        cells = column.cast(pa.large_string()).combine_chunks()
    except pa.ArrowException:  # lists and the like
        cells = pa.array([None if cell is None else str(cell) for cell in column.to_pylist()], pa.large_string())
    if pa.types.is_timestamp(column.type):
        cells = pc.replace_substring_regex(cells, r"( 00:00:00)?(\.0+)?$", "")
    return pc.utf8_trim(cells.fill_null(""), PADDING)


def _separator(name: str) -> str:
    separator = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}.get(name.lower(), name)
    if len(separator) != 1 or separator in '"\r\n':
        raise UserError(f"--separator is one character, or tab or space, not {name!r}.")
    return separator


def _spelt(cell: Any) -> str:
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        return text + "0" * (
            text[-4:-3] == "." and text[-3:].isdecimal()
        )  # as text, 1.234 may mean a thousand and more
    if isinstance(cell, datetime.timedelta):
        minutes, seconds = divmod(abs(cell.total_seconds()), 60)
        clock = f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}".removesuffix(".000000")
        return "-" * (cell.days < 0) + clock
    return cell.isoformat() if isinstance(cell, datetime.date) else str(cell)


def _grid(rows: Iterable[list[str]], path: Path, notes: list[str]) -> Grid:
    """A block at a time, since as Python strings the cells would take several times the memory."""
    blocks: list[pa.Array] = []
    lengths: list[int] = []
    rows, width = iter(rows), 1
    while block := list(itertools.islice(rows, max(CELLS_AT_ONCE // width, 1) if blocks else 1)):
        lengths += map(len, block)
        width = max(width, *lengths[-len(block) :])
        if width > MOST_COLUMNS:
            raise UserError(f"{path} has a row of {width:,} cells, and the limit is {MOST_COLUMNS:,}.")
        blocks.append(pa.array(list(itertools.chain.from_iterable(block)), pa.large_string()))
    cells = pc.utf8_trim(pa.concat_arrays([*blocks, pa.array([""], pa.large_string())]), PADDING)
    counts = np.array(lengths, np.int64)
    starts = counts.cumsum() - counts
    return Grid([cells.take(np.where(i < counts, starts + i, len(cells) - 1)) for i in range(width)], counts, notes)
