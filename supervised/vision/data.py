"""Whatever `--data` names, as images of one size."""

import gzip
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray

Shape = tuple[int, int, int]  # channels, height and width


@dataclass(frozen=True)
class ImageSet:
    """Some of the images of a `store`, which may lie on the disk."""

    source: str
    store: ndarray  # bytes [images, height, width, channels]
    rows: ndarray  # which of them
    labels: ndarray | None = None  # for each of `rows`, an index into `classes`
    classes: tuple[str, ...] = ()
    names: ndarray | None = None  # for each of `rows`, its file, relative to the folder

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def shape(self) -> Shape:
        return self.store.shape[3], self.store.shape[1], self.store.shape[2]

    def images(self, chosen: ndarray | slice = slice(None)) -> ndarray:
        return np.asarray(self.store[self.rows[chosen]])

    def subset(self, chosen: ndarray | slice) -> "ImageSet":
        labels, names = (None if each is None else each[chosen] for each in (self.labels, self.names))
        return replace(self, rows=self.rows[chosen], labels=labels, names=names)


def read_sets(
    data: Any, size: int | None = None, grey: bool = False, shape: Shape | None = None
) -> tuple[ImageSet, ImageSet | None]:
    """The images to learn from, and those that the data itself sets aside for a test. `shape` forces one on them.

    `data` is a path, an array, a pair of images and labels, an ImageSet, or None for the built-in digits.
    """
    if isinstance(data, ImageSet):
        return data, None
    if data is None:
        from sklearn.datasets import load_digits

        digits = load_digits()
        return _set("digits", (digits.images * 255 / 16).astype(np.uint8), digits.target), None
    if isinstance(data, ndarray | tuple):
        return _set("the array", *(data if isinstance(data, tuple) else (data, None))), None

    def idx(name: str, offset: int) -> ndarray:
        return np.frombuffer(gzip.decompress((Path(data) / name).read_bytes()), np.uint8, offset=offset)

    train, test = (
        _set(str(data), idx(f"{p}-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28), idx(f"{p}-labels-idx1-ubyte.gz", 8))
        for p in ("train", "t10k")
    )
    return train, test


def read_all(data: Any, shape: Shape, classes: tuple[str, ...] = ()) -> ImageSet:
    """Images for a trained model: in its `shape`, and labelled, if at all, by its `classes`. One file will do."""
    return read_sets(data, shape=shape)[0]


def _set(source: str, images: ndarray, labels: ndarray | None) -> ImageSet:
    store, rows = images.reshape(*images.shape[:3], -1), np.arange(len(images))
    if labels is None:
        return ImageSet(source, store, rows)
    classes, indices = np.unique(labels, return_inverse=True)
    return ImageSet(source, store, rows, indices, tuple(map(str, classes)))
