"""Pieces and marks as small RGBA pictures. Pixels are shaded by their distance from a shape, for smooth edges."""

import functools

import numpy as np
from numpy import ndarray
from PIL import Image, ImageColor

from envs.games.game import Game

# A player's name chooses the piece.
STONES = {"black": ("#0c0d10", "#6b7079"), "white": ("#c9c6bf", "#ffffff")}  # in shade, and in the light
DISCS = {"red": "#e8433f", "yellow": "#fbc82f", "blue": "#4a9bf5", "green": "#3dbd7d", "orange": "#f58a2e"}
MARKS = {"x": "#ff7a6b", "o": "#56c2f0"}
PIECE = 0.475  # a piece's radius, in cells
REACH = 0.65  # from a sprite's middle to its edge, which leaves room for a shadow


def looks_of(game: Game) -> tuple[str, str]:
    first, second = (name.lower() for name in game.players)
    return (first, second) if first != second and {first, second} <= {*STONES, *DISCS, *MARKS} else ("black", "white")


def colour_of(look: str) -> str:
    return (DISCS | MARKS | {"black": "#050608", "white": "#eceae4"})[look]


@functools.lru_cache(maxsize=64)
def piece(look: str, pitch: int, opacity: float = 1.0) -> Image.Image:
    """For cells that are `pitch` pixels wide."""
    x, y = _grid(pitch)
    r = np.hypot(x, y)
    if look in MARKS:
        arms = [_from_stroke(x, y, (-0.22, -0.22 * sign), (0.22, 0.22 * sign)) for sign in (1, -1)]
        return _sprite(
            MARKS[look], opacity * _inside((abs(r - 0.25) if look == "o" else np.minimum(*arms)) - 0.05, pitch)
        )
    if look in DISCS:  # a raised rim about a hollow, lit from the top left
        slope = np.exp(-(((r - 0.3) / 0.022) ** 2)) - 0.7 * np.exp(-(((r - 0.42) / 0.04) ** 2))
        light = 1 - 0.06 * (r < 0.3) - 0.08 * (x + y) + 0.17 * slope * (x + y) / (r + 1e-6)
        return _sprite(_rgb(DISCS[look]) * light[..., None], opacity * _inside(r - 0.43, pitch))
    shade, lit = map(_rgb, STONES[look])
    glow = np.exp(-((np.hypot(x + 0.16, y + 0.18) / (0.26 if look == "black" else 0.56)) ** 2))
    stone = _sprite(shade + (lit - shade) * glow[..., None], opacity * _inside(r - PIECE, pitch))
    shadow = 0.45 * (opacity == 1) * np.clip((PIECE + 0.06 - np.hypot(x - 0.035, y - 0.055)) / 0.13, 0, 1) ** 1.5
    return Image.alpha_composite(_sprite("#140c02", shadow), stone)


@functools.lru_cache(maxsize=256)
def spot(colour: str, pitch: int, radius: float, opacity: float = 1.0) -> Image.Image:
    return _sprite(colour, opacity * _inside(np.hypot(*_grid(pitch)) - radius, pitch))


@functools.lru_cache(maxsize=64)
def ring(colour: str, pitch: int, radius: float, width: float) -> Image.Image:
    return _sprite(colour, _inside(abs(np.hypot(*_grid(pitch)) - radius) - width / 2, pitch))


@functools.lru_cache(maxsize=64)
def square(colour: str, pitch: int, half: float, corner: float) -> Image.Image:
    x, y = (np.maximum(abs(axis) - half + corner, 0) for axis in _grid(pitch))
    return _sprite(colour, _inside(np.hypot(x, y) - corner, pitch))


@functools.lru_cache(maxsize=8)
def hole(pitch: int, radius: float) -> Image.Image:
    """The edge of a hole in a frame: a shadow under its top, and a gleam along its bottom."""
    x, y = _grid(pitch)
    r = np.hypot(x, y)
    shadow = 0.5 * _inside(r - radius, pitch) * np.clip((np.hypot(x, y - 0.05) - radius + 0.05) / 0.1, 0, 1)
    lip = _inside(abs(r - radius - 0.018) - 0.018, pitch) * y / radius
    return Image.alpha_composite(_sprite("#040a24", shadow - 0.4 * np.minimum(lip, 0)), _sprite("#a9c6ff", 0.55 * lip))


def stroke(size: int, start: tuple[float, float], end: tuple[float, float], width: float, colour: str) -> Image.Image:
    """A line with round ends across a whole picture, in pixels."""
    y, x = np.ogrid[:size, :size]
    return _sprite(colour, _inside(_from_stroke(x, y, start, end) - width / 2, 1))


@functools.lru_cache(maxsize=4)
def wood(size: int) -> Image.Image:
    """A straight grain: noise of three widths, stretched down the board."""
    rng, light = np.random.default_rng(0), np.zeros((size, size))
    for across, down, strength in ((9, 2, 0.016), (70, 3, 0.016), (260, 6, 0.014)):
        noise = Image.fromarray(rng.standard_normal((down, across), np.float32))
        light += strength * np.asarray(noise.resize((size, size), Image.Resampling.BICUBIC))
    y, x = np.ogrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j]
    light -= 0.025 * (x**2 + y**2) + 0.015 * (x + y)
    return _sprite(_rgb("#e6b96e") * (1 + light[..., None] * (0.8, 1.1, 1.7)), np.ones((size, size)))


def stamp(image: Image.Image, sprite: Image.Image, x: float, y: float) -> None:
    """Centred on a pixel."""
    image.paste(sprite, (round(x) - sprite.width // 2, round(y) - sprite.height // 2), sprite)


def _grid(pitch: int) -> tuple[ndarray, ndarray]:
    """Each pixel's place, in cells from the middle one."""
    steps = np.arange(-round(REACH * pitch), round(REACH * pitch) + 1) / pitch
    return steps[None], steps[:, None]


def _inside(distance: ndarray, pitch: int) -> ndarray:
    """How much of each pixel a shape covers, from how far outside it the pixel is."""
    return np.clip(0.5 - distance * pitch, 0, 1)


def _from_stroke(x: ndarray, y: ndarray, start: tuple[float, float], end: tuple[float, float]) -> ndarray:
    x, y, across, down = x - start[0], y - start[1], end[0] - start[0], end[1] - start[1]
    along = np.clip((x * across + y * down) / (across**2 + down**2), 0, 1)
    return np.hypot(x - along * across, y - along * down)


def _rgb(colour: str) -> ndarray:
    return np.array(ImageColor.getrgb(colour), float)


def _sprite(colour: str | ndarray, alpha: ndarray) -> Image.Image:
    colours = np.broadcast_to(_rgb(colour) if isinstance(colour, str) else colour, (*alpha.shape, 3))
    return Image.fromarray(np.dstack([colours, 255 * alpha]).clip(0, 255).round().astype(np.uint8))
