"""Which reader a path or a Python object goes to."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from runkit import episodes
from runkit.errors import UserError
from supervised.images import Picture, Shape, files_in, is_image
from supervised.vision.array_files import Entry, entries_in, is_array_file
from supervised.vision.arrays import array_part, array_parts, as_array, class_names, labels_beside
from supervised.vision.folders import folder_parts
from supervised.vision.parts import TEST, TRAIN, Part, Parts, listed, note

DIGITS, ARRAY = "digits", "the array"
UNSTORED = "(given from Python)"  # what a run says of data that had no path
FORMS = "a folder of images, an image, IDX, NPZ or NPY files, a recording, or digits"


def find_parts(data: Any, shape: Shape | None = None, classes: tuple[str, ...] = (), apart: Any = None) -> Parts:
    """A trained model's `shape` and `classes` settle what the data alone leaves open.

    If `apart` is a path inside a folder of data, it is passed over.
    """
    if isinstance(data, str) and data == UNSTORED:
        raise UserError("The run was given images from Python, which it does not store. Give them again.")
    if data is None or (isinstance(data, str) and data.lower() == DIGITS and not Path(data).exists()):
        from sklearn.datasets import load_digits

        digits = load_digits()
        return {TRAIN: array_part((digits.images * 255 / 16).astype(np.uint8), digits.target, DIGITS, None)}
    if isinstance(data, str | Path):
        return _from_path(Path(data).expanduser(), shape, classes, apart)
    if isinstance(data, Mapping):
        arrays = {str(key): as_array(values) for key, values in data.items()}
        entries = [Entry(None, key, array.shape, partial(np.asarray, array)) for key, array in arrays.items()]
        return array_parts(entries, "the arrays", shape)
    if not (isinstance(data, tuple) and len(data) == 2):
        return {TRAIN: _from_objects(data, None, shape)}
    if all(isinstance(each, tuple) and len(each) == 2 for each in data):
        return {split: _from_objects(x, y, shape) for split, (x, y) in zip((TRAIN, TEST), data, strict=True)}
    return {TRAIN: _from_objects(data[0], data[1], shape)}


def _from_path(path: Path, shape: Shape | None, classes: tuple[str, ...], apart: Any) -> Parts:
    if not path.exists():
        raise UserError(f"{path} does not exist. Images can be {FORMS}.")
    if episodes.is_recording(path):
        frames = episodes.frames(path)
        if frames.shape[3] not in (1, 3):
            raise UserError(f"The frames of {path} have {frames.shape[3]} channels, not 1 or 3. Record with --pixels.")
        return {TRAIN: Part(str(path), frames, exact=True)}
    if path.is_dir():
        return _from_folder(path, shape, classes, apart)
    if is_image(path):
        return {TRAIN: Part(str(path), [path], names=np.array([path.name], object))}
    if not is_array_file(path):
        raise UserError(f"{path} is not a kind of file that images are read from. They can be {FORMS}.")
    entries = entries_in(path)
    if len(entries) == 1 and (labels := labels_beside(path)) and labels.is_file():
        entries += entries_in(labels)
    return array_parts(entries, str(path), shape)


def _from_folder(folder: Path, shape: Shape | None, classes: tuple[str, ...], apart: Any) -> Parts:
    """Of image files and arrays, whichever hold more images."""
    files = files_in(folder)
    if isinstance(apart, str | Path) and folder.resolve() in (real := Path(apart).expanduser().resolve()).parents:
        inside = folder / real.relative_to(folder.resolve())
        files = [path for path in files if not path.is_relative_to(inside)]
    images, arrays = [path for path in files if is_image(path)], [path for path in files if is_array_file(path)]
    if not images and not arrays:
        others = f", only {listed(path.relative_to(folder) for path in files)}" if files else ""
        raise UserError(f"{folder} holds no images{others}. They can be {FORMS}.")
    in_arrays, entries = 0, []
    with suppress(*[UserError] if images else []):
        unpacked = {path.name for path in arrays}  # torchvision keeps each file both ways
        once = (path for path in arrays if not (path.suffix == ".gz" and path.stem in unpacked))
        entries = [entry for path in once for entry in entries_in(path)]
        in_arrays = sum(entry.shape[0] for entry in entries if len(entry.shape) > 2)
    pictured = bool(images) and len(images) >= in_arrays
    used = set(images if pictured else arrays)
    if strays := [path.relative_to(folder) for path in files if path not in used]:
        note(f"Left out of {folder}, as not {'images' if pictured else 'IDX, NPZ or NPY files'}: {listed(strays)}.")
    return folder_parts(folder, images, classes) if pictured else array_parts(entries, str(folder), shape)


def _from_objects(images: Any, labels: Any, shape: Shape | None) -> Part:
    labels = None if labels is None else as_array(labels)
    images = [images] if isinstance(images, Image.Image) else images
    if isinstance(images, Iterator) or (isinstance(images, np.ndarray) and images.dtype.kind in "OU"):
        images = list(images)
    elif hasattr(images, "__getitem__") and not hasattr(images, "__array__") and not isinstance(images, list | tuple):
        raise UserError(f"Images cannot be read from a {type(images).__name__}. Give them and their labels as a pair.")
    if isinstance(images, list | tuple) and images:
        if all(isinstance(each, str | Path | Image.Image) for each in images):
            pictures: list[Picture] = [Path(each).expanduser() if isinstance(each, str) else each for each in images]
            return Part("the list", pictures, None if labels is None else class_names(labels, len(images), "the list"))
        images = [as_array(each) for each in images]
        if len({each.shape for each in images}) > 1:
            raise UserError("The list's arrays differ in shape. Give such images as PIL images, and labels in a tuple.")
    return array_part(as_array(images), labels, ARRAY, shape)
