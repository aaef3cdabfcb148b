"""A clustering or a PCA as a run keeps it: the estimator, and how the user's data became its matrix."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numpy import ndarray

from generative import cluster, pca
from runkit import runs
from runkit.errors import UserError
from runkit.settings import build
from runkit.storage import read_state, write_state
from supervised import classical
from supervised.classical.stored import opening, packed, unpacked
from supervised.tables.columns import columns_like
from supervised.tables.config import Reading
from supervised.tables.encoding import Encoder
from supervised.tables.table import read_table

COMMANDS = ("cluster", "pca")


@dataclass
class Fitted:
    estimator: Any
    encoder: Encoder | None = None  # of a table
    image: tuple[int, int, int] | None = None  # of images: height, width and channels. Pixels run from 0 to 1.
    reading: dict[str, Any] = field(default_factory=dict)

    def features(self, data: Any, **reading: Any) -> ndarray:
        """The estimator's matrix for a new table: a file, a data frame or a dict of columns."""
        if self.encoder is None:
            raise UserError("This model is of pixels, not of a table. Give them to its `estimator`, from 0 to 1.")
        table = read_table(data, build(Reading, self.reading | reading))
        return self.encoder.transform(columns_like(table, self.encoder.kinds))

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


def load_fitted(folder: Path) -> Fitted:
    if (command := runs.read_config(folder)["command"]) not in COMMANDS:
        raise UserError(f"{folder} is a run of {command}, not of {' or '.join(COMMANDS)}.")
    state = read_state(folder / runs.MODEL)
    with opening(folder / runs.MODEL):
        rest = {name: unpacked(part, (classical, cluster, pca)) for name, part in state.items() if name != "encoder"}
        return Fitted(encoder=state["encoder"] and Encoder.from_state(state["encoder"]), **rest)
