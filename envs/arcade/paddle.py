"""The paddle and the ball of Catch and Breakout."""

from gymnasium.spaces import Discrete
from numpy import ndarray

from envs.arcade.board import CELLS, EMPTY, SIDE, Tile, sprite, third
from envs.compiled import clip
from runkit.jit import inlined

ACTIONS = ("left", "stay", "right")
ACTION_SPACE = Discrete(len(ACTIONS))

BOTTOM = SIDE - 1  # the paddle's row
LEFT_END = CELLS  # where the state holds the column of its left end

PADDLE, BALL = 1, 2
TILES = (
    Tile("paddle", sprite("bbbbbb bbbbbb bbbbbb bbbbbb ...... ......")),
    Tile("ball", sprite(".wwww. wwwwww wwwwww wwwwww wwwwww .wwww.")),
)


@inlined
def place(state: ndarray, left: int, width: int) -> None:
    """Put the paddle with its left end in this column, or as near as the walls allow."""
    state[LEFT_END] = left = int(clip(left, 0, SIDE - width))
    for column in range(SIDE):
        state[BOTTOM * SIDE + column] = PADDLE if left <= column < left + width else EMPTY


@inlined
def covers(state: ndarray, column: int) -> bool:
    return state[BOTTOM * SIDE + column] == PADDLE


def where(state: ndarray, width: int) -> str:
    return third(state[LEFT_END] + (width - 1) / 2, "on the left", "in the middle", "on the right")
