import dataclasses
import io
import itertools
import os
import subprocess
import sys

import numpy as np
import pygame
import pytest

from agents.games.duel import Duel
from agents.games.levels import LEVELS, Level, levels_for, pick
from agents.games.players import Analysis, Searcher
from agents.games.terminal import play_in_terminal
from agents.play import Config, open_duel
from agents.viewer.duel_window import DuelWindow
from envs.games.catalogue import make_game
from envs.games.game import DRAW, FIRST, SECOND
from envs.games.position import IllegalMove, Position
from runkit.errors import UserError

CLOCK = itertools.count(10**9, 10)


@pytest.fixture(autouse=True)
def no_display(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    yield
    pygame.quit()


def duel_of(game="tictactoe", **flags):
    return open_duel(Config(game=game, run="search", **{"seed": 0} | flags))[0]


def settle(window):
    for _ in range(1000):
        if not window.tick(next(CLOCK)) and not window.duel.computers_turn:
            return
    raise AssertionError("the computer never moved")


def click(window, target, button=1):
    """On a button by its label, or on a cell."""
    if isinstance(target, str):
        x, y = next(place.center for place, each in window.buttons() if each.label == target)
    else:
        x, y = np.add(window.composer.diagram.centre(*target), window.composer.corner)
    scale = pygame.display.get_surface().width / window.picture().width
    pygame.event.post(pygame.event.Event(pygame.MOUSEBUTTONDOWN, pos=(x * scale, y * scale), button=button))
    window.tick(next(CLOCK))


def typed(duel, lines, monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", io.StringIO(lines))
    play_in_terminal(duel)
    return capsys.readouterr().out


def test_undo_goes_back_to_the_persons_turn_and_no_further():
    duel = duel_of(side="O", level=4)
    with pytest.raises(IllegalMove, match="computer's turn"):
        duel.play(0)
    opening = duel.reply()
    while not duel.position.over:
        duel.reply() if duel.computers_turn else duel.play(int(duel.position.legal.argmax()))
    assert duel.verdict() == "X wins. The computer wins."
    length = len(duel.position.moves)
    duel.undo()
    assert duel.persons_turn and len(duel.position.moves) == length - 2
    for _ in range(5):
        duel.undo()
    assert duel.position.moves == (opening,) and not duel.can_undo


def test_a_hint_adds_nothing_to_the_computers_budget():
    duel = duel_of("connect4", simulations=300)
    for _ in range(3):
        duel.think()
    duel.play(duel.analysis.move)
    assert duel.conclude().visits.sum() == 300


def test_each_level_beats_the_one_below():
    game, rng = make_game("connect4"), np.random.default_rng(0)
    searcher = Searcher(game)

    def wins(levels, side):
        position = Position.start(game)
        while not position.over:
            searcher.forget()
            level = levels[position.mover == side]
            position = position.play(pick(position, searcher.think(position, level.simulations), level, rng))
        return 0.5 if position.winner == DRAW else position.winner == side

    for pair in itertools.pairwise(levels_for(searcher)[:4]):
        assert np.mean([wins(pair, game % 2) for game in range(20)]) > 0.5


def test_games_vary_unless_the_seed_is_given():
    def opening(seed):
        duel = duel_of("connect4", seed=seed, level=3)
        for _ in range(6):
            duel.person = 1 - duel.position.mover
            duel.reply()
        return duel.position.moves

    assert opening(1) == opening(1)
    assert len({opening(None) for _ in range(4)}) > 1


def test_variety_never_takes_a_clearly_worse_move():
    values, rng = np.array([0.3, 0.25, 0.1, -1, np.nan, np.nan, np.nan]), np.random.default_rng(0)
    analysis = Analysis(0, 0.3, False, np.array([50, 30, 20, 9, 0, 0, 0]), values)
    assert {pick(Position.start(make_game("connect4")), analysis, LEVELS[-1], rng) for _ in range(50)} == {0, 1}


def test_in_a_lost_game_of_go_a_pass_is_answered_with_a_pass(monkeypatch, capsys):
    out = typed(duel_of("go5", komi=-100, level=2), "c3\npass\n", monkeypatch, capsys)
    assert "Capture dead stones first" in out and "Black wins by 100 points. You win!" in out


def test_the_text_board_explains_bad_input_and_obeys_commands(monkeypatch, capsys):
    duel = duel_of(level=4)
    out = typed(duel, "undo\nten\n\n5\n5\nHINT\nlevel 9\nlevel easy\nundo\nswap\nquit\nnew\n", monkeypatch, capsys)
    for line in ("no move to take back", "has no move 'ten'. You can play 1, 2,", "5 is not legal", "The levels are"):
        assert line in out
    assert out.count(" 50% ") == 7  # every move draws
    assert (duel.level.name, duel.person, len(duel.position.moves)) == ("easy", SECOND, 1)


def test_with_no_display_the_command_plays_as_text_until_its_input_ends(tmp_path):
    env = {name: value for name, value in os.environ.items() if "DISPLAY" not in name and name[:4] != "SDL_"}
    command = [sys.executable, "-m", "agents.play", "--game", "tictactoe"]
    done = subprocess.run(command, cwd=tmp_path, env=env, input="5\n", capture_output=True, text=True, timeout=300)
    assert done.returncode == 0 and "no display" in done.stderr and "The computer plays" in done.stdout


@pytest.mark.parametrize(
    ("flags", "message"), [({"side": "red"}, "first, second, x, o"), ({"level": 1, "seconds": 1}, "either --level")]
)
def test_bad_flags_are_named(flags, message):
    with pytest.raises(UserError, match=message):
        duel_of(**flags)


def test_a_game_by_mouse(words, capsys):
    window = DuelWindow(duel := duel_of("go5", level=1), "")
    pygame.display.set_mode((450, 310))
    pygame.event.post(pygame.event.Event(pygame.WINDOWSIZECHANGED))
    settle(window)
    click(window, (1, 3), button=4)  # the wheel
    click(window, (1, 2))
    click(window, (3, 3))  # while it is the computer's turn
    assert duel.position.moves[0] == 7 and (duel.position.cells == FIRST).sum() == 1
    settle(window)
    click(window, (1, 2))  # taken
    assert len(duel.position.moves) == 2
    click(window, "4")
    click(window, "Pass")
    settle(window)
    assert "White wins by 7.5 points" in words and "The computer wins" in capsys.readouterr().out
    click(window, "Undo")
    assert len(duel.position.moves) == 2 and duel.level.name == "strong"
    click(window, "New game")
    click(window, "Swap sides")
    settle(window)
    assert len(duel.position.moves) == 1 and duel.person == SECOND


def test_hovering_previews_and_idling_does_nothing(words):
    window = DuelWindow(duel_of("connect4"), "")
    settle(window)
    x, y = np.add(window.composer.diagram.centre(5, 2), window.composer.corner)
    assert pygame.display.get_surface().get_at((x, y)).r < 40
    pygame.event.post(pygame.event.Event(pygame.MOUSEMOTION, pos=(x, 100)))
    settle(window)
    assert pygame.display.get_surface().get_at((x, y)).r > 90
    words.clear()
    pygame.event.post(pygame.event.Event(pygame.MOUSEMOTION, pos=(x + 1, 300)))
    assert not window.tick(next(CLOCK)) and not words


def test_the_overlay_shows_the_chances_of_whoever_is_to_move(words):
    duel = duel_of(side="second")
    duel.history = [duel.position.play("1", "4", "2", "5", "9")]
    window = DuelWindow(duel, "")
    settle(window)
    assert "WIN PROBABILITY" not in words
    pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=pygame.K_h))
    settle(window)
    assert words[words.index("PROVEN") :][:7] == ["PROVEN", "0%", "100%", "MOVE", "VISITS", "WIN", "6"]


def test_the_window_closes_in_the_middle_of_a_long_think():
    window = DuelWindow(duel_of("go5", side="white", seconds=1000), "")
    assert window.tick(next(CLOCK)) and not window.duel.decided
    pygame.event.post(pygame.event.Event(pygame.QUIT))
    window.run()
    assert not pygame.display.get_init() and window.duel.position.moves == ()


def test_moves_that_are_not_on_the_board_are_buttons_a_page_at_a_time():
    game = dataclasses.replace(make_game("go5"), layout="other")
    window = DuelWindow(Duel(game, Searcher(game), [Level("quick", 10)], 1), "")
    assert "A1" not in [button.label for _, button in window.buttons()]
    click(window, "more…")
    click(window, "A1")
    assert game.moves[window.duel.position.moves[0]] == "A1"
