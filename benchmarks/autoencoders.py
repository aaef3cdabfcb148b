"""The autoencoder beside PCA with as many dimensions, and the VAE's negative ELBO, on a data set's test images."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy import ndarray
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import threadpool_limits

from benchmarks.common import print_table, timed
from generative.autoencoder import Autoencoder
from generative.vae import VAE
from runkit import cli
from runkit.errors import UserError
from supervised.vision.data import ImageSet

Row = tuple[str, str, str, str, str]


@dataclass(frozen=True)
class Config:
    data: str  # Fashion-MNIST's folder, or other labelled data with a test part.
    models: tuple[Literal["autoencoder", "vae"], ...] = ("autoencoder", "vae")
    seed: int = 0
    threads: int = 2
    device: str = "cpu"
    out: str | None = None  # A folder to keep the runs in.


def trained(cls: Any, config: Config) -> Any:
    out = config.out and Path(config.out, cls.name)
    learner = cls(config.data, seed=config.seed, threads=config.threads, device=config.device, out=out)
    if learner.data.test is None or learner.data.test.labels is None:
        raise UserError(f"{config.data} has no labelled test part.")
    return learner.learn()


def pixels(images: ImageSet) -> ndarray:
    return images.images().reshape(len(images), -1).astype(np.float32) / 255


def autoencoder_rows(config: Config) -> Iterator[Row]:
    learner, *seconds = timed(lambda: trained(Autoencoder, config))
    model, train, test = learner.best, learner.data.train, learner.data.test
    size, truth = model.config.latent, pixels(test)
    pca, *pca_seconds = timed(lambda: PCA(size, svd_solver="covariance_eigh").fit(pixels(train)))
    drawn = model.over(lambda images: model.generate(model.encode(images)).permute(0, 2, 3, 1).flatten(1), test)
    projected = pca.inverse_transform(pca.transform(truth)).clip(0, 1)  # which only helps PCA
    for name, result, encode, (wall, processor) in (
        (f"autoencoder, {size}", drawn, lambda images: model.over(model.encode, images), seconds),
        (f"PCA, {size}", projected, lambda images: pca.transform(pixels(images)), pca_seconds),
    ):
        yield name, "squared error a pixel", f"{np.square(result - truth).mean():.5f}", wall, processor
        agreement = KNeighborsClassifier(1).fit(encode(train), train.labels).score(encode(test), test.labels)
        yield name, "the nearest training image is of the same class", f"{agreement:.1%}", "", ""


def vae_rows(config: Config) -> Iterator[Row]:
    learner, wall, processor = timed(lambda: trained(VAE, config))
    name, figures = f"VAE, {learner.config.latent}", learner.summary["test"]
    yield name, "negative ELBO, nats an image", f"{figures['negative_elbo']:.1f}", wall, processor
    yield name, "of which KL", f"{figures['kl']:.1f}", "", ""


def main(config: Config) -> None:
    measures = {"autoencoder": autoencoder_rows, "vae": vae_rows}
    with threadpool_limits(config.threads):
        rows = (row for name in config.models for row in measures[name](config))
        print_table(("model, dimensions", "figure", "value", "wall s", "CPU s"), rows)


if __name__ == "__main__":
    cli.run(lambda: main(cli.parse(Config, __doc__)))
