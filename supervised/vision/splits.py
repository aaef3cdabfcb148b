"""The images to learn from, those that choose among a run's snapshots, and those scored once at its end."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from runkit.errors import UserError
from runkit.seeds import derive_seed
from supervised.vision.config import ImageConfig
from supervised.vision.data import ImageSet, Shape, read_all, read_sets

HELD_OUT_SHARE, MOST_HELD_OUT, FEWEST_IMAGES = 0.1, 2000, 3
DIGESTED_IMAGES = 256


@dataclass(frozen=True)
class Splits:
    train: ImageSet
    validation: ImageSet
    test: ImageSet | None

    @classmethod
    def read(cls, data: Any, test_data: Any, config: ImageConfig, shape: Shape | None = None) -> "Splits":
        images, test = read_sets(data, config.size, config.grey, shape)
        if len(images) < FEWEST_IMAGES:
            raise UserError(f"{images.source} has {len(images)} images, and learning takes at least {FEWEST_IMAGES}.")
        if test_data is not None:
            test = read_all(test_data, images.shape, images.classes)
        order = np.random.default_rng(derive_seed(config.seed, "split")).permutation(len(images))
        held_out = np.clip(round(HELD_OUT_SHARE * len(images)), 1, MOST_HELD_OUT)
        return cls(images.subset(np.sort(order[held_out:])), images.subset(order[:held_out]), test)

    def digest(self) -> str:
        """Tells, on resuming, whether these are the same images."""
        train = self.train
        some = train.images(slice(None, None, max(len(train) // DIGESTED_IMAGES, 1)))
        labels = b"" if train.labels is None else train.labels.astype(np.int64).tobytes()
        return hashlib.sha256(repr((len(train), train.classes)).encode() + some.tobytes() + labels).hexdigest()
