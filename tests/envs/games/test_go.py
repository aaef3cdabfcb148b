import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from envs.games import go_features
from envs.games.boards import Boards
from envs.games.catalogue import make_game
from envs.games.game import DRAW, FIRST, ONGOING, SECOND
from envs.games.go import make_go, margin, with_turn
from envs.games.position import IllegalMove, Position
from runkit.errors import UserError
from tests.envs.games.helpers import random_game
from tests.envs.games.naive_go import NaiveGo


def set_up(diagram, mover=FIRST, komi=0):
    """Rows from the top: X is Black and O is White."""
    position = Position.start(make_go(len(diagram.split()), komi))
    for move, mark in enumerate("".join(diagram.split())):
        if mark != ".":
            position = Position(position.game, with_turn(position.state, "XO".index(mark))).play(move)
    assert shown(position) == diagram
    return Position(position.game, with_turn(position.state, mover))


def shown(position):
    return " ".join("".join("XO."[cell] for cell in row) for row in position.cells)


def allows(position, name):
    return position.legal[position.game.moves.index(name)]


def assert_agree(position, naive):
    assert np.array_equal(position.cells, naive.cells())
    assert (position.mover, position.over, margin(position.state)) == (naive.mover, naive.over, naive.margin())
    if naive.over:
        assert position.winner == {1: FIRST, -1: SECOND, 0: DRAW}[np.sign(naive.margin())]
    else:
        assert position.legal.tolist() == [*map(naive.allows, naive.points), True]


def beside_naive(size, games):
    for seed in range(games):
        naive = NaiveGo(size, seed % 3 / 2)
        for position in random_game(make_go(size, naive.komi), seed):
            if position.moves:
                naive.play(position.moves[-1])
            yield position, naive


@pytest.mark.parametrize(("size", "games"), [(2, 300), (3, 200), (4, 40), (5, 10)])
def test_random_games_against_naive_rules(size, games):
    repetitions = 0
    for position, naive in beside_naive(size, games):
        assert_agree(position, naive)
        repetitions += sum(map(naive.repeats, naive.points))
    assert repetitions >= games / 5  # or these games would say little about repetition


@given(st.integers(2, 4), st.integers(-6, 6), st.lists(st.integers(0, 16), min_size=30, max_size=96))
def test_long_games_against_naive_rules(size, twice_komi, choices):
    """Neither player answers a pass with a pass by choice, so the past grows long."""
    position, naive = Position.start(make_go(size, twice_komi / 2)), NaiveGo(size, twice_komi / 2)
    for choice in choices:
        legal = np.flatnonzero(position.legal)
        legal = legal[:-1] if naive.moves[-1:] == [None] and len(legal) > 1 else legal
        position = position.play(legal[choice % len(legal)])
        naive.play(position.moves[-1])
        assert_agree(position, naive)
        if position.over:
            break


@pytest.mark.parametrize(("size", "games"), [(2, 20), (3, 15), (5, 4), (7, 1)])
def test_planes_and_patterns_against_naive_ones(size, games):
    pairs = set()
    for position, naive in beside_naive(size, games):
        assert np.array_equal(position.planes, naive.planes())
        sensible = Boards(position.game).legal(position.state[None], sensible=True)[0]
        for move in np.flatnonzero(position.legal):
            numbers = go_features.patterns(position.state, move)
            if move == size**2:
                meanings = ("pass", "pass too", f"after a pass: {naive.moves[-1:] == [None]}")
            else:
                meanings = naive.patterns(naive.points[move])
            assert sensible[move] == (move == size**2 or not naive.is_eye(naive.points[move]))
            pairs |= set(zip(numbers, meanings, strict=True))
    numbers, meanings = map(set, zip(*pairs, strict=True))
    assert len(numbers) == len(meanings) == len(pairs)
    assert numbers <= set(range(go_features.PATTERN_COUNT))


@pytest.mark.parametrize("diagram", [".O. O.. ...", ".XO OO. ...", ".XO XXO OO."])
def test_suicide_is_illegal(diagram):
    assert not allows(set_up(diagram), "A3")


