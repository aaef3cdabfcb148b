"""What the three games share: a board of tiles, and how it is seen as planes, as pixels and as objects.

A game's state is int8: a tile's number (or EMPTY) for each cell, row by row, and then a few numbers of its own.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from gymnasium.spaces import Box
from numpy import ndarray

from runkit.jit import inlined

SIDE, CELL, BORDER = 10, 6, 2  # cells a side; pixels a cell; pixels around the board
CELLS, PIXELS = SIDE * SIDE, SIDE * CELL + 2 * BORDER
EMPTY = 0

PALETTE = {
    ".": (0, 0, 0),  # the floor
    "#": (57, 64, 79),  # the border
    "w": (255, 255, 255),
    "t": (150, 120, 220),
    "b": (90, 169, 255),
    "r": (240, 80, 80),
    "o": (255, 150, 60),
    "y": (250, 220, 80),
    "g": (40, 170, 100),
    "l": (170, 255, 190),
    "k": (40, 40, 90),
}
BACKGROUND = np.full((PIXELS, PIXELS, 3), PALETTE["#"], np.uint8)
BACKGROUND[BORDER:-BORDER, BORDER:-BORDER] = PALETTE["."]

Observe = Callable[[ndarray, ndarray], None]


def sprite(rows: str) -> ndarray:
    """uint8 [CELL, CELL, 3], from a word of the palette's letters for each row."""
    return np.array([[PALETTE[letter] for letter in row] for row in rows.split()], np.uint8)


class Tile(NamedTuple):
    name: str  # the class of the object that it is part of
    sprite: ndarray
    planes: tuple[str, ...] = ()  # where it shows, besides the plane of its name
    cells: int = CELLS  # this many in a row make one object; by default, all on the board do


class Object(NamedTuple):
    """Something in the 64x64 picture."""

    name: str
    box: tuple[int, int, int, int]  # left, top, right, bottom: picture[top:bottom, left:right] just holds it
    mask: ndarray  # bool [64, 64]


class Tiles:
    """A game's tiles, numbered from 1."""

    def __init__(self, *tiles: Tile) -> None:
        self.tiles = dict(enumerate(tiles, 1))
        self.classes = tuple(dict.fromkeys(tile.name for tile in tiles))
        self.planes = tuple(dict.fromkeys([*self.classes, *(plane for tile in tiles for plane in tile.planes)]))
        shows = [[plane in (tile.name, *tile.planes) for plane in self.planes] for tile in tiles]
        self.views = {
            "planes": (Box(0, 1, (SIDE, SIDE, len(self.planes)), np.uint8), _as_planes(np.array(shows, np.uint8))),
            "pixels": (Box(0, 255, BACKGROUND.shape, np.uint8), _as_pixels(np.array([t.sprite for t in tiles]))),
        }

    def objects(self, state: ndarray) -> list[Object]:
        found = []
        for name in self.classes:
            placed = [(cell, tile) for cell, tile in self.placed(state) if tile.name == name]
            while placed:
                size = placed[0][1].cells
                found.append(_object(name, placed[:size]))
                placed = placed[size:]
        return found

    def placed(self, state: ndarray) -> list[tuple[int, Tile]]:
        return [(cell, self.tiles[number]) for cell, number in enumerate(state[:CELLS].tolist()) if number != EMPTY]


def region(cell: int) -> str:
    """Which ninth of the board a cell is in, such as "top left"."""
    row, column = divmod(int(cell), SIDE)
    words = f"{third(row, 'top', '', 'bottom')} {third(column, 'left', '', 'right')}"
    return words.strip() or "centre"


def third(place: float, low: str, middle: str, high: str) -> str:
    return low if place < 3 else high if place > SIDE - 4 else middle


def _object(name: str, placed: Sequence[tuple[int, Tile]]) -> Object:
    mask = np.zeros((PIXELS, PIXELS), bool)
    for cell, tile in placed:
        top, left = (BORDER + CELL * place for place in divmod(cell, SIDE))
        mask[top : top + CELL, left : left + CELL] = tile.sprite.any(axis=2)
    rows, columns = np.flatnonzero(mask.any(axis=1)).tolist(), np.flatnonzero(mask.any(axis=0)).tolist()
    return Object(name, (columns[0], rows[0], columns[-1] + 1, rows[-1] + 1), mask)


def _as_planes(shows: ndarray) -> Observe:
    depth, shows = shows.shape[1], np.insert(shows, EMPTY, 0, axis=0)

    @inlined
    def observe(state: ndarray, obs: ndarray) -> None:
        for cell in range(CELLS):
            tile = np.uint8(state[cell])  # an unsigned index needs no check for counting from the end
            for plane in range(depth):
                obs[cell * depth + plane] = shows[tile, plane]

    return observe


def _as_pixels(sprites: ndarray) -> Observe:
    background, lines = BACKGROUND.ravel(), sprites.reshape(len(sprites), CELL, 3 * CELL)

    @inlined
    def observe(state: ndarray, obs: ndarray) -> None:
        for k in range(len(background)):
            obs[k] = background[k]
        for cell in range(CELLS):
            tile = state[cell]
            if tile != EMPTY:
                top, left = BORDER + cell // SIDE * CELL, BORDER + cell % SIDE * CELL
                for y in range(CELL):
                    line = obs[3 * ((top + y) * PIXELS + left) :]  # a view, so that the copy is vectorised
                    for k in range(3 * CELL):
                        line[k] = lines[tile - 1, y, k]

    return observe
