"""Turning and reflecting a board, together with whatever is said about its moves."""

import numpy as np
from numpy import ndarray

from envs.games.game import Game


class Symmetries:
    """Number 0 changes nothing."""

    def __init__(self, game: Game) -> None:
        _, rows, columns = game.shape
        grid = np.arange(rows * columns).reshape(rows, columns)
        views = [grid] if game.symmetry == "none" else [grid, grid[:, ::-1]]
        if game.symmetry == "square":
            views = [np.rot90(view, turns) for turns in range(4) for view in views]
        # Where each cell and each move of the turned board comes from. A pass stays a pass.
        self.cells = np.array([view.ravel() for view in views])
        self.moves = np.tile(np.arange(len(game.moves)), (len(views), 1))
        moved = {"cells": rows * columns, "columns": columns, "other": 0}[game.layout]
        self.moves[:, :moved] = self.cells[:, :moved]

    def __len__(self) -> int:
        return len(self.cells)

    def turn(self, which: ndarray, planes: ndarray, *by_move: ndarray) -> tuple[ndarray, ...]:
        """Each row under its own symmetry."""
        cells = np.take_along_axis(planes.reshape(*planes.shape[:2], -1), self.cells[which, None], 2)
        return cells.reshape(planes.shape), *(np.take_along_axis(rows, self.moves[which], 1) for rows in by_move)

    def turn_at_random(self, rng: np.random.Generator, planes: ndarray, *by_move: ndarray) -> tuple[ndarray, ...]:
        return self.turn(rng.integers(len(self), size=len(planes)), planes, *by_move)
