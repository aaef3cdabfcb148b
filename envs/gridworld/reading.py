"""From a map as a user gave it (a name, a file, text or rows) to a `Grid`, or to a message on what is wrong."""

import contextlib
import dataclasses
import functools
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from envs.gridworld.grid import CLIFF, FLOOR, GOAL, GUSTS, ICE, PIT, START, WALL, Grid, Settings
from runkit.errors import UserError
from runkit.settings import build

MAPS = Path(__file__).parent / "maps"
MOST_CELLS, MOST_CHARACTERS, STRONGEST_WIND = 250_000, 2_000_000, 9

CELLS = FLOOR + WALL + START + GOAL + CLIFF + PIT + ICE + GUSTS
ALIASES = {"F": FLOOR, "X": WALL}  # with these, FrozenLake's maps read as they are
SPELLINGS = {
    letter: cell for key, cell in (ALIASES | {c: c for c in CELLS}).items() for letter in key.upper() + key.lower()
}
LEGEND = "The cells are . floor, # wall, S start, G goal, C cliff, H pit, ~ ice and ^ > v < wind; // starts a comment."

GAP = r"""\s,;"'"""  # what may stand between cells
MARK = re.compile(f"[^{GAP}]")
NAMES = "|".join(["wind", *(field.name.replace("_", "[ _-]") for field in dataclasses.fields(Settings))])
# A setting's name before a colon or a number, or any name before a colon and a number: none may pass for a title.
SETTING = re.compile(
    rf"""[{GAP}]*( (?:{NAMES})(?=[{GAP}]*(?:[:=]|[-+]?\.?\d)) | [a-z][a-z_ -]{{0,30}}(?=[:=][{GAP}]*[-+.\d]+[{GAP}]*$) )
    [{GAP}:=]*(.*)""",
    re.IGNORECASE | re.VERBOSE,
)
NEARLY_A_SETTING = re.compile(rf"[{GAP}]*(wind|slip|step|goal|cliff|pit|ice|reward).*(\d|true|false)", re.IGNORECASE)


class Line(NamedTuple):
    number: int
    text: str
    marks: str  # the text without its gaps

    def place(self, mark: int) -> str:
        columns = [found.start() + 1 for found in MARK.finditer(self.text)]
        return f"line {self.number}, column {columns[mark] if mark < len(columns) else columns[-1] + 1}"


def read_map(source: Any) -> Grid:
    title, text = "The map", source
    if names_a_file(source):
        title, text = f"The map {source}", _read_file(Path(source))
    elif not isinstance(source, str):
        try:
            text = "\n".join("".join(row) for row in source)
        except TypeError:
            raise UserError(
                "The map must be a file's name, a built-in name, text, or a list of rows of text."
            ) from None
    elif built_in := _built_in().get(source.lower()):
        text = _read_file(built_in)
    with _at(title):
        return _parse(text)


def names_a_file(source: Any) -> bool:
    if not isinstance(source, str):
        return isinstance(source, os.PathLike)
    one_row = set(MARK.findall(source)) <= SPELLINGS.keys()
    return not ("\n" in source or one_row or source.lower() in _built_in())


@functools.cache
def _built_in() -> dict[str, Path]:
    return {path.stem: path for path in sorted(MAPS.glob("*.txt"))}


def _read_file(path: Path) -> str:
    try:
        with path.expanduser().open(encoding="utf-8-sig") as file:
            return file.read(MOST_CHARACTERS + 1)
    except UnicodeError:
        raise UserError(f"The map {path} is not UTF-8 text. Save it as UTF-8.") from None
    except (OSError, ValueError, RuntimeError) as error:
        cause = getattr(error, "strerror", error)
        raise UserError(
            f"Cannot read the map {path}: {cause}. The built-in maps are {', '.join(_built_in())}."
        ) from None


@contextlib.contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"{place}{', ' if str(error).startswith('line') else ': '}{error}") from None


@functools.lru_cache(maxsize=2)  # every environment of a batch reads the same map
def _parse(text: str) -> Grid:
    if len(text) > MOST_CHARACTERS:
        raise UserError(f"it is too long. The limits are {MOST_CELLS:,} cells and {MOST_CHARACTERS:,} characters.")
    lines, stated = _sort_lines(text)
    if not lines:
        raise UserError(f"it has no rows of cells. {LEGEND}")
    lines = _without_prose(lines)
    if (count := sum(len(line.marks) for line in lines)) > MOST_CELLS:
        raise UserError(f"it has {count:,} cells, and the limit is {MOST_CELLS:,} (500 x 500).")
    rows = [_row(line, lines[0]) for line in lines]
    for cell, name in ((START, "start"), (GOAL, "goal")):
        if not any(cell in row for row in rows):
            raise UserError(f"it has no {name}. Mark one with {cell}.")
    wind, settings = [], {}
    for name, (number, value) in stated.items():
        with _at(f"line {number}"):
            if name == "wind":
                wind = _wind(value, len(rows[0]))
            else:
                settings[name] = getattr(build(Settings, {name: _number(value)}), name)
    grid = Grid(rows, wind, settings)
    for start in grid.starts:
        if start not in grid.distances:
            row, column = divmod(start, len(rows[0]))
            raise UserError(f"{lines[row].place(column)}: no goal can be reached from this start.")
    return grid


