"""Finding the mistakes in a user's game, each with a message that names it."""

import dataclasses
import inspect
import re
import traceback
from collections import Counter
from typing import Any

import numpy as np
from numba.core.errors import NumbaError, UnsupportedBytecodeError
from numpy import ndarray

from envs.compiled import streams
from envs.games.game import DRAW, FIRST, ONGOING, SECOND, Game
from envs.games.symmetry import Symmetries
from runkit.errors import UserError
from runkit.jit import uncompiled

REQUIRED = {"mover": "state", "is_legal": "state, move", "play": "state, move", "winner": "state"}
REQUIRED |= {"observe": "state, planes"}
FUNCTIONS = REQUIRED | {"is_sensible": "state, move", "random_move": "state, rng", "patterns": "state, move"}
MOST = 2**15 - 1  # moves to choose from, and moves in a game: a search tree counts both in an int16
TRIALS, ENOUGH_CALLS = 30, 100_000  # random games, of which a large game gets fewer


def with_checked_fields(game: Game) -> Game:
    """The same game, with `start` an array and its other sequences tuples."""

    def require(holds: Any, rule: str) -> None:
        if not holds:
            raise UserError(f"In the game {game.name}, {rule}.")

    require(isinstance(game.name, str) and re.fullmatch(r"\w[\w -]*", game.name), "name must be letters and digits")
    start = _items(game.start)
    require(
        len(start) and all(map(_is_whole, start)), "start must be a flat sequence of whole numbers that fit in 64 bits"
    )
    moves, shape, players = (_items(field) for field in (game.moves, game.shape, game.players))
    require(0 < len(moves) <= MOST, f"moves must name 1 to {MOST:,} moves")
    moves = tuple(str(move).strip() for move in moves)
    name, count = Counter(move.lower() for move in moves).most_common(1)[0]
    require(count == 1, f"{count} moves are named {name!r}, in one letter case or another")
    require(all(moves), "a move has an empty name")
    require(_is_in(game.longest, 1, MOST), f"longest must be a whole number from 1 to {MOST:,}")
    require(
        len(shape) == 3 and all(_is_in(side, 1, MOST) for side in shape) and shape[0] >= 2,
        "shape must be (planes, rows, columns), with at least the mover's plane and the other's",
    )
    require(len(players) == 2, "players must be two names")
    require(game.komi is None, "komi is for the built-in Go only. Count yours in winner")
    _, rows, columns = shape
    needed = {"cells": rows * columns, "columns": columns, "other": 0}
    require(game.layout in needed, 'layout must be "cells", "columns" or "other"')
    require(len(moves) >= needed[game.layout], f"layout needs a move for each of {needed[game.layout]} {game.layout}")
    require(game.symmetry in ("none", "mirror", "square"), 'symmetry must be "none", "mirror" or "square"')
    square = rows == columns and game.layout != "columns"
    require(square or game.symmetry != "square", 'symmetry "square" needs a square board, and moves that turn with it')
    for field, arguments in FUNCTIONS.items():
        if (function := getattr(game, field)) is not None or field in REQUIRED:
            takes = _takes(getattr(function, "py_func", function), len(arguments.split()))
            require(takes, f"{field} must be a function of ({arguments})")
    tidied: dict[str, Any] = {"moves": moves, "shape": tuple(map(int, shape)), "players": tuple(map(str, players))}
    return dataclasses.replace(game, start=np.array(start, np.int64), longest=int(game.longest), **tidied)


def check_rules(game: Game) -> None:
    """Play a few random games with its compiled functions."""
    rng, calls, hits = np.random.default_rng(0), 0, []
    for _ in range(TRIALS):
        trial = _Trial(game)
        if trial.winner != ONGOING:
            raise trial.fault("winner says that the game is over")
        while trial.winner == ONGOING:
            before = trial.planes, trial.cells
            trial.play(move := int(rng.choice(np.flatnonzero(trial.legal))))
            if game.layout != "other" and (changed := trial.cells != before[1]).any():
                hits += _changed_in_place(game, move, changed | (trial.planes != before[0])[2:].any(0))
        _check_symmetry(trial)
        calls += len(trial.moves) * len(game.moves)
        if calls > ENOUGH_CALLS:
            break
    if 2 * sum(hits) < len(hits):
        order = "row by row from the top left" if game.layout == "cells" else "from the left"
        raise UserError(
            f"In the game {game.name}, layout says that the first moves are the {game.layout}, {order}. "
            "But most moves change the planes somewhere else."
        )


