"""`agents.watch`, and the other commands that open runs, given a board game."""

import itertools

import pygame
import pytest
from PIL import Image

import agents
from agents import evaluate, plot
from agents.export import export_onnx
from agents.games.model import Model
from agents.games.network import BoardNetwork
from agents.ppo import PPO
from agents.viewer.games import played_games
from agents.viewer.screens import Window
from agents.watch import Config, watch
from envs.games.catalogue import make_game
from envs.games.replays import read_replays
from envs.games.sgf import to_sgf
from runkit import runs
from runkit.errors import UserError
from runkit.storage import write_state

WALLS = ";B[ba];W[ca];B[bb];W[cb];B[bc];W[];B[]"  # on 3x3, six points to two


@pytest.fixture(autouse=True)
def elsewhere(monkeypatch, tmp_path):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.chdir(tmp_path)
    yield
    pygame.quit()


@pytest.fixture
def run(tmp_path):
    (folder := tmp_path / "runs/mine").mkdir(parents=True)
    model = Model("connect4", None, {"both": BoardNetwork.for_game(make_game("connect4"), 4, 1)})
    runs.write_config(folder, "alphazero", {"game": "connect4", "seed": 0})
    write_state(folder / runs.POLICY, model.snapshot())
    (folder / runs.METRICS).write_text("steps,time/train_seconds,eval/mean_reward\n10,1,-0.5\n20,2,0.5\n")
    return folder


@pytest.fixture
def record(tmp_path):
    def write(text):
        (tmp_path / "game.SGF").write_text(text)
        return tmp_path / "game.SGF"

    return write


def test_the_latest_run_is_recorded_where_there_is_no_display(run, capsys):
    watch(Config(max_steps=3, episodes=1, simulations=8, speed=2))
    assert "Game 1: Cut short after 3 moves\nThere is no display, so this recorded 3.0 s" in capsys.readouterr().out
    with Image.open(run / "watch.gif") as clip:
        assert clip.n_frames >= 4


def test_games_differ_and_a_seed_repeats_them(run):
    def games(seed):
        series = itertools.islice(played_games(None, str(run), 32, seed, 6), 3)
        return [list(scenes)[-1].position.moves for scenes in series]

    first = games(0)
    assert first == games(0) and len({*first, *games(1)}) == 6


def test_a_game_alone_plays_in_the_window(monkeypatch, capsys):
    monkeypatch.setattr("agents.watch.has_display", lambda: True)
    watch(Config(game="tictactoe", episodes=1, speed=16, simulations=10**6))
    assert capsys.readouterr().out == "Game 1: Draw after 9 moves\n"


def test_a_records_last_board_stays_until_the_window_is_closed(record, monkeypatch):
    held = []
    monkeypatch.setattr("agents.watch.has_display", lambda: True)
    monkeypatch.setattr(Window, "_hold", lambda self, scene, *_: held.append(scene.seconds) or True)
    watch(Config(run=str(record("(;SZ[9];B[aa])"))))
    assert held == [1, 3, float("inf")]


def test_each_game_of_a_file_has_its_own_board_and_a_bad_one_is_skipped(record, capsys):
    four = to_sgf(make_game("connect4"), [0, 1, 0, 1, 0, 1, 0], ["a", "b"])
    path = record(four + "(;SZ[9];B[aa];W[aa])(;HA[2]AB[dd][pp]RE[W+Resign];W[dp])")
    watch(Config(run=str(path), record="last.png", episodes=5))
    out, err = capsys.readouterr()
    assert out.startswith("Game 1: Red wins after 7 moves\nGame 2: White wins by resignation after 1 move\n")
    assert "game 2: illegal move 2 (White A9)" in err
    with Image.open("last.png") as still:
        assert still.size == (900, 620)


@pytest.mark.parametrize(
    ("facts", "result", "counted"),
    [
        ("KM[0,5]", "Black wins by 3.5 points", True),
        ("KM[3]RE[B+1]", "Black wins by 1 point", True),
        ("KM[0]RE[B+9]", "Black wins by 9 points", False),  # they agreed that White was dead
        ("RE[Void]", "No result", False),
    ],
)
def test_a_records_own_result_comes_before_our_count(record, facts, result, counted):
    (replay,) = read_replays(record(f"(;SZ[3]PB[Ann]PW[Abe]{facts}{WALLS})"))
    assert (replay.result, replay.positions[-1].over, replay.names) == (result, counted, ("Ann", "Abe"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no SGF"),
        ("(;SZ[25];B[aa])", "2 to 19 lines"),
        ("(;SZ[big];B[aa])", "not a number"),
        ("(;SZ[9];B[aa", "damaged"),
        ("(;GM[0]GAME[my_game];B[1])", "Name its module with --game"),
    ],
)
def test_a_file_that_cannot_be_shown_says_why_and_leaves_nothing(record, text, message, tmp_path):
    with pytest.raises(UserError, match=message):
        watch(Config(run=str(record(text))))
    assert [path.name for path in tmp_path.iterdir()] == ["game.SGF"]


def test_load_gives_the_model_and_other_commands_name_the_right_one(run):
    assert isinstance(agents.load(run), Model)
    with pytest.raises(UserError, match=r"agents\.arena"):
        evaluate.score(evaluate.Config())
    with pytest.raises(UserError, match=r"agents\.gtp"):
        export_onnx(run, "player.onnx")
    with pytest.raises(UserError, match="no encoder"):
        PPO("CartPole-v1", encoder=str(run))
    with pytest.raises(UserError, match="not for board games"):
        watch(Config(env="CartPole-v1"))


def test_plot_gives_a_game_a_panel_in_its_own_terms(run):
    (other := run.with_name("other")).mkdir()
    runs.write_config(other, "ppo", {"env": "CartPole-v1", "seed": 0})
    (other / runs.METRICS).write_text((run / runs.METRICS).read_text())
    figure = plot.draw(plot.PlotConfig(runs=("runs",)))
    assert [(axes.get_title("left"), axes.get_xlabel(), axes.get_ylabel()) for axes in figure.axes] == [
        ("connect4", "positions", "mean result against plain search"),
        ("CartPole-v1", "environment steps", "mean return in evaluation"),
    ]
