"""Who makes AlphaGo's records when the user has none: plain search, or a GTP engine."""

import shlex
import time
from contextlib import suppress
from typing import NamedTuple, Protocol

import numpy as np
from numpy import ndarray

from agents.games.batches import alone, play_to_the_end, searching
from agents.games.engine import Engine, Forfeit, Resigned, engine_command
from envs.games.boards import Boards
from envs.games.game import Game
from envs.games.position import Position
from runkit import signals
from runkit.errors import UserError
from runkit.threads import side_by_side

OPENING_MOVES = 4  # at most; they are random, since teachers repeat themselves, and are not learned
FORFEITS = 3  # in a row, after which the engine is taken to be broken
SECONDS = 2  # of games in a lesson


class Lesson(NamedTuple):
    """One game."""

    states: ndarray
    moves: ndarray


class Teacher(Protocol):
    def teach(self, rng: np.random.Generator, timed: bool) -> list[Lesson]:
        """A few seconds of games. Unless `timed`, their number does not depend on the clock."""
        ...

    def close(self) -> None: ...


class Staff:
    """A teacher for each thread."""

    def __init__(self, game: Game, name: str, simulations: int, threads: int) -> None:
        self.game, self.name, self.simulations, self.threads = game, name, simulations, threads
        self.teachers: list[Teacher] = []

    def hire(self, named_by_user: bool = True) -> None:
        if self.name.lower() == "search":
            self.teachers = [SearchTeacher(self.game, self.simulations) for _ in range(self.threads)]
        elif (command := engine_command(self.name)) is None:
            raise UserError(f"A teacher is search, gnugo, gnugo:LEVEL or 'gtp:COMMAND', not {self.name!r}.")
        elif self.name.lower().startswith("gtp") and not named_by_user:  # the run may be a stranger's
            raise UserError(
                f"A run starts no program by itself. If you trust it, add --teacher {shlex.quote(self.name)}"
            )
        else:
            self.teachers = [EngineTeacher(Engine(command, self.game)) for _ in range(self.threads)]

    def teach(self, rng: np.random.Generator, timed: bool) -> list[Lesson]:
        if not self.teachers:
            self.hire()
        jobs = list(zip(self.teachers, rng.spawn(self.threads), strict=True))
        return [lesson for lessons in side_by_side(lambda job: job[0].teach(job[1], timed), jobs) for lesson in lessons]

    def dismiss(self) -> None:
        while self.teachers:
            self.teachers.pop().close()


class SearchTeacher:
    def __init__(self, game: Game, simulations: int) -> None:
        self.game, self.simulations = game, simulations

    def teach(self, rng: np.random.Generator, timed: bool) -> list[Lesson]:
        game, count = self.game, max(256 // len(self.game.moves), 1)
        states = Boards(game).openings(rng.integers(OPENING_MOVES + 1, size=count), rng)
        chooser, turns = searching(game, None, self.simulations, count, int(rng.integers(2**63))), []
        play_to_the_end(game, states, alone(chooser, count), lambda *turn: turns.append([x.copy() for x in turn]))
        games, states, moves = (np.concatenate(column) for column in zip(*turns, strict=True))
        return [Lesson(states[games == i], moves[games == i]) for i in range(count)]

    def close(self) -> None:
        pass


class EngineTeacher:
    def __init__(self, engine: Engine) -> None:
        self.engine, self.forfeits = engine, 0

    def teach(self, rng: np.random.Generator, timed: bool) -> list[Lesson]:
        lessons, deadline = list[Lesson](), time.perf_counter() + SECONDS
        while not lessons or (timed and time.perf_counter() < deadline):
            try:
                lessons.append(self._game(rng))
                self.forfeits = 0
            except Forfeit as fault:
                self.forfeits += 1
                if self.forfeits >= FORFEITS:
                    raise UserError(f"The teacher failed in {FORFEITS} games running. In the last, {fault}") from None
        return lessons

    def close(self) -> None:
        self.engine.close()

    def _game(self, rng: np.random.Generator) -> Lesson:
        game = self.engine.game
        position, states, moves = Position.start(game), [], []
        for _ in range(rng.integers(OPENING_MOVES + 1)):
            position = position.play(int(Boards(game).random_moves(position.state[None], rng)[0]))
        self.engine.new_game(int(rng.integers(2**31)))
        with suppress(Resigned):
            while not position.over and not signals.pending():
                moves.append(self.engine.choose(position))
                states.append(position.state)
                position = position.play(moves[-1])
        return Lesson(np.array(states, np.int64).reshape(-1, len(game.start)), np.array(moves, np.int64))
