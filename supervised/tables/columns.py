"""Typed columns. Each is a number, a date, a category or a text, or is left out for a reason that is shown."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy import ndarray

from runkit.errors import UserError, first_few
from supervised.tables.config import TableConfig
from supervised.tables.spellings import all_match, matches
from supervised.tables.table import Table
from supervised.tables.values import LARGEST, Habits, Parsed, Values

Kind = Literal["number", "date", "category", "text"]

FEW_VALUES = 10  # as in 1, 2, 3, more: so few numbers beside a word are categories, not measurements with a slip
ENOUGH_ROWS = 20  # to tell an identifier by its never repeating
IDENTIFIER = re.compile(
    r"(.*[\W_])?(?i:id|uuid|idx|no\.?|nr\.?|number)|.*[a-z](Id|ID|No|Number)|(?i:id[\W_].*|row[\W_]?(num|names?|index)?|index|#|unnamed.*)"
)
RUN_ON_ID = re.compile(r"(?i)(?!.*(pa|hum|ac|val|gr|sol|liqu|flu|lip|rap|cov|\bb|_b)id$).*id")  # customerid, not paid
STEPS = re.compile(
    r"x\d*|(?i:[tnk]|time|seconds?|minutes?|hours?|days?|weeks?|months?|years?|age|steps?|epochs?|period)"
)
MIXED_UNITS = r"^\p{Sc}?[\d.,]+ ?(?P<unit>\pL{0,4})$"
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
    habits: Habits = field(default_factory=dict)

    def __getitem__(self, rows: ndarray | slice) -> Column:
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
            columns.append(replace(column, left_out=_useless(column, name in asked, table)))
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
    return {name: kinds.get(name, "category") for name in (*table.categorical, *kinds)}


def columns_like(table: Table, kinds: Mapping[str, Kind], habits: Mapping[str, Habits]) -> list[Column]:
    """A new table's columns, matched by name to those that a model learned from, and read as those were."""
    if missing := [repr(name) for name in kinds if table.find(name) is None]:
        raise UserError(
            f"{table.source} lacks {', '.join(first_few(missing, 10))}, which the model needs. "
            f"It has: {', '.join(first_few(list(table.cells), 30))}. {' '.join(table.notes)}".strip()
        )
    values, columns = Values(table), []
    for name, kind in kinds.items():
        own, known = table.name_of(name), habits.get(name, {})
        columns.append(column := replace(column_as(values, own, kind, known), name=name))
        before, now = known.get("unit", ""), column.habits.get("unit", "")
        # A bare figure is taken to be in the same unit, but 0.5 and 50 could each be 50%.
        if before != now and ((before and now) or "%" in (before, now)) and not column.gaps.all():
            raise UserError(
                f"{values.where(own, int(column.gaps.argmin()))}, and the model learned from figures "
                f"{f'in {before}' if before else 'without a unit'}. Write them as it did."
            )
    return columns


def column_as(values: Values, name: str, kind: Kind, known: Habits | None = None) -> Column:
    if kind == "category":
        codes, labels, note = values.categories(name, known)
        return Column(name, kind, codes, labels, note, habits={"NA": "category"} if "NA" in labels else {})
    if kind == "text":
        return Column(name, kind, values.texts(name))
    parse = values.numbers if kind == "number" else values.dates
    return _checked(values, name, kind, parse(name, known or {}), "")


