"""What a column's cells say. What it leaves ambiguous is settled by a flag, by other columns, or not at all."""

import functools
import re
import unicodedata
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy import ndarray

from runkit.errors import UserError
from supervised.tables import spellings
from supervised.tables.spellings import FIGURES, NO_VALUE, all_match, floats, key_of, matches, present
from supervised.tables.table import Table

GAPS = ("", "?", "NA", "N/A", "n/a", "N/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "NaT")
REGIONS = {"EU", "EMEA", "APAC", "LATAM"}  # beside which NA is North America
MAYBE_THOUSANDS = r"^([-+]?([1-9]\d{0,2}\.\d{3}|\d+)|\D*)$"
NUMBER_LIKE = (
    r"^\D{0,6}\d[\d.,:' ]*([eE][-+]?\d+)?[^-/\d]*[23/]?\D*$"  # at a glance, to spare other columns the full test
)
LARGEST = 1e100  # so that squares and their sums stay finite

# How a column was spelt: its "decimal" mark, "unit" or "order" of day and month, or whether "NA" was a category.
# A model keeps these, since a few new rows may not show them.
Habits = dict[str, str]


class Parsed(NamedTuple):
    values: ndarray  # NaN for a gap, and for a misfit
    misfits: ndarray  # the rows that hold something else
    habits: Habits


class Values:
    def __init__(self, table: Table) -> None:
        self.table, self.reading = table, table.reading

    def where(self, name: str, row: int) -> str:
        cell = self.table.cells[name][row].as_py()
        return f"Row {self.table.row_numbers[row]:,} of {self.table.source} has {cell[:60]!r} in the column {name!r}"

    def numbers(self, name: str, known: Habits) -> Parsed:
        cells, nowhere = self.table.cells[name], np.empty(0, int)
        try:
            plain = floats(pc.if_else(self._marked(cells, GAPS), None, cells))
            if self.table.typed or not all_match(cells, MAYBE_THOUSANDS) or not matches(cells, r"\d\.").any():
                return Parsed(self._declared_gaps(plain), nowhere, {})
        except pa.ArrowInvalid:
            if not matches(pc.utf8_normalize(cells.unique(), "NFKC"), NUMBER_LIKE).any():
                return Parsed(np.full(len(cells), np.nan), np.flatnonzero(present(self._without_gaps(name))), {})
            if (cells := self._without_gaps(name)).null_count < len(cells) and all_match(cells, spellings.CLOCK):
                return Parsed(spellings.hours_in(cells), nowhere, {"unit": "hour"})
        figures, unit = spellings.without_unit(self._without_gaps(name), known.get("unit", ""))
        fits = {mark: matches(figures, pattern) for mark, pattern in FIGURES.items()}
        mark, commas = max(fits, key=lambda mark: fits[mark].sum()), matches(figures, ",").any()
        misfits = np.flatnonzero(present(figures) & ~fits[mark])
        differ = fits["point"] & fits["comma"] & matches(figures, "[.,]")
        if differ.any() and fits["point"].sum() == fits["comma"].sum():
            habit = known.get("decimal")
            between_commas = self.table.separator == "," and not commas
            settled = self._decimal_mark or ("point" if habit and between_commas else habit)
            doubtful = commas or self.table.separator == ";" or re.fullmatch("€|EUR|kr.?|R\\$", unit)
            if doubtful and not settled and not len(misfits):
                raise UserError(
                    f"{self.where(name, int(differ.argmax()))}, which may be thousands or decimals. "
                    "Give --decimal point if the file would write a half as 0.5, or --decimal comma if as 0,5."
                )
            mark = settled or "point"
            misfits = np.flatnonzero(present(figures) & ~fits[mark])
        values = spellings.numbers_in(pc.if_else(fits[mark], figures, None), mark)
        habits = {"decimal": mark * bool(commas or mark == "comma"), "unit": unit}
        return Parsed(self._declared_gaps(values), misfits, {key: habit for key, habit in habits.items() if habit})

    def dates(self, name: str, known: Habits) -> Parsed:
        cells = self._without_gaps(name)
        parsed = spellings.seconds_by_order(cells)
        counts = {order: np.isfinite(values).sum() for order, values in parsed.items()}
        order = max(counts, key=counts.__getitem__)
        differ = np.abs(parsed["day-first"] - parsed["month-first"]) > 0
        if differ.any() and counts["day-first"] == counts["month-first"]:
            order = self._date_order or known.get("order") or "day-first" * bool(matches(cells, r"^\d\d?\.").any())
            if not order:
                raise UserError(
                    f"{self.where(name, int(differ.argmax()))}, and no date shows whether the day or the month comes "
                    "first. Give --dates day-first or --dates month-first."
                )
        shown = differ.any() or counts["day-first"] != counts["month-first"]
        misfits = np.flatnonzero(present(cells) & np.isnan(parsed[order]))
        return Parsed(parsed[order], misfits, {"order": order} if shown else {})

    def categories(self, name: str, known: Habits | None) -> tuple[ndarray, list[str], str]:
        """A code for each row (-1 for a gap), each code's commonest spelling, and a note of what was merged."""
        encoded = self.table.cells[name].dictionary_encode()
        words, rows = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
        gaps = {*GAPS, *self.reading.gaps} - set(self.reading.not_gaps)
        others = set(words) - gaps
        places = others & REGIONS or (len(others) > 1 and all(re.fullmatch("[A-Z]{2}", word) for word in others))
        if places if known is None else "NA" in known:
            gaps -= {"NA"} - set(self.reading.gaps)
        keys = [None if word in gaps else key_of(word, self.reading.match_case) for word in words]
        labels: dict[str, str] = {}
        merged = ""
        for i in np.argsort(-np.bincount(rows), kind="stable"):
            if (key := keys[i]) is not None and labels.setdefault(key, words[i]) != words[i]:
                merged = merged or f"{words[i]!r} read as {labels[key]!r}"
        codes = {key: code for code, key in enumerate(sorted(labels, key=_in_order))}
        return np.array([codes.get(key or "", -1) for key in keys])[rows], [labels[key] for key in codes], merged

    def texts(self, name: str) -> ndarray:
        cells = self.table.cells[name]
        cells = pc.if_else(self._marked(cells, GAPS), "", cells)
        return np.array([unicodedata.normalize("NFKC", cell) for cell in cells.to_pylist()], object)

    def _marked(self, cells: pa.Array, gaps: tuple[str, ...]) -> pa.Array:
        return pc.is_in(cells, pa.array([*gaps, *self.reading.gaps], cells.type))

    def _declared_gaps(self, values: ndarray) -> ndarray:
        """-999 is also -999.0."""
        declared = [float(gap) for gap in self.reading.gaps if re.fullmatch(r"[-+]?\d+(\.\d*)?", gap)]
        return np.where(np.isin(values, declared), np.nan, values)

    def _without_gaps(self, name: str) -> pa.Array:
        cells = self.table.cells[name]
        return pc.if_else(pc.or_(self._marked(cells, ()), pc.match_substring_regex(cells, NO_VALUE)), None, cells)

    @functools.cached_property
    def _decimal_mark(self) -> str:
        if self.reading.decimal != "auto":
            return self.reading.decimal
        columns = (spellings.without_unit(self._without_gaps(name))[0] for name in self.table.cells)
        return _the_only([[mark for mark in FIGURES if all_match(cells, FIGURES[mark])] for cells in columns])

    @functools.cached_property
    def _date_order(self) -> str:
        if self.reading.dates != "auto":
            return self.reading.dates
        columns = (self._without_gaps(name).drop_null() for name in self.table.cells)
        orders = [spellings.seconds_by_order(cells) for cells in columns if all_match(cells, r"\d[-/.]\d+[-/.]\d")]
        return _the_only([[order for order in parsed if np.isfinite(parsed[order]).all()] for parsed in orders])


def _in_order(key: str) -> tuple[float, str]:
    return float(key) if re.fullmatch(r"[-+]?\d+(\.\d+)?", key) else np.inf, key


def _the_only(possible: list[list[str]]) -> str:
    """The reading that some columns need, unless others need another."""
    needed = {choices[0] for choices in possible if len(choices) == 1}
    return needed.pop() if len(needed) == 1 else ""
