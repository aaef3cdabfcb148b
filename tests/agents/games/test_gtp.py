import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agents.games.clock import Clock
from agents.games.protocol import COMMANDS, Server
from agents.games.roster import choose
from runkit.errors import UserError
from tests.agents.games.opponents import tiny_run


def server(game="go7", run="search", simulations=20, seconds=None, **settings):
    return Server(choose(game, run), simulations, seconds, **settings)


def talk(engine, script):
    return [engine.answer(line).strip() for line in script.split(";")]


@pytest.mark.parametrize(
    ("script", "last"),
    [
        ("7 protocol_version", "=7 2"),
        ("\x01 na\rme\t# a comment", "= Palaestra"),
        ("  # nothing", ""),
        ("3 answer", "?3 unknown command"),
        ("known_command undo", "= true"),
        ("known_command game", "= false"),
        ("play b", "? syntax error"),
        ("play red D4", "? syntax error"),
        ("play b I4", "? syntax error"),
        ("komi nan", "? syntax error"),
        ("play b H4", "? illegal move"),
        ("play BLACK d4;play w D4", "? illegal move"),
        ("play b A2;play b B1;play w A1", "? illegal move"),
        ("play b A2;play b B1;play w B2;play w C1;play w A1;play b B1", "? illegal move"),  # a ko
        ("boardsize 20", "? unacceptable size"),
        ("boardsize 13;play b N13;final_score", "= B+160"),
        ("final_score", "= W+9"),
        ("play b D4;komi 49;final_score", "= 0"),
        ("play b D4;komi 3.75;final_score", "= B+45.25"),
        ("play b pass;play w pass;play b D4;final_status_list alive", "= D4"),
        ("play b D4;final_status_list dead", "="),
        ("play w A1;play b A2;play b B1;undo;final_status_list alive", "= A2\nA1"),
        ("play b D4;clear_board;undo", "? cannot undo"),
        ("fixed_handicap 3", "= C3 E5 C5"),
        ("fixed_handicap 5", "? invalid number of stones"),
        ("place_free_handicap 5", "= C3 E5 C5 E3"),
        ("fixed_handicap 2;undo", "? cannot undo"),
        ("play b D4;fixed_handicap 2", "? board not empty"),
        ("set_free_handicap A1 A1", "? bad vertex list"),
        ("set_free_handicap A1 pass", "? bad vertex list"),
        ("reg_genmove b;final_status_list alive", "="),
        ("boardsize 2;play b A2;play w B1;showboard", "= \n 2 X .\n 1 . O\n   A B"),
    ],
)
def test_answers(script, last):
    assert talk(server(), script)[-1] == last


WORDS = st.sampled_from(["b", "w", "pass", "A1", "b2", "C3", "2", "3", "0", "-1", "1e400", "dead", "²"])


@given(st.lists(st.tuples(st.sampled_from(COMMANDS + ("play", "genmove") * 5), st.lists(WORDS, max_size=3))))
def test_any_commands_get_one_answer_each(commands):
    engine = server("go5", simulations=3)
    for command, words in commands:
        answer = engine.answer(" ".join([command, *words]))
        assert answer[0] in "=?" and answer.index("\n\n") == len(answer) - 2


def test_a_game_at_its_longest_has_only_passes():
    engine = server()
    answers = talk(engine, "boardsize 2" + ";play b pass" * 24 + ";genmove w;play b A1")
    assert answers[-2:] == ["= pass", "? illegal move"]


def test_it_resigns_only_if_asked():
    assert talk(server(resigns=True), "komi 100;genmove b")[-1] == "= resign"
    assert talk(server(resigns=True), "komi 100;genmove w")[-1] != "= resign"
    assert talk(server(), "komi 100;genmove b")[-1] != "= resign"


def test_the_clock():
    assert Clock.set(0, 1, 0).allowance(20) == float("inf")
    clock = Clock.set(100, 30, 3)
    assert clock.allowance(20) == pytest.approx(0.9 * (5 + 10) - 0.1)
    clock.spend(104)
    assert (clock.left, clock.stones) == (26, 2) and clock.allowance(20) == pytest.approx(0.9 * 13 - 0.1)
    clock.spend(1)
    clock.spend(1)
    assert (clock.left, clock.stones) == (30, 3)


def test_a_short_clock_cuts_the_budget(monkeypatch):
    engine, budgets = server(seconds=5), []
    think = engine._searcher.think
    monkeypatch.setattr(engine._searcher, "think", lambda *given: budgets.append(given[2]) or think(*given))
    talk(engine, "genmove b;time_settings 0 2 1;genmove w;time_left b 1 1;genmove b")
    assert budgets == pytest.approx([5, 1.7, 0.8])


def test_a_run_plays_one_size_at_any_komi(tmp_path):
    answers = talk(server(None, tiny_run(tmp_path / "run", "go5")), "boardsize 7;boardsize 5;komi 0.5;genmove b")
    assert [answer[0] for answer in answers] == list("?===") and answers[0] == "? unacceptable size"
    with pytest.raises(UserError, match="GTP is for Go"):
        server("connect4")


def test_the_command_prints_only_gtp(tmp_path):
    words = [sys.executable, "-m", "agents.gtp", "--game", "go5"]
    done = subprocess.run(
        words, input=b"1 name\r\n\n\xff\nquit\nname\n", capture_output=True, cwd=tmp_path, timeout=200
    )
    assert (done.returncode, done.stdout) == (0, b"=1 Palaestra\n\n? unknown command\n\n= \n\n")
