"""The rules of Go: captures, no suicide, positional superko, passes, area scoring and komi.

A state is a header, a record for each point of a board with a rim, a list of the empty points, and the keys of all
earlier boards. A point is named by where its record starts. Move number size * size is the pass.

The stones of a chain form a ring, and its head counts its liberties once for each stone that they touch. Such counts
merge by adding, and n * (sum of squares) = (sum) ** 2 exactly when all n are one point: the chain is in atari.
"""

import numpy as np
from numpy import ndarray

from envs.games.game import DRAW, FIRST, ONGOING, SECOND
from runkit.jit import inlined

EMPTY, RIM = 2, 3  # beside the two players' colours
NOWHERE = 0  # as a point
MOVES_PER_POINT = 6  # a game that goes on for this long is scored as it stands

SIZE, DOWN, TWICE_KOMI, MOVER, PASSES, PLAYED, WINNER, LAST, KEY, EMPTIES, EMPTIES_AT, PAST_AT, FILTER = range(13)
FILTER_WORDS = 16  # one bit for each earlier key, which spares most searches through them
BOARD = FILTER + FILTER_WORDS

COLOUR, HEAD, NEXT, STONES, LIBERTIES, SUM, SQUARES, CHAIN_KEY, ACROSS = range(9)  # ACROSS: the length of a record
LISTED, REACHES = NEXT, STONES  # an empty point's: its place in the list, and the colours that its region touches


def empty_board(size: int, komi: float) -> ndarray:
    empties_at = BOARD + ACROSS * ((size + 2) * (size + 1) + 1)  # rows share a rim point
    state = np.zeros(empties_at + size**2 * (1 + MOVES_PER_POINT) + 1, np.int64)
    state[[SIZE, DOWN, TWICE_KOMI, WINNER]] = size, ACROSS * (size + 1), round(2 * komi), ONGOING
    state[[EMPTIES, EMPTIES_AT, PAST_AT]] = size**2, empties_at, empties_at + size**2
    state[FILTER] = 1  # the empty board's key is 0
    rows, columns = np.divmod(np.arange(size**2), size)
    points = BOARD + state[DOWN] * (rows + 1) + ACROSS * (columns + 1)
    state[BOARD + COLOUR : empties_at : ACROSS] = RIM
    state[points + COLOUR], state[points + LISTED] = EMPTY, np.arange(size**2)
    state[empties_at : empties_at + size**2] = points
    return state


@inlined
def pass_move(state: ndarray) -> int:
    return state[SIZE] * state[SIZE]


