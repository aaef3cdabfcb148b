"""The settings of every command that reads a table."""

from dataclasses import dataclass, fields
from typing import Any, Literal

from runkit.settings import Natural

Scaling = Literal["z-score", "min-max", "none"]
LASTING = ("decimal", "dates", "gaps", "not_gaps", "match_case")


@dataclass(frozen=True, kw_only=True)
class Reading:
    """What a file may leave ambiguous."""

    encoding: str = "utf-8"  # Of a text file. Excel's plain CSV is often cp1252, and its Unicode text utf-16.
    separator: str | None = None  # Between the cells of a text file. Default: a comma, semicolon, tab or bar.
    sheet: str | None = None  # Of a workbook. Default: the largest.
    header_row: Natural | None = None  # The row that holds the column names; 0 if none does. Default: it is found.
    decimal: Literal["auto", "point", "comma"] = "auto"  # Is 1,234 a thousand and more (point), or near 1 (comma)?
    dates: Literal["auto", "day-first", "month-first"] = "auto"  # Is 01/02/2024 in February or in January?
    gaps: tuple[str, ...] = ()  # More spellings of a missing value, such as unknown or -999.
    not_gaps: tuple[str, ...] = ()  # Spellings such as NA or null that are real categories.
    match_case: bool = False  # Keep categories apart that differ only in letter case.

    def departures(self) -> dict[str, Any]:
        """Those of these settings that are not at their defaults."""
        return {each.name: value for each in fields(Reading) if (value := getattr(self, each.name)) != each.default}

    def lasting(self) -> dict[str, Any]:
        """Those that speak of the data and not of one file, and so hold for the rows that a model is given later."""
        return {name: value for name, value in self.departures().items() if name in LASTING}


@dataclass(frozen=True, kw_only=True)
class TableConfig(Reading):
    """And what to make of each column, where its values mislead."""

    ignore: tuple[str, ...] = ()  # Columns to leave out.
    numeric: tuple[str, ...] = ()  # Columns to read as numbers.
    categorical: tuple[str, ...] = ()  # Columns to read as categories, such as postcodes.
    text: tuple[str, ...] = ()  # Columns to read as bags of words.
    scaling: Scaling = "z-score"  # Of numbers, for the models to which their scale matters.
