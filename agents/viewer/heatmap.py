"""A grid task's scene: the values as colours and the greedy policy as arrows, with the agent on top."""

import functools
from typing import NamedTuple

import numpy as np
import pygame
from PIL import Image, ImageDraw

from agents.viewer.boards import Position, Survey
from envs.gridworld.drawing import AGENT, UNIT, cell_colours, is_pale, terrain
from runkit.canvas import BACKGROUND, CARD, MUTED, TEXT, Canvas, number

# From the lowest value to the highest. It brightens all the way, so it also reads without colour vision.
SCALE = np.array([(59, 44, 133), (47, 95, 168), (33, 150, 157), (94, 201, 118), (246, 232, 96)])
LIGHT, DARK = "#ffffff", BACKGROUND
TURNS = {"up": 0, "left": 90, "down": 180, "right": 270}
RADII = {"rim": 60, "body": 53}  # of the agent
MARGIN, LEGEND = 12, 36
SMALLEST_CELL, SMALLEST_NUMBERED_CELL, LARGEST_CELL, CLOSE_UP_CELL, CLOSE_UP_COLUMNS = 12, 40, 88, 22, 11


class View(NamedTuple):
    """Some of a board's cells, and where they are drawn."""

    rows: range
    columns: range
    x: int
    y: int
    cell: float  # pixels a side

    def point(self, row: float, column: float) -> tuple[int, int]:
        x, y = (column - self.columns.start) * self.cell, (row - self.rows.start) * self.cell
        return self.x + round(x), self.y + round(y)


