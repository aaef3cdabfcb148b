"""What a classifier says about some images, as a picture and in words."""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import get_data_path
from PIL import Image, ImageDraw, ImageFont, ImageOps

from supervised.tables.overview import brief
from supervised.vision.grids import grid

TILE, LINE, LETTERS, ACROSS = 112, 14, 17, 8
RIGHT, WRONG = "#1b6e2d", "#b3261e"


def captioned(images: np.ndarray, guesses: Sequence[str], truths: Sequence[str]) -> np.ndarray:
    """Each image above its predicted class: on green where that is right, and on red, with the true one, where not."""
    tiles, font = [], ImageFont.truetype(Path(get_data_path(), "fonts/ttf/DejaVuSans.ttf"), LINE - 3)
    for image, guess, truth in zip(images, guesses, truths, strict=True):
        picture = Image.fromarray(np.broadcast_to(image, (*image.shape[:2], 3)))
        sampling = Image.Resampling.NEAREST if max(picture.size) <= TILE else Image.Resampling.LANCZOS
        tile = Image.new("RGB", (TILE, TILE + 2 * LINE + 4), RIGHT if guess == truth else WRONG)
        scale = TILE / max(picture.size)
        fitted = picture.resize((math.ceil(scale * picture.width), math.ceil(scale * picture.height)), sampling)
        tile.paste(ImageOps.pad(fitted, (TILE, TILE), sampling))
        for line, text in enumerate([guess] if guess == truth else [guess, f"true: {truth}"]):
            ImageDraw.Draw(tile).text((3, TILE + 1 + line * LINE), brief(text, LETTERS), "white", font)
        tiles.append(np.asarray(tile))
    return grid(np.stack(tiles), ACROSS)


def commonest_mistakes(truths: np.ndarray, guesses: np.ndarray, classes: Sequence[str]) -> str:
    pairs = Counter(zip(truths[truths != guesses], guesses[truths != guesses], strict=True)).most_common(3)
    return ", ".join(
        f"{brief(classes[truth])} taken for {brief(classes[guess])} ({n:,})" for (truth, guess), n in pairs
    )
