import dataclasses
import subprocess
import sys

import numpy as np
import pytest

from envs.games.catalogue import GAMES, make_game
from envs.games.drawing import diagram_of, picture, star_points
from envs.games.go import make_go
from envs.games.outcome import result_text, territory, winning_lines
from envs.games.places import cell_of, moves_on_board
from envs.games.position import Position
from envs.games.text import board_text


def after(game, moves):
    return Position.start(make_game(game) if isinstance(game, str) else game).play(*moves.split())


def colour(position, row, column, offset=0.0):
    return picture(position)[diagram_of(position.game, 480).centre(row, column + offset)[::-1]].astype(int)


WALLS = "B1 C1 B2 C2 B3 C3 B4 C4 B5 C5 pass pass"  # Black has two columns, and White three


@pytest.mark.parametrize("game", [*GAMES, make_go(2, 0), make_go(19, 7.5)])
def test_a_click_on_the_place_of_a_move_asks_for_that_move(game):
    position = after(game, "")
    diagram = diagram_of(position.game, 480)
    for move in range(moves_on_board(position.game)):
        assert diagram.move_at(*diagram.centre(*cell_of(position, move))) == move
    assert diagram.move_at(2, 2) is None and diagram.move_at(700, 240) is None
    assert picture(position).shape == (480, 480, 3) and picture(position, 64).dtype == np.uint8


def test_pieces_have_their_colours_and_their_places():
    go = after("go7", "A7 G1 D4")
    assert colour(go, 0, 0).max() < 90 and colour(go, 6, 6).min() > 200
    four = after("connect4", "1 1 7")
    (red, green, _), yellow, empty = colour(four, 5, 0), colour(four, 4, 0), colour(four, 3, 0)
    assert red > 190 > 90 > green and yellow[1] > 170 > yellow[2] and empty.max() < 40
    assert colour(four, 5, 6).min() > 220  # the last move's dot


def test_the_winning_four_is_found_and_marked():
    won = after("connect4", "1 2 2 3 3 4 3 4 4 7 4")
    assert winning_lines(won) == [[(2, 3), (3, 2), (4, 1), (5, 0)]] and result_text(won) == "Red wins"
    assert colour(won, 4, 1).min() > 240 > colour(won, 4, 2).min()
    assert board_text(won).count("[R]") == 4


def test_territory_shows_only_at_the_end():
    ended = after(make_go(5, 0.5), WALLS)
    assert territory(ended).tolist() == [[0, -1, -1, 1, 1]] * 5 and result_text(ended) == "White wins by 5.5 points"
    assert colour(ended, 2, 0, 0.08).max() < 30 and colour(ended, 2, 4, -0.08).min() > 220
    assert board_text(ended).splitlines()[0] == "5 x  X  O  o  o"
    assert (territory(after("go5", WALLS.removesuffix(" pass"))) == -1).all()
    assert result_text(after(make_go(5, -5), WALLS)) == "Draw"


def test_star_points():
    assert star_points(19) == {(row, column) for row in (3, 9, 15) for column in (3, 9, 15)}
    assert star_points(9) == {(2, 2), (2, 6), (6, 2), (6, 6), (4, 4)}


def test_text_boards_name_their_moves():
    assert board_text(after("tictactoe", "5 1")) == "[O] 2  3\n 4  X  6\n 7  8  9"
    assert board_text(after(make_go(3, 0), "A1 C3")) == "3 .  . [O]\n2 .  .  .\n1 X  .  .\n  A  B  C"
    assert board_text(after("connect4", "2 2")).splitlines()[-3:] == [
        " . [Y] .  .  .  .  .",
        " .  R  .  .  .  .  .",
        " 1  2  3  4  5  6  7",
    ]


def test_a_game_of_no_known_layout_still_shows_its_pieces():
    game = dataclasses.replace(make_game("tictactoe"), layout="other", players=("Ann", "Abe"))
    position = after(game, "1 9")
    assert board_text(position) == " X  .  .\n .  .  .\n .  .  O"
    assert colour(position, 0, 0).max() < 90 and colour(position, 2, 2).min() > 200
    assert diagram_of(game, 480).move_at(240, 240) is None


def test_neither_needs_pygame():
    code = "import sys, envs.games.text, envs.games.drawing; sys.exit('pygame' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