def _sort_lines(text: str) -> tuple[list[Line], dict[str, tuple[int, str]]]:
    """The lines that may be rows, and the line and value of each `name: value`."""
    lines: list[Line] = []
    stated: dict[str, tuple[int, str]] = {}
    for number, whole in enumerate(text.removeprefix("\ufeff").splitlines(), 1):
        content = re.split("//|```", whole, maxsplit=1)[0]
        if setting := SETTING.fullmatch(content):
            name = re.sub("[ -]+", "_", setting[1].strip().lower())
            if name in stated:
                raise UserError(f"line {number}: {name} is already set on line {stated[name][0]}.")
            stated[name] = number, setting[2]
        elif marks := "".join(MARK.findall(content)):
            lines.append(Line(number, content, marks))
    return lines, stated


def _without_prose(lines: list[Line]) -> list[Line]:
    """Words may stand above the rows, below them, or after a #. What could be a mistyped row stays, to be reported."""

    def has_words(line: Line) -> bool:
        strange = {mark for mark in set(line.marks) - SPELLINGS.keys() if mark.isalpha()}
        return len(strange) > 1 and re.search(r"[^\W\d]{3}", line.text) is not None

    def looks_like_a_row(line: Line) -> bool:
        return len(line.marks) == width and 2 * sum(mark in SPELLINGS for mark in line.marks) >= width

    def starts_with_a_row(line: Line) -> bool:
        return re.match(f"(?:[{GAP}]*[{re.escape(''.join(SPELLINGS))}]){{{width}}}(?![^\\W\\d])", line.text) is not None

    if not (rows := [line for line in lines if not has_words(line)]):
        return lines
    width, inside = len(rows[0].marks), range(rows[0].number, rows[-1].number)
    for line in filter(has_words, lines):
        if starts_with_a_row(line):
            raise UserError(f"{line.place(width)}: words follow a row of cells. Put // before a comment.")
        if NEARLY_A_SETTING.match(line.text) and (line.number > rows[0].number or re.search("[:=]", line.text)):
            names = ", ".join(["wind", *(field.name for field in dataclasses.fields(Settings))])
            raise UserError(f"line {line.number}: is this a setting? Write name: number, with one of {names}.")
    return [
        line
        for line in lines
        if not has_words(line) or looks_like_a_row(line) or (line.number in inside and line.marks[0] != WALL)
    ]


def _row(line: Line, first: Line) -> str:
    if strange := set(line.marks) - SPELLINGS.keys():
        mark = min(map(line.marks.index, strange))
        raise UserError(f"{line.place(mark)}: {line.marks[mark]!r} is not a cell. {LEGEND}")
    # A blank that was meant as floor would otherwise vanish, and shift the cells after it.
    marks = list(MARK.finditer(line.text))
    begin, end = marks[0].start(), marks[-1].end()
    touching = re.search(MARK.pattern * 2, line.text)
    if blank := re.compile(f"[{GAP}]" if touching else r"""(?<=[,;])[ "']*[,;]|(?<=\t)\t""").search(
        line.text, begin, end
    ):
        place = f"line {line.number}, column {blank.start() + 1}"
        raise UserError(
            f"{place}: a blank is not a cell. Write . for floor, and separate all of a row's cells or none."
        )
    if len(line.marks) != (width := len(first.marks)):
        sizes = f"this row has {len(line.marks)} cells, but line {first.number} has {width}"
        raise UserError(f"{line.place(min(len(line.marks), width))}: {sizes}. Write . for floor.")
    return line.marks.translate(str.maketrans(SPELLINGS))


def _number(value: str) -> float:
    try:
        return float(value.rstrip(""" \t,;"'"""))
    except ValueError:
        raise UserError(f"{value.strip()!r} is not a number. Write it like 0.25.") from None


def _wind(value: str, width: int) -> list[int]:
    words = re.findall(f"[^{GAP}]+", value)
    if len(words) != width or not all(re.fullmatch(f"[-+]?[0-{STRONGEST_WIND}]", word) for word in words):
        raise UserError(
            f"wind takes a whole number from -{STRONGEST_WIND} to {STRONGEST_WIND} for each of the {width} columns."
        )
    return [int(word) for word in words]
