import io
import sys

import numpy as np
import pytest

from agents import analyse as command
from agents.games.analysis import analyse
from agents.games.model import load_model
from agents.games.position_file import PositionFile
from envs.games.boards import Boards
from envs.games.catalogue import make_game
from envs.games.position import Position
from runkit.errors import UserError
from tests.agents.games.opponents import tiny_run

FOUR = make_game("connect4")


def read(tmp_path, text, game=FOUR):
    (tmp_path / "in.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
    file, words = PositionFile(tmp_path / "in.txt", game), []
    for lines, states in file.chunks(2):
        assert np.array_equal(states, [Position.start(game).play(*line.moves).state for line in lines])
        words += map(file.spell, lines)
    return words


@pytest.mark.parametrize(
    "text",
    [
        "445\n4\n-\n12",
        "445 2\n4 1\n- 1\n12 -18\n",
        "\ufeff# mine\r\n\r\n 445\t0.5 # good\r\n4\t1\r\n-\r\n12\r\n",
        "4 4 5\n4\n-\n1 2\n",
        "[4, 4, 5]\r[4]\r-\r[1, 2]\r",
        "Moves\n4,4,5\n4\n-\n1,2\n",
        "id,position\n#1,445\n#2,4\n#3,-\n#4,12\n",
        "position score\n445 2\n4 1\n- 1\n12 3\n",
        'My positions;;\n;;\nid;"Position";note\n1;"4 4 5";a\n2;4;\n;;\n3;-;b\n4;12;c\n',
    ],
)
def test_ways_to_write_the_same_positions(tmp_path, text):
    assert read(tmp_path, text) == ["445", "4", "-", "12"]


def test_other_games(tmp_path):
    assert read(tmp_path, "d4 C3,pass -0.5\nD4\n-\n", make_game("go7")) == ["D4,C3,pass", "D4", "-"]
    assert read(tmp_path, "591\n", make_game("tictactoe")) == ["591"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("44\n\n448\n", "line 3: connect4 has no move '8'"),
        ("abc\n44\n", "line 1: connect4 has no move 'a'"),
        ("44\n4444444\n", r"line 2: move 7 \(4\) is not legal"),
        ("1212121\n", "line 1: the game is over after move 7"),
        ("12121212\n4x\n", "line 1: the game is over after move 7"),
        ("44\n4 4\n", "line 2: 4 may be more moves or a score"),
        ("1,445\n", "line 1: 445 may be more moves or a score"),
        ("1,44\n2,45\n", "line 1: 44 may be more moves or a score"),
        ("44,553\n", "line 1: 553 may be more moves or a score"),
        ("Positions for Monday\n4 4 5\n", "line 2: the moves seem to go on"),
        ("Position,Moves\n1,4453\n", "line 1: position and moves could each be"),
        ("4 4 5 -2\n", "line 1: connect4 has no move '-2'"),
        ("44 55 3\n", "line 1: '44 55 3' is not a position"),
        ("position score\n4 4 5 2\n", "line 2: the header has 2 columns"),
        ("position,score\n#VALUE!,2\n", "line 2: connect4 has no move '#'"),
        ("445\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_line_is_named(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, text)


def test_answers_keep_their_order_on_any_number_of_threads():
    wins = [Position.start(FOUR).play(*[column, (column + 2) % 7] * 3).state for column in range(7)]
    states = np.concatenate([np.tile(wins, (60, 1)), Boards(FOUR).starts(5)])
    moves, values = analyse(FOUR, states, simulations=30, threads=3)
    assert moves[:-5].tolist() == list(range(7)) * 60 and (values[:-5] == 1).all()
    assert np.array_equal(analyse(FOUR, states, simulations=30, threads=1), (moves, values))
    with pytest.raises(UserError, match="row 0 is over"):
        analyse(FOUR, Position.start(FOUR).play(*"1212121").state[None])


def test_a_network_gives_what_it_would_for_one_position(tmp_path):
    model, position = load_model(tiny_run(tmp_path / "run", "connect4")), Position.start(FOUR).play(*"4453")
    moves, values = analyse(FOUR, position.state[None], model, simulations=10)
    alone = model.player(simulations=10).think(position)
    assert (moves[0], values[0]) == (alone.move, pytest.approx(alone.value, abs=1e-3))


def test_a_gpu_agrees_with_the_cpu(tmp_path, cuda):
    model = load_model(tiny_run(tmp_path / "run", "connect4"))
    states = Boards(FOUR).openings(np.arange(20), np.random.default_rng(0))
    on_gpu, on_cpu = (analyse(FOUR, states, model, simulations=5, device=device)[1] for device in ("cuda", "cpu"))
    assert np.median(np.abs(on_gpu - on_cpu)) < 0.02


def test_the_command(monkeypatch, capsys):
    def run(text):
        monkeypatch.setattr(sys, "argv", ["analyse", "--game", "connect4", "--positions", "-", "--run", "search"])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text)))
        command.main()
        return [line.split(" ") for line in capsys.readouterr().out.splitlines()]

    won, lost = run(b"121212 18\n44553 -18\n")
    assert won == ["121212", "1", "1.000"] and lost[::2] == ["44553", "-1.000"]
    for text, message in {b"44\n" * 5000 + b"9\n": "line 5001", b"# none\n": "no position"}.items():
        with pytest.raises(UserError, match=message):
            run(text)
        assert not capsys.readouterr().out
