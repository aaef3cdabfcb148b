"""MiniBreakout-v0: keep a ball in play and earn 1 for each brick, after MinAtar's (Young and Tian, 2019).

The ball moves one cell diagonally at every step and leaves a trail in the cell that it came from, so one picture
gives its direction. It therefore keeps to one colour of a chessboard, and a brick is two cells wide to have both.
"""

import numpy as np

from envs.arcade import paddle
from envs.arcade.board import CELLS, EMPTY, SIDE, Tile, Tiles, region, sprite
from envs.arcade.paddle import BALL, BOTTOM, LEFT_END
from envs.compiled import below, uniform
from runkit.jit import inlined

WIDTH = 2  # of the paddle
WALL_TOP, WALL_ROWS, SERVING_ROW = 1, 3, 5
AIM = 0.75  # the chance that the ball leaves towards the half of the paddle that it struck; 1 would allow loops

TRAIL, BRICK = 3, 4  # from BRICK on: the left and the right half of a brick, for each row of the wall
ACTIONS, ACTION_SPACE = paddle.ACTIONS, paddle.ACTION_SPACE
TILES = Tiles(
    *paddle.TILES,
    Tile("trail", sprite("...... ..tt.. .tttt. .tttt. ..tt.. ......")),
    *(
        Tile("brick", sprite(f"...... {half * 4} ......".replace("x", colour)), cells=2)
        for colour in "roy"
        for half in (".xxxxx ", "xxxxx. ")
    ),
)
BALL_AT, TRAIL_AT, BRICKS_LEFT = range(LEFT_END + 1, LEFT_END + 4)
STATE_SIZE = BRICKS_LEFT + 1


@inlined
def build_wall(state: np.ndarray) -> None:
    for row in range(WALL_ROWS):
        for column in range(SIDE):
            state[(WALL_TOP + row) * SIDE + column] = BRICK + 2 * row + column % 2
    state[BRICKS_LEFT] = WALL_ROWS * SIDE // 2


@inlined
def place_ball(state: np.ndarray, ball: int, trail: int) -> None:
    state[BALL_AT], state[TRAIL_AT] = ball, trail
    state[ball], state[trail] = BALL, TRAIL


@inlined
def start(state: np.ndarray, rng: np.ndarray) -> None:
    for cell in range(CELLS):
        state[cell] = EMPTY
    build_wall(state)
    paddle.place(state, (SIDE - WIDTH) // 2, WIDTH)
    ball = SERVING_ROW * SIDE + 1 + below(rng, SIDE - 2)
    place_ball(state, ball, ball - SIDE + 2 * below(rng, 2) - 1)


@inlined
def off_walls(place: int, way: int) -> int:
    """The way that the ball goes along one axis: back, if it would leave the board."""
    return way if 0 <= place + way < SIDE else -way


@inlined
def advance(state: np.ndarray, action: np.ndarray, rng: np.ndarray) -> tuple[float, bool]:
    paddle.place(state, state[LEFT_END] + action[0] - 1, WIDTH)
    ball, trail, reward = state[BALL_AT], state[TRAIL_AT], 0.0
    row, column = divmod(ball, SIDE)
    down, right = off_walls(row, row - trail // SIDE), off_walls(column, column - trail % SIDE)

    if row + down == BOTTOM:
        struck = column if paddle.covers(state, column) else column + right  # its top, or else its corner
        if paddle.covers(state, struck):
            side = -1 if struck == state[LEFT_END] else 1
            down, right = -1, off_walls(column, side if uniform(rng, 0.0, 1.0) < AIM else -side)
            if state[BRICKS_LEFT] == 0:
                build_wall(state)

    target = ball + down * SIDE + right
    if state[target] >= BRICK:
        state[target] = state[target ^ 1] = EMPTY  # both halves
        state[BRICKS_LEFT] -= 1
        reward, target = 1.0, ball - down * SIDE + right
        if target < 0 or state[target] >= BRICK:  # hemmed in, so it goes back the way that it came
            target = trail

    state[trail] = EMPTY
    place_ball(state, target, ball)
    return reward, target // SIDE == BOTTOM


def describe(state: np.ndarray) -> str:
    ball, trail, bricks = state[BALL_AT], state[TRAIL_AT], state[BRICKS_LEFT]
    way = f"{'down' if ball > trail else 'up'} and {'right' if ball % SIDE > trail % SIDE else 'left'}"
    wall = "1 brick remains" if bricks == 1 else f"{bricks} bricks remain"
    return f"The ball is at the {region(ball)} moving {way}, the paddle is {paddle.where(state, WIDTH)} and {wall}."
