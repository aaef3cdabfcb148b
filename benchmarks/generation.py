"""The samples of a VAE, GANs and a diffusion model, as a separately trained classifier sees them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Literal

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

import generative
import supervised
from benchmarks.common import print_table, timed
from runkit import cli
from runkit.errors import UserError
from runkit.hardware import drawing_from, using_threads
from runkit.seeds import derive_seed
from runkit.settings import Count
from supervised.vision.data import ImageSet, read_sets
from supervised.vision.grids import as_bytes, as_png, grid

LEARNERS: dict[str, tuple[str, dict[str, Any]]] = {
    "lenet": ("supervised.vision.classify:Classify", {"model": "lenet"}),
    "vae": ("generative.vae:VAE", {}),
    "gan": ("generative.gan:GAN", {}),
    "conditional-gan": ("generative.gan:GAN", {"condition": "class"}),
    "diffusion": ("generative.diffusion:Diffusion", {}),
}
COLUMNS = "images", "class agreement", "Frechet distance", "each class's share, %", "wall s", "CPU s"
ROWS_SHOWN = 10

Row = tuple[str, ...]


@dataclass(frozen=True)
class Config:
    data: str  # Fashion-MNIST's folder, or other labelled data with a test part.
    models: tuple[Literal["vae", "gan", "conditional-gan", "diffusion"], ...] = ()  # Default: all, if no --runs.
    runs: tuple[str, ...] = ()  # Finished runs to judge.
    judge: str | None = None  # A classifier's run. Default: train a LeNet.
    samples: Count = 2000  # For each row. Distances are comparable only at the same count.
    sampling: dict[str, Any] = field(default_factory=dict)  # For a diffusion model, such as '{"guidance": 1}'.
    against: Literal["test", "train"] = "test"  # The real images to compare with. Tune against train.
    seed: int = 0
    threads: int = 2
    device: str = "cpu"
    out: str | None = None  # A folder to keep the runs in, and a picture of each row's first samples.


def frechet_distance(a: ndarray, b: ndarray) -> float:
    """|m_a - m_b|^2 + tr(C_a + C_b - 2 (C_a C_b)^1/2), between Gaussians fitted to two tables of features.

    With C = R'R, the root's trace is the sum of the singular values of R_a R_b', which holds for singular C too.
    """
    a, b = a.astype(np.float64), b.astype(np.float64)
    r_a, r_b = (np.linalg.qr(x - x.mean(0), mode="r") / np.sqrt(len(x) - 1) for x in (a, b))
    spreads = np.square(r_a).sum() + np.square(r_b).sum() - 2 * np.linalg.norm(r_a @ r_b.T, "nuc")
    return float(np.square(a.mean(0) - b.mean(0)).sum() + spreads)


def trained(name: str, config: Config) -> Any:
    cls, settings = LEARNERS[name]
    settings = settings | {"seed": config.seed, "threads": config.threads, "device": config.device}
    return resolve_name(cls)(config.data, out=config.out and Path(config.out, name), **settings).learn().best


@torch.no_grad()
def drawn(model: Any, labels: ndarray | None, config: Config) -> ndarray:
    """Samples as the bytes that a file would hold."""
    options = config.sampling if type(model).__name__ == "DiffusionModel" else {}

    def part(rows: ndarray) -> Tensor:
        z = torch.randn(len(rows), *model.latent_shape, device=model.device)
        return model.generate(z, None if labels is None else torch.tensor(labels[rows], device=z.device), **options)

    with drawing_from(derive_seed(config.seed, "samples"), model.device):
        return np.concatenate([as_bytes(part(rows)) for rows in model.chunks(config.samples)])


class Judge:
    def __init__(self, classifier: Any, real: ImageSet) -> None:
        self.classifier, self.real = classifier, classifier.over(classifier.encoder, real)

    def verdict(self, images: ndarray, labels: ndarray | None) -> Row:
        """The agreement with `labels`, the distance from the real images, and the shares of the classes."""
        model, seen = self.classifier, self.classifier.read(images)
        guesses = model.over(model, seen).argmax(1)
        shares = np.bincount(guesses, minlength=len(model.classes)) / len(guesses)
        return (
            "" if labels is None else f"{(guesses == labels).mean():.1%}",
            f"{frechet_distance(model.over(model.encoder, seen), self.real):.2f}",
            " ".join(f"{100 * share:.0f}" for share in shares),
        )


def sample_rows(name: str, model: Any, judge: Judge, config: Config) -> Iterator[Row]:
    """A conditional model has a row for classes asked for in turn, and one for any class."""
    classes = judge.classifier.classes
    if "generate" not in model.abilities or (model.conditional and model.classes != classes):
        raise UserError(f"{name} does not make images of the judge's classes from noise.")
    in_turn = {f"{name}, by class": np.arange(config.samples) % len(classes)} if model.conditional else {}
    for title, labels in ({name: None} | in_turn).items():
        images, *seconds = timed(partial(drawn, model, labels, config))
        if config.out:
            picture = as_png(grid(images[: ROWS_SHOWN * len(classes)], len(classes)))
            Path(config.out, f"{title.replace(',', '').replace(' ', '-')}.png").write_bytes(picture)
        yield title, *judge.verdict(images, labels), *seconds


def rows(config: Config) -> Iterator[Row]:
    """The seconds are those of training, or of sampling."""
    train, test = read_sets(config.data)
    if test is None or train.labels is None or len(train) < 2 * config.samples:
        raise UserError(f"{config.data} must have a test part, and labels for twice --samples training images.")
    if config.out:
        Path(config.out).mkdir(parents=True, exist_ok=True)
    order = np.random.default_rng(config.seed).permutation(len(train))
    some, others = train.subset(order[: config.samples]), train.subset(order[config.samples :][: len(test)])
    classifier = supervised.load(config.judge).to(config.device) if config.judge else trained("lenet", config)
    judge = Judge(classifier, test if config.against == "test" else others)
    yield "real training images", *judge.verdict(some.images(), some.labels), "", ""
    for run in config.runs:
        yield from sample_rows(Path(run).name, generative.load(run).to(config.device), judge, config)
    for name in config.models or (() if config.runs else list(LEARNERS)[1:]):
        model, *seconds = timed(partial(trained, name, config))
        yield f"{name}, training", "", "", "", *seconds
        yield from sample_rows(name, model, judge, config)


def main(config: Config) -> None:
    with using_threads(config.threads):
        print_table(COLUMNS, rows(config))


if __name__ == "__main__":
    cli.run(lambda: main(cli.parse(Config, __doc__)))
