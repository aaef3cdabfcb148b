"""Users' pictures as arrays of bytes [height, width, channels], whatever their format, mode and orientation."""

from pathlib import Path

import numpy as np
from numpy import ndarray
from PIL import Image, ImageOps

from runkit import memory
from runkit.errors import UserError

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".pgm", ".ppm", ".pbm")
USUAL_SIDE = 128  # larger images are shrunk to this, unless a size is asked for


def is_image(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def open_image(path: Path, at_least: tuple[int, int] | None = None) -> Image.Image:
    """Upright, in RGB, and on white where it is transparent. `at_least` lets a large JPEG be decoded small."""
    try:
        with Image.open(path) as opened:
            if at_least:
                opened.draft(None, (max(at_least),) * 2)
            image = ImageOps.exif_transpose(opened)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise UserError(f"Cannot read the image {path}: {getattr(error, 'strerror', None) or error}") from None
    if image.mode[0] in "IF":  # more than 8 bits, which Pillow's own conversion would clip
        levels = np.nan_to_num(np.asarray(image, float))
        white = 1 if image.mode == "F" and levels.max() <= 1 else 255 if image.mode == "F" else 65_535
        image = Image.fromarray(np.rint(levels.clip(0) * 255 / max(white, levels.max())).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def images_in(folder: Path) -> tuple[list[Path], list[Path]]:
    """The images in a folder and under it, and the other files. Hidden ones are neither."""
    files = sorted(
        path
        for path in folder.rglob("*")
        if path.is_file() and not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
    )
    if not any(map(is_image, files)):
        raise UserError(f"{folder} holds no image ({', '.join(SUFFIXES)}). For a table, name its file.")
    return [path for path in files if is_image(path)], [path for path in files if not is_image(path)]


def read_images(paths: list[Path], side: int | None = None, grey: bool = False) -> ndarray:
    """[N, H, W, C], each scaled and cropped to the first one's proportions. If none has colour, C is 1."""
    first = open_image(paths[0])
    scale = side / max(first.size) if side else min(USUAL_SIDE / max(first.size), 1)
    size = max(round(first.width * scale), 1), max(round(first.height * scale), 1)
    memory.require(len(paths) * size[0] * size[1] * 3, f"{len(paths):,} images", "Give a smaller --size.")
    images = np.empty((len(paths), size[1], size[0], 1 if grey else 3), np.uint8)
    for i, path in enumerate(paths):
        image = ImageOps.fit(open_image(path, size), size, Image.Resampling.LANCZOS)
        images[i] = np.asarray(image.convert("L"))[..., None] if grey else np.asarray(image)
    return images[..., :1] if all((image == image[..., :1]).all() for image in images) else images
