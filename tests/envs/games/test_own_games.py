"""Games that users write."""

import dataclasses
import functools
import re
import traceback
from pathlib import Path

import cloudpickle
import numba
import numpy as np
import pytest

from agents.search.search import Search
from envs.games import tictactoe
from envs.games.boards import Boards
from envs.games.catalogue import make_game
from envs.games.game import DRAW, FIRST, ONGOING, SECOND, score
from envs.games.go import make_go
from envs.games.position import Position
from runkit.errors import UserError
from tests.agents.helpers import python
from tests.envs.games import reversi
from tests.envs.games.helpers import random_game

NIM = """
from envs.games.game import ONGOING, Game
import sizes

def mover(state):
    return state[1]

def taken(move):
    return move + sizes.STEP

def is_legal(state, move):
    return True

def play(state, move):
    state[0] -= taken(move)
    state[1] ^= 1

def winner(state):
    return ONGOING if state[0] > 0 else 1 - state[1]

def observe(state, planes):
    planes[0, 0, max(state[0], 0)] = 1

GAME = Game(name="nim", start=(20, 0), moves=("one", "two"), shape=(2, 1, 21), longest=20,
            mover=mover, is_legal=is_legal, play=play, winner=winner, observe=observe)
"""
SHOW = """
from envs.games.catalogue import make_game
from envs.games.position import Position
print(Position.start(make_game({})).play("two").state[0])
"""


def variant(**changes):
    return dataclasses.replace(tictactoe.GAME, **{"name": "variant"} | changes)


@pytest.mark.parametrize(
    ("name", "spellings"),
    [
        ("connect4", ["Connect-4", "ConnectFour", "connect_four"]),
        ("tictactoe", ["tic_tac_toe", " Tic Tac Toe"]),
        ("go7", ["GO-7", "go 7x7"]),
    ],
)
def test_spellings(name, spellings):
    assert {make_game(spelling).name for spelling in spellings} == {name}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("conect4", "Did you mean connect4?"),
        ("go13", "The games are tictactoe, connect4, go5, go7, go9"),
        (None, "Name a game"),
        ("my_game.py", "as `import` does: my_game"),
        ("absent:GAME", "no module absent"),
        ("math", "no game named GAME"),
        ("tests.envs.games.reversi:play", "Did you mean tests.envs.games.reversi:GAME?"),
    ],
)
def test_names_that_are_no_games(name, message):
    with pytest.raises(UserError, match=re.escape(message)):
        make_game(name)


def test_a_game_is_made_once():
    game = make_game(reversi.GAME)
    assert game.start.dtype == np.int64 and game.shape == (2, 4, 4)
    for again in (reversi.GAME, game, "tests.envs.games.reversi", "tests.envs.games.reversi:GAME"):
        assert make_game(again) is game


def test_built_in_games_pass_as_they_are():
    for game in (tictactoe.GAME, make_go(13, 0.5), cloudpickle.loads(cloudpickle.dumps(make_game("go5")))):
        assert make_game(game) is game
    assert make_game(make_game("go7"), 0.5).komi == 0.5


def test_built_in_rules_pass_the_checks():
    ours = make_game("connect4")
    theirs = make_game(dataclasses.replace(ours, name="copy"))
    assert np.array_equal(random_game(theirs, 0)[-1].state, random_game(ours, 0)[-1].state)


def test_compiled_rules_agree_with_the_plain_ones():
    for seed in range(10):
        state = np.array(reversi.GAME.start)
        for position in random_game(make_game(reversi.GAME), seed)[1:]:
            reversi.play(state, position.moves[-1])
            assert np.array_equal(state, position.state) and position.winner == reversi.winner(state)


def test_the_sign_of_a_value_flips_only_when_the_player_changes():
    game, cases = make_game(reversi.GAME), set()

    @functools.cache
    def for_first(state):
        position = Position(game, np.array(state))
        if position.over:
            return score(position.winner, FIRST)
        values = [for_first(tuple(position.play(move).state)) for move in np.flatnonzero(position.legal)]
        return max(values) if position.mover == FIRST else min(values)

    roots = [position for seed in range(40) for position in random_game(game, seed)[6:-1]]
    search = Search(game, trees=len(roots))
    search.plant(np.array([root.state for root in roots]))
    search.run(50_000)
    found = search.findings()
    assert found.proven.all()
    for root, move, value in zip(roots, found.move, found.value, strict=True):
        after, sign = root.play(move), 1 if root.mover == FIRST else -1
        assert sign * value == for_first(tuple(root.state)) == for_first(tuple(after.state))
        cases.add((root.mover, value, "ends" if after.over else "again" if after.mover == root.mover else "other"))
    assert {(mover, 1, how) for mover in (FIRST, SECOND) for how in ("ends", "again", "other")} <= cases


def off_the_end(state, move):
    tictactoe.play(state, move + 10)


def returns_a_copy(state, move):
    return state.copy()


def counts_pieces(state, planes):
    planes[0, 0, 0] = state[9]


def transposed(state, planes):
    tictactoe.observe(state, planes.transpose(0, 2, 1)[:, ::-1])


def meddles(state):
    state[0] = 1
    return FIRST


