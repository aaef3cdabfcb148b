"""The ways in which people and spreadsheets spell numbers, dates and categories. A null cell is a gap."""

import functools
import re
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy import ndarray

# Among numbers and dates these are gaps. Among categories some may well be real.
NO_VALUE = r"(?i)^(|\?|n\.?/?a\.?|nan|nat|null|none|<na>|[-–—.]+|#[a-z/0]+[!?]?)$"  # noqa: RUF001
CURRENCY = r"(?:R|US|A|C)?\p{Sc}|USD|EUR|GBP|CHF|JPY|INR|CAD|AUD|Rs\.?|kr\.?"
BEFORE = rf"^(?P<sign>[-+]?)(?P<unit>{CURRENCY}) ?(?P<rest>-?[\d.,].*)$"
AFTER = r"^(?P<sign>)(?P<rest>[-+]?[\d.,' ]*\d) ?(?P<unit>%|\p{Sc}|[\pL°][^\d\s]*[23]?(?: [^\d\s]+)?)$"
CLOCK = r"^-?(?P<hours>\d+):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?$"
FIGURES = {  # by the decimal mark
    "point": r"^[-+]?((\d{1,3}([ ']\d{3})+|[1-9]\d{0,2}(,\d{2,3})*,\d{3}|\d+)(\.\d*)?|\.\d+)([eE][-+]?\d+)?$",
    "comma": r"^[-+]?((\d{1,3}([ ']\d{3})+|[1-9]\d{0,2}(\.\d{3})+|\d+)(,\d+)?|,\d+)([eE][-+]?\d+)?$",
}

DATE = r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d{4}-\d\d|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?|"  # in figures, or with a month's name
DATE += r"(\d\d?[ -]|)[A-Za-z]{3,9}\.?[ -](\d\d?, |\d\d? )?\d\d(\d\d)?)($|(,? |T)\d\d?:)"
ANY_ORDER = ["%Y %m %d", "%d %b %y", "%d %b %Y", "%b %d %Y", "%b %y", "%b %Y", "%Y %m"]
ORDERS = {"day-first": ["%d %m %y", "%d %m %Y"], "month-first": ["%m %d %y", "%m %d %Y"]}
TIMES = ["", " %H:%M:%S", " %H:%M", " %I:%M:%S %p", " %I:%M %p"]
LAST_SHORT_YEAR, CENTURY = 2039, 36_525 * 86_400  # so 40 is 1940; in seconds


def without_unit(cells: pa.Array, known: str = "") -> tuple[pa.Array, str]:
    """The cells without any unit or currency that they share, and that unit."""
    cells = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "\N{MINUS SIGN}", "-")
    cells = pc.replace_substring_regex(cells, r"^(\p{Sc} ?)?\((\p{Sc}?[\d.,]+)\)$", r"-\1\2")  # as accountants write
    cells = pc.replace_substring_regex(cells, r"^(\p{Sc}) *-$", r"\1 0")
    cells = pc.replace_substring_regex(cells, r"^(\p{Sc}) +", r"\1")
    count = len(cells) - cells.null_count
    for pattern in (BEFORE, AFTER):
        parts = pc.extract_regex(cells, pattern)
        found = pc.struct_field(parts, "unit").drop_null()
        units = pc.replace_substring_regex(found, r"^(\pL{3,})s$", r"\1").unique().to_pylist()
        # A few values, some with a letter and some without, are more likely rooms or classes: 1, 1A, 2.
        grades = len(found) < count and "".join(units).isalpha() and len(cells.unique()) <= 10
        if units == [known] or (len(units) == 1 and len(found) > count / 2 and not grades):
            sign, rest = pc.struct_field(parts, "sign"), pc.struct_field(parts, "rest")
            return pc.coalesce(pc.binary_join_element_wise(sign, rest, pa.scalar("", cells.type)), cells), units[0]
    return cells, ""


def numbers_in(figures: pa.Array, mark: str) -> ndarray:
    """Of cells that fit `FIGURES[mark]`."""
    digits = pc.replace_substring_regex(figures, "[ ',]" if mark == "point" else "[ '.]", "")
    return floats(pc.replace_substring(digits, ",", "."))


def hours_in(cells: pa.Array) -> ndarray:
    """Of times of day, and of durations."""
    parts = pc.extract_regex(cells, CLOCK)
    hours, minutes, seconds = (floats(pc.utf8_lpad(pc.struct_field(parts, i), 1, "0")) for i in range(3))
    return (hours + minutes / 60 + seconds / 3600) * np.where(matches(cells, "^-"), -1, 1)


def seconds_by_order(cells: pa.Array) -> dict[str, ndarray]:
    """Dates as seconds since 1970, read in each order; NaN where that fails. A time zone is passed over."""
    encoded = cells.dictionary_encode(null_encoding="encode")  # days repeat
    cells, rows = encoded.dictionary, encoded.indices.to_numpy()
    cells = pc.replace_substring_regex(cells, r"^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)", r"\1-\2-\3 \4:\5:\6")
    cells = pc.replace_substring_regex(cells, r"^(Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*\.?,? ", "")
    cells = pc.if_else(matches(cells, DATE), cells, None)
    cells = pc.replace_substring_regex(cells, r"(:\d\d)(\.\d+)?( ?[AP]M)? ?(Z|[A-Z]{3,4})?([-+][\d:]+)?$", r"\1\3")
    cells = pc.replace_substring_regex(pc.replace_substring_regex(cells, r"(\d)T(\d)", r"\1 \2"), "[-/., ]+", " ")
    return {order: _first_fit(cells, days + ANY_ORDER)[rows] for order, days in ORDERS.items()}


def _first_fit(cells: pa.Array, days: list[str]) -> ndarray:
    seconds = np.full(len(cells), np.nan)
    waiting = np.flatnonzero(present(cells))
    for spelling in (day + time for day in days for time in TIMES):
        if len(waiting):
            moments = pc.strptime(cells.take(waiting), spelling, "s", error_is_null=True)
            years = floats(pc.year(moments))
            found = floats(moments.cast(pa.int64())) - CENTURY * ((years > LAST_SHORT_YEAR) & ("%y" in spelling))
            seconds[waiting] = np.where(years < 1000, np.nan, found)  # %Y would take the 13 of 13/01/02 for a year
            waiting = waiting[np.isnan(seconds[waiting])]
    return seconds


@functools.lru_cache(maxsize=2**17)
def key_of(spelling: str, match_case: bool) -> str:
    """The same for two spellings of one category."""
    key = " ".join(unicodedata.normalize("NFKC", spelling).split())
    if len(key) > 2 and key[-1] == "." and key[-2].isalpha():
        key = key[:-1]
    # A spreadsheet drops a code's leading zeros, and a data frame with a gap saves 1 as 1.0.
    if whole := re.fullmatch(r"0*(-?\d+)([.,]00?)?", key):
        key = whole[1]
    return key if match_case else key.casefold()


def loosely(name: str) -> str:
    """The same for two spellings of a column's name."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def floats(cells: pa.Array) -> ndarray:
    return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def present(cells: pa.Array) -> ndarray:
    return cells.is_valid().to_numpy(zero_copy_only=False)


def matches(cells: pa.Array, pattern: str) -> ndarray:
    return pc.match_substring_regex(cells, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def all_match(cells: pa.Array, pattern: str) -> bool:
    """Of those that are not gaps."""
    cells = cells.drop_null()
    return bool(matches(cells[:100], pattern).all() and matches(cells, pattern).all())
