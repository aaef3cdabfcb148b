"""How far apart two sets of images are, with no trained network. A GAN's losses do not say whether it is improving."""

from collections.abc import Callable

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from supervised.vision.data import ImageSet
from supervised.vision.model import ImageModel

MOST_IMAGES, LONGEST_SIDE, PIXELS = 2000, 32, 10_000
DIRECTIONS, QUANTILES = 128, 100


def sliced_distance(first: np.ndarray, second: np.ndarray) -> float:
    """The sliced Wasserstein distance between two sets: along random lines, the mean gap between quantiles."""
    directions = np.random.default_rng(0).standard_normal((first[0].size, DIRECTIONS), np.float32)
    directions /= np.linalg.norm(directions, axis=0)
    levels = (np.arange(QUANTILES) + 0.5) / QUANTILES
    ours, theirs = (np.quantile(each.reshape(len(each), -1) @ directions, levels, axis=0) for each in (first, second))
    return float(np.abs(ours - theirs).mean())


def thumbnails(model: ImageModel, images: ImageSet, made: Callable[[Tensor], Tensor] = lambda x: x) -> np.ndarray:
    """Small copies of what is `made` from a spread of these images."""
    sides = min(model.shape[1], LONGEST_SIDE), min(model.shape[2], LONGEST_SIDE)
    some = images.subset(np.linspace(0, len(images) - 1, min(len(images), MOST_IMAGES), dtype=int))
    return model.over(lambda x: F.adaptive_avg_pool2d(made(x).cpu(), sides), some)


def some_pixels(images: np.ndarray) -> np.ndarray:
    """From [N, C, H, W] to [pixels, C]."""
    pixels = np.moveaxis(images, 1, -1).reshape(-1, images.shape[1])
    return np.random.default_rng(0).choice(pixels, PIXELS)
