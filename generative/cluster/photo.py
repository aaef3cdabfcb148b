"""A photo's pixels as points. By colour alone, clustering compresses it; by colour and place, it segments it."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray
from PIL import Image

from generative.cluster.catalogue import Method, fit_predict, make
from generative.cluster.config import Config
from generative.fitted import Fitted
from runkit.errors import UserError
from runkit.figures import picture
from runkit.seeds import derive_seed
from runkit.storage import write_atomically
from supervised.images import open_image

COLOURS, SEGMENTS, MOST_COLOURS = 16, 6, 256  # the last is what a palette holds
LEARNED_PIXELS, PIXELS_AT_ONCE = 100_000, 2**20


class Photo:
    def __init__(self, path: Path, method: Method, config: Config) -> None:
        self.count = config.clusters or (SEGMENTS if config.segment else COLOURS)
        if method.estimator not in ("KMeans", "GaussianMixture") or self.count > MOST_COLOURS:
            raise UserError(f"A photo takes --model kmeans or gmm, and up to {MOST_COLOURS} --clusters.")
        self.image, self.config = open_image(path), config
        self.pixels = np.asarray(self.image).reshape(-1, 3)
        print(f"{path}: {self.image.width} x {self.image.height} pixels")

        rng, total = np.random.default_rng(derive_seed(config.seed, "pixels")), len(self.pixels)
        sample = self._points(rng.choice(total, min(total, LEARNED_PIXELS), replace=False))
        self.count = min(self.count, len(np.unique(sample, axis=0)))
        self.model = Fitted(make(method, config, self.count, n_init=1))
        fit_predict(method, self.model.estimator, sample)
        blocks = (np.arange(start, min(start + PIXELS_AT_ONCE, total)) for start in range(0, total, PIXELS_AT_ONCE))
        self.labels = np.concatenate([self.model.estimator.predict(self._points(at)).astype(np.uint8) for at in blocks])

    def write(self, folder: Path) -> dict[str, Any]:
        """Each pixel takes its cluster's mean colour. Returns the figures."""
        sizes = np.maximum(np.bincount(self.labels, minlength=self.count), 1)
        sums = np.array([np.bincount(self.labels, channel, self.count) for channel in self.pixels.T])
        palette = np.rint(sums / sizes).T.astype(np.uint8)
        result = Image.fromarray(self.labels.reshape(self.image.height, self.image.width))
        result.putpalette(palette.tobytes())
        name, file = "segments.png" if self.config.segment else "compressed.png", io.BytesIO()
        result.save(file, "png")
        write_atomically(folder / name, file.getvalue())

        squares = sum(np.square(palette[self.labels, i].astype(np.int32) - self.pixels[:, i]).sum() for i in range(3))
        error, bits = float(np.sqrt(squares / self.pixels.size)), (self.count - 1).bit_length()
        what = f"{self.count} {'segments' if self.config.segment else 'colours'}"
        print(f"{what}: {bits} bits a pixel in place of 24, with a root mean square error of {error:.1f} in 255.")
        print(f"{name} takes {file.tell():,} bytes.")
        self._compare(folder / "comparison.png", result, what)
        return {"clusters": self.count, "bits_per_pixel": bits, "rmse": error, "bytes": file.tell()}

    def _points(self, at: ndarray) -> ndarray:
        colours = self.pixels[at] / 255
        if not self.config.segment:
            return colours
        places = np.column_stack(np.divmod(at, self.image.width)) / max(self.image.size)
        return np.hstack([colours, self.config.compactness * places])

    def _compare(self, path: Path, result: Image.Image, what: str) -> None:
        tall = np.clip(self.image.height / self.image.width, 0.2, 1.6)
        with picture(path, (11, 0.5 + 5.4 * tall)) as figure:
            for axes, image, title in zip(figure.subplots(1, 2), (self.image, result), ("original", what), strict=True):
                shown = image.copy()
                shown.thumbnail((900, 900))
                axes.imshow(shown.convert("RGB"))
                axes.set_title(title)
                axes.set_axis_off()
