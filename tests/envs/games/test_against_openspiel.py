"""The same random games in our rules and in OpenSpiel's."""

import numpy as np
import pyspiel
import pytest

from envs.games.catalogue import make_game
from envs.games.game import DRAW, FIRST, SECOND
from envs.games.go import make_go
from envs.games.position import NOBODY, Position
from tests.envs.games.helpers import random_move

RETURNS = {FIRST: [1, -1], SECOND: [-1, 1], DRAW: [0, 0]}
MARKS = {"x": FIRST, "o": SECOND, ".": NOBODY}


def assert_same_status(ours, theirs):
    assert ours.over == theirs.is_terminal()
    if ours.over:
        assert RETURNS[ours.winner] == theirs.returns()
    else:
        assert ours.mover == theirs.current_player()


@pytest.mark.parametrize(("name", "peer"), [("tictactoe", "tic_tac_toe"), ("connect4", "connect_four")])
def test_games_in_a_row(name, peer):
    rng, results = np.random.default_rng(0), set()
    for number in range(200):
        ours, theirs = Position.start(make_game(name)), pyspiel.load_game(peer).new_initial_state()
        while not ours.over:
            moves = rng.permutation(theirs.legal_actions())
            # Every other game puts off its end, so that boards fill up.
            move = next((move for move in moves if number % 2 and not theirs.child(move).is_terminal()), moves[0])
            ours, theirs = ours.play(move), theirs.child(move)
            assert_same_status(ours, theirs)
            assert np.flatnonzero(ours.legal).tolist() == theirs.legal_actions()
            assert ours.cells.tolist() == [[MARKS[mark] for mark in row] for row in str(theirs).split()]
        results.add(ours.winner)
    assert results == set(RETURNS)


def stones(state, size):
    black, white = np.reshape(state.observation_tensor(0), (4, size, size))[:2]
    return np.where(black, FIRST, np.where(white, SECOND, NOBODY))


@pytest.mark.parametrize(
    ("size", "komi", "games"), [(2, 0, 200), (3, 1, 200), (5, 7.5, 40), (7, 9, 20), (9, 7.5, 10), (19, 6.5, 1)]
)
def test_go(size, komi, games):
    """OpenSpiel forbids only a simple ko, and calls any other repetition a draw. We forbid exactly those moves too.

    It counts rows from the bottom, so its board is ours upside down, which changes no rule.
    """
    game, rng, repetitions = make_go(size, komi), np.random.default_rng(size), 0
    peer = pyspiel.load_game("go", {"board_size": size, "komi": float(komi), "max_game_length": game.longest})
    for _ in range(games):
        ours, theirs = Position.start(game), peer.new_initial_state()
        past = {stones(theirs, size).tobytes()}
        while not ours.over:
            legal = np.flatnonzero(ours.legal)
            assert set(legal) <= set(theirs.legal_actions())
            for move in set(theirs.legal_actions()) - set(legal):
                after, repetitions = theirs.child(move), repetitions + 1
                assert stones(after, size).tobytes() in past and after.is_terminal() and after.returns() == [0, 0]
            move = random_move(ours, rng)
            ours, theirs = ours.play(move), theirs.child(move)
            assert_same_status(ours, theirs)
            assert np.array_equal(ours.cells, stones(theirs, size))
            assert move == size**2 or stones(theirs, size).tobytes() not in past
            past.add(stones(theirs, size).tobytes())
    assert repetitions or size > 3