class HeatMap:
    """A board too large for arrows is shown twice: whole, and in a close-up that follows the agent."""

    def __init__(self, survey: Survey, size: tuple[int, int]) -> None:
        self.survey, board = survey, survey.board
        self._width, self._height = size[0] - 2 * MARGIN, size[1] - 2 * MARGIN - LEGEND
        self._legend_y = 2 * MARGIN + self._height + LEGEND // 2 - 7
        known = np.isfinite(survey.values)
        low, high = (extreme(survey.values[known]) if known.any() else 0.0 for extreme in (np.min, np.max))
        self._colours = cell_colours(board.cells)
        self._colours[known] = shades((survey.values[known] - low) / ((high - low) or 1))
        self._backdrop = Canvas(Image.new("RGB", size, CARD))
        if known.any():
            self._scale(low, high)
        self._key()
        rows, columns = board.cells.shape
        cell = min(self._width // columns, self._height // rows, LARGEST_CELL)
        self._whole = cell >= SMALLEST_CELL
        if self._whole:
            self.view = self._centred(rows, columns, cell, self._width)
            self._draw_cells(self._backdrop, self.view)
        else:
            room = self._width - CLOSE_UP_CELL * CLOSE_UP_COLUMNS - MARGIN
            self.view = self._centred(rows, columns, min(room / columns, self._height / rows), room)
            shape = max(round(columns * self.view.cell), 1), max(round(rows * self.view.cell), 1)
            method = Image.Resampling.NEAREST if self.view.cell >= 3 else Image.Resampling.BOX
            self._backdrop.image.paste(Image.fromarray(self._colours).resize(shape, method), self.view.point(0, 0))

    def draw(self, position: Position) -> Image.Image:
        canvas, view = Canvas(self._backdrop.image.copy()), self.view
        row, column = position.row, position.column
        if not self._whole:
            near = self._close_up(row, column)
            corners = view.point(near.rows.start, near.columns.start), view.point(near.rows.stop, near.columns.stop)
            canvas.draw.rectangle(corners, outline=LIGHT)
            canvas.draw.circle(view.point(row + 0.5, column + 0.5), 4, AGENT, DARK)
            self._draw_cells(canvas, view := near)
        self._draw_agent(canvas, view, row, column)
        return canvas.image

    def _centred(self, rows: int, columns: int, cell: float, width: int) -> View:
        x, y = (width - columns * cell) // 2, (self._height - rows * cell) // 2
        return View(range(rows), range(columns), MARGIN + int(x), MARGIN + int(y), cell)

    def _close_up(self, row: int, column: int) -> View:
        """It moves five cells at a time, so that it mostly stands still."""

        def around(index: int, count: int, total: int) -> range:
            first = max(min(index // 5 * 5 + 2 - count // 2, total - count), 0)
            return range(first, min(first + count, total))

        height, width = self.survey.values.shape
        rows, columns = around(row, self._height // CLOSE_UP_CELL, height), around(column, CLOSE_UP_COLUMNS, width)
        x = MARGIN + self._width - CLOSE_UP_CELL * CLOSE_UP_COLUMNS
        return View(rows, columns, x, MARGIN + (self._height - len(rows) * CLOSE_UP_CELL) // 2, CLOSE_UP_CELL)

    def _draw_cells(self, canvas: Canvas, view: View) -> None:
        survey, board, size = self.survey, self.survey.board, int(view.cell)
        part = np.ix_(view.rows, view.columns)
        surface = terrain(board.cells[part], board.wind[part], self._colours[part], size)
        canvas.image.paste(Image.frombytes("RGB", surface.size, pygame.image.tobytes(surface, "RGB")), (view.x, view.y))
        for row, column in (np.argwhere(board.open[part]) + np.array([view.rows[0], view.columns[0]])).tolist():
            ink, (x, y) = self._ink(row, column), view.point(row + 0.5, column + 0.5)
            self._draw_action(canvas, view, row, column, ink)
            if size >= SMALLEST_NUMBERED_CELL and not np.isnan(survey.values[row, column]):
                words, points = _short(survey.values[row, column]), min(size // 8 + 5, 13)
                canvas.text(x, y + 0.28 * size, words, ink, points, centred=True, room=size)
        for row, column in board.fences:
            x, y = view.point(row, column)
            canvas.box(x - 3, y, 6, size, DARK, 0)
        for place, label in board.labels(survey.layer).items():
            x, y = view.point(*place)
            canvas.box(x + 3, y + 1, size - 7, 13, DARK)
            canvas.text(x + size / 2, y + 7, label, TEXT, 10, centred=True)

    def _draw_agent(self, canvas: Canvas, view: View, row: int, column: int) -> None:
        self._stamp(canvas, view, row, column, "rim", DARK)
        self._stamp(canvas, view, row, column, "body", AGENT)
        if self.survey.board.open[row, column]:
            self._draw_action(canvas, view, row, column, DARK)

    def _draw_action(self, canvas: Canvas, view: View, row: int, column: int, colour: str) -> None:
        self._stamp(canvas, view, row, column, self.survey.board.moves[self.survey.actions[row, column]], colour)

    def _stamp(self, canvas: Canvas, view: View, row: int, column: int, shape: str, colour: str) -> None:
        """In the middle of a cell, or smaller and higher where the value is written below."""
        numbered = view.cell >= SMALLEST_NUMBERED_CELL
        size = round(min(0.8 * view.cell, 52) if numbered else 1.5 * view.cell)
        x, y = view.point(row + (0.41 if numbered else 0.5), column + 0.5)
        canvas.image.paste(colour, (x - size // 2, y - size // 2), _stencil(shape, size))

    def _ink(self, row: int, column: int) -> str:
        return DARK if is_pale(self._colours[row, column]) else LIGHT

    def _scale(self, low: float, high: float) -> None:
        canvas, y, left, width = self._backdrop, self._legend_y, 134, 200
        canvas.text(MARGIN + 4, y, "VALUE", MUTED, 11)
        canvas.text(left - 7, y, number(low), size=12, right=True)
        bar = shades(np.linspace(0, float(high > low), width))[None].repeat(12, axis=0)
        canvas.image.paste(Image.fromarray(bar), (left, y - 6))
        canvas.text(left + width + 7, y, number(high), size=12)

    def _key(self) -> None:
        canvas, x, y = self._backdrop, MARGIN + self._width - 4, self._legend_y
        others = {move: move.upper() for move in reversed(self.survey.board.moves) if move not in TURNS}
        for shape, meaning in (others or {"right": "GREEDY ACTION"}).items():
            x -= canvas.text(x, y, meaning, MUTED, 11, right=True) + 28
            canvas.image.paste(TEXT, (x, y - 16), _stencil(shape, 32))


def shades(fractions: np.ndarray) -> np.ndarray:
    """uint8 [N, 3], for fractions of the way up the scale."""
    stops = np.linspace(0, 1, len(SCALE))
    return np.stack([np.interp(fractions, stops, channel) for channel in SCALE.T], -1).round().astype(np.uint8)


def _short(value: float) -> str:
    return f"{value:z.2f}" if abs(value) < 9.995 else f"{value:.1f}" if abs(value) < 99.95 else number(np.rint(value))


@functools.lru_cache(maxsize=64)
def _stencil(shape: str, size: int) -> Image.Image:
    """An arrow, a disc, or a plus or a minus for picking up or dropping off."""
    stencil = Image.new("L", (UNIT, UNIT))
    draw = ImageDraw.Draw(stencil)
    if shape in TURNS:
        draw.polygon([(100, 60), (128, 98), (107, 98), (107, 138), (93, 138), (93, 98), (72, 98)], 255)
        stencil = stencil.rotate(TURNS[shape])
    elif shape in RADII:
        draw.circle((100, 100), RADII[shape], 255)
    else:
        draw.rectangle((68, 93, 132, 107), 255)
        if shape == "pick up":
            draw.rectangle((93, 68, 107, 132), 255)
    return stencil.resize((size, size), Image.Resampling.LANCZOS)
