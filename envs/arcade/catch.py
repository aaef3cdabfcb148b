"""Catch-v0: one ball falls straight down, and the paddle earns 1 for being under it and -1 otherwise."""

import numpy as np

from envs.arcade import paddle
from envs.arcade.board import CELLS, EMPTY, SIDE, Tiles, region
from envs.arcade.paddle import BALL, BOTTOM, LEFT_END
from envs.compiled import below
from runkit.jit import inlined

WIDTH = 3  # of the paddle, which is at most 7 moves from the ball's column and has 9

ACTIONS, ACTION_SPACE = paddle.ACTIONS, paddle.ACTION_SPACE
TILES = Tiles(*paddle.TILES)
BALL_AT = LEFT_END + 1
STATE_SIZE = BALL_AT + 1


@inlined
def start(state: np.ndarray, rng: np.ndarray) -> None:
    for cell in range(CELLS):
        state[cell] = EMPTY
    paddle.place(state, below(rng, SIDE - WIDTH + 1), WIDTH)
    state[BALL_AT] = below(rng, SIDE)
    state[state[BALL_AT]] = BALL


@inlined
def advance(state: np.ndarray, action: np.ndarray, rng: np.ndarray) -> tuple[float, bool]:
    paddle.place(state, state[LEFT_END] + action[0] - 1, WIDTH)
    row, column = divmod(state[BALL_AT], SIDE)
    lands = row + 1 == BOTTOM
    if lands and paddle.covers(state, column):
        return 1.0, True
    state[state[BALL_AT]] = EMPTY
    state[BALL_AT] += SIDE
    state[state[BALL_AT]] = BALL
    return (-1.0 if lands else 0.0), lands


def describe(state: np.ndarray) -> str:
    return f"The ball is at the {region(state[BALL_AT])} and the paddle is {paddle.where(state, WIDTH)}."
