"""What holds for each built-in game: positions, batches of boards and symmetries."""

import numpy as np
import pytest

from envs.games.boards import Boards
from envs.games.catalogue import GAMES, make_game
from envs.games.game import DRAW, FIRST, ONGOING, SECOND, score
from envs.games.position import NOBODY, IllegalMove, Position
from envs.games.symmetry import Symmetries
from tests.envs.games.helpers import random_game

each_game = pytest.mark.parametrize("game", [make_game(name) for name in GAMES], ids=GAMES)


def test_playing_gives_a_new_position():
    start = Position.start(make_game("tictactoe"))
    after = start.play("5", np.int8(0))
    assert after.moves == (4, 0) and after.cells.tolist() == [[SECOND, -1, -1], [-1, FIRST, -1], [-1, -1, -1]]
    assert start.moves == () and (start.cells == NOBODY).all() and not start.game.start.any()
    assert Position.start(make_game("go5")).play(" c3 ", "PASS").moves == (12, 25)


@pytest.mark.parametrize(
    ("moves", "message"),
    [
        *(([move], "connect4 has no move") for move in (-1, 7, "0", "8", "", 1.0, None)),
        ("1111111", "The move 1 is not legal here"),
        ("12121213", "The move 3 comes after the end"),
    ],
)
def test_illegal_moves(moves, message):
    with pytest.raises(IllegalMove, match=message):
        Position.start(make_game("connect4")).play(*moves)


def test_a_drawn_board_is_finished_and_worth_nothing():
    end = Position.start(make_game("tictactoe")).play(*"123546879")
    assert end.winner == DRAW and not end.legal.any()
    assert [score(winner, player) for winner in (DRAW, FIRST) for player in (FIRST, SECOND)] == [0, 0, 1, -1]


def test_tictactoe_has_its_known_number_of_positions():
    boards, count = Boards(make_game("tictactoe")), 0
    states = boards.starts(1)
    while len(states):
        count += len(states)
        rows, moves = np.nonzero(boards.legal(states))
        boards.play(states := states[rows], moves)
        states = np.unique(states, axis=0)
    assert count == 5478


@each_game
def test_playouts_are_sensible_and_end(game):
    boards, rng = Boards(game), np.random.default_rng(0)
    states, winners = boards.starts(200), []
    for _ in range(game.longest):
        moves = boards.random_moves(states, rng)
        assert boards.legal(states, sensible=True)[np.arange(len(states)), moves].all()
        boards.play(states, moves)
        winners += boards.winners(states)[boards.winners(states) != ONGOING].tolist()
        states = states[boards.winners(states) == ONGOING]
    assert len(winners) == 200 and {FIRST, SECOND} <= set(winners)


@each_game
def test_openings_go_on(game):
    boards = Boards(game)
    states = boards.openings(np.arange(40), np.random.default_rng(0))
    assert (boards.winners(states) == ONGOING).all() and np.array_equal(states[0], game.start)
    assert boards.planes(states)[:4, :2].sum((1, 2, 3)).tolist() == [0, 1, 2, 3]


@each_game
def test_the_turned_game_has_the_turned_planes(game):
    symmetries, positions = Symmetries(game), random_game(game, 0)
    assert len(np.unique(symmetries.cells, axis=0)) == (2 if game.name == "connect4" else 8)
    for which, sources in enumerate(symmetries.moves):
        turned = positions[0]
        for position in positions[1:]:
            turned = turned.play(sources.tolist().index(position.moves[-1]))
            planes, legal = symmetries.turn(np.array([which]), position.planes[None], position.legal[None])
            assert np.array_equal(planes[0], turned.planes) and np.array_equal(legal[0], turned.legal)
            assert turned.winner == position.winner


@each_game
def test_a_one_hot_policy_turns_with_the_board(game):
    """Each row has one stone, and a policy that names the move that put it there."""
    moves = np.tile(np.arange(len(game.moves)), 20)
    boards, rng = Boards(game), np.random.default_rng(0)
    before, after = boards.starts(len(moves)), boards.starts(len(moves))
    boards.play(before, moves)
    planes, policy = Symmetries(game).turn_at_random(rng, boards.planes(before), np.eye(len(game.moves))[moves])
    boards.play(after, policy.argmax(1))
    assert np.array_equal(planes, boards.planes(after)) and (policy.argmax(1) != moves).any()
