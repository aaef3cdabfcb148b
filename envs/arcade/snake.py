"""Snake-v0: earn 1 and grow by a cell for each fruit, until the head meets a wall or the body.

Each cell of the body points to the next one towards the head, so the board alone says where the tail goes next.
"""

import numpy as np
from gymnasium.spaces import Discrete

from envs.arcade.board import CELLS, EMPTY, SIDE, Tile, Tiles, region, sprite
from envs.compiled import below
from runkit.jit import inlined

FIRST_LENGTH = 3

ACTIONS = ("up", "right", "down", "left")
ACTION_SPACE = Discrete(len(ACTIONS))
MOVES = (-SIDE, 1, SIDE, -1)

HEAD, BODY, FRUIT = 1, 5, 9  # a tile of the snake is HEAD or BODY plus the way that it points
_POINTING_UP = {
    "head": sprite(".yyyy. ykyyky ykyyky yyyyyy yyyyyy .yyyy."),
    "body": sprite(".llll. .llll. .gggg. .gggg. .gggg. .gggg."),
}
TILES = Tiles(
    *(
        Tile(name, np.rot90(picture, -turns), (way,))
        for name, picture in _POINTING_UP.items()
        for turns, way in enumerate(ACTIONS)
    ),
    Tile("fruit", sprite("..rr.. .rrrr. rrrrrr rrrrrr .rrrr. ..rr..")),
)
HEAD_AT, TAIL_AT, LENGTH = range(CELLS, CELLS + 3)
STATE_SIZE = LENGTH + 1


@inlined
def drop_fruit(state: np.ndarray, rng: np.ndarray) -> None:
    """On any empty cell, each as likely as the next."""
    cell = below(rng, CELLS)
    while state[cell] != EMPTY:
        cell = below(rng, CELLS)
    state[cell] = FRUIT


@inlined
def start(state: np.ndarray, rng: np.ndarray) -> None:
    for cell in range(CELLS):
        state[cell] = EMPTY
    head, way = (3 + below(rng, 4)) * SIDE + 3 + below(rng, 4), below(rng, 4)  # in the middle 4x4
    state[head] = HEAD + way
    for k in range(1, FIRST_LENGTH):
        state[head - k * MOVES[way]] = BODY + way
    state[HEAD_AT], state[TAIL_AT], state[LENGTH] = head, head - (FIRST_LENGTH - 1) * MOVES[way], FIRST_LENGTH
    drop_fruit(state, rng)


@inlined
def advance(state: np.ndarray, action: np.ndarray, rng: np.ndarray) -> tuple[float, bool]:
    head, tail = state[HEAD_AT], state[TAIL_AT]
    heading = state[head] - HEAD
    way = heading if action[0] == (heading + 2) % 4 else action[0]  # it cannot turn back on itself
    target = head + MOVES[way]
    if not 0 <= target < CELLS or abs(target % SIDE - head % SIDE) > 1:
        return 0.0, True
    eats = state[target] == FRUIT
    if state[target] != EMPTY and not eats and target != tail:  # the tail moves away in time
        return 0.0, True

    if not eats:
        state[TAIL_AT] = tail + MOVES[state[tail] - BODY]
        state[tail] = EMPTY
    state[head], state[target], state[HEAD_AT] = BODY + way, HEAD + way, target
    if eats:
        state[LENGTH] += 1
        if state[LENGTH] < CELLS:
            drop_fruit(state, rng)
    return (1.0 if eats else 0.0), state[LENGTH] == CELLS


def describe(state: np.ndarray) -> str:
    head, fruits = state[HEAD_AT], np.flatnonzero(state[:CELLS] == FRUIT)
    snake = f"A snake of length {state[LENGTH]} is at the {region(head)} heading {ACTIONS[state[head] - HEAD]}"
    return f"{snake} and the fruit is at the {region(fruits[0])}." if len(fruits) else f"{snake} and fills the board."
