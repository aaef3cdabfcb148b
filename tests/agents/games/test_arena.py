import json
import math
import shlex
import signal
import sys

import numpy as np
import pytest

from agents import arena
from agents.games.elo import Z, elo, score_interval
from agents.games.match import Match, Played, Side, _passed_too_soon, play_match
from agents.games.openings import make_openings
from agents.games.standings import report, standings
from envs.games.catalogue import make_game
from envs.games.go import with_turn
from envs.games.position import Position
from envs.games.sgf import read_records
from runkit.errors import UserError
from tests.agents.games.opponents import all_ended, eventually, mock, pids, tiny_run
from tests.agents.helpers import start

RANDOM, SEARCH = Side("random"), Side("search", 20)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    def run(*words):
        monkeypatch.setattr(sys, "argv", ["arena", *map(str, words), "--json", "--jobs", "1"])
        arena.main()
        return json.loads(capsys.readouterr().out)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *ignored: None)
    return run


def test_elo():
    assert [elo(0), elo(0.5), elo(1)] == [-math.inf, 0, math.inf]
    assert (elo(10 / 11), elo(1 / 101)) == pytest.approx((400, -800))


def test_wins_and_losses_give_agresti_and_coulls_interval():
    share = (15 + Z**2 / 2) / (20 + Z**2)
    margin = Z * math.sqrt(share * (1 - share) / (20 + Z**2))
    assert score_interval([1] * 15 + [0] * 5, [2] * 20) == pytest.approx((share - margin, share + margin))


@pytest.mark.parametrize("odds", [(0.25, 0.5, 0.25), (0, 0.1, 0.9), (0.1, 0, 0.9), (0, 0.85, 0.15), (0.1, 0.4, 0.5)])
def test_the_interval_covers_the_true_score(odds):
    matches, truth = np.random.default_rng(0).choice([0, 0.5, 1], (1000, 20), p=odds), odds[1] / 2 + odds[2]
    assert np.mean([low <= truth <= high for low, high in (score_interval(m, [2] * 20) for m in matches)]) > 0.93


def test_repeated_games_are_no_new_evidence():
    def interval(pairs, distinct):
        games = [Played(i, divmod(i % (2 * distinct), 10), 1.0, "", (0, 0), (0, 0)) for i in range(2 * pairs)]
        return standings(Match(RANDOM, RANDOM, "go5"), games)["score_interval"]

    assert interval(50, 1) == pytest.approx(interval(1, 1))
    assert interval(1, 1)[0] < 0.5 < 0.9 < interval(50, 50)[0] < interval(50, 50)[1] == 1


def test_a_player_against_itself_does_not_replay_one_game(tmp_path, command):
    player = tiny_run(tmp_path / "run", "connect4")
    found = command(player, player, "--simulations", 1)
    games, (low, high) = found["results"], found["elo_interval"]
    assert len(games) == 40 and [game["a_plays"] for game in games] == ["Red", "Yellow"] * 20
    openings = [game["moves"][:3] for game in games]
    assert openings[::2] == openings[1::2] and len(set(openings)) == 20
    assert found["distinct_games"] == len({game["moves"] for game in games}) >= 20
    assert low < 0 < high
    assert json.loads((tmp_path / found["folder"] / "results.json").read_text()) == found
    records = read_records(found["folder"], make_game("connect4")).records
    assert [" ".join(map(str, record.moves + 1)) for record in records] == [game["moves"] for game in games]


def test_scores_are_as_side_and_follow_the_rules():
    match = Match(Side("search", 500), RANDOM, "tictactoe", 21)
    games = list(play_match(match, 1))
    for played in games:
        winner = Position.start(make_game("tictactoe")).play(*played.moves).winner
        assert played.score == {played.number % 2: 1, 2: 0.5}[winner]
    found = standings(match, games)
    assert [sum(tally.values()) for tally in found["by_colour"].values()] == [11, 10]
    assert found["score"] == (found["wins"] + found["draws"] / 2) / 21 > 0.7


def test_a_seed_gives_the_same_games_in_any_number_of_processes():
    def games(seed, jobs):
        return [played.moves for played in sorted(play_match(Match(SEARCH, RANDOM, "go5", 6, seed=seed), jobs))]

    assert games(0, 1) == games(0, 2) != games(1, 1)


def test_go_openings_differ_and_keep_off_the_edge():
    game = make_game("go7")
    for count, length in ((72, 2), (100, 3)):
        openings = make_openings(game, count)
        assert {len(opening) for opening in openings} == {length}
        assert len({Position.start(game).play(*opening).cells.tobytes() for opening in openings}) == count
        assert {game.moves[move] for opening in openings for move in opening} == {c + r for c in "CDE" for r in "345"}
    assert make_openings(game, 3, 0) == [()] * 3
    with pytest.raises(UserError, match="opening-moves"):
        make_openings(make_game("tictactoe"), 3, 9)


