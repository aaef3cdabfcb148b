"""A few large photos as many small images: squares cut from them at random places and scales."""

import math
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from generative.pretext.config import PretextConfig
from runkit import memory
from runkit.errors import UserError
from runkit.seeds import derive_seed
from supervised.images import Picture, files_in, in_threads, is_image, open_image, typical_size, upright_rgb
from supervised.vision.array_files import is_array_file
from supervised.vision.data import ImageSet, parts_to_learn_from
from supervised.vision.parts import TEST, TRAIN, VALIDATION
from supervised.vision.splits import HELD_OUT_SHARE, Splits

USUAL_WINDOW, SMALLEST_WINDOW, SMALLEST_PHOTO = 64, 16, 160
TRAINING_WINDOWS, SCORED_WINDOWS = 8192, 256
FEW_PHOTOS, STRIP = 10, 0.2  # with fewer, none can be spared, so this share of each is held out


def are_large_photos(data: Any) -> bool:
    """With no data they are the two that come with scikit-learn."""
    if isinstance(data, str | Path):
        data = files_in(Path(data)) if Path(data).is_dir() else [data]
    if not isinstance(data, list):
        return data is None
    items = [Path(each).expanduser() if isinstance(each, str) else each for each in data]
    files = [each for each in items if isinstance(each, Path)]
    photos: list[Picture] = [*filter(is_image, files), *(each for each in items if isinstance(each, Image.Image))]
    return not any(map(is_array_file, files)) and min(typical_size(photos)) >= SMALLEST_PHOTO


def read(data: Any, test_data: Any, config: PretextConfig, zooms: tuple[float, float]) -> Splits:
    """No pixel of a held-out window is in any that is learned from."""
    side = config.window or 0
    if side < SMALLEST_WINDOW:
        raise UserError(f"A window's side must be at least {SMALLEST_WINDOW}. For whole images, give --window 0.")
    source, found = ("photos", {TRAIN: _bundled()}) if data is None else _photos(data, test_data)

    def cut(split: str, photos: list[Picture], start: float = 0, end: float = 1) -> ImageSet:
        each = math.ceil((TRAINING_WINDOWS if split == TRAIN else SCORED_WINDOWS) / len(photos))
        memory.require(each * len(photos) * side * side * 3, "The windows", "Give a smaller --window.")
        store = np.empty((each * len(photos), side, side, 1 if config.grey else 3), np.uint8)

        def windows_of(one: slice) -> np.ndarray:
            picture, rng = photos[one.start], np.random.default_rng(derive_seed(config.seed, split, one.start))
            photo = open_image(picture) if isinstance(picture, Path) else upright_rgb(picture)
            shrinkings = (min(photo.size) / side) ** rng.uniform(*zooms, each)
            return _windows(_part(photo.convert("L") if config.grey else photo, start, end), side, shrinkings, rng)

        for i, windows in enumerate(in_threads(windows_of, len(photos), 1, config.threads)):
            store[i :: len(photos)] = windows
        return ImageSet(source, store, np.arange(len(store)))

    if data is None and test_data is not None:
        found[TEST] = _photos(test_data, None)[1][TRAIN]
    photos = found[TRAIN]
    test = cut(TEST, found[TEST]) if TEST in found else None
    if VALIDATION in found:
        return Splits(cut(TRAIN, photos), cut(VALIDATION, found[VALIDATION]), test)
    if len(photos) < FEW_PHOTOS:
        return Splits(cut(TRAIN, photos, end=1 - STRIP), cut(VALIDATION, photos, start=1 - STRIP), test)
    photos = [photos[i] for i in np.random.default_rng(derive_seed(config.seed, "split")).permutation(len(photos))]
    held_out = min(round(HELD_OUT_SHARE * len(photos)), SCORED_WINDOWS)
    return Splits(cut(TRAIN, photos[held_out:]), cut(VALIDATION, photos[:held_out]), test)


def _bundled() -> list[Picture]:
    spec = find_spec("sklearn")  # importing it would take a second
    assert spec and spec.origin
    return [Path(spec.origin).parent / "datasets" / "images" / name for name in ("china.jpg", "flower.jpg")]


def _photos(data: Any, test_data: Any) -> tuple[str, dict[str, list[Picture]]]:
    """The data's name, and its pictures by split."""
    parts = parts_to_learn_from(data, test_data, None)
    source = next(iter(parts.values())).source
    photos = {split: part.images for split, part in parts.items() if isinstance(part.images, list)}
    if len(photos) < len(parts):
        raise UserError(f"Windows are cut from files of photos, and {source} has none. --window 0 takes images whole.")
    return source, photos


def _part(photo: Image.Image, start: float, end: float) -> Image.Image:
    """These shares of the way along the longer side."""
    first, last = (round(share * max(photo.size)) for share in (start, end))
    last = max(last, first + 1)
    return photo.crop((first, 0, last, photo.height) if photo.width >= photo.height else (0, first, photo.width, last))


def _windows(photo: Image.Image, side: int, shrinkings: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """[N, side, side, C], half of them mirrored. Each comes from the photo's smallest halving that is sharp enough."""
    halvings, windows = [photo], []
    while min(halvings[-1].size) >= 4 * side:
        halvings.append(halvings[-1].reduce(2))
    for shrinking in shrinkings.clip(max=min(photo.size) / side):
        level, (x, y, mirror) = min(max(int(math.log2(shrinking) - 0.5), 0), len(halvings) - 1), rng.random(3)
        source = halvings[level]
        span = min(side * shrinking / 2**level, *source.size)
        left, top = int(x * (source.width - span)), int(y * (source.height - span))
        window = source.resize((side, side), Image.Resampling.LANCZOS, (left, top, left + span, top + span))
        windows.append(np.atleast_3d(np.asarray(window))[:, :: -1 if mirror < 0.5 else 1])
    return np.stack(windows)
