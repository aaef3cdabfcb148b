import numpy as np

from envs.games import connect4
from envs.games.position import NOBODY
from tests.envs.games.helpers import random_game

CELLS = {(row, column) for row in range(6) for column in range(7)}
STEPS = ((0, 1), (1, 0), (1, 1), (1, -1))
RUNS = [{(row + i * down, column + i * across) for i in range(4)} for row, column in CELLS for down, across in STEPS]
FOURS = [run for run in RUNS if run <= CELLS]


def threats(discs, others):
    return {cell for four in FOURS if len(four - discs) == 1 for cell in four - discs - others}


def test_planes_and_patterns_against_naive_ones():
    assert len(FOURS) == 69
    for position in (position for seed in range(40) for position in random_game(connect4.GAME, seed)):
        held, heights = (set(), set()), [0] * 7
        for turn, column in enumerate(position.moves):
            held[turn % 2].add((5 - heights[column], column))
            heights[column] += 1
        own, other = held[position.mover], held[1 - position.mover]
        ours, theirs = threats(own, other), threats(other, own)
        landings = {column: (5 - height, column) for column, height in enumerate(heights) if height < 6}
        odd = {cell for cell in CELLS if cell[0] % 2}  # the first, third and fifth from the bottom
        planes = [own, other, ours, theirs, set(landings.values()), CELLS - odd if position.mover else odd, odd, CELLS]
        assert [set(map(tuple, np.argwhere(plane))) for plane in position.planes] == planes
        assert (position.cells == NOBODY).sum() == 42 - len(position.moves)
        for column, cell in landings.items():
            above, made = (cell[0] - 1, column), threats(own | {cell}, other) - ours
            tactics = (cell in ours, cell in theirs, above in ours, above in theirs, bool(made))
            assert connect4.patterns(position.state, column) == (column, 7 + np.dot(tactics, (16, 8, 4, 2, 1)))
