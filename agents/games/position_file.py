"""A text file with a position on each line, given as the moves that lead to it."""

import csv
import functools
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from envs.games.boards import Boards
from envs.games.game import ONGOING, Game
from runkit.errors import UserError

EMPTY = "-"  # the position before any move
HEADINGS = ("position", "positions", "moves", "sequence")
ANSWERS = ("score", "value", "result", "best", "move", "column")  # headings of a column that may look like a move
HEADER_WITHIN = 20  # lines
_WORD = re.compile(r"""[^\s,;|"'\[\]]+""")
_COMMENT = re.compile(r"#(?!\d|N/A|[A-Z/0]+[!?])")  # an id such as #1 is none, nor a spreadsheet's error
_SCORE = re.compile(r"[-+]?\d+(\.\d+)?")


class Line(NamedTuple):
    number: int
    moves: list[int]


class Header(NamedTuple):
    number: int = 0  # of its line
    delimiter: str = ""  # none if there is only one column
    column: int = 0
    columns: int = 1
    may_be_title: bool = False  # such as "Moves to check", whose later words head no columns


class PositionFile:
    """Each pass reads the file anew, so its length does not matter. Messages call it `name`."""

    def __init__(self, path: Path, game: Game, name: str | None = None) -> None:
        self.path, self.game, self.name = path, game, name or str(path)
        self._numbers = {move.lower(): number for number, move in enumerate(game.moves)}
        self._packs = all(len(move) == 1 for move in game.moves)  # so that moves need nothing between them
        self._header = self._find_header()

    def chunks(self, size: int) -> Iterator[tuple[list[Line], ndarray]]:
        """So many lines at a time, with their states. The first bad or finished position is an error."""
        lines: list[Line] = []
        try:
            for number, text in self._texts():
                if number > self._header.number:
                    lines.append(Line(number, self._moves(number, text)))
                if len(lines) == size:
                    yield lines, self._states(lines)
                    lines = []
        except UserError:
            self._states(lines)  # an earlier line may be bad too
            raise
        if lines:
            yield lines, self._states(lines)

    def spell(self, line: Line) -> str:
        """As one word."""
        return ("" if self._packs else ",").join([self.game.moves[move] for move in line.moves]) or EMPTY

    def _texts(self) -> Iterator[tuple[int, str]]:
        with self.path.open(encoding="utf-8-sig", errors="replace") as file:
            for number, line in enumerate(file, 1):
                if _WORD.search(text := _COMMENT.split(line, 1)[0].lower()):
                    yield number, text

    def _find_header(self) -> Header:
        """A line before the first position that names a column as one of HEADINGS. Any above it are titles."""
        for number, text in islice(self._texts(), HEADER_WITHIN):
            if "\0" in text:
                raise UserError(f"{self.name} is not text in UTF-8. Save it as that, or as CSV.")
            first = _WORD.findall(text)[0]
            if first == EMPTY or all(move in self._numbers for move in (first if self._packs else [first])):
                break
            delimiter = next((mark for mark in "\t;|," if mark in text), " ")
            cells = _cells(text, delimiter)
            named = [i for i, cell in enumerate(cells) if cell.strip() in HEADINGS]
            if len(named) > 1:
                both = " and ".join(cells[i].strip() for i in named)
                raise self._error(number, f"{both} could each be the column of positions. Rename all but one")
            for column in named:
                may_be_title = not any(cell.strip() in ANSWERS for cell in cells[column + 1 : column + 2])
                header = Header(number, delimiter if len(cells) > 1 else "", column, len(cells), may_be_title)
                if delimiter != " " or column == 0 or cells[0] in ("id", "index"):  # not "Some hard positions"
                    return header
        return Header()

    def _moves(self, number: int, text: str) -> list[int]:
        _, delimiter, column, columns, may_be_title = self._header
        if delimiter:
            cells = _cells(text, delimiter)
            if len(cells) <= column or any(map(str.strip, cells[columns:])):
                raise self._error(number, f"the header has {columns} columns, but this line has {len(cells)}")
            if may_be_title and sum(cell.strip() in self._numbers for cell in cells[column : column + 2]) == 2:
                hint = f"If line {self._header.number} is a title, start it with #. If not, call the next column score"
                raise self._error(number, f"the moves seem to go on in the next column. {hint}")
            if not (words := _WORD.findall(cells[column])):
                raise self._error(number, f"there is no position. Write {EMPTY} for the empty board")
        else:
            words = _WORD.findall(text)
            if len(words) > 1 and _SCORE.fullmatch(words[-1]) and self._ends_in_score(number, words):
                words.pop()
        if words == [EMPTY]:
            return []
        if self._packs and len(words) > 1 and len(words[0]) > 1:
            hint = f"{text.strip()[:60]!r} is not a position. Start a title with #, or name the columns in a header"
            raise self._error(number, hint)
        try:
            return [self._numbers[name] for name in (words[0] if self._packs and len(words) == 1 else words)]
        except KeyError as error:
            problem = f"{self.game.name} has no move {error.args[0][:20]!r}, in {text.strip()[:60]!r}"
            raise self._error(number, problem) from None

    def _ends_in_score(self, number: int, words: list[str]) -> bool:
        """Of a line that ends in a number. "445 2" does and "4 4 5" does not; "4 4" is read as the other lines are."""
        if words[0] == EMPTY or not any(map(_SCORE.fullmatch, self._numbers)):
            return True
        if not self._packs or len(words) > 2:
            return False
        like_moves = all(move in self._numbers for move in words[1])
        if not like_moves or len(words[1]) <= 2:  # no score has three digits
            if len(words[0]) > 1:
                return True
            if len(self._styles) == 1:
                return "scored" in self._styles
        if like_moves or len(words[1].lstrip("+-")) > 2:
            first, second = words
            hint = (
                f"Write {first}{second} for moves, or {first} alone, or add a header that names the position's column"
            )
            raise self._error(number, f"{second} may be more moves or a score. {hint}")
        return True

    @functools.cached_property
    def _styles(self) -> set[str]:
        rows = (_WORD.findall(text) for number, text in self._texts() if number > self._header.number)
        telling = (words for words in rows if len(words) > 2 or (len(words) == 2 and len(words[0]) > 1))
        return {"spaced" if len(words) > 2 else "scored" for words in telling}

    def _states(self, lines: list[Line]) -> ndarray:
        """All lines are played together, a move at a time. A bad one stops where it goes wrong."""
        boards, lengths = Boards(self.game), np.array([len(line.moves) for line in lines], np.int64)
        moves, starts = np.array([move for line in lines for move in line.moves], np.int64), lengths.cumsum() - lengths
        states, made, rows = boards.starts(len(lines)), np.zeros_like(lengths), np.flatnonzero(lengths)
        while len(rows):
            going, next_moves = states[rows], moves[starts[rows] + made[rows]]
            if not (legal := boards.legal(going)[np.arange(len(rows)), next_moves]).all():
                rows, going, next_moves = rows[legal], going[legal], next_moves[legal]
            boards.play(going, next_moves)
            states[rows], made[rows] = going, made[rows] + 1
            rows = rows[made[rows] < lengths[rows]]
        over = boards.winners(states) != ONGOING
        for row in np.flatnonzero(over | (made < lengths))[:1]:
            number, played = lines[row]
            if over[row]:
                raise self._error(number, f"the game is over after move {made[row]}, so there is no move to choose")
            raise self._error(number, f"move {made[row] + 1} ({self.game.moves[played[made[row]]]}) is not legal")
        return states

    def _error(self, number: int, problem: str) -> UserError:
        return UserError(f"{self.name}, line {number}: {problem}.")


def _cells(text: str, delimiter: str) -> list[str]:
    text = text.strip() if delimiter == " " else text.rstrip("\n")
    return next(csv.reader([text[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True))
