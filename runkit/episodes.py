"""Recorded episodes: a folder of plain arrays that grow as episodes are played. docs/imitation.md gives the format."""

import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Any, BinaryIO, Literal

import numpy as np
from msgspec import Meta, ValidationError, convert
from numpy import ndarray

from runkit.errors import UserError
from runkit.settings import Count
from runkit.spill import blocks_of, stored
from runkit.storage import read_json, write_json

FORMAT_VERSION = 1
HEADER, INDEX = "episodes.json", "episodes.bin"
ENTRY = np.dtype([("length", "<i8"), ("terminated", "<i8")])  # of the index, for each whole episode

Name = Annotated[str, Meta(pattern=r"\A[a-z][a-z0-9_]*\Z")]  # of a column, and so of a file in the folder


@dataclass(frozen=True)
class Column:
    dtype: Literal["bool", "uint8", "int64", "float32", "float64"]
    shape: tuple[Count, ...]  # of a row
    per: Literal["step", "episode"] = "step"

    @property
    def stored(self) -> np.dtype:
        return np.dtype(self.dtype).newbyteorder("<")


@dataclass(frozen=True)
class ImageColumn:
    """Which column holds images, and how to read them without knowing of spaces."""

    column: Name
    low: float
    high: float
    channels_last: bool
    stacked: bool = False  # a row is itself a stack of frames, oldest first


@dataclass(frozen=True)
class Header:
    columns: dict[Name, Column]
    image: ImageColumn | None = None
    task: dict[str, Any] = field(default_factory=dict)  # the environment and its spaces, for the agents to read
    format_version: int = FORMAT_VERSION


class Writer:
    """Steps go straight to the disk. An episode counts once it is in the index, so a kill leaves whole ones."""

    def __init__(self, path: str | Path, header: Header) -> None:
        self.folder, self.header = Path(path).expanduser(), header
        self.episodes = self.steps = self._pending = 0
        self._files: dict[str, BinaryIO] = {}
        check_free(self.folder)
        with self._writing():
            self.folder.mkdir(parents=True, exist_ok=True)
            self._index = (self.folder / INDEX).open("xb")  # which settles a race for the folder
            self._files = {name: (self.folder / f"{name}.bin").open("xb") for name in header.columns}
        write_json(self.folder / HEADER, asdict(header))

    def extend(self, steps: Mapping[str, ndarray]) -> None:
        """More steps of the episode under way: as many rows for each column that has one a step."""
        (count,) = {len(rows) for rows in steps.values()}
        self._append(steps, "step")
        self._pending += count

    def end(self, finals: Mapping[str, ndarray], terminated: bool) -> None:
        """Close the episode, with one row for each other column. If it was not `terminated`, it was cut short."""
        self._append({name: row[None] for name, row in finals.items()}, "episode")
        with self._writing():
            for file in self._files.values():
                file.flush()
            self._index.write(np.array((self._pending, terminated), ENTRY).tobytes())
            self._index.flush()
        self.episodes, self.steps, self._pending = self.episodes + 1, self.steps + self._pending, 0

    def close(self) -> None:
        """A recording with no whole episode is taken away, so that its name can be used again."""
        if self._index.closed:
            return
        with self._writing():
            for file in (*self._files.values(), self._index):
                with file:
                    os.fsync(file.fileno())
        if not (self.folder / INDEX).stat().st_size:
            for name in (HEADER, INDEX, *(f"{name}.bin" for name in self._files)):
                (self.folder / name).unlink()
            with suppress(OSError):
                self.folder.rmdir()

    def _append(self, arrays: Mapping[str, ndarray], per: str) -> None:
        wanted = {name: column.shape for name, column in self.header.columns.items() if column.per == per}
        if (given := {name: rows.shape[1:] for name, rows in arrays.items()}) != wanted:
            raise UserError(f"The recording takes {wanted} for each {per}, not {given}.")
        with self._writing():
            for name, rows in arrays.items():
                self._files[name].write(np.ascontiguousarray(rows, self.header.columns[name].stored).data)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UserError(f"Cannot write to {self.folder}: {error.strerror}.") from None


