"""Connect Four, on bitboards.

A player's discs are the bits of one number: bit 7c + r is column c, r rows from the bottom. The seventh bit of a column
stays clear, so that a shift by 1, 7, 6 or 8 moves every disc one step along a line and none wraps around.
"""

import numpy as np
from numpy import ndarray

from envs.games.game import DRAW, FIRST, ONGOING, Game
from runkit.jit import inlined

ROWS, COLUMNS, HEIGHT = 6, 7, 7
OWN, OTHER, PLAYED, WINNER = range(4)  # a state: the mover's discs, the opponent's, and two numbers
STEPS = (1, HEIGHT, HEIGHT - 1, HEIGHT + 1)
COLUMN = 2**ROWS - 1
BOTTOM = sum(1 << HEIGHT * column for column in range(COLUMNS))
BOARD = BOTTOM * COLUMN
ODD_ROWS = BOTTOM * 0b010101


@inlined
def mover(state: ndarray) -> int:
    return state[PLAYED] & 1


@inlined
def landings(state: ndarray) -> int:
    """The lowest free cell of each column: adding 1 carries through the discs below it."""
    return ((state[OWN] | state[OTHER]) + BOTTOM) & BOARD


@inlined
def landing(state: ndarray, move: int) -> int:
    return landings(state) & (COLUMN << HEIGHT * move)


@inlined
def is_legal(state: ndarray, move: int) -> bool:
    return landing(state, move) != 0


@inlined
def has_four(discs: int) -> bool:
    fours = 0
    for step in STEPS:
        pairs = discs & (discs >> step)
        fours |= pairs & (pairs >> 2 * step)
    return fours != 0


@inlined
def play(state: ndarray, move: int) -> None:
    discs = state[OWN] | landing(state, move)
    if has_four(discs):
        state[WINNER] = mover(state)
    elif state[PLAYED] == ROWS * COLUMNS - 1:
        state[WINNER] = DRAW
    state[OWN], state[OTHER] = state[OTHER], discs
    state[PLAYED] += 1


@inlined
def winner(state: ndarray) -> int:
    return state[WINNER]


@inlined
def threats(discs: int, others: int) -> int:
    """The free cells that would complete a four."""
    cells = 0
    for step in STEPS:
        before, after = discs << step, discs >> step
        cells |= before & (discs << 2 * step) & ((discs << 3 * step) | after)
        cells |= after & (discs >> 2 * step) & ((discs >> 3 * step) | before)
    return cells & BOARD & ~(discs | others)


@inlined
def observe(state: ndarray, planes: ndarray) -> None:
    """Discs, threats, and what decides who must play beneath a threat: the parity of its row, and who began."""
    own, other = state[OWN], state[OTHER]
    own_rows = ODD_ROWS if mover(state) == FIRST else BOARD ^ ODD_ROWS
    layers = (own, other, threats(own, other), threats(other, own), landings(state), own_rows, ODD_ROWS, BOARD)
    for plane, cells in enumerate(layers):
        for row in range(ROWS):
            for column in range(COLUMNS):
                planes[plane, row, column] = cells >> (HEIGHT * column + ROWS - 1 - row) & 1


@inlined
def patterns(state: ndarray, move: int) -> tuple[int, int]:
    """The column; and whether the disc wins, blocks, lies under either player's threat, or makes a threat."""
    own, other, cell = state[OWN], state[OTHER], landing(state, move)
    ours, theirs = threats(own, other), threats(other, own)
    tactics = 0
    for cells in (ours & cell, theirs & cell, ours & cell << 1, theirs & cell << 1, threats(own | cell, other) & ~ours):
        tactics = 2 * tactics + (cells != 0)
    return move, COLUMNS + tactics


GAME = Game(
    name="connect4",
    start=np.array([0, 0, 0, ONGOING], np.int64),
    moves=tuple("1234567"),
    shape=(8, ROWS, COLUMNS),
    longest=ROWS * COLUMNS,
    mover=mover,
    is_legal=is_legal,
    play=play,
    winner=winner,
    observe=observe,
    players=("Red", "Yellow"),
    layout="columns",
    symmetry="mirror",
    sudden=True,
    patterns=patterns,
    pattern_count=COLUMNS + 2**5,
)
