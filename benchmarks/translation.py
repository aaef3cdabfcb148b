"""How well CycleGAN and the image-conditional GAN translate, on a pair of domains where the right answer is known.

    python -m benchmarks.translation --data FASHION_MNIST

The domains are garments and their outlines (Sobel's gradient magnitude). No change of each pixel on its own gives an
outline, and the way back must fill in what lies between the edges. CycleGAN sees the garments of one half of the
training set and the outlines of the other. Errors are mean absolute differences on the test set, with pixels in [0, 1].
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import tyro
from scipy import ndimage

from benchmarks.common import print_table
from generative.cyclegan import CycleGAN
from generative.gan import GAN
from supervised.vision.data import read_sets

Name = Literal["cyclegan", "pix2pix"]


@dataclass(frozen=True)
class Options:
    data: str  # Fashion-MNIST's folder.
    models: tuple[Name, ...] = ("cyclegan", "pix2pix")
    seed: int = 0
    threads: int | None = None
    device: str = "auto"
    out: Path | None = None  # A folder to keep the runs in.


def outlines(images: np.ndarray) -> np.ndarray:
    """For bytes [N, H, W, C]. A straight edge from black to white becomes white."""
    x, smooth, slope = images.astype(np.float32), [0.25, 0.5, 0.25], [-1, 0, 1]
    down, across = (
        ndimage.correlate1d(ndimage.correlate1d(x, slope, axis, mode="constant"), smooth, 3 - axis, mode="constant")
        for axis in (1, 2)
    )
    return np.hypot(down, across).clip(0, 255).round().astype(np.uint8)


def error(made: np.ndarray, right: np.ndarray) -> float:
    return float(np.abs(made - right.astype(np.float32)).mean() / 255)


def translated(model: Any, images: np.ndarray, reverse: bool) -> np.ndarray:
    return 255 * model.over(partial(model.translate, reverse=reverse), model.read(images)).transpose(0, 2, 3, 1)


def best_by_pixel(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """For each shade, the median of its targets: the least error of any rule that sees one pixel."""
    return np.array([np.median(targets[inputs == shade]) if (inputs == shade).any() else 0 for shade in range(256)])


def rows(options: Options) -> Iterator[list[str]]:
    train, test = read_sets(options.data)
    if test is None:
        raise SystemExit(f"{options.data} has no test part.")
    a, test_a = train.images(), test.images()
    b, test_b, half = outlines(a), outlines(test_a), len(a) // 2
    alone = error(test_a, test_b)

    def row(name: str, there: np.ndarray, back: np.ndarray | None, *seconds: float) -> list[str]:
        errors = error(there, test_b), None if back is None else error(back, test_a)
        cells = ["" if each is None else f"{each:.4f} ({each / alone:.2f})" for each in errors]
        return [name, *cells, *([f"{each:.0f}" for each in seconds] or ["", ""])]

    yield row("leaving the image alone", test_a, test_b)
    yield row("the median image", np.median(b, 0), np.median(a, 0))
    yield row("the best rule for single pixels", best_by_pixel(a, b)[test_a], best_by_pixel(b, a)[test_b])
    for name in options.models:
        settings: dict[str, Any] = {"seed": options.seed, "threads": options.threads, "device": options.device}
        settings["out"] = options.out and options.out / name
        wall, processor = time.perf_counter(), time.process_time()
        if name == "cyclegan":
            model: Any = CycleGAN(a[:half], targets=b[half:], **settings).learn().best
        else:
            model = GAN(a, targets=b, condition="image", **settings).learn().best
        seconds = time.perf_counter() - wall, time.process_time() - processor
        back = translated(model, test_b, True) if name == "cyclegan" else None
        yield row(name, translated(model, test_a, False), back, *seconds)


if __name__ == "__main__":
    header = ["method", "error to outlines (share)", "error back (share)", "wall s", "CPU s"]
    print_table(header, rows(tyro.cli(Options, description=__doc__)))
