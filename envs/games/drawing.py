"""A position as a picture."""

import functools

import numpy as np
from numpy import ndarray
from PIL import Image, ImageDraw

from envs.games import sprites
from envs.games.game import Game
from envs.games.outcome import Cell, is_go, territory, winning_lines
from envs.games.places import cell_of, edge_labels, last_cell, moves_on_board
from envs.games.position import NOBODY, Position
from runkit.canvas import BACKGROUND, CARD, MUTED, TRACK, Canvas

SIZE = 480
INK, FRAME, FRAME_EDGE, TILE, LAST_TILE = "#3b2a12", "#2559d0", "#173c96", "#465168", "#66759a"
HOLE = 0.4  # its radius, in cells
SMOOTHING = 3  # a frame is drawn so many times too large, for smooth corners


def picture(position: Position, size: int = SIZE) -> ndarray:
    """uint8 [size, size, 3]."""
    return np.array(diagram_of(position.game, size).draw(position))


@functools.lru_cache(maxsize=8)
def diagram_of(game: Game, size: int) -> Diagram:
    return Diagram(game, size)


class Diagram:
    """A game's board in a square picture: wood for Go, a frame for a game of columns, and otherwise tiles."""

    def __init__(self, game: Game, size: int) -> None:
        self.game, self.size, self.looks = game, size, sprites.looks_of(game)
        _, self.rows, self.columns = game.shape
        self.go, self.framed = is_go(game), game.layout == "columns"
        border = 0.055 if any(edge_labels(game)) else 0.03
        self.pitch = max(int(min(size * (1 - 2 * border) / max(self.rows, self.columns), size / 3)), 1)
        self._piece_pitch = self.pitch if self.go or self.framed or "x" in self.looks else round(0.8 * self.pitch) or 1
        self._empty = self._wood() if self.go else self._frame() if self.framed else self._tiles()
        self._label_edges()

    def centre(self, row: float, column: float) -> tuple[int, int]:
        across, down = (column - (self.columns - 1) / 2), (row - (self.rows - 1) / 2)
        return int((self.size - 1) / 2 + across * self.pitch), int((self.size - 1) / 2 + down * self.pitch)

    def move_at(self, x: float, y: float) -> int | None:
        """The move that a click here asks for, legal or not."""
        left, top = self.centre(-0.5, -0.5)
        row, column = int((y - top) // self.pitch), int((x - left) // self.pitch)
        if not (0 <= column < self.columns and (0 <= y < self.size if self.framed else 0 <= row < self.rows)):
            return None
        move = column if self.framed else row * self.columns + column
        return move if move < moves_on_board(self.game) else None

    def draw(self, position: Position, preview: int | None = None) -> Image.Image:
        """With a faint piece where the move `preview` would go."""
        image, cells, last = self._empty.copy(), position.cells, last_cell(position)
        if last and not self.go and not self.framed:
            self._stamp(image, self._tile(TRACK if "x" in self.looks else LAST_TILE), last)
        for row, column in np.argwhere(cells != NOBODY).tolist():
            self._place(image, (row, column), cells[row, column])
        if preview is not None and (cell := cell_of(position, preview)):
            self._place(image, cell, position.mover, 0.5)
        if last and self.go:
            self._stamp(
                image, sprites.ring(sprites.colour_of(self.looks[1 - cells[last]]), self.pitch, 0.21, 0.06), last
            )
        elif last and self.framed and not position.over:
            self._stamp(image, sprites.spot("#ffffff", self.pitch, 0.085, 0.9), last)
        self._mark_ending(image, position)
        return image

    def _place(self, image: Image.Image, cell: Cell, player: int, opacity: float = 1.0) -> None:
        self._stamp(image, sprites.piece(self.looks[player], self._piece_pitch, opacity), cell)
        if self.framed:
            self._stamp(image, sprites.ring(FRAME, self.pitch, HOLE + 0.045, 0.09), cell)
            self._stamp(image, sprites.hole(self.pitch, HOLE), cell)

    def _mark_ending(self, image: Image.Image, position: Position) -> None:
        owners = territory(position)
        for row, column in np.argwhere(owners != NOBODY).tolist():
            colour = sprites.colour_of(self.looks[owners[row, column]])
            self._stamp(image, sprites.square(colour, self.pitch, 0.15, 0.03), (row, column))
        for line in winning_lines(position):
            beyond = 0 if self.framed else 0.36 * np.subtract(line[1], line[0])
            ends = self.centre(*np.subtract(line[0], beyond)), self.centre(*np.add(line[-1], beyond))
            stroke = sprites.stroke(self.size, *ends, self.pitch * (0.09 if self.framed else 0.05), "#ffffff")
            image.paste(stroke, (0, 0), stroke)
            for cell in line if self.framed else ():
                self._stamp(image, sprites.ring("#ffffff", self.pitch, HOLE, 0.07), cell)

    def _wood(self) -> Image.Image:
        image, last = sprites.wood(self.size).convert("RGB"), self.rows - 1
        draw = ImageDraw.Draw(image)
        for i in range(self.rows):
            draw.line([self.centre(i, 0), self.centre(i, last)], INK)
            draw.line([self.centre(0, i), self.centre(last, i)], INK)
        (left, top), (right, bottom) = self.centre(0, 0), self.centre(last, last)
        draw.rectangle((left - 1, top - 1, right + 1, bottom + 1), outline=INK)
        for cell in star_points(self.rows):
            self._stamp(image, sprites.spot(INK, self.pitch, 0.035 + 2 / self.pitch), cell)
        return image

    def _frame(self) -> Image.Image:
        large = Canvas(Image.new("RGB", (SMOOTHING * self.size,) * 2, CARD))
        x, y = (SMOOTHING * along for along in self.centre(-0.66, -0.66))
        pitch = SMOOTHING * self.pitch
        for drop, colour in ((0.09 * pitch, FRAME_EDGE), (0, FRAME)):
            large.box(x, y + drop, pitch * (self.columns + 0.34), pitch * (self.rows + 0.34), colour, pitch // 3)
        image, behind = large.image.reduce(SMOOTHING), LAST_TILE if "black" in self.looks else BACKGROUND
        for row, column in np.ndindex(self.rows, self.columns):
            self._stamp(image, sprites.spot(behind, self.pitch, HOLE), (row, column))
            self._stamp(image, sprites.hole(self.pitch, HOLE), (row, column))
        return image

    def _tiles(self) -> Image.Image:
        image = Image.new("RGB", (self.size, self.size), CARD)
        for row, column in np.ndindex(self.rows, self.columns):
            self._stamp(image, self._tile(BACKGROUND if "x" in self.looks else TILE), (row, column))
        return image

    def _tile(self, colour: str) -> Image.Image:
        return sprites.square(colour, self.pitch, 0.47, 0.08)

    def _label_edges(self) -> None:
        canvas, (by_row, by_column) = Canvas(self._empty), edge_labels(self.game)
        points, colour = max(min(self.size // 36, self.pitch // 2), 5), INK if self.go else MUTED
        out = 0.5 + 0.026 * self.size / self.pitch + 0.26 * self.framed  # in cells
        for column, label in enumerate(by_column):
            for row in (self.rows - 1 + out,) if self.framed else (-out, self.rows - 1 + out):
                canvas.text(*self.centre(row, column), label, colour, points, centred=True, room=self.pitch)
        for row, label in enumerate(by_row):
            for x in (-out, self.columns - 1 + out):
                canvas.text(*self.centre(row, x), label, colour, points, centred=True)

    def _stamp(self, image: Image.Image, sprite: Image.Image, cell: Cell) -> None:
        sprites.stamp(image, sprite, *self.centre(*cell))


def star_points(size: int) -> set[Cell]:
    edge, middle = 3 if size >= 12 else 2, size // 2
    lines = [edge, size - 1 - edge, *[middle] * (size >= 15 and size % 2)] if size >= 7 else []
    centre = {(middle, middle)} if size % 2 and size not in (3, 7) else set()
    return {(row, column) for row in lines for column in lines} | centre
