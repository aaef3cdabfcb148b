"""Where `generative.sample` writes. Every file is new: none is ever replaced."""

import io
import os
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy import ndarray
from PIL import Image, ImageOps

from runkit import runs
from runkit.errors import UserError
from supervised.images import is_image
from supervised.vision.grids import GAP_SHADE, grid

LARGEST_TILE = 256


class Album:
    """A folder with a grid for each kind of thing, and a subfolder for its single images. Or else one image file."""

    def __init__(self, out: str | None, task: str, seed: int) -> None:
        path = Path(out).expanduser() if out else None
        self.file = path if path and is_image(path) and not path.is_dir() else None
        self._named, self._task, self._seed = None if self.file else path, task, seed
        self.written: list[Path] = []

    @cached_property
    def folder(self) -> Path:
        """Made late, so that a mistake leaves nothing behind."""
        if self._named:
            return self._named
        folder = runs.default_folder("sample", self._task, self._seed)
        (folder / runs.GENERATED).touch()
        return folder

    def check_free(self, kinds: Sequence[str]) -> None:
        """Before any work."""
        paths = [self._named / (kind + end) for kind in kinds for end in (".png", ".csv", "")] if self._named else []
        for path in [self.file] if self.file else paths:
            if os.path.lexists(path):
                raise UserError(f"{path} exists, and is left as it is. Give another --out.")

    def add(self, kind: str, picture: ndarray) -> None:
        self.written.append(self.file or self.folder / f"{kind}.png")
        _write_new(self.written[-1], picture)

    def add_single(self, kind: str, name: str | Path, picture: ndarray) -> None:
        """Two names that differ only in their endings, or that the disk takes for one, both keep their pictures."""
        if self.folder / kind not in self.written:
            self.written.append(self.folder / kind)
        path = self.folder / kind / Path(name).with_suffix(".png")
        while os.path.lexists(path):
            path = path.with_stem(f"{path.stem}+")
        _write_new(path, picture)


def as_folder_name(text: str) -> str:
    return re.sub(r'^\.|[\\/:*?"<>|\x00-\x1f]', "_", text)[:100] or "_"


def tile(picture: ndarray, like: ndarray) -> ndarray:
    """In RGB, and in the size of `like` unless that is large."""
    scale = min(LARGEST_TILE / max(like.shape[:2]), 1)
    height, width = (max(round(scale * side), 1) for side in like.shape[:2])
    sampling = Image.Resampling.NEAREST if picture.shape[1] <= width else Image.Resampling.LANCZOS
    return np.asarray(ImageOps.pad(_as_image(picture).convert("RGB"), (width, height), sampling, (GAP_SHADE,) * 3))


def in_pairs(above: ndarray, below: ndarray, across: int) -> ndarray:
    """A grid with each image of `above` over its partner."""
    across = min(across, len(above))
    gaps = (0, 0), (0, -len(above) % across), (0, 0), (0, 0), (0, 0)
    both = np.pad(np.stack([above, below]), gaps, constant_values=GAP_SHADE)
    return grid(both.reshape(2, -1, across, *above.shape[1:]).swapaxes(0, 1).reshape(-1, *above.shape[1:]), across)


def _as_image(picture: ndarray) -> Image.Image:
    return Image.fromarray(picture[..., 0] if picture.shape[2] == 1 else picture)


def _write_new(path: Path, picture: ndarray) -> None:
    try:
        encoded = io.BytesIO()
        _as_image(picture).save(encoded, Image.registered_extensions()[path.suffix.lower()], quality=95)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(encoded.getbuffer())
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot write {path}: {getattr(error, 'strerror', None) or error}.") from None