class Recording:
    """The whole episodes of a folder, one after another. `recording[name]` is a column, mapped from the disk."""

    def __init__(self, path: str | Path) -> None:
        self.folder = folder = Path(path).expanduser()
        if not is_recording(folder):
            why = f"it has no {HEADER}" if folder.exists() else "it does not exist"
            raise UserError(f"{folder} is not a recording: {why}. python -m agents.record makes one.")
        self.header = _read_header(folder / HEADER)
        count = self._size(INDEX) // ENTRY.itemsize
        if not count:
            raise UserError(f"{folder} holds no whole episode.")
        index = np.fromfile(folder / INDEX, ENTRY, count)
        self.lengths, self.terminated = index["length"], index["terminated"] != 0
        if self.lengths.min() < 1:
            raise UserError(f"{folder / INDEX} is damaged: it lists an episode with no steps.")
        self.starts, self.steps = self.lengths.cumsum() - self.lengths, sum(self.lengths.tolist())
        self._columns = {name: self._mapped(name, column) for name, column in self.header.columns.items()}

    def __getitem__(self, name: str) -> ndarray:
        if name not in self._columns:
            raise UserError(f"The recording {self.folder} has no column named {name}.")
        return self._columns[name]

    def returns(self) -> ndarray:
        return np.add.reduceat(self["reward"], self.starts)

    def _mapped(self, name: str, column: Column) -> ndarray:
        shape = self.steps if column.per == "step" else len(self.lengths), *column.shape
        if self._size(f"{name}.bin") < math.prod(shape) * column.stored.itemsize:
            raise UserError(f"{self.folder / name}.bin is cut short: it should hold {shape[0]:,} rows.")
        return np.memmap(self.folder / f"{name}.bin", column.stored, "r", shape=shape)

    def _size(self, name: str) -> int:
        try:
            with (self.folder / name).open("rb") as file:
                return file.seek(0, os.SEEK_END)
        except OSError as error:
            raise UserError(f"Cannot read {self.folder / name}: {error.strerror}.") from None


def is_recording(path: str | Path) -> bool:
    return (Path(path).expanduser() / HEADER).is_file()


def check_free(folder: Path) -> None:
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise UserError(f"{folder} already exists, and a recording never overwrites anything. Choose another folder.")


def frames(path: str | Path) -> ndarray:
    """Bytes [steps, height, width, channels]: each step's newest frame, with its bounds as 0 and 255."""
    recording = Recording(path)
    if (image := recording.header.image) is None:
        raise UserError(f"The observations in {recording.folder} are not images. Record them with --pixels.")
    rows = recording[image.column]
    if rows.ndim - image.stacked not in (3, 4):
        raise UserError(f"{recording.folder / HEADER} is damaged: rows of shape {rows.shape[1:]} are no images.")
    rows = rows[:, -1] if image.stacked else rows
    rows = rows[..., None] if rows.ndim == 3 else rows if image.channels_last else np.moveaxis(rows, 1, -1)
    if rows.dtype == np.uint8 and (image.low, image.high) == (0, 255):
        return rows
    gain = 255 / (image.high - image.low or 1)
    scaled = (((block.astype(np.float32) - image.low) * gain).round().clip(0, 255) for block in blocks_of(rows))
    return stored((block.astype(np.uint8) for block in scaled), rows.shape, np.uint8, str(recording.folder))


def _read_header(path: Path) -> Header:
    document = read_json(path)
    if not isinstance(document, dict) or not isinstance(version := document.get("format_version"), int):
        raise UserError(f"{path} does not describe a recording: it has no format_version.")
    if version > FORMAT_VERSION:
        raise UserError(f"{path.parent} was written by a newer Palaestra (format {version}). Upgrade it.")
    try:
        return convert(document, Header)
    except ValidationError as error:
        raise UserError(f"{path} is damaged: {error}") from None
