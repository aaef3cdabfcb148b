"""A whole run of PCA: fit it, say what each component is made of, and write the rows in the new axes."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray
from threadpoolctl import threadpool_limits

from generative import plots
from generative.data import Data, read_data
from generative.pca.config import Config
from generative.pca.estimator import PCA
from runkit import runs
from runkit.errors import UserError
from runkit.seeds import derive_seed
from runkit.storage import write_json
from supervised.images import is_image
from supervised.job import Job, Run, speaking
from supervised.tables.overview import brief, show
from supervised.tables.writing import beside, write_csv

LISTED, SHOWN_IMAGES = 10, 8


def train(data: Any = None, *, verbose: bool = False, **settings: Any) -> Run:
    """What the command does. `data` may also be an array or a data frame, and the settings are its flags."""
    job = Job("pca", Config, data, settings)
    config = job.config
    if config.data and is_image(Path(config.data)):
        raise UserError(f"PCA needs many images, and {config.data} is one. Name the folder that holds them.")
    with speaking(verbose), threadpool_limits(config.threads):
        found = read_data(job.data, config)
        if config.components and config.components > min(found.matrix.shape):
            rows, width = found.matrix.shape
            raise UserError(f"{rows:,} rows of {width:,} numbers have at most {min(rows, width):,} --components.")
        wanted = config.components or (config.variance if config.variance < 1 else None)
        pca = PCA(wanted).fit(found.matrix)
        scores, shares = pca.transform(found.matrix), pca.explained_variance_ratio_
        summary = {"status": "finished", "rows": len(scores), "features": found.matrix.shape[1]}
        summary |= {"components": len(shares), "explained_variance": float(shares.sum())}
        summary |= {"explained_variance_ratio": shares.tolist(), "notes": found.table.notes}
        _report(found, pca, config)
        with job.writing() as folder:
            model = replace(found.fitted, estimator=pca)
            model.save(folder)
            job.write_config(folder)
            names = [f"PC{i + 1}" for i in range(len(shares))]
            write_csv(folder / "components.csv", beside(found.table, dict(zip(names, scores.T, strict=True))))
            if model.encoder:
                loadings = dict(zip(names, pca.components_, strict=True))
                write_csv(folder / "loadings.csv", {"feature": model.encoder.names} | loadings)
            _draw(folder, found, pca, scores, config.seed)
            write_json(folder / runs.SUMMARY, summary)
    return Run(model, summary, folder)


def _report(found: Data, pca: PCA, config: Config) -> None:
    shares, encoder = pca.explained_variance_ratio_, found.fitted.encoder
    scaled = f", after {config.scaling} scaling" if encoder and encoder.scaler else ""
    print(
        f"{len(shares):,} of {found.matrix.shape[1]:,} dimensions explain {shares.sum():.1%} of the variance{scaled}.\n"
    )
    rows = [[f"PC{i + 1}", f"{share:.1%}", f"{shares[: i + 1].sum():.1%}"] for i, share in enumerate(shares[:LISTED])]
    if encoder:
        names = encoder.names
        for row, axis in zip(rows, pca.components_, strict=False):
            row.append(", ".join(f"{axis[i]:+.2f} {brief(names[i], 30)}" for i in np.argsort(-np.abs(axis))[:3]))
    show(["", "variance", "in all", *["made most of"] * bool(encoder)], rows, right=(1, 2))


def _draw(folder: Path, found: Data, pca: PCA, scores: ndarray, seed: int) -> None:
    plots.draw_variance(folder / "variance.png", pca.explained_variance_ratio_)
    points, names = plots.plane(found.matrix, pca if scores.shape[1] > 1 else None)
    plots.draw_groups(folder / "projection.png", points, names, [found.known], "The rows on the first two components")
    if found.fitted.encoder:
        plots.draw_loadings(folder / "loadings.png", pca.components_, found.fitted.encoder.names)
    elif shape := found.fitted.image:
        white = found.matrix.max()  # since some sets are dim
        axes = pca.components_[: 3 * SHOWN_IMAGES - 1]
        tiles = [pca.mean_ / white, *(0.5 + 0.5 * axes / np.abs(axes).max(1, keepdims=True))]
        captions = ["mean", *(f"PC{i + 1}: {share:.1%}" for i, share in enumerate(pca.explained_variance_ratio_))]
        plots.draw_tiles(
            folder / "components.png", tiles, captions, shape, SHOWN_IMAGES, "The mean image and the components"
        )
        rows = np.random.default_rng(derive_seed(seed, "shown")).permutation(len(scores))[:4]
        counts = np.unique(np.geomspace(1, scores.shape[1], SHOWN_IMAGES - 1).round().astype(int))
        tiles = [
            tile / white
            for row in rows
            for tile in (*(pca.mean_ + scores[row, :k] @ pca.components_[:k] for k in counts), found.matrix[row])
        ]
        title = "Images rebuilt from more and more components"
        plots.draw_tiles(
            folder / "reconstructions.png", tiles, [*map(str, counts), "original"], shape, len(counts) + 1, title
        )
