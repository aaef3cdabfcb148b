"""The images to learn from, those that choose among a run's snapshots, and those scored once at its end."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from runkit.errors import UserError
from runkit.seeds import derive_seed
from runkit.spill import rows_at_once
from supervised.vision.config import ImageConfig
from supervised.vision.data import ImageSet, Shape, read_splits
from supervised.vision.parts import TEST, TRAIN, VALIDATION

HELD_OUT_SHARE, MOST_HELD_OUT, FEWEST_IMAGES = 0.1, 2000, 3


@dataclass(frozen=True)
class Splits:
    train: ImageSet
    validation: ImageSet
    test: ImageSet | None

    @classmethod
    def read(cls, data: Any, test_data: Any, config: ImageConfig, shape: Shape | None = None) -> Splits:
        sets = read_splits(data, test_data, config.size, config.grey, shape, config.threads)
        images, rng = sets[TRAIN], np.random.default_rng(derive_seed(config.seed, "split"))
        if len(images) < FEWEST_IMAGES:
            has = "only one image" if len(images) == 1 else f"{len(images)} images"
            raise UserError(f"{images.source} has {has}, and learning takes at least {FEWEST_IMAGES}.")
        if validation := sets.get(VALIDATION):  # shuffled, since pictures show the first few
            return cls(images, validation.subset(rng.permutation(len(validation))), sets.get(TEST))
        order = rng.permutation(len(images))
        count = np.clip(round(HELD_OUT_SHARE * len(images)), 1, MOST_HELD_OUT)
        held_out = _spare(order, images.labels)[:count]
        return cls(images.subset(np.setdiff1d(order, held_out)), images.subset(held_out), sets.get(TEST))

    def digest(self) -> str:
        """Tells, on resuming, whether these are the same images."""
        digest = hashlib.sha256(repr(self.train.classes).encode())
        for images in self.train, self.validation:
            digest.update(b"" if images.labels is None else images.labels.astype(np.int64).tobytes())
            step = rows_at_once(images.store)
            for start in range(0, len(images), step):
                digest.update(images.images(slice(start, start + step)).data)
        return digest.hexdigest()


def _spare(order: np.ndarray, labels: np.ndarray | None) -> np.ndarray:
    """`order` without the last of each class, so that every class is learned from, unless that leaves none."""
    if labels is None:
        return order
    _, from_the_end = np.unique(labels[order[::-1]], return_index=True)
    return np.delete(order, len(order) - 1 - from_the_end) if len(from_the_end) < len(order) else order
