"""Whatever `--data` names, as images of one size. docs/images.md lists the forms."""

import unicodedata
from dataclasses import dataclass, replace
from itertools import chain, compress
from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray

from runkit.errors import UserError
from runkit.spill import blocks_of, stored
from supervised.images import Shape, decoded, has_colour, has_sixteen_bits, typical_size
from supervised.vision.folders import check_hides_no_test
from supervised.vision.parts import OTHER, TEST, TRAIN, VALIDATION, Part, Parts, listed, note
from supervised.vision.pixels import BYTES, Scale, converted, scale_of
from supervised.vision.sources import find_parts

LARGEST_KEPT, PHOTO_SIDE, THINNEST = 96, 64, 16  # pixels; a larger image is shrunk, but not to a mere line
COMPARED, NEARLY_BLACK = 64, 16  # images that tell two arrays apart; the byte that 12 bits of 16 reach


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
        return np.ascontiguousarray(self.store[self.rows[chosen]])

    def subset(self, chosen: ndarray | slice) -> ImageSet:
        labels, names = (None if each is None else each[chosen] for each in (self.labels, self.names))
        return replace(self, rows=self.rows[chosen], labels=labels, names=names)


def read_sets(
    data: Any, size: int | None = None, grey: bool = False, shape: Shape | None = None
) -> tuple[ImageSet, ImageSet | None]:
    """The images to learn from, and those that the data itself sets aside for a test. `shape` forces one on them.

    `data` is a path, an array, a pair of images and labels, an ImageSet, or None for the built-in digits.
    """
    parts = parts_to_learn_from(data, None, shape)
    groups = {TRAIN: [parts[split] for split in (TRAIN, VALIDATION) if split in parts]}
    sets = _read(groups | ({TEST: [parts[TEST]]} if TEST in parts else {}), size, grey, shape, None)
    return sets[TRAIN], sets.get(TEST)


def read_splits(
    data: Any, test_data: Any, size: int | None, grey: bool, shape: Shape | None, threads: int | None
) -> dict[str, ImageSet]:
    """As `read_sets`, by split: the data's own validation images stay apart, and `test_data` replaces its test."""
    parts = parts_to_learn_from(data, test_data, shape)
    return _read({split: [part] for split, part in parts.items()}, size, grey, shape, threads)


def read_all(
    data: Any, shape: Shape | None, classes: tuple[str, ...] = (), size: int | None = None, grey: bool = False
) -> ImageSet:
    """Every image of every split, for a trained model: in its `shape`, and labelled by its `classes`.

    If an image is of none of them, the set has no labels. With no `classes`, it has the data's own, and with no
    `shape`, the one that `read_sets` would choose.
    """
    found = _parts(data, shape, classes)
    parts = [found[split] for split in (TRAIN, VALIDATION, TEST, OTHER) if split in found]
    shape = shape or _common_shape(parts[0], size, grey)
    images, labels = _image_set(parts, shape, _scales(parts), None), _labels(parts)
    if labels is None or not all(labels):
        return images
    classes = classes or _classes(labels)
    indices, unknown = _indices(labels, classes)
    if unknown:
        note(f"{images.source} is read without labels, since the model has no class named {listed(unknown)}.")
    return images if unknown else replace(images, labels=indices, classes=classes)


def _parts(data: Any, shape: Shape | None, classes: tuple[str, ...] = (), apart: Any = None) -> Parts:
    if not isinstance(data, ImageSet):
        return find_parts(data, shape, classes, apart)
    labels = None if data.labels is None or not data.classes else np.array(data.classes)[data.labels]
    return {TRAIN: Part(data.source, data.store, labels, data.names, True, data.rows, data.classes)}


