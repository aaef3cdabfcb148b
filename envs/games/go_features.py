"""What players see of a Go board beyond its stones: eyes, liberties and local shapes."""

import numpy as np
from numpy import ndarray

from envs.compiled import below
from envs.games.game import FIRST
from envs.games.go_rules import (
    ACROSS,
    COLOUR,
    DOWN,
    EMPTIES,
    EMPTIES_AT,
    EMPTY,
    HEAD,
    LAST,
    MOVER,
    NEXT,
    NOWHERE,
    PASSES,
    RIM,
    SIZE,
    STONES,
    can_place,
    in_atari,
    move_at,
    neighbours,
    pass_move,
    point_of,
)
from runkit.jit import inlined

# The planes. Each player has three for the stones whose chains have 1, 2 and 3 liberties.
OWN, OTHER, OWN_LIBERTIES, OTHER_LIBERTIES = 0, 1, 2, 5
LAST_MOVE, FORBIDDEN, SELF_ATARI, OWN_EYE, AFTER_PASS, AS_BLACK, AS_WHITE, PLANES = range(8, 16)


def _shape_numbers() -> ndarray:
    """For eight neighbours in a ring, two bits each: a number shared by all turns and reflections of the shape."""
    ring = np.arange(4**8)[:, None] >> 2 * np.arange(8) & 3
    views = [np.roll(cells, turn, 1) for cells in (ring, np.roll(ring[:, ::-1], 1, 1)) for turn in (0, 2, 4, 6)]
    return np.unique(np.min([view @ 4 ** np.arange(8) for view in views], 0), return_inverse=True)[1].astype(np.int16)


SHAPES = _shape_numbers()
TACTICS = int(SHAPES.max()) + 1
DISTANCES = TACTICS + 3 * 3 * 3 * 2
PASSING = DISTANCES + 6
PATTERN_COUNT = PASSING + 4


@inlined
def is_eye(state: ndarray, point: int) -> bool:
    """Enclosed by the mover, and with too few of the opponent's stones on its diagonals to be cut apart."""
    for near in neighbours(state, point):
        if state[near + COLOUR] != state[MOVER] and state[near + COLOUR] != RIM:
            return False
    cuts, on_edge, down = 0, False, state[DOWN]
    for corner in (point - down - ACROSS, point - down + ACROSS, point + down - ACROSS, point + down + ACROSS):
        cuts += state[corner + COLOUR] == 1 - state[MOVER]
        on_edge |= state[corner + COLOUR] == RIM
    return cuts + on_edge < 2


@inlined
def is_sensible(state: ndarray, move: int) -> bool:
    return move == pass_move(state) or not is_eye(state, point_of(state, move))


@inlined
def random_move(state: ndarray, rng: ndarray) -> int:
    """The first legal point from a random place in the list of empty ones, sparing the mover's eyes; else a pass."""
    count = state[EMPTIES]
    at = below(rng, count)
    for _ in range(count):
        point = state[state[EMPTIES_AT] + at]
        if not is_eye(state, point) and can_place(state, point):
            return move_at(state, point)
        at = at + 1 if at + 1 < count else 0
    return pass_move(state)


@inlined
def liberties(state: ndarray, point: int, colour: int, most: int) -> int:
    """Of the chain through a stone of `colour` on `point`, real or imagined, before captures. `most` is 4 or less."""
    count, found = 0, (NOWHERE, NOWHERE, NOWHERE)
    for near in neighbours(state, point):
        if state[near + COLOUR] == EMPTY:
            count, found = count + 1, (near, found[0], found[1])
    for stone in neighbours(state, point):
        if state[stone + COLOUR] == colour:
            for _ in range(state[state[stone + HEAD] + STONES]):
                for near in neighbours(state, stone):
                    if count >= most:
                        return most
                    if state[near + COLOUR] == EMPTY and near != point and near not in found:
                        count, found = count + 1, (near, found[0], found[1])
                stone = state[stone + NEXT]
    return min(count, most)


@inlined
def observe(state: ndarray, planes: ndarray) -> None:
    colour = state[MOVER]
    for row in range(state[SIZE]):
        for column in range(state[SIZE]):
            point, cell = point_of(state, row * state[SIZE] + column), planes[:, row, column]
            there = state[point + COLOUR]
            if there != EMPTY:
                cell[OWN if there == colour else OTHER] = 1
                count = liberties(state, point, there, 4)
                if count < 4:
                    cell[(OWN_LIBERTIES if there == colour else OTHER_LIBERTIES) + count - 1] = 1
            elif can_place(state, point):
                cell[SELF_ATARI], cell[OWN_EYE] = liberties(state, point, colour, 2) < 2, is_eye(state, point)
            else:
                cell[FORBIDDEN] = 1
            cell[LAST_MOVE], cell[AFTER_PASS] = point == state[LAST], state[PASSES] > 0
            cell[AS_BLACK if colour == FIRST else AS_WHITE] = 1


@inlined
def patterns(state: ndarray, move: int) -> tuple[int, int, int]:
    """The 3x3 shape around the move, what it captures, rescues or risks, and how far it is from the last move."""
    if move == pass_move(state):
        return PASSING, PASSING + 1, PASSING + 2 + state[PASSES]
    point, colour, down = point_of(state, move), state[MOVER], state[DOWN]
    shape = 0
    for step in (-down, ACROSS - down, ACROSS, ACROSS + down, down, down - ACROSS, -ACROSS, -ACROSS - down):
        there = state[point + step + COLOUR]
        shape = 4 * shape + (there if there >= EMPTY else there ^ colour)
    captured, rescued, joined = 0, 0, 0
    for near in neighbours(state, point):
        there, head = state[near + COLOUR], state[near + HEAD]
        if there == colour:
            joined += state[head + STONES]
            rescued += state[head + STONES] * in_atari(state, head)
        elif there == 1 - colour and in_atari(state, head):
            captured += state[head + STONES]
    risked = 0 if liberties(state, point, colour, 2) == 2 else 1 if joined < 2 else 2
    distance = 0
    if state[LAST] != NOWHERE:
        row, column = divmod(move, state[SIZE])
        last_row, last_column = divmod(move_at(state, state[LAST]), state[SIZE])
        distance = min((row - last_row) ** 2 + (column - last_column) ** 2, 6)
        distance -= distance > 3  # no two points are the root of 3 apart
    tactics = ((min(captured, 2) * 3 + min(rescued, 2)) * 3 + risked) * 2 + (1 <= distance <= 2)
    return SHAPES[shape] + 0, TACTICS + tactics, DISTANCES + distance
