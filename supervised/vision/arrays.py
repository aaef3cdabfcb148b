"""Which of some named arrays are images and which are labels, and how their axes are laid out."""

import math
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray

from runkit.errors import UserError
from supervised.images import Shape
from supervised.vision.array_files import Entry
from supervised.vision.parts import SPLITS, TEST, TRAIN, VALIDATION, Part, Parts, listed, note

IMAGES, LABELS = "images", "labels"
ROLES = {
    **dict.fromkeys(("x", "xs", "image", "images", "img", "imgs", "data", "inputs", "pixels", "frames"), IMAGES),
    **dict.fromkeys(("y", "ys", "label", "labels", "target", "targets", "class", "classes"), LABELS),
}
IN_ORDER = {1: (TRAIN,), 2: (TRAIN, TEST), 3: (TRAIN, VALIDATION, TEST)}
SMALLEST_SIDE, MNIST_ROW = 4, 28 * 28
_WORDS = re.compile(f"(?<![a-z])([xy]?)({'|'.join(SPLITS)})(?:set)?([xy]?)(?![a-z])|([a-z]+)")


def array_parts(entries: list[Entry], source: str, shape: Shape | None) -> Parts:
    """`shape` is the one that the images will be given, if that is known."""
    if len(entries) == 1:
        return {TRAIN: array_part(entries[0].load(), None, source, shape)}
    images, labels = (_by_split(entries, role, source) for role in (IMAGES, LABELS))
    if not images:
        found = listed(f"{_short(entry)} {entry.shape}" for entry in entries) or "no arrays"
        raise UserError(f"{source} has no images: it holds {found}. Name them images or x_train.")
    if len(images) == len(labels) == 1 and TRAIN in labels and not _splits(entries)[labels[TRAIN]]:
        labels = dict(zip(images, labels.values(), strict=True))
    used = [*images.values(), *(labels[split] for split in images if split in labels)]
    if unused := [_short(entry) for entry in entries if entry not in used]:
        note(f"Left out of {source}, as neither its images nor their labels: {listed(unused)}.")
    return {
        split: array_part(entry.load(), labels[split].load() if split in labels else None, source, shape, str(entry))
        for split, entry in images.items()
    }


def array_part(images: ndarray, labels: ndarray | None, source: str, shape: Shape | None, name: str = "") -> Part:
    name = name or source
    if labels is not None and labels.ndim == 2 and len(labels) == 1 and labels.size == len(images):
        labels = labels[0]  # a row, as MATLAB saves them
    images = _channels_last(images, name, shape, labels is not None and labels.size > 1)
    if labels is None:
        return Part(source, images)
    return Part(source, images, class_names(labels, len(images), name))


def class_names(labels: ndarray, count: int, name: str) -> ndarray | None:
    """A text for each of `count` images, from numbers, texts, a column of either, or one-hot rows."""
    labels = np.atleast_1d(labels)
    if len(labels) != count:
        raise UserError(f"There are {count:,} images in {name}, but {len(labels):,} labels.")
    if labels.size == count:
        labels = labels.reshape(count)
    elif labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all():
        labels = labels.argmax(1)
    if labels.ndim == 1 and labels.dtype.kind in "fO":
        if missing := [i for i, label in enumerate(labels.tolist()) if label is None or str(label) in ("nan", "<NA>")]:
            raise UserError(f"Some images in {name} have no label: those at {listed(missing)}.")
        labels = np.array(labels.tolist())
    if labels.ndim > 1 or (labels.dtype.kind == "f" and not (np.isfinite(labels) & (labels == labels.round())).all()):
        note(f"The labels of {name} are left out: they are not one class for each image.")
        return None
    if labels.dtype.kind == "S":
        return np.strings.decode(labels.astype(bytes), errors="replace")
    return (labels.astype(np.int64) if labels.dtype.kind == "f" else labels).astype(str)


def labels_beside(path: Path) -> Path | None:
    """The file that is named as this file of images is, but for labels."""

    def rest(file: Path) -> list[str]:
        return [word for word in _words(re.sub(r"idx\d|\.gz$", "", file.name)) if word not in ROLES]

    if _role_in(path.stem) != IMAGES:
        return None
    digits = re.compile(r"(?<!idx)\d+")
    alike = (each for each in sorted(path.parent.iterdir()) if digits.findall(each.name) == digits.findall(path.name))
    return next((each for each in alike if _role_in(each.name) == LABELS and rest(each) == rest(path)), None)


