"""A game's rules, applied to many states at once."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from envs.compiled import below, streams
from envs.games.game import ONGOING, Game
from runkit.jit import inlined, unlocked


class Boards:
    """States are the rows of an array. Nothing is checked here; `Position` is the careful way to play one game."""

    def __init__(self, game: Game) -> None:
        self.game = game
        rules = game.mover, game.is_legal, game.play, game.winner, game.observe
        self._kernels = _kernels(*rules, is_sensible_of(game), random_move_of(game))

    def starts(self, count: int) -> ndarray:
        return np.tile(self.game.start, (count, 1))

    def movers(self, states: ndarray) -> ndarray:
        return self._status(states)[0]

    def winners(self, states: ndarray) -> ndarray:
        return self._status(states)[1]

    def legal(self, states: ndarray, sensible: bool = False) -> ndarray:
        """A mask of moves, which is empty for a finished game."""
        masks = np.zeros((len(states), len(self.game.moves)), bool)
        self._kernels.legal(states, sensible, masks)
        return masks

    def planes(self, states: ndarray) -> ndarray:
        planes = np.zeros((len(states), *self.game.shape), np.uint8)
        self._kernels.observe(states, planes)
        return planes

    def play(self, states: ndarray, moves: ndarray) -> None:
        self._kernels.play(states, np.ascontiguousarray(moves, np.int64))

    def random_moves(self, states: ndarray, rng: np.random.Generator) -> ndarray:
        moves = np.zeros(len(states), np.int64)
        self._kernels.random_moves(states, streams(int(rng.integers(2**63)), 1)[0], moves)
        return moves

    def openings(self, lengths: ndarray, rng: np.random.Generator) -> ndarray:
        """The states after so many random moves."""
        return self.onward(self.starts(len(lengths)), lengths, lambda states: self.random_moves(states, rng))

    def onward(self, states: ndarray, lengths: ndarray, choose: Callable[[ndarray], ndarray]) -> ndarray:
        """Each state after so many moves, leaving out any that would end the game."""
        states = states.copy()
        for made in range(lengths.max(initial=0)):
            rows = np.flatnonzero(lengths > made)
            after = states[rows]
            self.play(after, choose(after))
            going = self.winners(after) == ONGOING
            states[rows[going]] = after[going]
        return states

    def _status(self, states: ndarray) -> ndarray:
        status = np.zeros((2, len(states)), np.int64)
        self._kernels.status(states, status)
        return status


def is_sensible_of(game: Game) -> Callable[[ndarray, int], bool]:
    return game.is_sensible or _always


def random_move_of(game: Game) -> Callable[[ndarray, ndarray], int]:
    return game.random_move or _uniform_move(game.is_legal, is_sensible_of(game), len(game.moves))


@inlined
def _always(state: ndarray, move: int) -> bool:
    return True


@functools.cache
def _uniform_move(is_legal: Any, is_sensible: Any, count: int) -> Callable[[ndarray, ndarray], int]:
    @inlined
    def random_move(state: ndarray, rng: ndarray) -> int:
        for _ in range(4):  # a guess is usually right, and far quicker than a look at every move
            move = below(rng, count)
            if is_legal(state, move) and is_sensible(state, move):
                return move
        chosen, seen = -1, 0
        for move in range(count):
            if is_legal(state, move) and is_sensible(state, move):
                seen += 1
                chosen = move if below(rng, seen) == 0 else chosen
        if chosen < 0:
            raise ValueError("The game goes on, but no move is both legal and sensible.")
        return chosen

    return random_move


class _Kernels(NamedTuple):
    status: Callable[..., None]
    legal: Callable[..., None]
    observe: Callable[..., None]
    play: Callable[..., None]
    random_moves: Callable[..., None]


@functools.cache
def _kernels(
    mover: Any, is_legal: Any, play: Any, winner: Any, observe: Any, is_sensible: Any, random_move: Any
) -> _Kernels:
    @unlocked
    def status_of_all(states: ndarray, status: ndarray) -> None:
        for i in range(len(states)):
            status[0, i], status[1, i] = mover(states[i]), winner(states[i])

    @unlocked
    def legal_in_all(states: ndarray, sensible: bool, masks: ndarray) -> None:
        for i in range(len(states)):
            if winner(states[i]) == ONGOING:
                for move in range(masks.shape[1]):
                    masks[i, move] = is_legal(states[i], move) and (not sensible or is_sensible(states[i], move))

    @unlocked
    def observe_all(states: ndarray, planes: ndarray) -> None:
        for i in range(len(states)):
            observe(states[i], planes[i])

    @unlocked
    def play_in_all(states: ndarray, moves: ndarray) -> None:
        for i in range(len(states)):
            play(states[i], moves[i])

    @unlocked
    def random_moves(states: ndarray, rng: ndarray, moves: ndarray) -> None:
        for i in range(len(states)):
            moves[i] = random_move(states[i], rng)

    return _Kernels(status_of_all, legal_in_all, observe_all, play_in_all, random_moves)
