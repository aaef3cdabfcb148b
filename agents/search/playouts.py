"""Judging a position by playing the game out: at random, or with a fast policy.

That policy is a softmax over moves. A move's logit is the sum of a weight for each of the game's patterns that it has.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from agents.search.simulation import copy_state
from envs.compiled import streams, uniform
from envs.games.boards import is_sensible_of, random_move_of
from envs.games.game import DRAW, ONGOING, Game, score
from runkit.jit import inlined, unlocked


class Playouts:
    """An evaluator with no opinion about moves."""

    def __init__(self, game: Game, weights: ndarray | None = None, seed: int = 0) -> None:
        self.game, self.rng = game, streams(seed, 1)[0]
        if weights is None:
            choose, odds = _ignoring_policy(random_move_of(game)), np.zeros(0)
        else:
            choose, odds = _pattern_kernels(game).choose, np.exp(weights, dtype=np.float64)
        self.policy = Policy(odds, np.zeros(len(game.moves)), game.last_resort, game.longest)
        self.play_out, self._evaluate = _playout_kernels(game.mover, game.play, game.winner, choose)

    def __call__(self, states: ndarray) -> tuple[ndarray, ndarray]:
        values = np.zeros(len(states), np.float32)
        self._evaluate(states, self.rng, self.policy, self.game.start.copy(), values)
        return np.zeros((len(states), len(self.game.moves)), np.float32), values


class Policy(NamedTuple):
    odds: ndarray  # by pattern: e to the power of its weight
    running: ndarray  # room for a sum over moves
    last_resort: int
    longest: int


def pattern_count(game: Game) -> int:
    return game.pattern_count if game.patterns else len(game.moves)


def patterns_in(game: Game, states: ndarray) -> ndarray:
    """[state, move, pattern], for the legal moves. A game with no patterns of its own has one for each move."""
    kernels = _pattern_kernels(game)
    patterns = np.zeros((len(states), len(game.moves), kernels.count(game.start, len(game.moves))), np.int32)
    kernels.list_all(states, patterns)
    return patterns


@functools.cache
def _playout_kernels(mover: Any, play: Any, winner: Any, choose: Any) -> tuple[Callable[..., int], Callable[..., None]]:
    @inlined
    def play_out(state: ndarray, rng: ndarray, policy: Policy) -> int:
        for _ in range(policy.longest):
            if winner(state) != ONGOING:
                break
            play(state, choose(state, rng, policy))
        return DRAW if winner(state) == ONGOING else winner(state)

    @unlocked
    def evaluate(states: ndarray, rng: ndarray, policy: Policy, state: ndarray, values: ndarray) -> None:
        for i in range(len(states)):
            copy_state(states[i], state)
            values[i] = score(play_out(state, rng, policy), mover(states[i]))

    return play_out, evaluate


@functools.cache
def _ignoring_policy(random_move: Any) -> Callable[..., int]:
    @inlined
    def choose(state: ndarray, rng: ndarray, policy: Policy) -> int:
        return random_move(state, rng)

    return choose


class _PatternKernels(NamedTuple):
    choose: Callable[..., int]
    count: Callable[..., int]
    list_all: Callable[..., None]


def _pattern_kernels(game: Game) -> _PatternKernels:
    return _compile_patterns(game.is_legal, is_sensible_of(game), game.patterns or _move_itself)


@inlined
def _move_itself(state: ndarray, move: int) -> tuple[int]:
    return (move,)


@functools.cache
def _compile_patterns(is_legal: Any, is_sensible: Any, patterns: Any) -> _PatternKernels:
    @inlined
    def choose(state: ndarray, rng: ndarray, policy: Policy) -> int:
        total = 0.0
        for move in range(len(policy.running)):
            if move != policy.last_resort and is_legal(state, move) and is_sensible(state, move):
                odds = 1.0
                for pattern in patterns(state, move):
                    odds *= policy.odds[pattern]
                total += odds
            policy.running[move] = total
        drawn = uniform(rng, 0.0, total)
        for move in range(len(policy.running)):
            if policy.running[move] > drawn:
                return move
        if policy.last_resort < 0:
            raise ValueError("The game goes on, but no move is both legal and sensible.")
        return policy.last_resort

    @unlocked
    def count(state: ndarray, options: int) -> int:
        for move in range(options):
            if is_legal(state, move):
                return len(patterns(state, move))
        return 0

    @unlocked
    def list_all(states: ndarray, found: ndarray) -> None:
        for i in range(len(states)):
            for move in range(found.shape[1]):
                if is_legal(states[i], move):
                    for slot, pattern in enumerate(patterns(states[i], move)):
                        found[i, move, slot] = pattern

    return _PatternKernels(choose, count, list_all)
