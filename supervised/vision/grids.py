"""Between bytes [N, H, W, C], which users and files hold, and the floats [N, C, H, W] in [0, 1] of networks."""

import io
import math

import numpy as np
import torch
from PIL import Image
from torch import Tensor

SMALLEST_TILE, GAP, GAP_SHADE = 56, 2, 128


def as_floats(images: Tensor) -> Tensor:
    return images.permute(0, 3, 1, 2).float().div_(255)


def as_bytes(images: Tensor) -> np.ndarray:
    return (images.detach().float().clamp(0, 1) * 255).round().to(torch.uint8).permute(0, 2, 3, 1).numpy(force=True)


def grid(images: np.ndarray, across: int) -> np.ndarray:
    """Bytes [N, H, W, C] as one picture. Small ones are enlarged, without smoothing."""
    zoom = math.ceil(SMALLEST_TILE / max(images.shape[1:3]))
    across = min(across, len(images))
    gaps = (0, -len(images) % across), (0, GAP), (0, GAP), (0, 0)
    tiles = np.pad(images.repeat(zoom, 1).repeat(zoom, 2), gaps, constant_values=GAP_SHADE)
    _, height, width, channels = tiles.shape
    rows = tiles.reshape(-1, across, height, width, channels).swapaxes(1, 2)
    return rows.reshape(-1, across * width, channels)[:-GAP, :-GAP]


def in_rows(*rows: Tensor) -> np.ndarray:
    """A picture with a row for each of these batches, of which some may be grey and some in colour."""
    channels = max(row.shape[1] for row in rows)
    return grid(as_bytes(torch.cat([row.expand(-1, channels, -1, -1) for row in rows])), len(rows[0]))


def as_png(picture: np.ndarray) -> bytes:
    file = io.BytesIO()
    Image.fromarray(picture[..., 0] if picture.shape[2] == 1 else picture).save(file, "png")
    return file.getvalue()
