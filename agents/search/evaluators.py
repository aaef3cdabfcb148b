"""Evaluators made of others."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from agents.search.search import Evaluator
from envs.games.boards import Boards
from envs.games.game import Game
from runkit.jit import unlocked


@dataclass(frozen=True)
class Mixed:
    """AlphaGo's: priors from one network, and (1 - weight) v + weight z from another's value and a playout's result."""

    policy: Evaluator
    value: Evaluator
    playouts: Evaluator
    weight: float

    def __call__(self, states: ndarray) -> tuple[ndarray, ndarray]:
        values = np.zeros(len(states), np.float32)
        for share, evaluator in ((1 - self.weight, self.value), (self.weight, self.playouts)):
            if share:
                values += share * evaluator(states)[1]
        return self.policy(states)[0], values


class Remembering:
    """Spares a network the positions that it has just seen by another order of moves, or in another game."""

    def __init__(self, game: Game, of_planes: Callable[[ndarray], tuple[ndarray, ndarray]], size: int = 2**17) -> None:
        self.boards, self.of_planes = Boards(game), of_planes
        self.numbers = np.random.default_rng(0).integers(2**64, size=np.prod(game.shape), dtype=np.uint64)
        self.keys = np.zeros(size, np.uint64)
        self.answers = np.zeros((size, 1 + len(game.moves)), np.float32)

    def forget(self) -> None:
        self.keys[:] = 0

    def __call__(self, states: ndarray) -> tuple[ndarray, ndarray]:
        planes, keys = self.boards.planes(states), np.zeros(len(states), np.uint64)
        _digest(planes.reshape(len(planes), -1), self.numbers, keys)
        slots = keys % len(self.keys)
        answers, new = self.answers[slots], np.flatnonzero(self.keys[slots] != keys)
        if len(new):
            answers[new, 1:], answers[new, 0] = self.of_planes(planes[new])
            self.keys[slots[new]], self.answers[slots[new]] = keys[new], answers[new]
        return answers[:, 1:], answers[:, 0]


@unlocked
def _digest(rows: ndarray, numbers: ndarray, keys: ndarray) -> None:
    """64 bits for each row: the sum of a random number for every place that is marked."""
    for i in range(len(rows)):
        key = np.uint64(1)  # 0 marks an empty slot
        for place in range(rows.shape[1]):
            key += numbers[place] * np.uint64(rows[i, place])
        keys[i] = key
