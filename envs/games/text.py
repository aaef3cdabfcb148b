"""A position as text."""

import numpy as np

from envs.games.game import Game
from envs.games.outcome import Cell, territory, winning_lines
from envs.games.places import edge_labels, last_cell, moves_on_board
from envs.games.position import Position


def symbols(game: Game) -> tuple[str, str]:
    """The players' initials. B and W are hard to tell apart on a full board, so those are X and O."""
    first, second = (name[:1].upper() for name in game.players)
    return (first, second) if first != second and first + second != "BW" else ("X", "O")


def board_text(position: Position) -> str:
    """Brackets mark the last move, or the winning line. In Go, small letters mark territory at the end."""
    game, cells, owners = position.game, position.cells, territory(position)
    row_labels, column_labels = edge_labels(game)
    signs = np.full(cells.shape, ".", object)
    if not column_labels:  # then a free cell shows the move that takes it
        for move in np.flatnonzero(position.legal[: moves_on_board(game)]):
            signs.flat[move] = game.moves[move]
    for player, symbol in enumerate(symbols(game)):
        signs[cells == player], signs[owners == player] = symbol, symbol.lower()
    marked: list[Cell | None] = [cell for line in winning_lines(position) for cell in line] or [last_cell(position)]
    named = column_labels or game.moves[: moves_on_board(game)]
    width, margin = max(map(len, named), default=1) + 2, max(map(len, row_labels), default=0)
    lines = []
    for row, label in enumerate(row_labels or [""] * len(cells)):
        shown = (f"[{sign}]" if (row, column) in marked else sign for column, sign in enumerate(signs[row]))
        lines.append(label.rjust(margin) + "".join(sign.center(width) for sign in shown))
    if column_labels:
        lines.append(" " * margin + "".join(label.center(width) for label in column_labels))
    return "\n".join(line.rstrip() for line in lines)
