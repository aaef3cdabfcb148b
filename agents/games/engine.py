"""A player that is another Go program, driven over the Go Text Protocol (GTP)."""

import os
import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

from agents.games.connection import Broken, Connection, Refused
from envs.games.game import Game
from envs.games.outcome import is_go
from envs.games.position import NOBODY, IllegalMove, Position
from envs.games.sgf import COLOURS
from runkit.errors import UserError

TIMEOUT = 60.0  # seconds for an answer
START_SECONDS = 20.0  # at least, for an engine to load
GNUGO_FLAGS = "--mode gtp --chinese-rules --capture-all-dead --positional-superko"
CLEAN_UP = "kgs-genmove_cleanup"  # a move, which is no pass while dead stones remain


class Resigned(Exception):
    """The player gave the game up."""


class Forfeit(Exception):
    """The player loses the game by a fault, which the message names."""


def engine_command(spec: str, seed: int = 0) -> str | None:
    """The command line that `gnugo`, `gnugo:LEVEL` or `gtp:COMMAND` stands for. None if `spec` names no engine."""
    kind, colon, rest = spec.partition(":")
    if kind.lower() == "gtp" and colon:
        return rest
    if kind.lower() != "gnugo":
        return None
    if colon and rest not in map(str, range(11)):
        raise UserError(f"GNU Go's levels are 0 to 10, not {rest!r}.")
    program = shutil.which("gnugo") or shutil.which("/usr/games/gnugo")
    if program is None:
        raise UserError("GNU Go is not installed. Get it with `apt install gnugo` or `brew install gnu-go`.")
    return f"{shlex.quote(program)} {GNUGO_FLAGS} --level {rest or 10} --seed {_small(seed)}"


class Engine:
    """One thread may use it at a time. After a forfeit, the next `choose` starts the program afresh."""

    def __init__(self, command: str, game: Game, timeout: float = TIMEOUT) -> None:
        if not is_go(game):
            raise UserError(f"A GTP engine plays Go, not {game.name}.")
        try:
            self._words = [os.path.expanduser(word) for word in shlex.split(command)]  # noqa: PTH111 (keeps "./")
        except ValueError as error:
            raise UserError(f"Cannot read the command {command!r}: {error}.") from None
        if not self._words:
            raise UserError("Give the engine's command, as in 'gtp:gnugo --mode gtp'.")
        self.game, self.timeout, self.name = game, timeout, self._words[0]
        self._connection: Connection | None = None
        self._position: Position | None = None  # on the engine's board
        self._seed: int | None = None
        self._commands: set[str] = set()
        try:
            self.new_game()
        except Forfeit as error:
            raise UserError(f"{command!r} does not work as a GTP engine for {game.name}. {error}") from None

    def new_game(self, seed: int | None = None) -> None:
        """Clear the board, and seed the engine if it can be. `choose` notices a new game without this."""
        self._position, self._seed = None, seed
        with self._forfeiting():
            self._clear()

    def choose(self, position: Position) -> int:
        if position.over:
            raise UserError("The game is over, so there is no move to choose.")
        with self._forfeiting():
            return self._choose(position)

    def close(self, patience: float = 1.0) -> None:
        connection, self._connection, self._position = self._connection, None, None
        if connection:
            connection.close(patience)

    @contextmanager
    def _forfeiting(self) -> Iterator[None]:
        try:
            yield
        except Resigned:
            self._position = None
            raise
        except BaseException as error:
            self.close(patience=0)  # or its late answer would be taken for the next command's
            if isinstance(error, Broken):
                raise Forfeit(f"{self.name} {error}.") from None
            raise

    def _choose(self, position: Position) -> int:
        self._follow(position)
        colour = COLOURS[position.mover]
        answer = self._ask(f"genmove {colour}")
        if answer.lower() == "pass" and {CLEAN_UP, "undo"} <= self._commands:  # our rules count all stones as alive
            with suppress(Refused):
                self._ask("undo")
                answer = self._ask(f"{CLEAN_UP} {colour}")
        if answer.lower() == "resign":
            raise Resigned(f"{self.name} resigned.")
        try:
            self._position = position.play(answer)
        except IllegalMove:
            raise Broken(f"played the illegal move {answer[:100]!r}") from None
        return self._position.moves[-1]

    def _follow(self, position: Position) -> None:
        known = self._position
        if known is None or position.moves[: len(known.moves)] != known.moves:
            known = self._clear()
        plays = []
        with suppress(IllegalMove):
            for move in position.moves[len(known.moves) :]:
                plays.append((known.mover, move))
                known = known.play(move)
        if not np.array_equal(known.state, position.state):  # set up, or with moves out of turn
            self._clear()
            plays = [(player, cell) for cell, player in enumerate(position.cells.flat) if player != NOBODY]
        for player, move in plays:
            self._ask(f"play {COLOURS[player]} {self.game.moves[move]}")

    def _clear(self) -> Position:
        if self._connection is None:
            self._start()
        for command in (f"boardsize {self.game.shape[1]}", "clear_board", f"komi {self.game.komi:g}"):
            self._ask(command)
        if self._seed is not None and "set_random_seed" in self._commands:
            self._ask(f"set_random_seed {_small(self._seed)}")
        self._position = Position.start(self.game)
        return self._position

    def _start(self) -> None:
        try:
            self._connection = Connection(self._words)
        except OSError as error:
            raise Broken(f"cannot be started: {error.strerror}") from None
        with suppress(Refused):
            self._connection.ask("protocol_version", max(self.timeout, START_SECONDS))
        with suppress(Refused):
            self._commands = set(self._ask("list_commands").split())
        with suppress(Refused):
            self.name = " ".join(filter(str.isprintable, self._ask("name").split()))[:50] or self.name

    def _ask(self, command: str) -> str:
        assert self._connection is not None
        return self._connection.ask(command, self.timeout)


def _small(seed: int) -> int:
    """GNU Go takes 31 bits, and reads 0 as the time of day."""
    return seed % (2**31 - 1) + 1
