"""Tic-tac-toe, with cells numbered 1 to 9 from the top left. It is the example to copy for a game of your own."""

import numpy as np
from numpy import ndarray

from envs.games.game import DRAW, ONGOING, Game
from runkit.jit import inlined

# A state is the nine cells, each 0 or 1 + the player who holds it, and then the number of moves made.
PLAYED = 9
LINES = ((0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6))


@inlined
def mover(state: ndarray) -> int:
    return state[PLAYED] % 2


@inlined
def is_legal(state: ndarray, move: int) -> bool:
    return state[move] == 0


@inlined
def play(state: ndarray, move: int) -> None:
    state[move] = 1 + mover(state)
    state[PLAYED] += 1


@inlined
def winner(state: ndarray) -> int:
    for a, b, c in LINES:
        if state[a] and state[a] == state[b] == state[c]:
            return state[a] - 1
    return DRAW if state[PLAYED] == 9 else ONGOING


@inlined
def observe(state: ndarray, planes: ndarray) -> None:
    for cell in range(9):
        if state[cell]:
            planes[0 if state[cell] == 1 + mover(state) else 1, cell // 3, cell % 3] = 1


GAME = Game(
    name="tictactoe",
    start=np.zeros(10, np.int64),
    moves=tuple("123456789"),
    shape=(2, 3, 3),
    longest=9,
    mover=mover,
    is_legal=is_legal,
    play=play,
    winner=winner,
    observe=observe,
    players=("X", "O"),
    layout="cells",
    symmetry="square",
    sudden=True,
)
