"""The games as people see them. What an agent sees is in `board.py`."""

import functools
from collections.abc import Sequence

import pygame
from pygame import Rect, Vector2, draw

from envs.arcade.board import CELL, SIDE, Tile
from envs.arcade.screen import BACKGROUND, BLUE, FINE, FLOOR, GREEN, RED, TEXT, Picture, shrunk

UNIT = 48 * FINE  # pixels a cell
WAYS = {"up": Vector2(0, -1), "right": Vector2(1, 0), "down": Vector2(0, 1), "left": Vector2(-1, 0)}


def draw_board(placed: Sequence[tuple[int, Tile]]) -> Picture:
    picture = _floor().copy()
    tiles = dict(placed)
    cells = {tile.name: [cell for cell in tiles if tiles[cell].name == tile.name] for tile in tiles.values()}
    for cell in cells.get("brick", [])[::2]:
        _bar(picture, _square(cell).union(_square(cell + 1)).inflate(-10, -26), tiles[cell].sprite[CELL // 2, -1])
    if paddle := cells.get("paddle"):
        span = _square(paddle[0]).union(_square(paddle[-1]))
        _bar(picture, Rect(span.left + 2, span.top, span.width - 4, 0.45 * UNIT), BLUE)
    for trail in cells.get("trail", []):
        for share in (0.0, 0.25, 0.5):
            colour = pygame.Color(FLOOR).lerp("#b9a2ff", 0.35 + share)
            draw.circle(picture, colour, _middle(trail).lerp(_middle(cells["ball"][0]), share), 9 + 20 * share)
    for cell in cells.get("ball", []):
        draw.circle(picture, "#aab6cc", _middle(cell), 0.4 * UNIT)
        draw.circle(picture, TEXT, _middle(cell) - (3, 3), 0.34 * UNIT)
    for cell in cells.get("fruit", []):
        _fruit(picture, _middle(cell))
    if "head" in cells:
        _snake(picture, {cell: WAYS[tiles[cell].planes[0]] for cell in cells["body"] + cells["head"]}, *cells["head"])
    return shrunk(picture)


@functools.cache
def _floor() -> Picture:
    floor = pygame.Surface((SIDE * UNIT, SIDE * UNIT))
    floor.fill(FLOOR)
    for cell in range(SIDE * SIDE):
        if sum(divmod(cell, SIDE)) % 2:
            floor.fill("#212733", _square(cell))
    return floor


def _square(cell: int) -> Rect:
    return Rect(cell % SIDE * UNIT, cell // SIDE * UNIT, UNIT, UNIT)


def _middle(cell: int) -> Vector2:
    return Vector2(_square(cell).center)


def _bar(picture: Picture, place: Rect, colour: str | Sequence[int]) -> None:
    face = pygame.Color(colour if isinstance(colour, str) else [int(level) for level in colour])
    draw.rect(picture, face.lerp("black", 0.35), place, border_radius=14)
    draw.rect(picture, face, (place.topleft, (place.width, place.height - 9)), border_radius=14)


def _fruit(picture: Picture, middle: Vector2) -> None:
    draw.circle(picture, RED, middle + Vector2(0, 5), 34)
    draw.circle(picture, "#ffb0a8", middle + Vector2(-13, -7), 7)
    draw.line(picture, "#a8744a", middle + Vector2(0, -22), middle + Vector2(2, -42), 6)
    draw.ellipse(picture, GREEN, (middle + Vector2(3, -44), (28, 15)))


def _snake(picture: Picture, ways: dict[int, Vector2], head: int) -> None:
    """From the tail to the head, growing thicker and paler."""
    following = {cell: cell + int(way.y * SIDE + way.x) for cell, way in ways.items() if cell != head}
    (cell,) = ways.keys() - following.values()
    beads = 24
    for k in range(len(following)):
        for bead in range(beads):
            share = (k + bead / beads) / len(following)
            place = _middle(cell) + ways[cell] * UNIT * bead / beads
            draw.circle(picture, pygame.Color("#1f8a5c").lerp(GREEN, share), place, 24 + 12 * share**0.5)
        cell = following[cell]
    middle, ahead = _middle(head), ways[head]
    draw.circle(picture, "#8ff0c4", middle, 43)
    for side in (-90, 90):
        eye = middle + ahead * 12 + ahead.rotate(side) * 19
        draw.circle(picture, "white", eye, 14)
        draw.circle(picture, BACKGROUND, eye + ahead * 4, 8)
