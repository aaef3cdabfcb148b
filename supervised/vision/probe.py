"""What a linear probe learns from: a few labelled images, and a frozen encoder's features, computed once."""

from collections.abc import Iterator

import numpy as np
import torch

from runkit.errors import UserError
from runkit.progress import progress
from runkit.spill import blocks_of, stored
from supervised.vision.data import ImageSet
from supervised.vision.model import ImageModel

SMALLEST_SPREAD = 0.01  # of the features' mean spread: a feature that hardly varies is not magnified without limit


class Features:
    """A row of `table` for each image, zero until `compute`. It lies on the disk where memory would not hold it."""

    def __init__(self, images: ImageSet, size: int) -> None:
        self.images, self.computed = images, False
        self.table = np.broadcast_to(np.float32(0), (len(images), size))

    def compute(self, model: ImageModel, encoder: torch.nn.Module, verbose: bool) -> None:
        """Fill the table, and find each feature's `mean` and `spread`."""
        images = self.images

        def blocks() -> Iterator[np.ndarray]:
            with progress(0, len(images), "images", verbose) as report:
                for rows in model.chunks(len(images)):
                    yield model.over(encoder, images.subset(rows))
                    report(int(rows[-1]) + 1, "computing features", False)

        self.table = stored(blocks(), self.table.shape, np.float32, f"The table of features of {images.source}")
        self.mean = self.table.mean(0, float)
        spread = np.sqrt(sum(np.square(block - self.mean).sum(0) for block in blocks_of(self.table)) / len(images))
        self.spread = spread.clip(SMALLEST_SPREAD * spread.mean() or 1)
        self.computed = True


def evenly(images: ImageSet, count: int, seed: int) -> ImageSet:
    """`count` of the images, dealt a class at a time. A smaller count gives a part of a larger one's."""
    assert images.labels is not None
    if not len(images.classes) <= count <= len(images):
        raise UserError(
            f"--labels must be from {len(images.classes):,}, one for each class, to {len(images):,}, "
            f"all the images that are not held out. It is {count:,}."
        )
    shuffled = np.random.default_rng(seed).permutation(len(images))
    by_class = shuffled[np.argsort(images.labels[shuffled], kind="stable")]
    turn = np.arange(len(images)) - np.searchsorted(images.labels[by_class], images.labels[by_class])
    return images.subset(np.sort(by_class[np.argsort(turn, kind="stable")[:count]]))
