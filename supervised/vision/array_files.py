"""The arrays in IDX, NPY and NPZ files. Only headers are read until one is asked for, and nothing is unpickled."""

import gzip
import math
import re
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy import ndarray

from runkit.errors import UserError
from runkit.spill import BLOCK_BYTES, stored

IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
GZIP = b"\x1f\x8b"
DEFLATE_LIMIT = 1032  # it never packs more bytes than this into one
_IDX_NAME = re.compile(r"(idx\d?|ubyte)(\.gz)?$")

Header = tuple[tuple[int, ...], bool, np.dtype]  # the shape, whether it is in Fortran's order, and the type


@dataclass(frozen=True)
class Entry:
    """An array that has not been read yet."""

    file: Path | None
    key: str  # inside an NPZ file or a dict
    shape: tuple[int, ...]
    load: Callable[[], ndarray]

    def __str__(self) -> str:
        return " in ".join(str(each) for each in (self.key, self.file) if each)


def is_array_file(path: Path) -> bool:
    return path.suffix.lower() in (".npy", ".npz") or bool(_IDX_NAME.search(path.name.lower()))


def entries_in(path: Path) -> list[Entry]:
    keys = [""]
    if path.suffix.lower() == ".npz":
        with _reading(path), zipfile.ZipFile(path) as archive:
            keys = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
    entries = [_entry(path, key) for key in keys]
    return [replace(entries[0], key="")] if keys == ["arr_0"] else entries  # then the file's name is all that it has


def _entry(path: Path, key: str) -> Entry:
    with _opened(path, key) as (_, (shape, _, _)):
        return Entry(path, key, shape, partial(_load, path, key))


def _load(path: Path, key: str) -> ndarray:
    """A plain file is mapped where it lies, and a packed one is unpacked once."""
    with _opened(path, key) as (file, (shape, fortran, dtype)):
        if dtype.hasobject:
            raise UserError(
                f"{key or 'The array'} in {path} holds Python objects, which are never unpickled, as that can run "
                "code. Save images as one array of numbers, and labels as numbers or as labels.astype(str)."
            )
        size, packed = math.prod(shape) * dtype.itemsize, bool(key) or isinstance(file, gzip.GzipFile)
        room = DEFLATE_LIMIT * path.stat().st_size if packed else path.stat().st_size - file.tell()
        if size > room or (size < room and not packed):
            raise ValueError(_mismatch(shape, size > room))
        if not packed and size:
            return np.memmap(path, dtype, "r", file.tell(), shape, "F" if fortran else "C")
        array = stored(_blocks(path, file, shape, dtype), shape[::-1] if fortran else shape, dtype, str(path))
        return array.T if fortran else array


def _blocks(path: Path, file: Any, shape: tuple[int, ...], dtype: np.dtype) -> Iterator[ndarray]:
    count, step = math.prod(shape), max(BLOCK_BYTES // dtype.itemsize, 1)
    with _reading(path):
        for start in range(0, count, step):
            wanted = min(step, count - start) * dtype.itemsize
            if len(block := file.read(wanted)) < wanted:
                raise ValueError(_mismatch(shape, True))
            yield np.frombuffer(block, dtype)
        if file.read(1):  # which also checks the checksum
            raise ValueError(_mismatch(shape, False))


def _mismatch(shape: tuple[int, ...], short: bool) -> str:
    return f"it {'is cut short of' if short else 'goes on past'} the {' x '.join(map(str, shape))} values in its header"


@contextmanager
def _opened(path: Path, key: str) -> Iterator[tuple[Any, Header]]:
    """The file, at its first value."""
    with _reading(path), path.open("rb") as raw:
        gzipped = raw.peek(2).startswith(GZIP)  # a browser may unpack a download and keep its name
        with zipfile.ZipFile(raw).open(f"{key}.npy") if key else gzip.open(raw) if gzipped else raw as file:
            yield file, _npy_header(file) if key or path.suffix.lower() == ".npy" else _idx_header(file)


def _npy_header(file: Any) -> Header:
    first = np.lib.format.read_magic(file) == (1, 0)
    return (np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0)(file)


def _idx_header(file: Any) -> Header:
    zero, code, dimensions = struct.unpack(">HBB", file.read(4))
    if zero or code not in IDX_TYPES or not dimensions:
        raise ValueError("it does not start as an IDX file does")
    return struct.unpack(f">{dimensions}I", file.read(4 * dimensions)), False, np.dtype(IDX_TYPES[code])


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except (EOFError, struct.error, zlib.error, zipfile.BadZipFile, TokenError) as error:
        raise UserError(f"Cannot read {path}: it is cut short or damaged ({error}).") from None
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None
