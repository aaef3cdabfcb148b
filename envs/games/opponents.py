"""Opponents that need no search tree. Each is a kernel: (state, two spare states, rng) -> move."""

import functools
from collections.abc import Callable
from typing import Any

from numpy import ndarray

from envs.compiled import uniform
from envs.games.boards import is_sensible_of, random_move_of
from envs.games.game import ONGOING, Game, score
from runkit.jit import inlined

PLAYOUTS = {"tactical": 0, "playouts": 32}  # after each move that is considered
OPPONENTS = ("random", *PLAYOUTS)
SURE, DOOMED = 3.0, -2.0  # a win's worth, and that of a move that lets the other win at once. Playouts give -1 to 1


def opponent_of(game: Game, name: str) -> Callable[..., int]:
    if name == "random":
        return _random(random_move_of(game))
    rules = game.mover, game.is_legal, game.play, game.winner, is_sensible_of(game), random_move_of(game)
    return _careful(*rules, len(game.moves), game.longest, PLAYOUTS[name])


@inlined
def copy(source: ndarray, target: ndarray) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@functools.cache
def _random(random_move: Any) -> Callable[..., int]:
    @inlined
    def choose(state: ndarray, after: ndarray, later: ndarray, rng: ndarray) -> int:
        return random_move(state, rng)

    return choose


@functools.cache
def _careful(
    mover: Any,
    is_legal: Any,
    play: Any,
    winner: Any,
    is_sensible: Any,
    random_move: Any,
    moves: int,
    longest: int,
    playouts: int,
) -> Callable[..., int]:
    @inlined
    def worth(state: ndarray, player: int, later: ndarray, rng: ndarray) -> float:
        if winner(state) != ONGOING:
            return SURE * score(winner(state), player)
        for reply in range(moves if mover(state) != player else 0):
            if is_legal(state, reply):
                copy(state, later)
                play(later, reply)
                if winner(later) == 1 - player:
                    return DOOMED
        total = 0.0
        for _ in range(playouts):
            copy(state, later)
            for _ in range(longest):
                play(later, random_move(later, rng))
                if winner(later) != ONGOING:
                    total += score(winner(later), player) / playouts
                    break
        return total

    @inlined
    def choose(state: ndarray, after: ndarray, later: ndarray, rng: ndarray) -> int:
        best, highest = 0, -2 * SURE
        for move in range(moves):
            if is_legal(state, move) and is_sensible(state, move):
                copy(state, after)
                play(after, move)
                value = worth(after, mover(state), later, rng) + uniform(rng, 0.0, 1e-6)  # which breaks ties
                if value > highest:
                    best, highest = move, value
        return best

    return choose
