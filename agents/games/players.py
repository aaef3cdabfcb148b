"""Players of one game at a time."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy import ndarray

from agents.search.search import Evaluator, Search
from agents.search.tree import Selection
from envs.games.game import Game
from envs.games.outcome import is_go
from envs.games.position import Position
from runkit.errors import UserError

SIMULATIONS = 800  # a move, where no budget is given
HOPELESS = -0.9  # a value: one chance in twenty
WIDTH = 32  # leaves in a call to the network


class Player(Protocol):
    def choose(self, position: Position) -> int: ...


class Analysis(NamedTuple):
    """Values are the mover's, from -1 for a sure loss to 1 for a sure win."""

    move: int
    value: float
    proven: bool
    visits: ndarray  # by move
    values: ndarray  # by move; NaN where it is untried or illegal


class RandomPlayer:
    def __init__(self, seed: int = 0) -> None:
        self.rng = np.random.default_rng(seed)

    def choose(self, position: Position) -> int:
        return int(self.rng.choice(np.flatnonzero(position.legal)))


class Searcher:
    """Chooses by tree search, and keeps its tree for as long as positions follow on from each other."""

    def __init__(
        self,
        game: Game,
        evaluator: Evaluator | None = None,
        *,
        selection: Selection | None = None,
        simulations: int | None = None,
        seconds: float | None = None,
        seed: int = 0,
    ) -> None:
        self.search = Search(game, evaluator, selection=selection, width=WIDTH, seed=seed)
        self.simulations = SIMULATIONS if simulations is None and seconds is None else simulations
        self.seconds = seconds
        self._moves: tuple[int, ...] = ()
        first = self.think(Position.start(game), simulations=2).move  # so that compiling takes no move's time
        self.search.advance(np.array([first]))
        self.forget()

    def choose(self, position: Position) -> int:
        return self.think(position).move

    def think(self, position: Position, simulations: int | None = None, seconds: float | None = None) -> Analysis:
        """Search on, with the player's own budget unless one is given."""
        if position.over:
            raise UserError("The game is over, so there is no move to choose.")
        if simulations is None and seconds is None:
            simulations, seconds = self.simulations, self.seconds
        self._follow(position)
        self.search.run(simulations, seconds)
        found = self.search.findings()
        move, value = int(found.move[0]), float(found.value[0])
        if value < HOPELESS and is_go(position.game) and position.moves[-1:] == (position.game.last_resort,):
            move = position.game.last_resort  # a pass; search alone would play a lost game out to the last eye
        return Analysis(move, value, bool(found.proven[0]), found.visits[0], found.values[0])

    def forget(self) -> None:
        self.search.plant(self.search.game.start[None])
        self._moves = ()

    def _follow(self, position: Position) -> None:
        search, known = self.search, len(self._moves)
        if position.moves[:known] == self._moves:
            for move in position.moves[known:]:
                if search.boards.legal(search.forest.states)[0, move]:
                    search.advance(np.array([move]))
        if not np.array_equal(search.forest.states[0], position.state):
            search.plant(position.state[None])
        self._moves = position.moves
