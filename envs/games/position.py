"""One position of a game, for Python code: every move is checked, and playing one gives a new position."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy import ndarray

from envs.games.boards import Boards
from envs.games.game import ONGOING, Game
from runkit.errors import UserError

NOBODY = -1  # on a cell


class IllegalMove(UserError):
    """A move that the game does not have, or does not allow here."""


@dataclass(frozen=True, eq=False)
class Position:
    game: Game
    state: ndarray
    moves: tuple[int, ...] = ()  # that led here

    @classmethod
    def start(cls, game: Game) -> Position:
        return cls(game, game.start.copy())

    @cached_property
    def mover(self) -> int:
        return int(Boards(self.game).movers(self.state[None])[0])

    @cached_property
    def winner(self) -> int:
        return int(Boards(self.game).winners(self.state[None])[0])

    @property
    def over(self) -> bool:
        return self.winner != ONGOING

    @cached_property
    def legal(self) -> ndarray:
        """A mask of moves."""
        return Boards(self.game).legal(self.state[None])[0]

    @cached_property
    def planes(self) -> ndarray:
        return Boards(self.game).planes(self.state[None])[0]

    @property
    def cells(self) -> ndarray:
        """Who holds each cell, by rows from the top: a player or NOBODY."""
        return np.where(self.planes[0], self.mover, np.where(self.planes[1], 1 - self.mover, NOBODY))

    def play(self, *moves: int | str) -> Position:
        """The position after these moves, given by number or by name."""
        position = self
        for given in moves:
            move = move_number(self.game, given)
            if not position.legal[move]:
                reason = "comes after the end of the game" if position.over else "is not legal here"
                raise IllegalMove(f"The move {self.game.moves[move]} {reason}.")
            state = position.state.copy()
            Boards(self.game).play(state[None], np.array([move]))
            position = Position(self.game, state, (*position.moves, move))
        return position


def move_number(game: Game, move: int | str) -> int:
    if isinstance(move, str):
        names = [name.lower() for name in game.moves]
        if move.strip().lower() in names:
            return names.index(move.strip().lower())
    elif isinstance(move, int | np.integer) and 0 <= move < len(game.moves):
        return int(move)
    raise IllegalMove(f"{game.name} has no move {move!r}.")
