"""Where on its board a game's moves are."""

import numpy as np

from envs.games.game import Game
from envs.games.outcome import Cell
from envs.games.position import NOBODY, Position


def moves_on_board(game: Game) -> int:
    """So many of the first moves are cells or columns. The others, such as a pass, have only their names."""
    _, rows, columns = game.shape
    return min({"cells": rows * columns, "columns": columns, "other": 0}[game.layout], len(game.moves))


def cell_of(position: Position, move: int) -> Cell | None:
    """Where the move would put a piece. In a column, that is the lowest free cell."""
    game = position.game
    if move >= moves_on_board(game):
        return None
    if game.layout == "cells":
        return divmod(move, game.shape[2])
    return int(np.flatnonzero(position.cells[:, move] == NOBODY).max(initial=0)), move


def last_cell(position: Position) -> Cell | None:
    """Where the last move put its piece."""
    if not position.moves or (cell := cell_of(position, position.moves[-1])) is None:
        return None
    row, column = cell
    if position.game.layout == "columns":
        row = int(np.argmax(position.cells[:, column] != NOBODY))
    return None if position.cells[row, column] == NOBODY else (row, column)


def edge_labels(game: Game) -> tuple[list[str], list[str]]:
    """For the rows and for the columns, where they name the moves."""
    _, rows, columns = game.shape
    names = game.moves[: moves_on_board(game)]
    if game.layout == "columns":
        return [], list(names)
    by_row, by_column = [name[1:] for name in names[::columns]], [name[:1] for name in names[:columns]]
    spelt = [letter + number for number in by_row for letter in by_column]
    if len(names) == rows * columns and spelt == list(names) and all(by_row):
        return by_row, by_column
    return [], []
