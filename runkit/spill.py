"""Where decoded images are kept: in memory if they fit easily, and otherwise in a nameless file on the disk."""

import math
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import platformdirs
import psutil
from numpy import ndarray
from numpy.typing import DTypeLike

from runkit import memory
from runkit.errors import UserError

BLOCK_BYTES = 2**20
MEMORY_SHARE = 0.25  # of what is free, since training needs the rest
IN_MEMORY = ("tmpfs", "ramfs")
ADVICE = "Give a smaller --size or --grey, or set TMPDIR to a folder on a disk with room."


def stored(blocks: Iterable[ndarray], shape: tuple[int, ...], dtype: DTypeLike, source: str) -> ndarray:
    """The array whose values are those of the blocks, one after another."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size > memory.SURELY_FREE and size > MEMORY_SHARE * memory.available_bytes():
        return _on_disk(blocks, shape, dtype, f"{source} takes {size / 1e9:,.1f} GB once decoded", size)
    values, start = np.empty(math.prod(shape), dtype), 0
    for block in blocks:
        values[start : start + block.size] = block.ravel()
        start += block.size
    return values.reshape(shape)


def rows_at_once(array: ndarray) -> int:
    return max(BLOCK_BYTES // array[0].nbytes, 1)


def blocks_of(array: ndarray) -> Iterator[ndarray]:
    step = rows_at_once(array)
    return (array[start : start + step] for start in range(0, len(array), step))


def _on_disk(blocks: Iterable[ndarray], shape: tuple[int, ...], dtype: DTypeLike, need: str, size: int) -> ndarray:
    """The system frees the file with its last map, however the process ends."""
    folder = Path(os.environ.get("TMPDIR") or tempfile.gettempdir())
    if _file_system(folder) in IN_MEMORY:
        folder = platformdirs.user_cache_path("palaestra")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if size > (free := 0 if _file_system(folder) in IN_MEMORY else shutil.disk_usage(folder).free):
            raise UserError(f"{need}: too much for memory, and {folder} has {free / 1e9:,.1f} GB of disk. {ADVICE}")
        with tempfile.TemporaryFile(dir=folder) as file:
            for block in blocks:  # written, since a full disk kills a process that stores through a map
                file.write(block.tobytes())
            file.flush()
            return np.memmap(file, dtype, "r", shape=shape)
    except OSError as error:
        raise UserError(f"{need}, and cannot be written to {folder}: {error.strerror}. {ADVICE}") from None


def _file_system(folder: Path) -> str:
    real = folder.resolve()
    mounts = {each.mountpoint: each.fstype for each in psutil.disk_partitions(all=True)}
    return next((mounts[str(parent)] for parent in (real, *real.parents) if str(parent) in mounts), "")
