import shlex
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from agents.games.engine import Engine, Forfeit, Resigned, engine_command
from agents.games.players import RandomPlayer, Searcher
from agents.games.roster import make_player, open_player
from envs.games.catalogue import make_game
from envs.games.go import with_turn
from envs.games.position import Position
from runkit.errors import UserError
from tests.agents.games.opponents import all_ended, mock, pids, tiny_run

GO = make_game("go7")
START = Position.start(GO)


@pytest.fixture
def log(tmp_path):
    return tmp_path / "engine log"


def heard(log):
    return log.read_text().split("name\n")[1].splitlines()


def test_the_engine_hears_each_move_once(log):
    with closing(Engine(mock(log, "c3", "E5", "D4"), GO, 30)) as engine:
        assert engine.name == "Mock"
        assert GO.moves[engine.choose(START.play("D4"))] == "C3"
        engine.choose(START.play("D4", "C3", "pass"))
        engine.choose(START)
    clear = ["boardsize 7", "clear_board", "komi 9"]
    assert heard(log) == [*clear, "play B D4", "genmove W", "play B pass", "genmove W", *clear, "genmove B", "quit"]
    assert all_ended(log)


def test_a_position_that_was_set_up(log):
    with closing(Engine(mock(log, "pass"), GO, 30)) as engine:
        engine.choose(Position(GO, with_turn(START.play("D4").state, 0)))
    assert heard(log)[-3:-1] == ["play B D4", "genmove B"]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("hang", "did not answer 'genmove W' within 1 s"),
        ("die", "exited with code 1 .*out of stones"),
        ("babble", "not GTP"),
        ("flood", "too much"),
        ("D4", "illegal move 'D4'"),
        ("Z99", "illegal move 'Z99'"),
    ],
)
def test_a_fault_forfeits_and_the_next_game_has_a_new_engine(log, fault, message):
    with closing(Engine(mock(log, "A1", fault), GO, 30)) as engine:
        engine.choose(START)
        engine.timeout = 1 if fault == "hang" else 30
        with pytest.raises(Forfeit, match=message):
            engine.choose(START.play("D4"))
        assert all_ended(log)
        engine.timeout = 30
        assert GO.moves[engine.choose(START)] == "A1"


def test_resigning_keeps_the_engine(log):
    with closing(Engine(mock(log, "resign", "D4"), GO, 30)) as engine:
        with pytest.raises(Resigned):
            engine.choose(START)
        assert GO.moves[engine.choose(START)] == "D4" and len(pids(log)) == 1


def test_an_engine_that_can_is_made_to_take_dead_stones(log):
    with closing(Engine(mock(log, "pass", "cleanup", "B2"), GO, 30)) as engine:
        assert GO.moves[engine.choose(START)] == "B2"
    assert heard(log)[-4:-1] == ["genmove B", "undo", "kgs-genmove_cleanup B"]


def test_engines_in_threads(tmp_path):
    def first_move(name):
        with closing(Engine(mock(tmp_path / name, name), GO, 30)) as engine:
            return GO.moves[engine.choose(START)]

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(first_move, ["A1", "B2", "C3"])) == ["A1", "B2", "C3"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("", "Give the engine's command"),
        ("'open", "Cannot read"),
        ("./no-such-engine", "cannot be started"),
        (f"{shlex.quote(sys.executable)} -c 'print(1)'", "not GTP"),
        (f"{shlex.quote(sys.executable)} -c pass", "exited with code 0"),
    ],
)
def test_what_is_no_engine(command, message):
    with pytest.raises(UserError, match=message):
        Engine(command, GO, 30)


def test_engine_commands():
    assert engine_command("gtp:a --b 'c d'", 0) == "a --b 'c d'"
    assert engine_command("runs/gnugo", 0) is None
    with pytest.raises(UserError, match="levels"):
        engine_command("gnugo:hard", 0)
    with pytest.raises(UserError, match="plays Go"):
        make_player("gtp:a", make_game("connect4"))


@pytest.mark.skipif(not (shutil.which("gnugo") or shutil.which("/usr/games/gnugo")), reason="needs GNU Go")
def test_gnu_go_beats_random():
    with closing(make_player("gnugo:1", GO)) as engine:
        players, position = (engine, RandomPlayer()), START
        while not position.over:
            position = position.play(players[position.mover].choose(position))
    assert position.winner == 0


def test_players_by_name(tmp_path, monkeypatch):
    run = tiny_run(tmp_path / "shipped" / "go5", "go5", 3.5, alphago=True)
    game, player, description = open_player(None, run, simulations=5)
    assert (game.name, game.komi, player.simulations, description) == ("go5", 3.5, 5, f"the run {run}")
    assert open_player(None, run, 0.5)[0].komi == 0.5
    assert make_player(f"{run}:supervised", game, simulations=50).simulations == 1
    assert isinstance(make_player("search", game), Searcher) and isinstance(make_player("random", game), RandomPlayer)
    monkeypatch.setattr("agents.games.shipped.FOLDER", tmp_path / "shipped")
    assert open_player("go5")[2] == "the trained player"
    assert open_player("go5", "trained:value")[2] == "the trained player (value)"
    assert open_player("go5", "search")[2] == open_player("go7")[2] == "plain search"
    for spec, message in {"trained": "No trained", "serach": "no run folder or player", run: "plays go5"}.items():
        with pytest.raises(UserError, match=message):
            make_player(spec, GO)
    with pytest.raises(UserError, match="no part named 'best'"):
        make_player(f"{run}:best", game)
