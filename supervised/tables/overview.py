"""A table at a glance, before anything is learned from it: each column's type, its gaps and its values."""

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table as Layout
from rich.text import Text

from runkit.errors import first_few
from supervised.tables.columns import Column
from supervised.tables.table import Table

SHOWN_COLUMNS = 40


def show(header: list[str], rows: list[list[str]], right: tuple[int, ...] = ()) -> None:
    """Aligned columns, those in `right` to the right. Nothing in them is taken for markup or a terminal's codes."""
    layout = Layout(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for i, title in enumerate(header):
        layout.add_column(Text(printable(title)), justify="right" if i in right else "left")
    for row in rows:
        layout.add_row(*(Text(printable(cell)) for cell in row))
    console = Console()
    console.width = console.width if console.is_terminal else 200
    console.print(layout)


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def brief(text: str, room: int = 24) -> str:
    text = printable(text[: room + 1])
    return text if len(text) <= room else text[: room - 1] + "…"


def show_table(table: Table, columns: list[Column]) -> None:
    print(f"{table.source}: {len(table):,} rows, {len(table.cells):,} columns")
    show_notes(table)
    # In a wide table, only the plain columns may go unlisted.
    shown = [
        column
        for i, column in enumerate(columns)
        if i < SHOWN_COLUMNS or column.note or column.left_out or column.kind != "number"
    ]
    print()
    show(["column", "type", "gaps", "values"], [_row(column) for column in shown], right=(2,))
    if unlisted := len(columns) - len(shown):
        gaps = sum(column.gaps.sum() for column in columns) - sum(column.gaps.sum() for column in shown)
        print(f"and {unlisted:,} more columns of numbers, with {gaps:,} gaps")
    print()


def show_notes(table: Table) -> None:
    for note in table.notes:
        print(printable(note))


def remarks(table: Table, unseen: dict[str, list[str]]) -> list[str]:
    """What was left out of a new table, and its categories that a model has not met."""
    lists = {name: ", ".join(first_few([repr(brief(label)) for label in labels], 5)) for name, labels in unseen.items()}
    lines = [f"New in {name}, and so counted as unknown: {listed}." for name, listed in lists.items()]
    return [printable(line) for line in [*table.notes, *lines]]


def described(column: Column, most: int = 3) -> str:
    present = column.values[~column.gaps]
    if column.kind == "number":
        return f"{figure(present.min())} to {figure(present.max())}, mean {figure(present.mean())}"
    if column.kind == "date":
        return " to ".join(str(np.datetime64(int(seconds), "s"))[:10] for seconds in (present.min(), present.max()))
    if column.kind == "text":
        return f"{np.mean([len(text) for text in present]):,.0f} characters on average"
    counts = np.bincount(present, minlength=len(column.labels))
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    shares = [f"{brief(column.labels[code])} {100 * counts[code] / len(present):.3g}%" for code in order[:most]]
    return ", ".join(first_few(shares + [""] * (len(order) - most), most))


def figure(value: float) -> str:
    """Four figures, and no exponent for everyday sizes."""
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"


def _row(column: Column) -> list[str]:
    gaps = f"{count:,}" if (count := column.gaps.sum()) else ""
    if column.left_out:
        return [brief(column.name, 40), "left out", gaps, column.left_out]
    return [brief(column.name, 40), column.kind, gaps, described(column) + f" ({column.note})" * bool(column.note)]
