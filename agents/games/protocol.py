"""Our side of the Go Text Protocol, version 2: a line in, an answer out."""

import inspect
import math
import re
import time
from collections.abc import Callable
from dataclasses import replace
from importlib import metadata

import numpy as np

from agents.games.clock import Clock
from agents.games.players import HOPELESS
from agents.games.roster import Choice
from envs.games import go
from envs.games.game import FIRST, SECOND, Game
from envs.games.handicap import handicap_moves, most_handicap
from envs.games.outcome import is_go
from envs.games.position import NOBODY, IllegalMove, Position, move_number
from runkit.errors import UserError

COMMANDS = (
    *("protocol_version", "name", "version", "known_command", "list_commands", "quit", "boardsize", "clear_board"),
    *("komi", "fixed_handicap", "place_free_handicap", "set_free_handicap", "play", "genmove", "reg_genmove", "undo"),
    *("time_settings", "time_left", "final_score", "final_status_list", "showboard"),
)
SYNTAX = "syntax error"


class Server:
    """A method for each command. It takes the words that follow, and fails with a `UserError`."""

    def __init__(
        self, choice: Choice, simulations: int | None, seconds: float | None, seed: int = 0, resigns: bool = False
    ) -> None:
        if not is_go(choice.game):
            raise UserError(f"GTP is for Go, not {choice.game.name}. Give --game go5, go7 or go9.")
        self.choice, self.simulations, self.seconds, self.seed = choice, simulations, seconds, seed
        self.resigns, self.done = resigns, False
        self._komi, self._clock = choice.game.komi or 0.0, Clock()
        self._searcher = choice.searcher(simulations, seconds, seed)
        self.clear_board()

    @property
    def game(self) -> Game:
        return self.choice.game

    def answer(self, line: str) -> str:
        """The whole response, or nothing for a line with no command."""
        words = re.sub(r"[\x00-\x08\x0a-\x1f\x7f]", "", line).partition("#")[0].split()
        if not words:
            return ""
        number = words.pop(0) if words[0].isdecimal() else ""
        if not words or words[0] not in COMMANDS:
            return f"?{number} unknown command\n\n"
        command: Callable[..., str | None] = getattr(self, words[0])
        try:
            inspect.signature(command).bind(*words[1:])
        except TypeError:
            return f"?{number} {SYNTAX}\n\n"
        try:
            return f"={number} {command(*words[1:]) or ''}\n\n"
        except UserError as error:
            return f"?{number} {error}\n\n"

    def protocol_version(self) -> str:
        return "2"

    def name(self) -> str:
        return "Palaestra"

    def version(self) -> str:
        return next((package.version for package in metadata.distributions(name="palaestra")), "")

    def known_command(self, name: str) -> str:
        return str(name in COMMANDS).lower()

    def list_commands(self) -> str:
        return "\n".join(COMMANDS)

    def quit(self) -> None:
        self.done = True

    def boardsize(self, word: str) -> None:
        size = _natural(word)
        if not 2 <= size <= len(go.COLUMN_NAMES) or (self.choice.model and size != self.game.shape[1]):
            raise UserError("unacceptable size")
        self._use_rules(size)
        self.clear_board()

    def clear_board(self) -> None:
        self.position = Position.start(self.game)
        self._turns: list[tuple[int, int]] = []  # players and moves
        self._handicap = 0  # how many of them cannot be undone
        self._clocks = [replace(self._clock), replace(self._clock)]

    def komi(self, word: str) -> None:
        self._komi = _number(word)
        self._use_rules(self.game.shape[1])
        self._replay(self._turns)

    def fixed_handicap(self, word: str) -> str:
        count = _natural(word)
        try:
            names = [self.game.moves[move] for move in handicap_moves(self.game.shape[1], count)]
        except UserError:
            raise UserError("invalid number of stones") from None
        self.set_free_handicap(*names)
        return " ".join(names)

    def place_free_handicap(self, word: str) -> str:
        """As many fixed stones as the board has room for. GTP allows fewer than were asked for."""
        size, count = self.game.shape[1], _natural(word)
        return self.fixed_handicap(str(min(count, most_handicap(size)) if count < size**2 else 0))

    def set_free_handicap(self, *words: str) -> None:
        moves, points = [self._move(word, "bad vertex list") for word in words], len(self.game.moves) - 1
        if (self.position.cells != NOBODY).any():
            raise UserError("board not empty")
        if not 2 <= len(moves) < points or len(set(moves) - {points}) < len(moves):
            raise UserError("bad vertex list")
        self._replay([(FIRST, move) for move in moves])
        self._handicap = len(moves)

    def play(self, colour: str, vertex: str) -> None:
        self._play(_player(colour), self._move(vertex, "illegal move"))

    def genmove(self, colour: str) -> str:
        began, answer = time.perf_counter(), self.reg_genmove(colour)
        if answer != "resign":
            self.play(colour, answer)
        self._clocks[_player(colour)].spend(time.perf_counter() - began)
        return answer

    def reg_genmove(self, colour: str) -> str:
        position = self._turned(_player(colour))
        if position.over:
            return "pass"
        moves_to_come = max(int((position.cells == NOBODY).sum()) // 2, 15)
        seconds = min(self._clocks[position.mover].allowance(moves_to_come), self._searcher.seconds or math.inf)
        found = self._searcher.think(position, self._searcher.simulations, seconds)
        return "resign" if self.resigns and found.value < HOPELESS else self.game.moves[found.move]

    def undo(self) -> None:
        if len(self._turns) <= self._handicap:
            raise UserError("cannot undo")
        self._replay(self._turns[:-1])

    def time_settings(self, main: str, period: str, stones: str) -> None:
        self._clock = Clock.set(_number(main), _number(period), _natural(stones))
        self._clocks = [replace(self._clock), replace(self._clock)]

    def time_left(self, colour: str, seconds: str, stones: str) -> None:
        player = _player(colour)
        self._clocks[player] = replace(self._clock, left=_number(seconds), stones=_natural(stones))

    def final_score(self) -> str:
        lead = go.margin(self.position.state) + (self.game.komi or 0.0) - self._komi
        return f"{'B' if lead > 0 else 'W'}+{abs(lead):g}" if lead else "0"

    def final_status_list(self, status: str) -> str:
        """By our rules, every stone on the board is alive."""
        if status.lower() not in ("alive", "dead", "seki"):
            raise UserError(SYNTAX)
        stones = np.flatnonzero((self.position.cells != NOBODY) & (status.lower() == "alive"))
        return "\n".join(self.game.moves[stone] for stone in stones)

    def showboard(self) -> str:
        size = self.game.shape[1]
        rows = [f"{size - i:>2} {' '.join('XO.'[cell] for cell in row)}" for i, row in enumerate(self.position.cells)]
        return "\n".join(["", *rows, f"   {' '.join(go.COLUMN_NAMES[:size])}"])

    def _use_rules(self, size: int) -> None:
        """Points are whole, so any komi decides games as some half or whole one does."""
        komi = min(max((math.floor(self._komi) + math.ceil(self._komi)) / 2, -1000), 1000)
        if (size, komi) != (self.game.shape[1], self.game.komi):
            self.choice = self.choice._replace(game=go.make_go(size, komi))
            self.choice.warn()
            self._searcher = self.choice.searcher(self.simulations, self.seconds, self.seed)

    def _move(self, word: str, complaint: str) -> int:
        if not re.fullmatch(r"pass|[a-hj-z]\d\d?", word.lower()):
            raise UserError(SYNTAX)
        try:
            return move_number(self.game, word)
        except IllegalMove:
            raise UserError(complaint) from None

    def _turned(self, player: int) -> Position:
        return Position(self.game, go.with_turn(self.position.state, player), self.position.moves)

    def _play(self, player: int, move: int) -> None:
        position = self._turned(player)
        if position.legal[move]:
            self.position = position.play(move)
        elif self.game.moves[move] != "pass":  # which is all that is left in a game at its longest
            raise UserError("illegal move")
        self._turns.append((player, move))

    def _replay(self, turns: list[tuple[int, int]]) -> None:
        self.position, self._turns = Position.start(self.game), []
        for turn in turns:
            self._play(*turn)


def _player(word: str) -> int:
    if word.lower() not in ("b", "black", "w", "white"):
        raise UserError(SYNTAX)
    return FIRST if word.lower().startswith("b") else SECOND


def _natural(word: str) -> int:
    if not re.fullmatch(r"[0-9]{1,10}", word):
        raise UserError(SYNTAX)
    return int(word)


def _number(word: str) -> float:
    try:
        if math.isfinite(number := float(word)):
            return number
    except ValueError:
        pass
    raise UserError(SYNTAX)
