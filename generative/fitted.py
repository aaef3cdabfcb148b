"""A clustering or a PCA as a run keeps it: the estimator, and how the user's data became its matrix."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numpy import ndarray

from generative import cluster, pca
from runkit import runs
from runkit.errors import UserError
from runkit.storage import read_state, write_state
from supervised import classical
from supervised.classical.model import new_columns
from supervised.classical.stored import opening, packed, unpacked
from supervised.tables.columns import Column
from supervised.tables.encoding import Encoder

COMMANDS = ("cluster", "pca")


@dataclass
class Fitted:
    estimator: Any
    encoder: Encoder | None = None  # of a table
    image: tuple[int, int, int] | None = None  # of images: height, width and channels. Pixels run from 0 to 1.
    reading: dict[str, Any] = field(default_factory=dict)

    def features(self, data: Any, **reading: Any) -> ndarray:
        """The estimator's matrix for new data: a file, a data frame or a dict of columns; or an array, as before."""
        if self.encoder and not isinstance(data, ndarray):
            return self.encoder.transform(new_columns(self.encoder, data, self.reading | reading))
        width = len(self.encoder.kinds) if self.encoder else math.prod(self.image or [self.estimator.n_features_in_])
        numeric = not self.encoder or set(self.encoder.kinds.values()) == {"number"}
        if not isinstance(data, ndarray) or not numeric or not data.ndim or math.prod(data.shape[1:]) != width:
            wanted = f"an array with {width:,} numbers for each example" if numeric else "a table with named columns"
            raise UserError(f"This model takes {wanted}.")
        if not self.encoder:
            return as_pixels(data)
        columns = zip(self.encoder.kinds, data.reshape(len(data), -1).T.astype(float), strict=True)
        return self.encoder.transform([Column(name, "number", values) for name, values in columns])

    def predict(self, data: Any, **reading: Any) -> ndarray:
        """Each new row's cluster."""
        if not hasattr(self.estimator, "predict"):
            raise UserError(f"{type(self.estimator).__name__} cannot place new rows in clusters. kmeans and gmm can.")
        return self.estimator.predict(self.features(data, **reading))

    def transform(self, data: Any, **reading: Any) -> ndarray:
        """Each new row's components."""
        return self.estimator.transform(self.features(data, **reading))

    def save(self, folder: Path) -> None:
        rest = {name: packed(part) for name, part in vars(self).items() if name != "encoder"}
        write_state(folder / runs.MODEL, rest | {"encoder": self.encoder and self.encoder.state_dict()})


def as_pixels(images: ndarray) -> ndarray:
    """A row for each image, from 0 to 1."""
    return images.reshape(len(images), -1) / (255 if images.dtype == "uint8" or images.max() > 1 else 1)


def load_fitted(folder: Path) -> Fitted:
    if (command := runs.read_config(folder)["command"]) not in COMMANDS:
        raise UserError(f"{folder} is a run of {command}, not of {' or '.join(COMMANDS)}.")
    state = read_state(folder / runs.MODEL)
    with opening(folder / runs.MODEL):
        rest = {name: unpacked(part, (classical, cluster, pca)) for name, part in state.items() if name != "encoder"}
        return Fitted(encoder=state["encoder"] and Encoder.from_state(state["encoder"]), **rest)
