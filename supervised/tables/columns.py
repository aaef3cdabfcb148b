"""Typed columns. Each is a number, a date, a category or a text, or is left out for a reason that is shown."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pyarrow.compute as pc
from numpy import ndarray

from runkit.errors import UserError, first_few
from supervised.tables.config import TableConfig
from supervised.tables.table import Table
from supervised.tables.values import LARGEST, Parsed, Values

Kind = Literal["number", "date", "category", "text"]

FEW_VALUES = 10  # as in 1, 2, 3, more: so few numbers beside a word are categories, not measurements with a slip
ENOUGH_ROWS = 20  # to tell an identifier by its never repeating
IDENTIFIER = re.compile(
    r"(.*[\W_])?(?i:id|uuid)|.*[a-z](Id|ID)|(?i:idx|index|row[ _]?(no|num|number|names?)?|no\.?|nr\.?|#|unnamed: 0)"
)
UNSPACED = (
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"  # scripts with no spaces between words
)


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    values: ndarray  # numbers or seconds (NaN for a gap), codes (-1), or strings ("")
    labels: list[str] = field(default_factory=list)  # of the codes
    note: str = ""
    left_out: str = ""  # why

    def __getitem__(self, rows: ndarray | slice) -> "Column":
        return replace(self, values=self.values[rows])

    @property
    def gaps(self) -> ndarray:
        if self.kind == "text":
            return self.values == ""
        return self.values < 0 if self.kind == "category" else np.isnan(self.values)


def take(columns: list[Column], rows: ndarray) -> list[Column]:
    return [column[rows] for column in columns]


def typed_columns(table: Table, config: TableConfig, apart: Collection[str] = ()) -> list[Column]:
    """Every column but those set `apart`, as the user named it or else as its values suggest."""
    values, asked = Values(table), asked_kinds(table, config)
    ignored = _names(table, config.ignore)
    columns = []
    for name in table.cells:
        if name in ignored and name not in apart:
            columns.append(replace(column_as(values, name, "category"), note="", left_out="by --ignore"))
        elif name not in apart:
            column = column_as(values, name, asked[name]) if name in asked else guessed(values, name)
            columns.append(replace(column, left_out=_useless(column, name in asked, name == next(iter(table.cells)))))
    if all(column.left_out for column in columns):
        reasons = first_few([f"{column.name} ({column.left_out})" for column in columns], 5)
        raise UserError(
            f"{table.source} has no column to learn from. "
            + (f"Left out: {', '.join(reasons)}. --numeric, --categorical or --text keeps one." if columns else "")
        )
    return columns


def asked_kinds(table: Table, config: TableConfig) -> dict[str, Kind]:
    lists: dict[Kind, tuple[str, ...]] = {"number": config.numeric, "category": config.categorical, "text": config.text}
    kinds: dict[str, Kind] = {}
    for kind, names in lists.items():
        for name in _names(table, names):
            if kinds.setdefault(name, kind) != kind:
                raise UserError(f"The column {name!r} cannot be both a {kinds[name]} and a {kind}.")
    return kinds


def columns_like(table: Table, kinds: Mapping[str, Kind]) -> list[Column]:
    """A new table's columns, matched by name to those that a model learned from, and read as those were."""
    if missing := [repr(name) for name in kinds if table.find(name) is None]:
        raise UserError(
            f"{table.source} lacks {', '.join(first_few(missing, 10))}, which the model needs. "
            f"It has: {', '.join(first_few(list(table.cells), 30))}. {' '.join(table.notes)}".strip()
        )
    values = Values(table)
    return [replace(column_as(values, table.name_of(name), kind), name=name) for name, kind in kinds.items()]


def column_as(values: Values, name: str, kind: Kind) -> Column:
    if kind == "category":
        return Column(name, kind, *values.categories(name))
    if kind == "text":
        return Column(name, kind, values.texts(name))
    return _checked(values, name, kind, values.numbers(name) if kind == "number" else values.dates(name), "")


def guessed(values: Values, name: str) -> Column:
    cells, note = values.table.cells[name], ""
    kinds: tuple[Kind, ...] = ("number", "date")
    for kind in kinds:
        parsed = values.numbers(name) if kind == "number" else values.dates(name)
        fitting, misfits = parsed.values[~np.isnan(parsed.values)], len(parsed.misfits)
        if kind == "number" and not misfits and pc.any(pc.match_substring_regex(cells, r"^0\d\d+$")).as_py():
            return replace(column_as(values, name, "category"), note="codes, by their leading zeros")
        if not misfits and len(fitting):
            return _checked(values, name, kind, parsed, "")
        if len(fitting):
            slips = len(fitting) >= 9 * misfits or len(cells.take(parsed.misfits).unique()) <= 2
            if slips and (
                len(np.unique(fitting)) > FEW_VALUES
                or (kind == "number" and (fitting % 1).any() and len(fitting) > 2 * misfits)
            ):
                return _checked(values, name, kind, parsed, f", or give --categorical {name!r}")
            note = note or f"{cells[parsed.misfits[0]].as_py()[:20]!r} is not a {kind}" * (len(fitting) >= misfits)
    column = column_as(values, name, "category")
    if _is_prose(column):
        return column_as(values, name, "text")
    return replace(column, note=", ".join(filter(None, [note, column.note])))


def _checked(values: Values, name: str, kind: Kind, parsed: Parsed, or_else: str) -> Column:
    if len(parsed.misfits):
        others = f" ({len(parsed.misfits):,} rows in all)" * (len(parsed.misfits) > 1)
        raise UserError(
            f"{values.where(name, parsed.misfits[0])}, which holds {kind}s{others}. "
            f"Correct it, or name it in --gaps if it means that the value is missing{or_else}."
        )
    if (huge := np.abs(parsed.values) > LARGEST).any():
        raise UserError(
            f"{values.where(name, int(huge.argmax()))}, and a model takes numbers up to {LARGEST:g}. "
            "Correct it, or name it in --gaps if it means that the value is missing."
        )
    return Column(name, kind, parsed.values, note=parsed.note)


def _is_prose(column: Column) -> bool:
    if not column.labels:
        return False
    sample = column.labels[:: max(len(column.labels) // 500, 1)]
    words = (
        np.mean([len(label.split()) for label in sample])
        + pc.mean(pc.count_substring_regex(sample, UNSPACED)).as_py() / 3
    )
    rarely_repeated = len(column.labels) > 0.5 * np.count_nonzero(~column.gaps)
    return (rarely_repeated and words >= (1.5 if len(column.labels) >= ENOUGH_ROWS else 2.5)) or (
        words >= 5 and len(column.labels) > 50
    )


def _useless(column: Column, asked: bool, first: bool) -> str:
    """An identifier would leak the target wherever the rows were sorted or numbered by it."""
    present = column.values[~column.gaps]
    if not len(present):
        return "empty"
    if asked or column.kind in ("text", "date"):
        return ""
    if column.kind == "category":
        return "an identifier" * (len(present) >= ENOUGH_ROWS and len(column.labels) > 0.95 * len(present))
    unnamed = first and column.name == "column 1" and (present >= 0).all() and present.max() < 2 * len(present)
    if (unnamed or IDENTIFIER.fullmatch(column.name)) and not (present % 1).any():
        return "an identifier" * (len(np.unique(present)) > 0.9 * len(present))
    return ""


def _names(table: Table, given: tuple[str, ...]) -> list[str]:
    """They may be typed a,b as well as a b."""
    return [table.name_of(part) for name in given for part in ([name] if table.find(name) else name.split(",")) if part]
