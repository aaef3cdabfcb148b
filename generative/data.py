"""Whatever `--data` names, as a matrix with a row for each example."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy import ndarray

from generative.config import UnlabelledConfig
from generative.fitted import Fitted, as_pixels
from runkit import episodes, memory
from runkit.errors import UserError, first_few
from supervised.images import files_in, images_in, is_image, read_images
from supervised.tables.columns import Column, column_as, guessed, typed_columns
from supervised.tables.encoding import Encoder, Style
from supervised.tables.overview import show_table
from supervised.tables.table import BUILT_IN, Table, read_table
from supervised.tables.values import LARGEST, Values
from supervised.vision.array_files import is_array_file
from supervised.vision.data import read_all

FEW_CLASSES = 50  # with more values than this, a --target of numbers holds amounts
STYLE = Style("scaled", one_hot=True, words="tf-idf", dense=True)


@dataclass(frozen=True)
class Data:
    matrix: ndarray
    table: Table  # what the results are written beside: the user's own rows, or the files' names
    columns: list[Column]  # none for images
    fitted: Fitted  # which lacks only its estimator
    known: Column | None = None  # classes or amounts to compare with


def read_data(data: Any, config: UnlabelledConfig, check: Callable[[int], None] = lambda rows: None) -> Data:
    """`data` is a path, a name, an array, a data frame or a dict of columns. What was found is printed.

    `check` is told the number of rows as soon as that is known, so that it can refuse them.
    """
    path = Path(data).expanduser() if isinstance(data, str | Path) else None
    if path and _is_image_set(path):
        found = _from_image_set(path, config, check)
    elif path and path.is_dir():
        found = _from_folder(path, config, check)
    elif isinstance(data, ndarray) or (path and path.suffix.lower() == ".npy"):
        array = np.atleast_1d(_load_array(path) if path else data)
        check(len(array))
        found = _from_array(array, str(path or "the array"), config)
    else:
        check(len(table := read_table(data, config)))
        found = _from_table(table, config)
    if len(found.matrix) < 2 or (found.matrix.min(0) == found.matrix.max(0)).all():
        raise UserError(f"{found.table.source} has no two examples that differ, so there is nothing to find.")
    return found


def _from_table(table: Table, config: UnlabelledConfig) -> Data:
    target = config.target or ("target" if config.data in BUILT_IN else None)
    known = column_as(Values(table), table.name_of(target), "category") if target else None
    if known and len(known.labels) > FEW_CLASSES and (amounts := guessed(Values(table), known.name)).kind == "number":
        known = amounts
    columns = typed_columns(table, config, apart=[known.name] if known else [])
    show_table(table, columns)
    return replace(_encoded([column for column in columns if not column.left_out], table, config), known=known)


def _encoded(columns: list[Column], table: Table, config: UnlabelledConfig) -> Data:
    encoder = Encoder(STYLE, config.scaling, config.match_case)
    return Data(encoder.fit_transform(columns), table, columns, Fitted(None, encoder, reading=config.lasting()))


def _from_folder(folder: Path, config: UnlabelledConfig, check: Callable[[int], None]) -> Data:
    paths, others = images_in(folder)
    check(len(paths))
    names = [path.relative_to(folder) for path in paths]
    if others:
        print(f"Left out, since they are not images: {', '.join(first_few([path.name for path in others], 3))}.")
    cells = {"file": [name.as_posix() for name in names], "folder": [name.parent.as_posix() for name in names]}
    table = replace(read_table(cells), source=str(folder))
    known = column_as(Values(table), "folder", "category")
    found = _from_images(read_images(paths, config.size, config.grey), table, config)
    return replace(found, known=known if len(known.labels) > 1 else None)


def _is_image_set(path: Path) -> bool:
    """IDX or NPZ files, or a recording."""
    if not path.is_dir():
        return is_array_file(path) and path.suffix.lower() != ".npy"
    files = files_in(path)
    return episodes.is_recording(path) or (any(map(is_array_file, files)) and not any(map(is_image, files)))


def _from_image_set(path: Path, config: UnlabelledConfig, check: Callable[[int], None]) -> Data:
    images = read_all(path, None, size=config.size, grey=config.grey)
    check(len(images))
    classes = {} if images.labels is None else {"class": pa.array(np.array(images.classes)[images.labels])}
    table = Table(str(path), {"index": pa.array(images.rows)} | classes, images.rows)
    known = column_as(Values(table), "class", "category") if len(images.classes) > 1 else None
    return replace(_from_images(images.store, table, config), known=known)


def _from_images(images: ndarray, table: Table, config: UnlabelledConfig) -> Data:
    _refuse_target(config)
    count, height, width, channels = images.shape
    print(f"{table.source}: {count:,} images, as {width} x {height} {'grey' if channels == 1 else 'colour'} pixels\n")
    memory.require(3 * 8 * images.size, f"{count:,} images of {width} x {height}", "Give a smaller --size, or --grey.")
    return Data(as_pixels(images), table, [], Fitted(None, image=(height, width, channels)))


def _load_array(path: Path) -> ndarray:
    try:
        return np.lib.format.open_memmap(path, "r")
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot read {path} as an array of numbers: {getattr(error, 'strerror', error)}") from None


def _from_array(array: ndarray, source: str, config: UnlabelledConfig) -> Data:
    images = array.ndim == 3 or (array.ndim == 4 and array.shape[3] in (1, 3))
    if array.dtype.kind not in "biuf" or not array.size or not (images or array.ndim in (1, 2)):
        raise UserError(
            f"{source} has the shape {array.shape} and the type {array.dtype}. It must hold numbers, "
            "as [rows, columns], or as images: [images, height, width] or [images, height, width, 3]."
        )
    if array.dtype.kind == "f" and ((images and np.isnan(array).any()) or (np.abs(array) > np.float64(LARGEST)).any()):
        raise UserError(f"{source} holds a number that is infinite, or a pixel that is not a number.")
    rows = np.arange(len(array))
    table = Table(source, {"index": pa.array(rows)}, rows)
    if images:
        return _from_images(array.reshape(*array.shape[:3], -1), table, config)
    _refuse_target(config)
    values = np.ascontiguousarray(array.reshape(len(array), -1).T, float)
    print(f"{source}: {len(array):,} rows, {len(values):,} columns\n")
    return _encoded([Column(f"column {i + 1}", "number", each) for i, each in enumerate(values)], table, config)


def _refuse_target(config: UnlabelledConfig) -> None:
    if config.target:
        raise UserError("--target names a column of a table. The classes of images are their sub-folders.")
