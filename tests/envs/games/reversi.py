"""A user's game in plain Python: Reversi on 4x4. A player with no move is skipped, so the other moves twice."""

import numpy as np

from envs.games.env import GameEnv
from envs.games.game import DRAW, FIRST, ONGOING, SECOND, Game

TURN = 16
DIRECTIONS = [(down, across) for down in (-1, 0, 1) for across in (-1, 0, 1) if down or across]


def mover(state):
    return state[TURN]


def flips(state, move):
    flipped = np.zeros(16, np.bool_)
    for down, across in DIRECTIONS:
        row, column, line = move // 4 + down, move % 4 + across, []
        while 0 <= row < 4 and 0 <= column < 4 and state[4 * row + column] == 2 - mover(state):
            line.append(4 * row + column)
            row, column = row + down, column + across
        if 0 <= row < 4 and 0 <= column < 4 and state[4 * row + column] == 1 + mover(state):
            for cell in line:
                flipped[cell] = True
    return flipped


def is_legal(state, move):
    return state[move] == 0 and flips(state, move).any()


def can_move(state):
    return sum([is_legal(state, move) for move in range(16)]) > 0


def play(state, move):
    flipped = flips(state, move)
    for cell in range(16):
        if flipped[cell] or cell == move:
            state[cell] = 1 + mover(state)
    state[TURN] ^= 1
    if not can_move(state):
        state[TURN] ^= 1


def winner(state):
    if can_move(state):
        return ONGOING
    lead = (state[:16] == 1).sum() - (state[:16] == 2).sum()
    return FIRST if lead > 0 else SECOND if lead < 0 else DRAW


def observe(state, planes):
    for cell in range(16):
        if state[cell]:
            planes[(state[cell] - 1) ^ mover(state), cell // 4, cell % 4] = 1


GAME = Game(
    name="reversi",
    start=[0, 0, 0, 0, 0, 2, 1, 0, 0, 1, 2, 0, 0, 0, 0, 0, FIRST],
    moves=[column + row for row in "1234" for column in "abcd"],
    shape=[2, 4, 4],
    longest=12,
    mover=mover,
    is_legal=is_legal,
    play=play,
    winner=winner,
    observe=observe,
    layout="cells",
    symmetry="square",
)


class Reversi(GameEnv):
    game = GAME
