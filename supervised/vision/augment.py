"""Random changes that leave an image's meaning alone.

Each takes a batch [N, C, H, W] in [0, 1] and changes every image in its own way, in a few operations of fixed shape,
so it runs inside a CUDA graph. The random numbers are torch's. A strength or a chance of 0 costs nothing.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

LUMA = 0.299, 0.587, 0.114  # what red, green and blue add to brightness


def shift(images: Tensor, share: float) -> Tensor:
    """Move by whole pixels, up to this share of each side. The edge is repeated into the gap."""
    for axis in (2, 3):
        side = images.shape[axis]
        if most := int(share * side):
            offsets = torch.randint(-most, most + 1, (len(images), 1, 1, 1), device=images.device)
            images = images.gather(axis, (_places(images, axis) + offsets).clamp(0, side - 1).expand_as(images))
    return images


def resized_crop(images: Tensor, smallest: float, stretch: float = 4 / 3) -> Tensor:
    """Enlarge a part with at least this share of the area, and proportions up to `stretch` times the image's."""
    if smallest == 1:
        return images
    width, height = _box(images, smallest, 1, stretch)
    x, y = ((1 - side) * _uniform(images, -1, 1) for side in (width, height))  # the centre, where edges are -1 and 1
    columns, rows = ((2 * _places(images, axis) + 1) / images.shape[axis] - 1 for axis in (3, 2))
    grid = torch.stack(torch.broadcast_tensors(x + width * columns, y + height * rows), -1)[:, 0]
    return F.grid_sample(images, grid, padding_mode="border", align_corners=False)


def flip(images: Tensor, chance: float = 0.5) -> Tensor:
    """Mirror left and right. That suits most photos, and is wrong for digits, text and arrows."""
    return sometimes(images.flip(3), images, chance) if chance else images


def jitter(images: Tensor, brightness: float = 0, contrast: float = 0, saturation: float = 0, hue: float = 0) -> Tensor:
    """Scale the first three by up to these shares either way, and turn the hue by up to that share of a circle."""
    if brightness:
        images = (images * _uniform(images, 1 - brightness, 1 + brightness)).clamp(0, 1)
    if contrast:
        images = _away_from(luminance(images).mean((2, 3), keepdim=True), images, contrast)
    if saturation and images.shape[1] == 3:
        images = _away_from(luminance(images), images, saturation)
    if hue and images.shape[1] == 3:
        images = turn_hue(images, 2 * math.pi * _uniform(images, -hue, hue))
    return images


def greyscale(images: Tensor, chance: float) -> Tensor:
    """Take the colour out, and keep the channels."""
    return sometimes(luminance(images), images, chance) if chance and images.shape[1] == 3 else images


def erase(images: Tensor, chance: float, largest: float = 0.25) -> Tensor:
    """Paint a rectangle of up to this share of the area in one shade of grey (Zhong et al., 2020)."""
    if not chance:
        return images
    inside = _uniform(images, 0, 1) < chance
    for axis, side in zip((3, 2), _box(images, largest / 10, largest, 3), strict=True):
        along = (_places(images, axis) + 0.5) / images.shape[axis] - (1 - side) * _uniform(images, 0, 1)
        inside = inside & (along >= 0) & (along < side)
    return torch.where(inside, _uniform(images, 0, 1), images)


def sometimes(changed: Tensor, images: Tensor, chance: float) -> Tensor:
    """For each image, its changed form with this chance."""
    return torch.where(_uniform(images, 0, 1) < chance, changed, images)


def luminance(images: Tensor) -> Tensor:
    """[N, 1, H, W]."""
    if images.shape[1] != 3:
        return images.mean(1, keepdim=True)
    red, green, blue = images.split(1, 1)
    return LUMA[0] * red + LUMA[1] * green + LUMA[2] * blue


def turn_hue(images: Tensor, angle: Tensor) -> Tensor:
    """Rotate colours about the line of greys, by Rodrigues' formula. A third of a circle takes red to green."""
    grey, across = images.mean(1, keepdim=True), (images.roll(1, 1) - images.roll(-1, 1)) / math.sqrt(3)
    return (grey + angle.cos() * (images - grey) + angle.sin() * across).clamp(0, 1)


def _away_from(centre: Tensor, images: Tensor, strength: float) -> Tensor:
    return (centre + (images - centre) * _uniform(images, 1 - strength, 1 + strength)).clamp(0, 1)


def _box(images: Tensor, smallest: float, largest: float, stretch: float) -> tuple[Tensor, Tensor]:
    """A width and a height for each image, as shares of its own."""
    area = _uniform(images, smallest, largest)
    ratio = (math.log(stretch) * _uniform(images, -1, 1)).exp().clamp(area, 1 / area)  # so that both sides fit
    return (area * ratio).sqrt(), (area / ratio).sqrt()


def _uniform(images: Tensor, low: float, high: float) -> Tensor:
    return low + (high - low) * torch.rand(len(images), 1, 1, 1, device=images.device)


def _places(images: Tensor, axis: int) -> Tensor:
    """The numbers of the rows (axis 2) or the columns (axis 3), laid along that axis."""
    places = torch.arange(images.shape[axis], device=images.device)
    return places[:, None] if axis == 2 else places
