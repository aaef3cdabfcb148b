"""A table as its user wrote it: named columns of text, from a file, a data frame or a built-in set."""

import difflib
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from runkit.errors import UserError, first_few
from supervised.tables import files
from supervised.tables.config import Reading
from supervised.tables.layout import find_table, named
from supervised.tables.spellings import loosely

BUILT_IN = (
    "iris",
    "wine",
    "breast_cancer",
    "digits",
    "diabetes",
)  # scikit-learn carries these; the last column is "target"
WORKBOOKS, PARQUET = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), (".parquet", ".pq")
NOT_TABLES = (
    ".json",
    ".jsonl",
    ".arff",
    ".npy",
    ".npz",
    ".pkl",
    ".zip",
    ".gz",
    ".pdf",
    ".numbers",
    ".png",
    ".jpg",
    ".heic",
)


@dataclass(frozen=True)
class Table:
    source: str
    cells: dict[str, pa.Array]
    row_numbers: np.ndarray  # as a spreadsheet shows them
    notes: list[str] = field(default_factory=list)  # all that was left out or assumed, for the user to see
    reading: Reading = field(default_factory=Reading)
    typed: bool = False  # its numbers came as numbers, and so are spelt with a decimal point
    separator: str = ""  # of a text file
    categorical: tuple[str, ...] = ()  # the columns that came as categories

    def __len__(self) -> int:
        return len(self.row_numbers)

    def find(self, name: str) -> str | None:
        """The column's own name, which may differ in letter case, spacing or underscores."""
        if name in self.cells:
            return name
        alike = [own for own in self.cells if loosely(own) == loosely(name)]
        if len(alike) > 1:
            raise UserError(f"{name!r} could be {' or '.join(map(repr, alike))} in {self.source}. Spell it exactly.")
        return alike[0] if alike else None

    def name_of(self, name: str) -> str:
        if (own := self.find(name)) is not None:
            return own
        guesses = difflib.get_close_matches(name, self.cells, n=1)
        hint = f"Did you mean {guesses[0]!r}?" if guesses else f"It has: {', '.join(first_few(list(self.cells), 30))}."
        raise UserError(" ".join([f"{self.source} has no column {name!r}. {hint}", *self.notes]))


def read_table(data: Any, reading: Reading | None = None, expected: Collection[str] = ()) -> Table:
    """`data` is a file, the name of a built-in set, a data frame, or a dict of columns.

    The columns that a model has `expected` help to find the header.
    """
    reading = reading or Reading()
    if not isinstance(data, str | Path):
        try:
            return _from_arrow(_as_arrow(data), "the table", reading)
        except (pa.ArrowException, TypeError, ValueError, IndexError) as error:
            raise UserError(f"A table is a file, a data frame or a dict of equal columns: {error}") from None
    path, source, known = Path(data).expanduser(), str(data), str(data).lower().replace("-", "_")
    suffix = path.suffix.lower()
    if known in BUILT_IN and not path.is_file():
        return _from_arrow(_built_in(known), source, reading)
    if suffix in NOT_TABLES and path.exists():
        raise UserError(f"{source} is not a CSV, TSV, Parquet or xlsx file. Save or unpack the table as one of those.")
    try:
        if suffix in PARQUET:
            return _from_arrow(files.read_parquet(path), source, reading)
        grid = files.read_workbook(path, reading) if suffix in WORKBOOKS else files.read_text(path, reading, expected)
    except OSError as error:
        others = f" The built-in tables are {', '.join(BUILT_IN)}." * (not suffix)
        raise UserError(f"Cannot read {source}: {error.strerror or error}.{others}") from None
    return Table(source, *find_table(grid, source, reading, expected), reading, separator=grid.separator)


def _from_arrow(table: pa.Table, source: str, reading: Reading) -> Table:
    if not table.num_rows:
        raise UserError(f"{source} has no rows.")
    # An unnamed index of a data frame only numbers its rows, unless it holds their dates.
    kept = [i for i, each in enumerate(table.schema) if "__index_" not in each.name or pa.types.is_temporal(each.type)]
    table = table.select(kept)
    fields, columns = list(table.schema), table.columns
    names = [" ".join(each.name.split()).replace("__index_level_0__", "time") or "column 1" for each in fields]
    notes: list[str] = []
    cells = named(names, [files.as_text(column) for column in columns], notes)
    categorical = tuple(name for name, each in zip(names, fields, strict=True) if pa.types.is_dictionary(each.type))
    return Table(source, cells, np.arange(table.num_rows) + 1, notes, reading, typed=True, categorical=categorical)


def _as_arrow(data: Any) -> pa.Table:
    try:
        return pa.table(data)
    except pa.ArrowException, TypeError:  # a column that mixes numbers and words
        return pa.table({str(name): [str(cell) if cell is not None else "" for cell in data[name]] for name in data})


def _built_in(name: str) -> pa.Table:
    from sklearn import datasets

    bunch = getattr(datasets, f"load_{name}")(**{"scaled": False} if name == "diabetes" else {})
    target = bunch.target_names[bunch.target] if "target_names" in bunch else bunch.target
    return pa.table(dict(zip(map(str, bunch.feature_names), bunch.data.T, strict=True)) | {"target": target})
