"""Exact answers by brute force."""

import functools

import numpy as np

from envs.games.catalogue import make_game
from envs.games.game import DRAW, ONGOING


def after(game, state, move):
    state = state.copy()
    game.play(state, move)
    return state


def exact_values(game, state, known):
    """By move, for the mover; NaN where it is illegal."""
    if (key := state.tobytes()) not in known:
        values = np.full(len(game.moves), np.nan)
        for move in range(len(game.moves)):
            if game.is_legal(state, move):
                following = after(game, state, move)
                if (winner := game.winner(following)) == ONGOING:
                    values[move] = -np.nanmax(exact_values(game, following, known))
                else:
                    values[move] = 0 if winner == DRAW else 1 if winner == game.mover(state) else -1
        known[key] = values
    return known[key]


@functools.cache
def all_of_tictactoe():
    """Every reachable position in which there is a move to make, and the exact value of each move."""
    game, known = make_game("tictactoe"), {}
    exact_values(game, game.start, known)
    return np.array([np.frombuffer(key, np.int64) for key in known]), np.array(list(known.values()))


def mistakes(values, moves):
    return int((values[np.arange(len(moves)), moves] != np.nanmax(values, 1)).sum())