def test_openings_that_are_already_won_are_left_out():
    """Of the 72 openings of two moves, 24 are draws: the centre and a corner either way round, and 16 from an edge."""
    openings = set(make_openings(make_game("tictactoe"), 100, 2))
    assert len(openings) == 24 and (0, 4) in openings and (4, 1) not in openings


@pytest.mark.parametrize(("answer", "ending", "forfeits"), [("resign", "R", 0), ("Z9", "F", 2)])
def test_resigning_and_forfeiting_lose(tmp_path, command, answer, ending, forfeits):
    found = command(f"gtp:{mock(tmp_path / 'log', answer)}", "random", "--game", "go5", "--games", 2, "--out", "out")
    assert [game["result"] for game in found["results"]] == [f"W+{ending}", f"B+{ending}"]
    assert (found["losses"], found["elo"], len(found["forfeits"])) == (2, None, forfeits)
    assert report(found).count("A: Mock played the illegal move 'Z9'") == forfeits
    assert f"RE[W+{ending}]" in (tmp_path / "out" / "game-1.sgf").read_text() and all_ended(tmp_path / "log")


def test_a_loss_by_dead_stones_is_in_doubt():
    game = make_game("go5")

    def ending(black, white):
        position = Position.start(game)
        for player, stones in enumerate((black, white)):
            for stone in stones.split():
                position = Position(game, with_turn(position.state, player)).play(stone)
        return position.play("pass", "pass")

    dead = ending("C1 C2 C3 C4 C5 D1 D2 D3 D4 D5 E3", "A3")  # 15 to 1, less a komi of 7.5, would still be a win
    assert dead.winner == 0 and not _passed_too_soon(dead, 0) and not _passed_too_soon(dead, 1)
    dead = ending("C1 C2 C3 C4 C5 B3 D3", "A1 E5")
    assert dead.winner == 1 and _passed_too_soon(dead, 0)


def test_budgets_and_the_runs_komi(tmp_path, command):
    run = tiny_run(tmp_path / "run", "go5", 2.5)
    found = command(run, "search", "--games", 1, "--simulations", 2, "--b-seconds", 0.001)
    assert (found["game"], found["komi"]) == ("go5", 2.5)
    assert [(found[side]["simulations"], found[side]["seconds"]) for side in "ab"] == [(2, None), (None, 0.001)]
    with pytest.raises(UserError, match="--komi"):
        command(run, tiny_run(tmp_path / "other", "go5"))
    with pytest.raises(UserError, match="slow each other"):
        next(play_match(Match(Side("search", seconds=1), RANDOM, "go5", 2000), 1000))


def test_nothing_is_overwritten(tmp_path, command):
    with pytest.raises(UserError, match="plays Go"):
        command("gtp:x", "random", "--game", "connect4", "--out", "out")
    command("random", "random", "--game", "connect4", "--games", 2, "--out", "out")
    before = {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    with pytest.raises(UserError, match="taken"):
        command("random", "random", "--game", "connect4", "--out", "out", "--seed", 1)
    assert before == {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}


@pytest.mark.parametrize(("stop", "jobs"), [(signal.SIGINT, 2), (signal.SIGKILL, 1)])
def test_stopping_keeps_the_finished_games_and_ends_the_engines(tmp_path, stop, jobs):
    log = tmp_path / "log"
    words = [f"gtp:{mock(log, 'resign', 'hang')}", "random", "--game", "go5", "--jobs", jobs, "--out", "out"]
    with start("-m", "agents.arena", *words, cwd=tmp_path) as process:
        hanging = eventually(lambda: len(pids(log)) == 2 * jobs)
        process.send_signal(stop)
        printed = process.communicate(timeout=30)[0]
    assert hanging and all_ended(log) and len(list(tmp_path.glob("out/*.sgf"))) == jobs
    if stop == signal.SIGINT:
        assert process.returncode == 130 and "2 games of the 40 planned" in printed
        assert json.loads((tmp_path / "out" / "results.json").read_text())["losses"] == 2


def test_our_own_engine_over_gtp():
    ours = Side(f"gtp:{shlex.quote(sys.executable)} -m agents.gtp --game go7 --run search --simulations 300")
    match = Match(ours, RANDOM, "go5", 4, komi=0.5, timeout=200)
    found = standings(match, play_match(match, 1))
    assert (found["wins"], found["forfeits"], found["doubts"]) == (4, [], [])
