"""Users' pictures as arrays of bytes [height, width, channels], whatever their format, mode and orientation."""

import math
import os
import struct
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy import ndarray
from PIL import ExifTags, Image, ImageOps

from runkit import memory, runs
from runkit.errors import UserError, first_few
from runkit.spill import BLOCK_BYTES

Shape = tuple[int, int, int]  # channels, height and width
Picture = Path | Image.Image

SUFFIXES: tuple[str, ...] = (
    ".png",
    ".jpg",
    ".jpeg",
    ".jpe",
    ".jfif",
    ".jp2",
    ".bmp",
    ".gif",
    ".tif",
    ".tiff",
    ".webp",
    ".avif",
)
SUFFIXES += (".tga", ".pgm", ".ppm", ".pbm", ".pnm")
USUAL_SIDE = 128  # `read_images` shrinks larger images to this, unless a size is asked for
MOST_THREADS, AT_ONCE = 8, 16  # each thread holds a whole photo, and takes up to this many in a turn
MEASURED, NAMED = 1001, 10  # pictures that give the typical size, and unreadable ones that a message lists
OVERSHOOT = 0.05  # which resampling and noise leave, and which is clipped
DIMMEST = 32  # numbers that pass 1 but not this are on some other scale, and are not very dark bytes
_UNREADABLE = (OSError, ValueError, SyntaxError, EOFError, struct.error, Image.DecompressionBombError)
if Image.MAX_IMAGE_PIXELS:  # Pillow warns from here and refuses from twice this. Its own limit is below a phone's photo
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, 250_000_000)