def parts_to_learn_from(data: Any, test_data: Any, shape: Shape | None) -> Parts:
    """The training part first. Validation images are the test, where there is no other."""
    found = _parts(data, shape, apart=test_data)
    if other := found.get(OTHER):
        assert other.names is not None
        note(f"Left out of {other.source}, as in none of its splits: {listed(other.names)}.")
    first, *others = (split for split in (TRAIN, VALIDATION, TEST) if split in found)
    check_hides_no_test(found[first])
    parts = {TRAIN: (train := _without_loose(found[first]))}
    classes = () if train.labels is None else train.classes or _classes(train.labels)
    for split in others:
        if split == TEST and test_data is not None:
            continue
        if len(classes) > 1 and found[split].labels is None:
            note(f"Left out of {train.source}, as they have no labels: its {len(found[split]):,} {split} images.")
        else:
            parts[split] = _without_loose(found[split]) if len(classes) > 1 else found[split]
    if test_data is not None:
        given = _parts(test_data, shape, classes)
        test = next(given[split] for split in (TEST, VALIDATION, TRAIN) if split in given)
        if len(given) > 1:
            note(f"{test.source} has splits of its own, so only {len(test):,} of its images are the test.")
        if isinstance(test_data, str | Path) and _overlap(train, test):
            raise UserError(f"The test images of {test.source} are among the training images. Give --test-data others.")
        parts[TEST] = _without_loose(test) if len(classes) > 1 else test
    if TEST not in parts and VALIDATION in parts:
        parts[TEST] = parts.pop(VALIDATION)
    return parts


def _overlap(train: Part, test: Part) -> bool:
    if isinstance(train.images, list) and isinstance(test.images, list):
        files = {each.resolve() for each in test.images if isinstance(each, Path)}
        return any(each.resolve() in files for each in train.images if isinstance(each, Path))
    return len(train) == len(test) and np.array_equal(train.images[:COMPARED], test.images[:COMPARED])  # type: ignore[arg-type]


def _without_loose(part: Part) -> Part:
    """Where only some images have a class, either the others or the classes must go: whichever loses less."""
    if part.labels is None or (classed := part.labels != "").all():
        return part
    if part.names is None or not isinstance(part.images, list):
        raise UserError(f"Some images in {part.source} have no label: those at {listed(np.flatnonzero(~classed))}.")
    loose = listed(part.names[~classed])
    if classed.mean() < 0.5 or len(set(part.labels[classed])) < 2:
        note(f"The sub-folders of {part.source} are not taken as classes, since images lie beside them: {loose}.")
        return replace(part, labels=None)
    note(f"Left out of {part.source}, as in no class's folder: {loose}.")
    images = list(compress(part.images, classed))
    return replace(part, images=images, labels=part.labels[classed], names=part.names[classed])


def _read(
    groups: dict[str, list[Part]], size: int | None, grey: bool, shape: Shape | None, threads: int | None
) -> dict[str, ImageSet]:
    """A set for each group. The training images, which come first, decide the shape and the classes."""
    train, labels = groups[TRAIN][0], {split: _labels(parts) for split, parts in groups.items()}
    classes = train.classes or (() if (own := labels[TRAIN]) is None else _classes(own))
    classes = classes if len(classes) > 1 else ()  # a lone sub-folder tells nothing apart
    indices = {}
    for split, texts in labels.items():
        if classes and texts is not None:
            indices[split], unknown = _indices(texts, classes)
            if unknown:
                raise UserError(
                    f"The {split} images of {groups[split][0].source} have classes that the training images lack: "
                    f"{listed(unknown)}. The training classes are {listed(classes)}."
                )
    scales = _scales(list(chain(*groups.values())))
    sets = {TRAIN: _image_set(groups[TRAIN], shape or _common_shape(train, size, grey), scales, threads)}
    deep = isinstance(train.images, list) and has_sixteen_bits(train.images[0])
    if deep and all(block.max() <= NEARLY_BLACK for block in blocks_of(sets[TRAIN].store)):
        raise UserError(
            f"Every image in {train.source} is nearly black, as 12-bit pictures are in 16-bit files. "
            "Scale them so that white is 65,535."
        )
    if not shape and isinstance(train.images, list):
        sets[TRAIN] = _grey_if_colourless(sets[TRAIN])
    for split in groups.keys() - {TRAIN}:
        sets[split] = _image_set(groups[split], sets[TRAIN].shape, scales, threads)
    return sets | {split: replace(sets[split], labels=each, classes=classes) for split, each in indices.items()}


