"""From a table to examples: the target, whether it holds classes, and the rows to learn from and to test on."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from runkit.errors import UserError, first_few
from runkit.seeds import derive_seed
from supervised.classical.fitting.config import Config
from supervised.classical.splits import split_rows
from supervised.tables.columns import Column, asked_kinds, column_as, columns_like, guessed, take
from supervised.tables.spellings import key_of
from supervised.tables.table import BUILT_IN, Table
from supervised.tables.values import Habits, Values

FEW_CLASSES, MOST_CLASSES = 20, 1_000
FEWEST_ROWS = 4


@dataclass(frozen=True)
class Examples:
    columns: list[Column]
    target: Column  # a category or a number
    rows: ndarray  # their places in the table

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: ndarray) -> Examples:
        return Examples(take(self.columns, rows), self.target[rows], self.rows[rows])

    @property
    def classify(self) -> bool:
        return self.target.kind == "category"

    @property
    def strata(self) -> ndarray | None:
        return self.target.values if self.classify else None

    def split(self, share: float, seed: int, purpose: str) -> tuple[Examples, Examples]:
        rest, drawn = split_rows(len(self), share, derive_seed(seed, purpose) % 2**32, self.strata)
        return self[np.sort(rest)], self[np.sort(drawn)]

    def digest(self) -> str:
        digest = hashlib.sha256()
        for column in [*self.columns, self.target]:
            digest.update("\0".join(column.values).encode() if column.kind == "text" else column.values.tobytes())
        return digest.hexdigest()


def target_of(table: Table, config: Config, can_classify: bool, can_regress: bool) -> Column:
    """`can_classify` and `can_regress` speak of the chosen models, and settle what whole numbers are."""
    if config.target is None and config.data not in BUILT_IN:
        names = ", ".join(first_few(list(table.cells), 30))
        raise UserError(f"Name the column to predict with --target. {table.source} has: {names}.")
    name, values = table.name_of(config.target or "target"), Values(table)
    tasks = {"classification": "category", "regression": "number"}
    kind = tasks.get(config.task) or asked_kinds(table, config).get(name)
    target = column_as(values, name, "number") if kind == "number" else None if kind else guessed(values, name)
    if target and target.kind == "category" and "leading zeros" in target.note and len(target.labels) > FEW_CLASSES:
        target = column_as(values, name, "number")
    if target and target.kind == "date":
        raise UserError(f"The target {name!r} holds dates. Give it as a number, such as days from some start.")
    if target and target.kind == "number" and (kind or not _are_classes(target, can_classify, can_regress)):
        return _varied(table, target)
    target = _varied(table, column_as(values, name, "category"))
    count, rows = len(target.labels), np.count_nonzero(~target.gaps)
    if count > MOST_CLASSES or (count > FEW_CLASSES and count > rows / 2):
        raise UserError(
            f"The target {name!r} has {count:,} different values in {rows:,} rows, such as {target.labels[0][:40]!r}. "
            f"Classes must repeat, and number at most {MOST_CLASSES:,}. If they are amounts, give --task regression."
        )
    letters = {label for label in table.cells[name].unique().to_pylist() if len(label) == 1}
    if not config.match_case and (twins := sorted(letter for letter in letters if letter != letter.upper() in letters)):
        raise UserError(
            f"The target {name!r} has both {twins[0]!r} and {twins[0].upper()!r}. "
            "If they are two classes, give --match-case; if they are one, spell it one way."
        )
    return target


def labelled(columns: list[Column], target: Column, table: Table) -> Examples:
    """The rows that have a target. The others are named in the table's notes."""
    if len(gaps := table.row_numbers[target.gaps]):
        rows = ", ".join(first_few([f"{row:,}" for row in gaps], 5))
        note = f"Left out {len(gaps):,} of {len(table):,} rows, whose {target.name} is missing: {rows}."
        table.notes.append(note + _gap_words(table, target))
    if len(gaps) == len(table):
        raise UserError(f"No row of {table.source} has a value in the column {target.name!r}.")
    used = [column for column in columns if not column.left_out]
    return Examples(used, target, np.arange(len(table)))[np.flatnonzero(~target.gaps)]


def examples_like(
    table: Table, columns: list[Column], target: str, classes: list[str] | None, habits: Habits
) -> Examples:
    """With a new table's `columns`, its target: classes keep their codes, and new ones follow them."""
    (own,) = columns_like(table, {target: "number" if classes is None else "category"}, {target: habits})
    if classes is not None:
        keys = {key_of(label, table.reading.match_case): label for label in classes}
        for label in own.labels:
            keys.setdefault(key_of(label, table.reading.match_case), label)
        codes = {key: code for code, key in enumerate(keys)}
        recoded = np.array([*(codes[key_of(label, table.reading.match_case)] for label in own.labels), -1])
        own = replace(own, values=recoded[own.values], labels=list(keys.values()))
    return labelled(columns, own, table)


def repeats(test: Examples, train: Examples) -> int:
    """How many test rows stand among the training rows too, which flatters a model that memorises."""
    marks = np.zeros(len(test) + len(train), np.uint64)
    for ours, theirs in zip([*test.columns, test.target], [*train.columns, train.target], strict=True):
        marks = (marks ^ (marks >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15) + np.append(
            _marks(ours), _marks(theirs)
        )
    return int(np.isin(marks[: len(test)], marks[len(test) :]).sum())


def _marks(column: Column) -> ndarray:
    if column.kind == "category":
        return np.array([*map(hash, column.labels), 0], np.int64)[column.values].view(np.uint64)
    return (np.array([*map(hash, column.values)], np.int64) if column.kind == "text" else column.values).view(np.uint64)


def _are_classes(target: Column, can_classify: bool, can_regress: bool) -> bool:
    present = target.values[~target.gaps]
    count, whole = len(np.unique(present)), not (present % 1).any()
    if not can_classify or not can_regress:
        return can_classify and (count == 2 or (whole and count <= len(present) / 2))
    like_codes = count <= 5 or np.ptp(present) < 2 * count  # and not like a scale of salaries
    return count == 2 or (whole and like_codes and count <= min(FEW_CLASSES, len(present) / 3))


def _gap_words(table: Table, target: Column) -> str:
    words = set(table.cells[table.name_of(target.name)].filter(target.gaps).unique().to_pylist()) - {""}
    return f" If {min(words)!r} is a class, name it in --not-gaps." if words and target.kind == "category" else ""


def _varied(table: Table, target: Column) -> Column:
    present = target.values[~target.gaps]
    if len(present) < FEWEST_ROWS:
        raise UserError(f"Only {len(present)} rows have a value in {target.name!r}, and it takes {FEWEST_ROWS}.")
    if (present == present[0]).all():
        problem = f"The target {target.name!r} is the same in every row, so there is nothing to learn."
        raise UserError(problem + _gap_words(table, target))
    return target