@inlined
def point_of(state: ndarray, move: int) -> int:
    return BOARD + state[DOWN] + ACROSS * (1 + move + move // state[SIZE])


@inlined
def move_at(state: ndarray, point: int) -> int:
    cell = (point - BOARD - state[DOWN]) // ACROSS - 1
    return cell - cell // (state[SIZE] + 1)


@inlined
def neighbours(state: ndarray, point: int) -> tuple[int, int, int, int]:
    return point - state[DOWN], point + ACROSS, point + state[DOWN], point - ACROSS


@inlined
def in_atari(state: ndarray, head: int) -> bool:
    return state[head + LIBERTIES] * state[head + SQUARES] == state[head + SUM] * state[head + SUM]


@inlined
def mover(state: ndarray) -> int:
    return state[MOVER]


@inlined
def winner(state: ndarray) -> int:
    return state[WINNER]


@inlined
def is_legal(state: ndarray, move: int) -> bool:
    return move == pass_move(state) or can_place(state, point_of(state, move))


@inlined
def can_place(state: ndarray, point: int) -> bool:
    if state[point + COLOUR] != EMPTY:
        return False
    colour, breathes = state[MOVER], False
    key = state[KEY] ^ _stone_key(point, colour)
    taken = (NOWHERE, NOWHERE, NOWHERE)
    for near in neighbours(state, point):
        there, head = state[near + COLOUR], state[near + HEAD]
        if there == EMPTY or (there == colour and not in_atari(state, head)):
            breathes = True
        elif there == 1 - colour and in_atari(state, head) and head not in taken:
            breathes, taken = True, (head, taken[0], taken[1])
            key ^= state[head + CHAIN_KEY]
    return breathes and not _has_occurred(state, key)


@inlined
def play(state: ndarray, move: int) -> None:
    if move == pass_move(state):
        state[PASSES] += 1
        state[LAST] = NOWHERE
    else:
        state[PASSES] = 0
        state[LAST] = point_of(state, move)
        _place(state, state[LAST], state[MOVER])
    state[MOVER] ^= 1
    state[PLAYED] += 1
    state[state[PAST_AT] + state[PLAYED]] = state[KEY]
    word, bit = _filter_bit(state[KEY])
    state[word] |= bit
    if state[PASSES] == 2 or state[PLAYED] == MOVES_PER_POINT * pass_move(state):
        lead = margin(state)
        state[WINNER] = FIRST if lead > 0 else SECOND if lead < 0 else DRAW


@inlined
def margin(state: ndarray) -> float:
    """Black's lead after komi. Each player has their stones, and the empty regions that touch only those."""
    empties = state[state[EMPTIES_AT] : state[EMPTIES_AT] + state[EMPTIES]]
    for point in empties:
        state[point + REACHES] = 0
    spreading = True
    while spreading:
        spreading = False
        for point in empties:
            reaches = state[point + REACHES]
            for near in neighbours(state, point):
                there = state[near + COLOUR]
                reaches |= state[near + REACHES] if there == EMPTY else 0 if there == RIM else 1 << there
            spreading |= reaches != state[point + REACHES]
            state[point + REACHES] = reaches
    lead = 0
    for point in range(BOARD, state[EMPTIES_AT], ACROSS):
        lead += (owner(state, point) == FIRST) - (owner(state, point) == SECOND)
    return lead - state[TWICE_KOMI] / 2


@inlined
def owner(state: ndarray, point: int) -> int:
    """Whom the point counted for in the last `margin`, if it is a player."""
    if state[point + COLOUR] == EMPTY and 1 <= state[point + REACHES] <= 2:
        return state[point + REACHES] - 1
    return state[point + COLOUR]


@inlined
def _place(state: ndarray, point: int, colour: int) -> None:
    state[EMPTIES] -= 1
    last = state[state[EMPTIES_AT] + state[EMPTIES]]
    state[state[EMPTIES_AT] + state[point + LISTED]], state[last + LISTED] = last, state[point + LISTED]

    state[point + COLOUR], state[point + HEAD], state[point + NEXT], state[point + STONES] = colour, point, point, 1
    state[point + LIBERTIES] = state[point + SUM] = state[point + SQUARES] = 0
    state[point + CHAIN_KEY] = _stone_key(point, colour)
    state[KEY] ^= state[point + CHAIN_KEY]
    for near in neighbours(state, point):
        if state[near + COLOUR] == EMPTY:
            _count_liberty(state, point, near, 1)
        elif state[near + COLOUR] != RIM:
            _count_liberty(state, state[near + HEAD], point, -1)
    for near in neighbours(state, point):
        head = state[near + HEAD]
        if state[near + COLOUR] == colour and head != state[point + HEAD]:
            _merge(state, head, state[point + HEAD])
        elif state[near + COLOUR] == 1 - colour and state[head + LIBERTIES] == 0:
            _capture(state, head)


@inlined
def _count_liberty(state: ndarray, head: int, liberty: int, sign: int) -> None:
    state[head + LIBERTIES] += sign
    state[head + SUM] += sign * liberty
    state[head + SQUARES] += sign * liberty * liberty


@inlined
def _merge(state: ndarray, head: int, other: int) -> None:
    if state[head + STONES] < state[other + STONES]:
        head, other = other, head
    stone = other
    for _ in range(state[other + STONES]):
        state[stone + HEAD] = head
        stone = state[stone + NEXT]
    for field in (STONES, LIBERTIES, SUM, SQUARES):
        state[head + field] += state[other + field]
    state[head + CHAIN_KEY] ^= state[other + CHAIN_KEY]
    state[head + NEXT], state[other + NEXT] = state[other + NEXT], state[head + NEXT]


@inlined
def _capture(state: ndarray, head: int) -> None:
    captor, stone = 1 - state[head + COLOUR], head
    state[KEY] ^= state[head + CHAIN_KEY]
    for _ in range(state[head + STONES]):
        following = state[stone + NEXT]
        state[stone + COLOUR], state[stone + LISTED] = EMPTY, state[EMPTIES]
        state[state[EMPTIES_AT] + state[EMPTIES]] = stone
        state[EMPTIES] += 1
        for near in neighbours(state, stone):
            if state[near + COLOUR] == captor:
                _count_liberty(state, state[near + HEAD], stone, 1)
        stone = following


@inlined
def _stone_key(point: int, colour: int) -> int:
    """64 scrambled bits. A board's key is its stones' keys joined by exclusive or (Zobrist, 1970)."""
    bits = (2 * point + colour) * 0x2545F4914F6CDD1D
    bits = (bits ^ (bits >> 29)) * 0x369DEA0F31A53F85
    return bits ^ (bits >> 32)


@inlined
def _filter_bit(key: int) -> tuple[int, int]:
    return FILTER + (key >> 6) % FILTER_WORDS, 1 << (key & 63)


@inlined
def _has_occurred(state: ndarray, key: int) -> bool:
    word, bit = _filter_bit(key)
    matches = 0
    if state[word] & bit:
        for past in state[state[PAST_AT] : state[PAST_AT] + state[PLAYED] + 1]:
            matches += past == key
    return matches > 0
