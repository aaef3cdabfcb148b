"""Colours, text and shapes. They are drawn with Pillow, since any environment may shut pygame down as it closes."""

import functools
from importlib.util import find_spec
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

BACKGROUND, CARD, TRACK = "#12151c", "#1d222d", "#2c3342"
TEXT, MUTED, FAINT = "#e9edf4", "#98a2b5", "#626d82"
BLUE, DIM_BLUE, GREEN, DIM_GREEN, AMBER = "#5aa9ff", "#3b5880", "#4fd1a1", "#213c3c", "#f5b94f"


class Canvas:
    def __init__(self, image: Image.Image) -> None:
        self.image, self.draw = image, ImageDraw.Draw(image)

    def box(self, x: float, y: float, width: float, height: float, colour: str, radius: int = 3) -> None:
        if round(width) >= 1:
            corners = round(x), round(y), round(x) + round(width) - 1, round(y + height) - 1
            self.draw.rounded_rectangle(corners, radius if width > 2 * radius else 0, colour)

    def text(
        self,
        x: float,
        y: float,
        words: str,
        colour: str = TEXT,
        size: int = 13,
        *,
        bold: bool = False,
        right: bool = False,
        centred: bool = False,
        room: int = 600,
    ) -> int:
        """One line, level with `y`, that starts at `x`, ends there or is centred on it. Returns its width."""
        stencil = _stencil(words, size, bold, room)
        self.image.paste(colour, (round(x - stencil.width * (right + centred / 2)), round(y) - size), stencil)
        return stencil.width


def number(value: float) -> str:
    """Three or four figures, with no exponent for everyday sizes."""
    size = abs(value)
    if not size < 1e7 or 0 < size < 1e-3:
        return f"{value:.2g}"
    if size >= 1000 or float(value).is_integer():
        return f"{round(value):,}"
    return f"{value:.{1 if size >= 10 else 2 if size >= 0.1 else 3}f}"


@functools.lru_cache(maxsize=1024)
def _stencil(words: str, size: int, bold: bool, room: int) -> Image.Image:
    font = _font(size, bold)
    while len(words) > 1 and font.getlength(words) > room:
        words = words[:-2] + "…"
    stencil = Image.new("L", (round(font.getlength(words)) + 1, 2 * size))
    ImageDraw.Draw(stencil).text((0, size), words, 255, font, anchor="lm")
    return stencil


@functools.cache
def _font(size: int, bold: bool) -> ImageFont.FreeTypeFont:
    """Matplotlib's own, so that a frame looks the same on every machine."""
    matplotlib = find_spec("matplotlib")
    assert matplotlib and matplotlib.origin
    path = Path(matplotlib.origin).parent / "mpl-data/fonts/ttf" / f"DejaVuSans{'-Bold' * bold}.ttf"
    return ImageFont.truetype(path, size, layout_engine=ImageFont.Layout.BASIC)
