"""How a game ended: in words, and as the cells that decided it."""

import numpy as np
from numpy import ndarray

from envs.games import connect4, go_rules, tictactoe
from envs.games.game import DRAW, FIRST, SECOND, Game
from envs.games.position import NOBODY, Position

Cell = tuple[int, int]  # a row from the top, and a column

IN_A_ROW = {connect4.GAME.play: 4, tictactoe.GAME.play: 3}


def is_go(game: Game) -> bool:
    return game.play is go_rules.play


def result_text(position: Position) -> str:
    """Of a finished game, such as "Red wins" or "White wins by 2.5 points"."""
    if position.winner == DRAW:
        return "Draw"
    words = f"{position.game.players[position.winner]} wins"
    if is_go(position.game):
        lead = abs(go_rules.margin(position.state.copy()))
        words += f" by {lead:g} point{'s' * (lead != 1)}"
    return words


def territory(position: Position) -> ndarray:
    """In a finished game of Go, whom each empty point counts for. All else is NOBODY's."""
    owners = np.full(position.game.shape[1:], NOBODY)
    if is_go(position.game) and position.over:
        state = position.state.copy()
        go_rules.margin(state)
        for move in np.flatnonzero(position.cells == NOBODY).tolist():
            if (owner := go_rules.owner(state, go_rules.point_of(state, move))) in (FIRST, SECOND):
                owners.flat[move] = owner
    return owners


def winning_lines(position: Position) -> list[list[Cell]]:
    """The winner's fours in Connect Four, or threes in tic-tac-toe."""
    length = IN_A_ROW.get(position.game.play)
    if length is None or position.winner not in (FIRST, SECOND):
        return []
    held = {(row, column) for row, column in np.argwhere(position.cells == position.winner).tolist()}
    lines = (
        [(row + i * down, column + i * across) for i in range(length)]
        for row, column in sorted(held)
        for down, across in ((0, 1), (1, 0), (1, 1), (1, -1))
    )
    return [line for line in lines if held.issuperset(line)]