@pytest.mark.parametrize(
    ("before", "move", "after"),
    [
        (".OX O.. ...", "B2", ".OX OX. ..."),  # the stone keeps a liberty
        (".OX OX. ...", "A3", "X.X OX. ..."),  # no suicide, since it captures
        (".OX OX. X..", "A3", "X.X .X. X.."),  # two chains
        ("OOO O.O OOO", "B2", "... .X. ..."),  # one chain, touched on four sides
        ("..X.. .XOX. XO.OX .XOX. ..X..", "C3", "..X.. .X.X. X.X.X .X.X. ..X.."),  # four chains
    ],
)
def test_captures(before, move, after):
    assert shown(set_up(before).play(move)) == after


def test_a_ko_is_retaken_only_after_a_threat():
    taken = set_up(".XO.. XO.O. .XO.. ..... .....").play("C4")
    assert shown(taken) == ".XO.. X.XO. .XO.. ..... ....."
    with pytest.raises(IllegalMove, match="B4 is not legal"):
        taken.play("B4")
    retaken = taken.play("A1", "E1", "B4")
    assert shown(retaken) == ".XO.. XO.O. .XO.. ..... O...X" and not allows(retaken, "C4")


def test_a_snapback_is_no_ko():
    assert shown(set_up("..OX OOOX XXXX ....").play("A4", "B4", "A4")) == "X..X ...X XXXX ...."


def test_sending_two_and_returning_one_is_a_repetition():
    """The board would come back with the other player to move, which positional superko forbids too."""
    position = set_up(".O.X OXX. .... ....", SECOND).play("C4", "A4")
    assert shown(position) == "X..X OXX. .... ...."
    assert not allows(position, "B4")
    assert shown(position.play("A1", "D1", "B4")) == ".O.X OXX. .... O..X"


def test_two_passes_in_a_row_end_the_game():
    start = Position.start(make_game("go5"))
    assert not start.play("pass", "C3", "pass").over
    assert start.play("pass", "pass").winner == SECOND
    assert start.play("C3", "pass", "pass").winner == FIRST


@pytest.mark.parametrize(
    ("diagram", "lead"),
    [
        ("... ... ...", 0),
        ("... .X. ...", 9),
        ("X.O X.O X.O", 0),  # the middle is neutral
        (".XO. .XO. .XO. XXO.", 0),
        (".XO. .XO. .XO. OXO.", -5),  # every stone counts as alive, and spoils the region that it touches
        (".X.O. XXXOO XXXOO XXXOO XXXOO", 4),  # seki: each eye counts, and the shared liberty does not
    ],
)
def test_area_scoring_and_komi(diagram, lead):
    for komi, winner in ((lead - 0.5, FIRST), (lead, DRAW), (lead + 0.5, SECOND)):
        end = set_up(diagram, komi=komi).play("pass", "pass")
        assert (margin(end.state), end.winner) == (lead - komi, winner)


def test_the_longest_game_is_scored_as_it_stands():
    def longest_from(position):
        if position.over:
            return position if len(position.moves) == 24 and position.moves[-2:] != (4, 4) else None
        return next(filter(None, (longest_from(position.play(move)) for move in np.flatnonzero(position.legal))), None)

    end, naive = longest_from(Position.start(make_go(2, 0.5))), NaiveGo(2, 0.5)
    for move in end.moves:
        naive.play(move)
    assert_agree(end, naive)
    assert end.game.longest == 24 and Position(end.game, with_turn(end.state, FIRST)).over


def test_play_may_go_on_after_two_passes():
    end = Position.start(make_game("go5")).play("pass", "pass")
    resumed = Position(end.game, with_turn(end.state, SECOND))
    assert (end.over, resumed.winner, resumed.mover) == (True, ONGOING, SECOND)
    assert resumed.play("C3", "pass", "pass").winner == SECOND


def test_names_and_komi():
    assert [make_game(name).komi for name in ("go5", "go7", "go9")] == [7.5, 9, 7.5]
    moves = make_game("go9").moves
    assert (moves[0], moves[8], moves[80], moves[81]) == ("A9", "J9", "J1", "pass")
    for komi in (0.3, float("nan"), float("inf")):
        with pytest.raises(UserError, match="whole or half"):
            make_game("go7", komi)
    with pytest.raises(UserError, match="takes no --komi"):
        make_game("connect4", 0.5)