class _Trial:
    """One game, in which all that the rules say of each position is checked."""

    def __init__(self, game: Game) -> None:
        self.game, self.state, self.rng = game, game.start.copy(), streams(0, 1)[0]
        self.moves: list[int] = []
        self.history: list[tuple[Any, ...]] = []
        self._look()

    @property
    def cells(self) -> ndarray:
        """What each player holds, whoever is to move."""
        return self.planes[self.mover] + 2 * self.planes[1 - self.mover]

    def play(self, move: int) -> None:
        if self._call("play", move) is not None:
            raise self.fault("play returned something. It must change the state in place")
        self.moves.append(move)
        self._look()

    def fault(self, problem: str) -> UserError:
        names = " ".join(self.game.moves[move] for move in self.moves[-20:])
        when = f"after the moves {'... ' * (len(self.moves) > 20)}{names}" if self.moves else "at the start"
        return UserError(f"In the game {self.game.name}, {when}: {problem}.")

    def _look(self) -> None:
        game = self.game
        self.mover, self.winner = self._call("mover"), self._call("winner")
        if not _is_in(self.mover, FIRST, SECOND):
            raise self.fault(f"mover gave {self.mover!r}, not FIRST (0) or SECOND (1)")
        if not _is_in(self.winner, ONGOING, DRAW):
            raise self.fault(f"winner gave {self.winner!r}, not FIRST (0), SECOND (1), DRAW (2) or ONGOING (-1)")
        self.planes = np.zeros(game.shape, np.uint8)
        if self._call("observe", self.planes) is not None or self.planes.max() > 1:
            raise self.fault("observe must mark the planes that it is given, with 0 and 1 only, and return nothing")
        self.legal = np.zeros(len(game.moves), bool)
        if self.winner == ONGOING:
            if len(self.moves) == game.longest:
                raise self.fault(f"the game goes on, though longest is {game.longest}")
            self._look_at_moves()
        self.history.append((self.planes, self.legal, self.mover, self.winner))

    def _look_at_moves(self) -> None:
        game = self.game
        self.legal[:] = [self._ask("is_legal", move) for move in range(len(game.moves))]
        legal = np.flatnonzero(self.legal).tolist()
        if not legal:
            raise self.fault("no move is legal, but winner says that the game goes on. End it, or add a pass")
        if game.is_sensible and not sum(self._ask("is_sensible", move) for move in legal):
            raise self.fault("is_sensible rules out every legal move")
        if game.random_move and (move := self._call("random_move", self.rng)) not in legal:
            raise self.fault(f"random_move gave {move!r}, which is not legal")
        for move in legal if game.patterns else ():
            found = self._call("patterns", move)
            if not isinstance(found, tuple) or not all(_is_in(each, 0, game.pattern_count - 1) for each in found):
                raise self.fault(f"patterns gave {found!r}, not a tuple of numbers below pattern_count")

    def _ask(self, field: str, move: int) -> bool:
        if not isinstance(answer := self._call(field, move), int):
            raise self.fault(f"{field} gave {answer!r} for the move {self.game.moves[move]}, not True or False")
        return bool(answer)

    def _call(self, field: str, *arguments: Any) -> Any:
        function, before = getattr(self.game, field), self.state.copy()
        try:
            answer = function(self.state, *arguments)
        except (NumbaError, UnsupportedBytecodeError) as error:
            reason = re.sub(r"\x1b\[\d+m|Failed in nopython mode.*|During: .*", "", str(error))
            reason = re.sub(r"\n\s*\n", "\n", reason).strip()
            raise UserError(f"In the game {self.game.name}, Numba cannot compile {field}:\n{reason}") from None
        except Exception as error:
            failure = error
        else:
            if field != "play" and self.state.tobytes() != before.tobytes():
                raise self.fault(f"{field} changed the state, which only play may do")
            return answer
        try:
            uncompiled(function)(before, *arguments)  # machine code cannot say on which line it failed
        except IndexError as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            raise self.fault(f"in {place.name} ({place.filename}, line {place.lineno}), {error}") from None
        raise failure


def _changed_in_place(game: Game, move: int, changed: ndarray) -> list[bool]:
    """Whether the move changed the cell or column that it stands for, if it stands for one."""
    places = np.ravel(changed if game.layout == "cells" else changed.any(0))
    return places[move : move + 1].tolist()


def _check_symmetry(trial: _Trial) -> None:
    """Replay the game turned. That says nothing of a symmetry that changes the start, as some do Othello's."""
    symmetries, start = Symmetries(trial.game), trial.history[0][0][None, :2]
    for which in np.arange(1, len(symmetries))[:, None]:
        if not np.array_equal(symmetries.turn(which, start)[0], start):
            continue
        turned, images = _Trial(trial.game), np.argsort(symmetries.moves[which[0]])
        for made, (planes, legal, *status) in enumerate(trial.history):
            if made:
                turned.play(int(images[trial.moves[made - 1]]))
            expected = (*(part[0] for part in symmetries.turn(which, planes[None], legal[None])), *status)
            for what, ours, theirs in zip(
                ("planes", "legal moves", "mover", "winner"), expected, turned.history[-1], strict=True
            ):
                if not np.array_equal(ours, theirs):
                    raise turned.fault(
                        f"symmetry is {trial.game.symmetry!r}, but turning or reflecting this game changes its {what}"
                    )


def _items(sequence: Any) -> tuple[Any, ...]:
    return tuple(sequence) if np.iterable(sequence) else ()


def _is_whole(number: Any) -> bool:
    """Floats count, since np.zeros makes those."""
    is_number = isinstance(number, int | float | np.integer | np.floating)
    return bool(is_number and -(2**63) <= number < 2**63 and number % 1 == 0)


def _is_in(number: Any, low: int, high: int) -> bool:
    return isinstance(number, int | np.integer) and not isinstance(number, bool) and low <= int(number) <= high


def _takes(function: Any, count: int) -> bool:
    try:
        return inspect.isfunction(function) and bool(inspect.signature(function).bind(*range(count)))
    except TypeError:
        return False