def as_array(values: Any) -> ndarray:
    if hasattr(values, "detach"):  # a tensor, on any device
        values = (values.float() if values.is_floating_point() else values).numpy(force=True)
    return np.asarray(values)


def _by_split(entries: list[Entry], role: str, source: str) -> dict[str, Entry]:
    """Names decide. Where they say nothing, as arr_0 does not, shapes and order do."""
    counts = {entry.shape[0] for entry in entries if len(entry.shape) > 2 or (entry.shape and _role(entry) == IMAGES)}
    if role == IMAGES:
        fitting = [entry for entry in entries if len(entry.shape) > 1]
        unnamed = [entry for entry in fitting if len(entry.shape) > 2 and not _role(entry)]
    else:
        fitting = [entry for entry in entries if entry.shape]
        unnamed = [entry for entry in fitting if len(entry.shape) < 3 and entry.key.startswith("arr_")]
    named = [entry for entry in fitting if _role(entry) == role]
    splits, found = _splits(entries), defaultdict(list)
    for entry in named or unnamed:
        found[splits[entry]].append(entry)
    ordered = [entry for entry in unnamed if entry.key.startswith("arr_") and not splits[entry]]
    if not named and len(ordered) in IN_ORDER and len(entries) == 2 * len(ordered):
        return dict(zip(IN_ORDER[len(ordered)], ordered, strict=True))
    for split, rivals in found.items():
        rivals[:] = [entry for entry in rivals if entry.shape[0] in counts] or rivals  # not a list of the classes
        if len(rivals) > 1:
            raise UserError(
                f"{source} has several arrays that could be its {split + ' ' if split else ''}{role}: "
                f"{listed(map(_short, rivals))}. Name one file, or call them x_train, y_train, x_test and y_test."
            )
    return {split or TRAIN: rivals[0] for split, rivals in found.items() if split or TRAIN not in found}


def _words(name: str) -> list[str]:
    """x_train, trainX and xtrain each give x and train."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    return [word for words in _WORDS.findall(spaced) for word in words if word]


def _role_in(name: str) -> str | None:
    roles = {ROLES[word] for word in _words(name) if word in ROLES}
    return LABELS if LABELS in roles else IMAGES if roles else None


def _role(entry: Entry) -> str | None:
    return _role_in(entry.key or (entry.file.stem if entry.file else ""))


def _splits(entries: list[Entry]) -> dict[Entry, str | None]:
    """By the key, or else by the file's name or its folder's, where those differ among the arrays."""
    names = [(each.key, each.file.stem, each.file.parent.name) if each.file else (each.key, "", "") for each in entries]
    telling = [i for i in range(3) if len({own[i] for own in names}) > 1]
    found = ((SPLITS[word] for i in telling for word in _words(own[i]) if word in SPLITS) for own in names)
    return {entry: next(splits, None) for entry, splits in zip(entries, found, strict=True)}


def _short(entry: Entry) -> str:
    return ":".join(name for name in (entry.file.name if entry.file else "", entry.key) if name)


def _channels_last(array: ndarray, name: str, shape: Shape | None, several: bool) -> ndarray:
    """[N, H, W, C], with no copy. Unless the labels say that there are `several`, it may be one image."""
    if array.dtype.kind in "biuf" and array.size:
        if array.ndim == 2:
            side = math.isqrt(columns := array.shape[1])
            rows = several or not shape or columns in (shape[1] * shape[2], MNIST_ROW)
            if rows and side**2 == columns and side >= SMALLEST_SIDE:
                return array.reshape(-1, side, side, 1)
            if not rows:
                return array[None, ..., None]
        if array.ndim == 3:
            coloured = array.shape[2] in (1, 3) or (array.shape[2] == 4 and array.shape[1] > 16)
            if several or not (coloured or (shape and shape[0] == len(array) == 3)):
                return array[..., None]
            array = array[None]
        if array.ndim == 4:
            if array.shape[3] in (1, 3) or (array.shape[3] == 4 and array.shape[1] not in (1, 3)):
                return array
            if array.shape[1] in (1, 3):
                return np.moveaxis(array, 1, 3)
    raise UserError(
        f"{name} has the shape {array.shape} and the type {array.dtype}. Images are numbers, as "
        "[images, height, width], or with 1 or 3 channels before or after the height and width."
    )
