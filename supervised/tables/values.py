"""What cells say: gaps, numbers, dates and categories, in the spellings that people and spreadsheets use."""

import functools
import re
import unicodedata
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy import ndarray

from runkit.errors import UserError
from supervised.tables.table import Table

GAPS = ("", "?", "NA", "N/A", "n/a", "N/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "NaT")
# Among numbers and dates these are gaps too. Among categories they may well be real.
NO_VALUE = r"(?i)^(|\?|n\.?/?a\.?|nan|nat|null|none|<na>|[-–—.]+|#[a-z/0]+[!?]?)$"  # noqa: RUF001
LARGEST = 1e100  # so that squares and their sums stay finite

CURRENCY = r"[$€£¥₹₩]"
UNIT = r"(?P<unit>%|[$€£¥₹₩]|[^\d\s.,+-][^\d\s]*)"
FIGURES = {
    "point": r"^[-+]?((\d{1,3}([ ']\d{3})+|[1-9]\d{0,2}(,\d{2,3})*,\d{3}|\d+)(\.\d*)?|\.\d+)([eE][-+]?\d+)?$",
    "comma": r"^[-+]?((\d{1,3}([ ']\d{3})+|[1-9]\d{0,2}(\.\d{3})+|\d+)(,\d+)?|,\d+)([eE][-+]?\d+)?$",
}

DAYS = {
    "": ["%Y %m %d", "%d %b %y", "%d %b %Y", "%b %d %Y", "%b %Y"],
    "day-first": ["%d %m %y", "%d %m %Y"],
    "month-first": ["%m %d %y", "%m %d %Y"],
}
TIMES = ["", " %H:%M:%S", " %H:%M", " %I:%M:%S %p", " %I:%M %p"]
DATE = r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?|"  # in figures, or with a month's name
DATE += r"(\d\d?[ -]|)[A-Za-z]{3,9}\.?[ -](\d\d?, |\d\d? )?\d\d(\d\d)?)($|[ T]\d\d?:)"


class Parsed(NamedTuple):
    values: ndarray  # NaN for a gap, and for a misfit
    misfits: ndarray  # the rows that hold something else
    note: str = ""


class Values:
    """Reads one table's columns, and settles what a column leaves ambiguous by looking at the others."""

    def __init__(self, table: Table) -> None:
        self.table, self.reading = table, table.reading

    def where(self, name: str, row: int) -> str:
        cell = self.table.cells[name][row].as_py()
        return f"Row {self.table.row_numbers[row]:,} of {self.table.source} has {cell[:60]!r} in the column {name!r}"

    def numbers(self, name: str) -> Parsed:
        cells = self.table.cells[name]
        try:
            plain = _floats(pc.if_else(self._marked(cells, GAPS), None, cells))
            # Where commas are the decimal mark, 1.234 may be a thousand and more.
            if (
                self.table.typed
                or not _all(cells, r"^([-+]?([1-9]\d{0,2}\.\d{3}|\d+)|\D*)$")
                or not _any(cells, r"\d\.")
            ):
                return Parsed(self._declared_gaps(plain), np.empty(0, int))
        except pa.ArrowInvalid:
            plain = None
        figures, unit = self._figures(name)
        fits = {mark: _mask(figures, pattern) for mark, pattern in FIGURES.items()}
        mark = max(fits, key=lambda mark: fits[mark].sum())
        differ = fits["point"] & fits["comma"] & _mask(figures, "[.,]")
        if differ.any() and fits["point"].sum() == fits["comma"].sum():
            mark = self._decimal_mark or "point"
            if not self._decimal_mark and _any(figures, ",") and fits[mark].sum() == len(cells) - figures.null_count:
                raise UserError(
                    f"{self.where(name, int(differ.argmax()))}, where the comma may mark thousands or decimals. "
                    "Give --decimal point for the first, or --decimal comma for the second."
                )
        digits = pc.replace_substring_regex(
            pc.if_else(fits[mark], figures, None), "[ ',]" if mark == "point" else "[ '.]", ""
        )
        values = _floats(pc.replace_substring(digits, ",", ".")) / (100 if unit == "%" else 1)
        notes = ["decimal comma"] * (mark == "comma") + ["% read as a share" if unit == "%" else f"in {unit}"] * bool(
            unit
        )
        return Parsed(self._declared_gaps(values), np.flatnonzero(_present(figures) & ~fits[mark]), ", ".join(notes))

    def dates(self, name: str) -> Parsed:
        """In seconds since 1970, by the clock on the wall: a time zone is passed over."""
        cells = self._without_gaps(name)
        shaped = pc.if_else(_mask(cells, DATE), cells, None)
        parsed = _dates_by_order(shaped)
        counts = {order: np.isfinite(values).sum() for order, values in parsed.items()}
        order = max(counts, key=counts.__getitem__)
        differ = np.abs(parsed["day-first"] - parsed["month-first"]) > 0
        if differ.any() and counts["day-first"] == counts["month-first"]:
            order = self._date_order or ("day-first" if _any(shaped, r"^\d\d?\.") else "")
            if not order:
                raise UserError(
                    f"{self.where(name, int(differ.argmax()))}, and no date shows whether the day or the month comes "
                    "first. Give --dates day-first or --dates month-first."
                )
        misfits = np.flatnonzero(_present(cells) & np.isnan(parsed[order]))
        return Parsed(parsed[order], misfits, order * bool(_any(shaped, r"^\d\d?[-/.]\d")))

    def categories(self, name: str) -> tuple[ndarray, list[str], str]:
        """A code for each row (-1 for a gap), each code's commonest spelling, and a note of what was merged."""
        encoded = self.table.cells[name].dictionary_encode()
        spellings, rows = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
        gaps = {*GAPS, *self.reading.gaps}
        if len(others := set(spellings) - gaps) > 1 and all(re.fullmatch("[A-Z]{2}", other) for other in others):
            gaps -= {"NA"} - set(self.reading.gaps)  # North America, or Namibia
        keys = [None if spelling in gaps else key_of(spelling, self.reading.match_case) for spelling in spellings]
        labels: dict[str, str] = {}
        merged = ""
        for i in np.argsort(-np.bincount(rows), kind="stable"):
            if (key := keys[i]) is not None and labels.setdefault(key, spellings[i]) != spellings[i]:
                merged = merged or f"{spellings[i]!r} read as {labels[key]!r}"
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

    def _figures(self, name: str) -> tuple[pa.Array, str]:
        """The cells without any unit or currency that they all share, and that unit."""
        cells = pc.replace_substring(pc.utf8_normalize(self._without_gaps(name), "NFKC"), "\N{MINUS SIGN}", "-")
        cells = pc.replace_substring_regex(cells, rf"^\(({CURRENCY}?[\d.,]+)\)$", r"-\1")  # as accountants write it
        for pattern in (
            rf"^(?P<sign>[-+]?)(?P<unit>{CURRENCY}) ?(?P<rest>-?[\d.,].*)$",
            rf"^(?P<sign>)(?P<rest>[-+]?[\d.,' ]*\d) ?{UNIT}$",
        ):
            parts = pc.extract_regex(cells, pattern)
            units = pc.struct_field(parts, "unit").drop_null()
            if len(units.unique()) == 1 and len(units) > 0.5 * (len(cells) - cells.null_count):
                bare = pc.binary_join_element_wise(
                    pc.struct_field(parts, "sign"), pc.struct_field(parts, "rest"), pa.scalar("", cells.type)
                )
                return pc.coalesce(bare, cells), units[0].as_py()
        return cells, ""

    @functools.cached_property
    def _decimal_mark(self) -> str:
        if self.reading.decimal != "auto":
            return self.reading.decimal
        columns = [self._figures(name)[0].drop_null() for name in self.table.cells]
        fitting = [[mark for mark in FIGURES if _all(cells, FIGURES[mark])] for cells in columns]
        return _the_only(fitting)

    @functools.cached_property
    def _date_order(self) -> str:
        if self.reading.dates != "auto":
            return self.reading.dates
        columns = [cells for name in self.table.cells if _all(cells := self._without_gaps(name).drop_null(), DATE)]
        orders = [_dates_by_order(cells) for cells in columns]
        return _the_only([[order for order in parsed if np.isfinite(parsed[order]).all()] for parsed in orders])


@functools.lru_cache(maxsize=2**17)
def key_of(spelling: str, match_case: bool) -> str:
    """The same for two spellings of one category."""
    key = " ".join(unicodedata.normalize("NFKC", spelling).split())
    if len(key) > 2 and key[-1] == "." and key[-2].isalpha():
        key = key[:-1]
    if re.fullmatch(r"-?\d+[.,]0+", key) and not re.search(r"[.,]000$", key):
        key = re.split("[.,]", key)[0]  # a column of whole numbers with a gap is often saved as 1.0, 2.0
    return key if match_case else key.casefold()


def _in_order(key: str) -> tuple[float, str]:
    return float(key) if re.fullmatch(r"[-+]?\d+(\.\d+)?", key) else np.inf, key


def _dates_by_order(cells: pa.Array) -> dict[str, ndarray]:
    cells = pc.replace_substring_regex(cells, r"(:\d\d)(\.\d+)? ?(Z|UTC|[-+]\d\d(:?\d\d)?)?$", r"\1")
    cells = pc.replace_substring_regex(pc.replace_substring_regex(cells, r"(\d)T(\d)", r"\1 \2"), "[-/., ]+", " ")
    return {order: _first_fit(cells, DAYS[order] + DAYS[""]) for order in ("day-first", "month-first")}


def _first_fit(cells: pa.Array, days: list[str]) -> ndarray:
    seconds = np.full(len(cells), np.nan)
    waiting = np.flatnonzero(_present(cells))
    for spelling in (day + time for day in days for time in TIMES):
        if len(waiting):
            moments = pc.strptime(cells.take(waiting), spelling, "s", error_is_null=True)
            seconds[waiting] = _floats(moments.cast(pa.int64()))
            # %Y would take the 13 of 13/01/02 for a year.
            seconds[waiting[_floats(pc.year(moments)) < 1000]] = np.nan
            waiting = waiting[np.isnan(seconds[waiting])]
    return seconds


def _the_only(possible: list[list[str]]) -> str:
    """The reading that some columns need, unless others need another."""
    needed = {choices[0] for choices in possible if len(choices) == 1}
    return needed.pop() if len(needed) == 1 else ""


def _floats(cells: pa.Array) -> ndarray:
    return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _present(cells: pa.Array) -> ndarray:
    return cells.is_valid().to_numpy(zero_copy_only=False)


def _mask(cells: pa.Array, pattern: str) -> ndarray:
    return pc.match_substring_regex(cells, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def _any(cells: pa.Array, pattern: str) -> bool:
    return bool(_mask(cells, pattern).any())


def _all(cells: pa.Array, pattern: str) -> bool:
    return bool(_mask(cells[:100], pattern).all() and _mask(cells, pattern).all())
