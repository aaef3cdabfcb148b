"""The numbers in arrays of images as bytes: which stands for black and which for white."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy import ndarray
from PIL import Image

from runkit.errors import UserError
from runkit.spill import blocks_of, rows_at_once
from supervised.images import DIMMEST, OVERSHOOT, Shape, fitted, in_threads, upright_rgb

Scale = tuple[int, int]  # black and white
UNIT, SIGNED, BYTES, DEEP = (0, 1), (-1, 1), (0, 255), (0, 65_535)


def scale_of(arrays: Sequence[ndarray], source: str) -> Scale:
    """One for all of these arrays, which hold one kind of number."""
    if arrays[0].dtype == np.uint8 and any(block.max() > 1 for array in arrays for block in blocks_of(array)):
        return BYTES
    ends = [np.array([(block.min(), block.max()) for block in blocks_of(array)], float) for array in arrays]
    low, high = np.concatenate(ends).min(), np.concatenate(ends).max()
    if not np.isfinite([low, high]).all():
        raise UserError(f"{source} holds a pixel that is infinite or not a number.")
    if high <= 1 + OVERSHOOT and low >= -1 - OVERSHOOT:
        return UNIT if low >= -OVERSHOOT else SIGNED
    if arrays[0].dtype.kind == "f":
        if high > DIMMEST and any(
            end.max() <= 1 + OVERSHOOT and (next(blocks_of(array)) % 1).any()
            for array, end in zip(arrays, ends, strict=True)
        ):
            raise UserError(f"The splits of {source} differ in scale: one stops at 1, and one reaches {high:.4g}.")
        if DIMMEST < high <= 255 * (1 + OVERSHOOT) and low >= -OVERSHOOT * high:
            return BYTES
    elif low >= 0 and DIMMEST < high <= (DEEP if arrays[0].dtype.name == "uint16" else BYTES)[1]:
        return BYTES if high <= BYTES[1] else DEEP
    raise UserError(
        f"The pixels of {source} run from {low:.4g} to {high:.4g}. They must lie in [0, 1], [-1, 1] or [0, 255]: "
        "divide them by the value of white, or give them as they were before any standardising."
    )


def converted(images: ndarray, scale: Scale, shape: Shape, threads: int | None) -> Iterator[ndarray]:
    """Blocks of bytes [N, H, W, C], which are just what the same pictures give as files."""
    black, white = scale

    def convert(part: slice) -> ndarray:
        block = images[part]
        if scale != BYTES or block.dtype != np.uint8:
            block = np.rint((block.astype(np.float32) - black) * (255 / (white - black))).clip(0, 255).astype(np.uint8)
        if block.shape[1:] == (*shape[1:], shape[0]):
            return block
        if block.shape[3] == 1:
            return np.stack([fitted(Image.fromarray(image[..., 0]), shape) for image in block])
        return np.stack([fitted(upright_rgb(Image.fromarray(image)), shape) for image in block])

    growth = max(shape[0] * shape[1] * shape[2] // images[0].nbytes, 1)
    return in_threads(convert, len(images), max(rows_at_once(images) // growth, 1), threads)