def _common_shape(part: Part, size: int | None, grey: bool) -> Shape:
    images = part.images
    height, width, channels = (*typical_size(images), 3) if isinstance(images, list) else images.shape[1:]
    scale = size / max(height, width) if size else 1.0
    if not size and not part.exact and height * width > LARGEST_KEPT**2:
        scale = min(max(PHOTO_SIDE / max(height, width), THINNEST / min(height, width)), 1)
        note(f"{part.source}: images of about {width} x {height} are shrunk, to train quickly. --size sets their size.")
    return 1 if grey or channels == 1 else 3, max(round(height * scale), 1), max(round(width * scale), 1)


def _scales(parts: list[Part]) -> dict[str, Scale]:
    """One for each kind of number, so that a dark test image is read as a dark training image is."""
    arrays = [part.images for part in parts if isinstance(part.images, ndarray) and not part.exact]
    kinds = dict.fromkeys(map(_kind, arrays))
    return {kind: scale_of([array for array in arrays if _kind(array) == kind], parts[0].source) for kind in kinds}


def _kind(array: ndarray) -> str:
    return "float" if array.dtype.kind == "f" else array.dtype.name


def _image_set(parts: list[Part], shape: Shape, scales: dict[str, Scale], threads: int | None) -> ImageSet:
    """Without labels. Bytes that are already as they should be are not copied."""

    def scale(part: Part, images: ndarray) -> Scale:
        return BYTES if part.exact else scales[_kind(images)]

    first, each = parts[0], (*shape[1:], shape[0])
    names = None if first.names is None else np.concatenate([part.names for part in parts])
    store = first.images
    ready = isinstance(store, ndarray) and (store.dtype, store.shape[1:], scale(first, store)) == ("u1", each, BYTES)
    if len(parts) > 1 or not ready:
        blocks = chain.from_iterable(
            decoded(part.images, shape, threads)
            if isinstance(part.images, list)
            else converted(part.images, scale(part, part.images), shape, threads)
            for part in parts
        )
        store = stored(blocks, (sum(len(part.images) for part in parts), *each), np.uint8, first.source)
    assert isinstance(store, ndarray)
    return ImageSet(first.source, store, np.arange(len(store)) if first.rows is None else first.rows, names=names)


def _grey_if_colourless(images: ImageSet) -> ImageSet:
    store = images.store
    if store.shape[3] == 1 or has_colour(store):
        return images
    return replace(images, store=stored(blocks_of(store[..., 0]), (*store.shape[:3], 1), np.uint8, images.source))


def _labels(parts: list[Part]) -> ndarray | None:
    labels = [part.labels for part in parts if part.labels is not None]
    return np.concatenate(labels) if len(labels) == len(parts) else None


def _classes(labels: ndarray) -> tuple[str, ...]:
    """In order: by value, if all are whole numbers."""
    names = np.unique(labels).tolist()
    return tuple(sorted(names, key=int) if all(name.removeprefix("-").isdecimal() for name in names) else names)


def _indices(labels: ndarray, classes: tuple[str, ...]) -> tuple[ndarray, list[str]]:
    """Each label's place among the classes, and the labels that have none. Failing all else, Cat is cat."""

    def folded(name: str) -> str:
        return unicodedata.normalize("NFC", name).casefold()

    exact, loose = {name: i for i, name in enumerate(classes)}, {folded(name): i for i, name in enumerate(classes)}
    names, inverse = np.unique(labels, return_inverse=True)
    places = np.array([exact.get(name, loose.get(folded(name), -1)) for name in names.tolist()], np.int64)
    return places[inverse], names[places < 0].tolist()
