"""Maps as pictures. Only a window needs pygame to have been started."""

import functools

import numpy as np
import pygame

from envs.gridworld.grid import CLIFF, GOAL, ICE, PIT, START, WALL, Grid
from envs.window import Window

GROUND, LINES, AGENT, INK = "#e6e9df", "#12151c", "#ff7a45", "#12151c"
COLOURS = {WALL: "#39404f", CLIFF: "#7d2b35", PIT: "#07080c", GOAL: "#f7f9fc", ICE: "#bfe3f5"}
LARGEST_CELL, SMALLEST_DETAILED_CELL, PICTURE = 72, 8, (960, 640)  # pixels
UNIT = 200  # sprites are drawn this large and then shrunk, for smooth edges


def cell_colours(cells: np.ndarray) -> np.ndarray:
    """uint8 [rows, columns, 3]."""
    colours = np.empty((*cells.shape, 3), np.uint8)
    colours[...] = pygame.Color(GROUND)[:3]
    for kind, colour in COLOURS.items():
        colours[cells == kind] = pygame.Color(colour)[:3]
    return colours


def is_pale(colour: np.ndarray) -> bool:
    return bool(colour @ (0.3, 0.6, 0.1) > 135)


def terrain(cells: np.ndarray, wind: np.ndarray, colours: np.ndarray, size: int) -> pygame.Surface:
    """Each cell as a square of `size` pixels in its colour, marked with what it is where there is room."""
    rows, columns = cells.shape
    surface = pygame.transform.scale(
        pygame.surfarray.make_surface(colours.swapaxes(0, 1)), (columns * size, rows * size)
    )
    if size >= SMALLEST_DETAILED_CELL:
        for (row, column), kind in np.ndenumerate(cells):
            down, right = (0, 0) if kind in (WALL, CLIFF, PIT, GOAL) else wind[row, column].tolist()
            pale = is_pale(colours[row, column])
            surface.blit(_markings(str(kind), down, right, pale, size), (column * size, row * size))
    return surface


class Scene:
    """A grid world's own pictures."""

    def __init__(self, grid: Grid) -> None:
        rows, columns = grid.cells.shape
        self._size = max(min(PICTURE[0] // columns, PICTURE[1] // rows, LARGEST_CELL), 1)
        self._terrain = terrain(grid.cells, grid.wind, cell_colours(grid.cells), self._size)
        self._window = Window("Grid world")

    def picture(self, row: int, column: int) -> np.ndarray:
        return np.ascontiguousarray(pygame.surfarray.array3d(self._with_agent(row, column)).swapaxes(0, 1))

    def show(self, row: int, column: int, fps: int) -> None:
        self._window.show(self._with_agent(row, column), fps)

    def close(self) -> None:
        self._window.close()

    def _with_agent(self, row: int, column: int) -> pygame.Surface:
        surface, agent = self._terrain.copy(), _agent(max(self._size, 16))
        surface.blit(agent, agent.get_rect(center=((column + 0.5) * self._size, (row + 0.5) * self._size)))
        return surface


def _blank(colour: str) -> pygame.Surface:
    """Clear pixels still lend their colour to the edges as a sprite shrinks."""
    sprite = pygame.Surface((UNIT, UNIT), pygame.SRCALPHA)
    sprite.fill(f"{colour}00")
    return sprite


@functools.lru_cache(maxsize=8)
def _agent(size: int) -> pygame.Surface:
    sprite = _blank(INK)
    pygame.draw.circle(sprite, INK, (100, 100), 66)
    pygame.draw.circle(sprite, AGENT, (100, 100), 58)
    for x in (79, 121):
        pygame.draw.circle(sprite, "white", (x, 90), 16)
        pygame.draw.circle(sprite, INK, (x, 93), 8)
    return pygame.transform.smoothscale(sprite, (size, size))


@functools.lru_cache(maxsize=256)
def _markings(kind: str, down: int, right: int, pale: bool, size: int) -> pygame.Surface:
    """They keep to the edges of a cell that can be stood on, which leaves its middle for an arrow and a value."""
    ink = INK if pale else "#ffffff"
    sprite, draw = _blank(COLOURS[kind] if kind in (CLIFF, PIT, GOAL) else ink), pygame.draw
    if kind == GOAL:
        draw.polygon(sprite, "#18a572", [(72, 38), (156, 72), (72, 106)])
        draw.rect(sprite, INK, (62, 34, 11, 130), border_radius=5)
    elif kind == PIT:
        draw.circle(sprite, "#a63d4a", (100, 100), 68, 9)
        draw.circle(sprite, "#54232c", (100, 100), 42, 8)
    elif kind == CLIFF:
        for x in range(-UNIT, UNIT, 50):
            draw.polygon(sprite, "#a63d4a", [(x, UNIT), (x + UNIT, 0), (x + UNIT + 18, 0), (x + 18, UNIT)])
    elif kind == START:
        draw.rect(sprite, f"{ink}c0", (2, 2, 193, 193), 9, border_radius=22)
    elif kind == ICE:
        for turn in (0, 60, 120):
            hub, arm = pygame.Vector2(32, 32), pygame.Vector2(0, 20).rotate(turn)
            draw.line(sprite, f"{ink}b0", hub + arm, hub - arm, 7)
    if down or right:  # a chevron for each cell that it pushes, up to three
        way = pygame.Vector2(right, down).normalize()
        count = min(max(abs(down), abs(right)), 3)
        for index in range(count):
            tip = (166, 38) + way * (10 + 20 * (index - (count - 1) / 2))
            wings = [tip - way.rotate(turn) * 27 for turn in (-48, 48)]
            inner = [point - way * 11 for point in (wings[1], tip, wings[0])]
            draw.polygon(sprite, f"{ink}b0", [wings[0], tip, wings[1], *inner])
    sprite = pygame.transform.smoothscale(sprite, (size, size))
    if kind != WALL:
        draw.lines(sprite, f"{LINES}38", False, [(0, size - 1), (size - 1, size - 1), (size - 1, 0)])
    return sprite