def guessed(values: Values, name: str) -> Column:
    cells, note, or_else = values.table.cells[name], "", f", or give --categorical {name!r}"
    kinds: tuple[Kind, ...] = ("number", "date")
    for kind in kinds:
        parsed = values.numbers(name, {}) if kind == "number" else values.dates(name, {})
        fitting, misfits = parsed.values[~np.isnan(parsed.values)], len(parsed.misfits)
        if not len(fitting):
            continue
        if not misfits:
            if kind == "number" and _are_codes(cells.filter(~np.isnan(parsed.values))):
                return replace(column_as(values, name, "category"), note="codes, by their leading zeros")
            return _checked(values, name, kind, parsed, "")
        slips = len(fitting) >= 9 * misfits or len(cells.take(parsed.misfits).unique()) <= 2
        measured = kind == "number" and (fitting % 1).any() and len(fitting) > 2 * misfits
        if slips and (measured or len(np.unique(fitting)) > FEW_VALUES):
            return _checked(values, name, kind, parsed, or_else)
        note = note or f"{cells[parsed.misfits[0]].as_py()[:20]!r} is not a {kind}" * (len(fitting) >= misfits)
    column = column_as(values, name, "category")
    if len(column.labels) > 3 * FEW_VALUES and all_match(labels := pa.array(column.labels), MIXED_UNITS):
        units = pc.struct_field(pc.extract_regex(labels, MIXED_UNITS), "unit").unique().to_pylist()
        if 1 < len(units) <= 3:
            raise UserError(
                f"The column {name!r} of {values.table.source} holds figures in several units "
                f"({', '.join(unit or 'none' for unit in units)}). Write them all in one{or_else}."
            )
    if _is_prose(column):
        return column_as(values, name, "text")
    return replace(column, note=", ".join(filter(None, [note, column.note])))


def _are_codes(cells: pa.Array) -> bool:
    """Whole numbers of one width, some of them padded with zeros, as postcodes are."""
    return all_match(cells, r"^\d{3,}$") and any(matches(cells, "^0")) and len(pc.utf8_length(cells).unique()) == 1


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
    spelt = {"decimal": "decimal {}", "unit": "in {}", "order": "{}"}
    note = ", ".join(spelt[key].format(habit) for key, habit in parsed.habits.items())
    return Column(name, kind, parsed.values, note=note, habits=parsed.habits)


def _is_prose(column: Column) -> bool:
    if not column.labels:
        return False
    sample = column.labels[:: max(len(column.labels) // 500, 1)]
    words = (
        np.mean([len(label.split()) for label in sample])
        + pc.mean(pc.count_substring_regex(sample, UNSPACED)).as_py() / 3
    )
    count = len(column.labels)
    if count > 0.5 * np.count_nonzero(~column.gaps) and words >= (1.5 if count >= ENOUGH_ROWS else 2.5):
        return True
    return (words >= 4 and count > FEW_VALUES) or (words >= 3 and count > 3 * FEW_VALUES)


def _useless(column: Column, asked: bool, table: Table) -> str:
    present = column.values[~column.gaps]
    if not len(present):
        return "empty"
    return "an identifier" * (not asked and _identifies(column, present, list(table.cells)))


def _identifies(column: Column, present: ndarray, names: list[str]) -> bool:
    """An identifier would leak the target wherever the rows were sorted or numbered by it."""
    if column.kind == "category":
        return len(present) >= ENOUGH_ROWS and len(column.labels) > 0.95 * len(present)
    if (
        column.kind != "number"
        or (present[:100] % 1).any()
        or (present % 1).any()
        or len(np.unique(present)) <= 0.9 * len(present)
    ):
        return False
    unnamed = column.name == names[0] == "column 1" and "column 2" not in names  # as a data frame's index is saved
    packed = np.ptp(present) < 2 * len(present)
    counts = present[0] in (0, 1) and len(present) >= ENOUGH_ROWS and (np.diff(present) == 1).all() and len(names) > 2
    named = IDENTIFIER.fullmatch(column.name) or (packed and RUN_ON_ID.fullmatch(column.name))
    return bool(unnamed or named or (counts and column.name == names[0] and not STEPS.fullmatch(column.name)))


def _names(table: Table, given: tuple[str, ...]) -> list[str]:
    """They may be typed a,b as well as a b."""
    return [table.name_of(part) for name in given for part in ([name] if table.find(name) else name.split(",")) if part]