def top_row_wins(state):
    return state[0] - 1 if state[0] and state[0] == state[1] == state[2] else DRAW if state[9] == 9 else ONGOING


def uses_a_library(state):
    return len(Path("x").name)


def recurses(state):
    return recurses(state)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"name": "Connect Four"}, "name of a built-in game"),
        ({"name": "tictactoe", "winner": top_row_wins}, "name of a built-in game"),
        ({"name": "../up"}, "name must be"),
        *(({"start": start}, "start must be a flat") for start in ([0.5], [[0], [0]], [], 0, [2**70], "00")),
        ({"moves": tuple("12345678aA")}, "2 moves are named 'a'"),
        ({"moves": range(2**15)}, "1 to 32,767 moves"),
        ({"moves": 9}, "1 to 32,767 moves"),
        ({"moves": "12345678"}, "a move for each of 9 cells"),
        ({"shape": (3, 3)}, "shape must be"),
        ({"shape": (2, 1, 9)}, "needs a square board"),
        ({"longest": 10**6}, "longest must be"),
        ({"layout": "rows"}, "layout must be"),
        ({"komi": 0.5}, "built-in Go only"),
        ({"play": tictactoe.mover}, r"play must be a function of \(state, move\)"),
        ({"mover": None}, "mover must be a function"),
        ({"longest": 6}, r"after the moves( \d){6}: the game goes on, though longest is 6"),
        ({"play": off_the_end}, r"at the start: in play \(.*tictactoe.py, line \d+\), index 1\d is out of bounds"),
        ({"play": returns_a_copy}, "change the state in place"),
        ({"is_legal": lambda state, move: state[move] == 0 and state[9] < 2}, "no move is legal"),
        ({"is_legal": lambda state, move: None}, "not True or False"),
        ({"mover": lambda state: 1 + state[9] % 2}, "mover gave 2"),
        ({"mover": meddles}, "mover changed the state"),
        ({"winner": lambda state: None}, "winner gave None"),
        ({"winner": lambda state: 0}, "at the start: winner says that the game is over"),
        ({"observe": counts_pieces}, "0 and 1 only"),
        ({"observe": transposed, "symmetry": "none"}, "layout says that the first moves are the cells"),
        ({"winner": top_row_wins}, "symmetry is 'square', but"),
        ({"is_sensible": lambda state, move: False}, "rules out every legal move"),
        ({"random_move": lambda state, rng: 0}, "random_move gave 0"),
        ({"patterns": lambda state, move: (move,), "pattern_count": 8}, r"patterns gave \(8,\)"),
        ({"mover": uses_a_library}, r"(?s)Numba cannot compile mover:.*Path.*test_own_games.py\", line \d+"),
        ({"mover": recurses}, "recurses calls itself"),
    ],
)
def test_mistakes(changes, message):
    with pytest.raises(UserError, match=message):
        make_game(variant(**changes))


def test_an_index_that_the_checks_missed_is_still_caught():
    game = make_game(variant())
    with pytest.raises(IndexError):
        Boards(game).play(Boards(game).starts(1), np.array([10**9]))


def test_an_exception_of_the_users_keeps_its_traceback(tmp_path):
    def unfinished(state):
        raise NotImplementedError

    with pytest.raises(NotImplementedError) as caught:
        make_game(variant(winner=unfinished))
    assert traceback.extract_tb(caught.tb)[-1].name == "unfinished"
    (tmp_path / "broken.py").write_text("import no_such_library")
    assert 'broken.py", line 1' in python("-c", SHOW.format("'broken'"), cwd=tmp_path).stderr


def test_a_helper_may_be_numbas_own():
    def mover_with(helper):
        return make_game(variant(mover=lambda state: helper(state), symmetry="none"))

    helpers = numba.njit(lambda state: 0), numba.njit(lambda state: 1)
    assert [Position.start(mover_with(helper)).mover for helper in helpers] == [0, 1]


def test_edits_to_a_file_are_never_missed(tmp_path):
    def left():
        done = python("-B", "-c", SHOW.format("'tic_tac_toe'"), cwd=tmp_path)
        return done.stdout.strip(), "Compiling" in done.stderr

    (tmp_path / "tic_tac_toe.py").write_text(NIM)  # the user's file comes before our other spellings
    (tmp_path / "sizes.py").write_text("STEP = 1")
    assert (left(), left()) == (("18", True), ("18", False))
    (tmp_path / "sizes.py").write_text("STEP = 2")
    assert left()[0] == "17"
    (tmp_path / "tic_tac_toe.py").write_text(NIM.replace("move + sizes", "3 * move + sizes"))
    assert left()[0] == "15"


def test_nor_are_edits_to_code_with_no_file(tmp_path):
    """As in a notebook: only a helper or a constant is defined anew, and the Game stays the same object."""
    (tmp_path / "sizes.py").write_text("STEP = 1")
    show = SHOW.format("GAME")
    session = NIM + show + "def taken(move): return 3 * move + sizes.STEP" + show + "sizes.STEP = 2" + show
    assert python("-c", session, cwd=tmp_path).stdout.split() == ["18", "16", "15"]
    assert python("-c", NIM.replace("-= taken", "-= 2 * taken") + show, cwd=tmp_path).stdout.split() == ["16"]
