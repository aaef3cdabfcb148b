"""Fill holes in an image from what surrounds them (Pathak et al., 2016). A mask [N, 1, H, W] is 1 in the holes."""

from functools import partial
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn import functional as F

from generative.pretext.decoder import in_tiles
from generative.pretext.task import Outcome, restored

if TYPE_CHECKING:
    from generative.pretext.model import PretextModel

STROKES, THICKEST_STROKE = 5, 0.14  # thickness is a share of the image's side
CORRECTION_SPREAD = 0.1


def inpainting(model: PretextModel, images: Tensor) -> Outcome:
    mask = random_holes(images)
    smooth = smoothly_filled(images, mask)
    guess = corrected(model, smooth, mask)
    figures = restored(guess, smooth, images, mask.mean().clamp(min=1e-6))
    figures["loss"] = figures["squared_error"]  # under the absolute error, the network soon settles for adding nothing
    return Outcome(figures, [images * (1 - mask) + mask / 2, guess, images])


def inpaint(model: PretextModel, images: Tensor, mask: Tensor | None = None) -> Tensor:
    """Without a mask, the middle. A hole that is wider than those of training is first filled at half the size."""
    mask = middle_hole(images) if mask is None else mask
    deep = eroded(mask, max(min(model.shape[1:]) // 4, 1))
    if deep.any() and max(images.shape[2:]) > 1:
        coarse = doubled(inpaint(model, *halved(images, mask)), images)
        images, mask = torch.where(deep > 0, coarse, images), mask - deep
    return in_tiles(partial(_filled, model), images, mask)


def corrected(model: PretextModel, smooth: Tensor, mask: Tensor) -> Tensor:
    """The network adds to a smooth filling what that lacks: edges and shapes."""
    return smooth + mask * CORRECTION_SPREAD * model.head(model.encoder, smooth, mask)


def random_holes(images: Tensor) -> Tensor:
    """For each image a rectangle, with up to half of each side, and straight strokes."""
    count, _, height, width = images.shape
    draw = partial(torch.rand, device=images.device)
    y, x = ((torch.arange(side, device=images.device) + 0.5) / side for side in (height, width))
    y = y[:, None]
    (row, column), (tall, wide) = draw(2, count, 1, 1, 1), 0.1 + 0.15 * draw(2, count, 1, 1, 1)
    rectangle = ((y - row).abs() < tall) & ((x - column).abs() < wide)
    row, column, angle, length, thickness = draw(5, count, STROKES, 1, 1)
    cos, sin = (torch.pi * angle).cos(), (torch.pi * angle).sin()
    along, across = (x - column) * cos + (y - row) * sin, (y - row) * cos - (x - column) * sin
    strokes = (along.abs() < length) & (across.abs() < THICKEST_STROKE / 2 * thickness)
    return (rectangle | strokes.any(1, keepdim=True)).float()


def middle_hole(images: Tensor) -> Tensor:
    mask, (height, width) = torch.zeros_like(images[:, :1]), images.shape[2:]
    mask[..., height // 3 : height - height // 3, width // 3 : width - width // 3] = 1
    return mask


def smoothly_filled(images: Tensor, mask: Tensor) -> Tensor:
    """Each hole takes its colours from the same image at half the size, where it is smaller, and so on down."""
    if max(images.shape[2:]) == 1:
        return images * (1 - mask)
    return torch.lerp(images * (1 - mask), doubled(smoothly_filled(*halved(images, mask)), images), mask)


def halved(images: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """The mean of the known pixels among each four, and the mask of where there are none."""
    total, known = (F.avg_pool2d(x, 2, ceil_mode=True) for x in (images * (1 - mask), 1 - mask))
    return total / known.clamp(min=1e-6), (known == 0).float()


def doubled(images: Tensor, like: Tensor) -> Tensor:
    return F.interpolate(images, scale_factor=2.0, mode="bilinear")[..., : like.shape[2], : like.shape[3]]


def eroded(mask: Tensor, reach: int) -> Tensor:
    """The pixels with no known one within `reach` rows and columns."""
    known = 1 - mask
    for _ in range(2):
        totals = F.pad(known, (reach + 1, reach)).cumsum(3)
        known = (totals[..., 2 * reach + 1 :] > totals[..., : -2 * reach - 1]).float().transpose(2, 3)
    return 1 - known


def _filled(model: PretextModel, images: Tensor, mask: Tensor) -> Tensor:
    return corrected(model, smoothly_filled(images, mask), mask) if mask.any() else images
