"""A few large photos as many small images: squares cut from them at random places and scales."""

import math
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from generative.pretext.config import PretextConfig
from runkit import memory
from runkit.errors import UserError
from runkit.seeds import derive_seed
from supervised.images import images_in, is_image, open_image
from supervised.vision.data import ImageSet
from supervised.vision.splits import HELD_OUT_SHARE, Splits

USUAL_WINDOW, SMALLEST_WINDOW, SMALLEST_PHOTO = 64, 16, 160
TRAINING_WINDOWS, SCORED_WINDOWS = 8192, 256
FEW_PHOTOS, STRIP = 10, 0.2  # with fewer, none can be spared, so this share of each is held out
WHOLE = (0.0, 1.0)
MOST_READERS = 8  # each holds a whole photo
SAMPLED = 5  # photos whose size says whether a folder's are large


def photos_in(data: Any) -> list[Path]:
    """The image files that `data` names, if any. With no data, the two photos that come with scikit-learn."""
    if data is None:
        spec = find_spec("sklearn")
        assert spec and spec.origin
        data = Path(spec.origin).parent / "datasets" / "images"
    if not isinstance(data, str | Path):
        return []
    if Path(data).is_dir():
        with suppress(UserError):  # it may hold other kinds of data
            return images_in(Path(data))[0]
    return [Path(data)] if is_image(Path(data)) else []


def are_large(photos: Sequence[Path]) -> bool:
    some = photos[:: math.ceil(len(photos) / SAMPLED)]
    return bool(np.median([min(open_image(path).size) for path in some]) >= SMALLEST_PHOTO)


def read(data: Any, test_data: Any, config: PretextConfig, zooms: tuple[float, float]) -> Splits:
    """No pixel of a held-out window is in any that is learned from."""
    side, source = config.window or 0, str(data or "photos")
    if side < SMALLEST_WINDOW:
        raise UserError(f"A window's side must be at least {SMALLEST_WINDOW}. For whole images, give --window 0.")

    def cut(name: str, paths: list[Path], count: int, part: tuple[float, float] = WHOLE) -> ImageSet:
        each = math.ceil(count / len(paths))
        memory.require(each * len(paths) * side * side * 3, "The windows", "Give a smaller --window.")
        store = np.empty((each * len(paths), side, side, 1 if config.grey else 3), np.uint8)

        def fill(i: int) -> None:
            photo = open_image(paths[i]).convert("L" if config.grey else "RGB")
            rng, windows = np.random.default_rng(derive_seed(config.seed, name, i)), store[i :: len(paths)]
            _cut(_part(photo, *part), windows, (min(photo.size) / side) ** rng.uniform(*zooms, each), rng)

        with ThreadPoolExecutor(config.threads or min(os.cpu_count() or 1, MOST_READERS)) as pool:
            list(pool.map(fill, range(len(paths))))
        return ImageSet(source, store, np.arange(len(store)))

    photos, tested = _learned_and_tested(data, test_data)
    test = cut("test", tested, SCORED_WINDOWS) if tested else None
    if len(photos) < FEW_PHOTOS:
        train = cut("train", photos, TRAINING_WINDOWS, (0, 1 - STRIP))
        return Splits(train, cut("validation", photos, SCORED_WINDOWS, (1 - STRIP, 1)), test)
    photos = [photos[i] for i in np.random.default_rng(derive_seed(config.seed, "split")).permutation(len(photos))]
    held_out = min(round(HELD_OUT_SHARE * len(photos)), SCORED_WINDOWS)
    train = cut("train", photos[held_out:], TRAINING_WINDOWS)
    return Splits(train, cut("validation", photos[:held_out], SCORED_WINDOWS), test)


def _learned_and_tested(data: Any, test_data: Any) -> tuple[list[Path], list[Path]]:
    """The test is `test_data`, or else a folder of `data` that is named so."""
    photos, tested = photos_in(data), []
    if data is not None and Path(data).is_dir():
        inside = {path for path in photos if path.relative_to(data).parts[0].lower() == "test"}
        if len(inside) < len(photos):
            photos, tested = [path for path in photos if path not in inside], sorted(inside)
    if test_data is not None and not (tested := photos_in(test_data)):
        raise UserError("This run learns from windows of photos, so --test-data must be a photo or a folder of them.")
    return photos, tested


def _part(photo: Image.Image, start: float, end: float) -> Image.Image:
    """These shares of the way along the longer side."""
    first, last = (round(share * max(photo.size)) for share in (start, end))
    last = max(last, first + 1)
    return photo.crop((first, 0, last, photo.height) if photo.width >= photo.height else (0, first, photo.width, last))


def _cut(photo: Image.Image, windows: np.ndarray, shrinkings: np.ndarray, rng: np.random.Generator) -> None:
    """Fill `windows` [N, side, side, C]. Each comes from the photo's smallest halving that is sharp enough."""
    side, halvings = windows.shape[1], [photo]
    while min(halvings[-1].size) >= 4 * side:
        halvings.append(halvings[-1].reduce(2))
    shrinkings = shrinkings.clip(max=min(photo.size) / side)
    for window, shrinking, (x, y, mirror) in zip(windows, shrinkings, rng.random((len(windows), 3)), strict=True):
        level = int(np.clip(math.log2(shrinking) - 0.5, 0, len(halvings) - 1))
        source = halvings[level]
        span = min(side * shrinking / 2**level, *source.size)
        left, top = int(x * (source.width - span)), int(y * (source.height - span))
        cut = source.resize((side, side), Image.Resampling.LANCZOS, (left, top, left + span, top + span))
        window[:] = np.atleast_3d(cut)[:, :: -1 if mirror < 0.5 else 1]
