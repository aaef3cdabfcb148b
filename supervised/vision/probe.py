"""A frozen encoder's features, computed once, so that a linear layer can learn from them in seconds."""

import tempfile

import numpy as np
import torch

from runkit import memory
from runkit.progress import progress
from supervised.vision.data import ImageSet
from supervised.vision.model import ImageModel

SMALLEST_SPREAD = 0.01  # of the features' mean spread: a feature that hardly varies is not magnified without limit


class Features:
    """A row of `table` for each image, zero until `compute`. It lies on the disk where memory would not hold it."""

    def __init__(self, images: ImageSet, size: int) -> None:
        self.images, self.computed = images, False
        self.table: np.ndarray
        if 4 * len(images) * size < memory.available_bytes() / 2:
            self.table = np.zeros((len(images), size), np.float32)
        else:
            with tempfile.TemporaryFile() as file:
                self.table = np.memmap(file, np.float32, "w+", shape=(len(images), size))

    @torch.no_grad()
    def compute(self, model: ImageModel, encoder: torch.nn.Module, verbose: bool) -> None:
        """Fill the table, and find each feature's `mean` and `spread`."""
        sums = np.zeros((2, self.table.shape[1]))
        with progress(0, len(self.images), "images", verbose) as report:
            for rows in model.chunks(len(self.images)):
                self.table[rows] = part = encoder(model.floats(self.images.images(rows))).numpy(force=True)
                sums += part.sum(0, float), np.square(part, dtype=float).sum(0)
                report(int(rows[-1]) + 1, "computing features", False)
        self.mean, squares = sums / len(self.images)
        spread = np.sqrt((squares - self.mean**2).clip(0))
        self.spread = spread.clip(SMALLEST_SPREAD * spread.mean() or 1)
        self.computed = True