def is_image(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def open_image(path: Path, at_least: tuple[int, int] | None = None, paper: str = "white") -> Image.Image:
    """Upright, in RGB, and on `paper` where it is transparent. `at_least` lets a large JPEG be decoded small."""
    try:
        with Image.open(path) as image:
            if at_least:
                image.draft(None, (max(at_least),) * 2)
            return upright_rgb(image, paper)
    except _UNREADABLE as error:
        raise UserError(f"Cannot read the image {path}: {getattr(error, 'strerror', None) or error}") from None


def upright_rgb(image: Image.Image, paper: str = "white") -> Image.Image:
    sixteen_bits = has_sixteen_bits(image)
    image = ImageOps.exif_transpose(image)
    if image.mode[0] in "IF":  # more than 8 bits, which Pillow's own conversion would clip
        levels = np.nan_to_num(np.asarray(image, float))
        image = Image.fromarray(np.rint((levels / _white(levels, sixteen_bits)).clip(0, 1) * 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, paper), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def has_sixteen_bits(picture: Picture) -> bool:
    if isinstance(picture, Path):
        with Image.open(picture) as image:
            return has_sixteen_bits(image)
    return picture.mode.startswith("I;16") or (picture.mode, picture.format) == ("I", "PPM")


def fitted(image: Image.Image, shape: Shape) -> ndarray:
    """An RGB or grey image, scaled to cover `shape` and cropped about its centre."""
    channels, height, width = shape
    if image.size != (width, height):
        image = ImageOps.fit(image, (width, height), Image.Resampling.LANCZOS)
    mode = "L" if channels == 1 else "RGB"
    return np.asarray(image if image.mode == mode else image.convert(mode)).reshape(height, width, channels)


def files_in(folder: Path) -> list[Path]:
    """Those in a folder and under it, in order, but for hidden ones and what our own runs wrote."""

    def under(parent: Path, above: frozenset[Path]) -> Iterator[Path]:
        try:
            entries = sorted((entry.name, entry.is_dir()) for entry in os.scandir(parent))
        except OSError as error:
            raise UserError(f"Cannot read the folder {parent}: {error.strerror}.") from None
        for name, is_folder in entries:
            if name.startswith((".", "__MACOSX")):
                continue
            path = parent / name
            if not is_folder:
                yield path
            elif (real := path.resolve()) not in above and not _is_ours(path):  # a link may lead back up
                yield from under(path, above | {real})

    ours = {folder / name for name in runs.PICTURES} if _is_run(folder) else ()
    return [path for path in under(folder, frozenset([folder.resolve()])) if path not in ours]


def images_in(folder: Path) -> tuple[list[Path], list[Path]]:
    """The images among `files_in`, and the others."""
    files = files_in(folder)
    if not any(map(is_image, files)):
        raise UserError(f"{folder} holds no image ({', '.join(SUFFIXES)}). For a table, name its file.")
    return [path for path in files if is_image(path)], [path for path in files if not is_image(path)]


def typical_size(pictures: Sequence[Picture]) -> tuple[int, int]:
    """The median height and width, from the files' headers alone."""
    sizes = []
    for i in np.random.default_rng(0).permutation(len(pictures))[:MEASURED]:
        with suppress(*_UNREADABLE):  # decoding names it, with any others
            sizes.append(_upright_size(pictures[i]))
    width, height = np.median(sizes or [(1, 1)], 0)
    return round(height), round(width)


def decoded(pictures: Sequence[Picture], shape: Shape, threads: int | None = None) -> Iterator[ndarray]:
    """Blocks [N, H, W, C], in order. After an unreadable file it only looks for more, to name them together."""
    problems: list[str] = []

    def decode(part: slice) -> ndarray:
        block = np.zeros((len(pictures[part]), *shape[1:], shape[0]), np.uint8)
        for i, picture in enumerate(pictures[part]):
            try:
                image = open_image(picture, shape[1:]) if isinstance(picture, Path) else upright_rgb(picture)
                block[i] = fitted(image, shape)
            except UserError as error:
                problems.append(str(error))
        return block

    step = min(max(BLOCK_BYTES // math.prod(shape), 1), AT_ONCE)
    yield from (block for block in in_threads(decode, len(pictures), step, threads) if not problems)
    if problems:
        raise UserError("\n".join(first_few(sorted(problems), NAMED)))


def in_threads(work: Callable[[slice], ndarray], count: int, step: int, threads: int | None) -> Iterator[ndarray]:
    """The results for each `step` of `count` things, in order, with only a few in memory at a time."""
    threads = min(threads or os.process_cpu_count() or 1, MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(work, (slice(i, i + step) for i in range(0, count, step)), buffersize=2 * threads)


def has_colour(images: ndarray) -> bool:
    return any(
        (images[i : i + AT_ONCE] != images[i : i + AT_ONCE, ..., :1]).any() for i in range(0, len(images), AT_ONCE)
    )


def read_images(paths: list[Path], side: int | None = None, grey: bool = False) -> ndarray:
    """[N, H, W, C], each scaled and cropped to the first one's proportions. If none has colour, C is 1."""
    first = open_image(paths[0])
    scale = side / max(first.size) if side else min(USUAL_SIDE / max(first.size), 1)
    height, width = max(round(first.height * scale), 1), max(round(first.width * scale), 1)
    memory.require(2 * len(paths) * height * width * 3, f"{len(paths):,} images", "Give a smaller --size.")
    images = np.concatenate(list(decoded(paths, (1 if grey else 3, height, width))))
    return images if has_colour(images) else images[..., :1]


def _white(levels: ndarray, sixteen_bits: bool) -> int:
    low, high = levels.min(), levels.max()
    if sixteen_bits or (low >= 0 and 255 < high <= 65_535 and not (levels % 1).any()):
        return 65_535
    white = 1 if high <= 1 + OVERSHOOT else 255
    if low < -OVERSHOOT * white or high > (1 + OVERSHOOT) * white or 1 + OVERSHOOT < high <= DIMMEST:
        raise UserError(f"its pixels run from {low:.4g} to {high:.4g}. Save it with them in [0, 1] or [0, 255].")
    return white


def _upright_size(picture: Picture) -> tuple[int, int]:
    if isinstance(picture, Path):
        with Image.open(picture) as image:
            return _upright_size(image)
    # A PNG's own getexif would decode it, and a TIFF's size is upright already.
    turned = picture.format != "TIFF" and Image.Image.getexif(picture).get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
    return picture.size[::-1] if turned else picture.size


def _is_ours(folder: Path) -> bool:
    return os.path.lexists(folder / runs.GENERATED) or _is_run(folder)


def _is_run(folder: Path) -> bool:
    with suppress(UserError, OSError):
        return bool(runs.read_config(folder))
    return False
