"""A model of a table: an estimator together with the encoding of its columns, so that it takes raw rows."""

import re
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy import ndarray

from runkit import runs
from runkit.errors import UserError
from runkit.settings import build
from runkit.storage import State, read_state
from supervised.classical.stored import opening, packed, unpacked
from supervised.tables.columns import Column
from supervised.tables.config import Reading
from supervised.tables.encoding import Encoder
from supervised.tables.overview import remarks
from supervised.tables.table import read_table
from supervised.tables.values import Habits

COMMAND = "classical"
ROWS_AT_ONCE = 2**16  # a basis or a one-hot code can make a table many times as wide


@dataclass
class TableModel:
    name: str  # in the catalogue
    encoder: Encoder
    estimator: Any  # a classifier's labels are positions in `classes`
    target: str = ""
    classes: list[str] | None = None  # None for regression
    reading: dict[str, Any] = field(default_factory=dict)  # the `Reading` settings that go with the data, not the file
    target_habits: Habits = field(default_factory=dict)

    def predict(self, data: Any, **reading: Any) -> ndarray:
        """A class or a number for each row of a file, data frame or dict of columns. `reading` takes the flags."""
        outputs = self.outputs(new_columns(self.encoder, data, self.reading | reading))
        if self.classes is None:
            return outputs
        if [label.lower() for label in self.classes] == ["false", "true"]:
            return outputs == 1
        whole = all(re.fullmatch(r"0|-?[1-9]\d{0,17}", label) for label in self.classes)
        return np.array(self.classes, int if whole else object)[outputs]

    def predict_proba(self, data: Any, **reading: Any) -> ndarray:
        """A column for each of `classes`."""
        return self.probabilities(new_columns(self.encoder, data, self.reading | reading))

    def outputs(self, columns: list[Column], method: str = "predict") -> ndarray:
        """The estimator's own answers."""
        starts = range(0, len(columns[0].values), ROWS_AT_ONCE)
        blocks = ([column[start : start + ROWS_AT_ONCE] for column in columns] for start in starts)
        return np.concatenate([getattr(self.estimator, method)(self.encoder.transform(block)) for block in blocks])

    def probabilities(self, columns: list[Column]) -> ndarray:
        if self.classes is None or not hasattr(self.estimator, "predict_proba"):
            raise UserError(f"This {self.name} model gives no probabilities. A classifier such as logistic does.")
        every = np.zeros((len(columns[0].values), len(self.classes)))
        every[:, self.estimator.classes_] = self.outputs(columns, "predict_proba")
        return every

    def state_dict(self) -> State:
        rest = {name: packed(part) for name, part in vars(self).items() if name != "encoder"}
        return rest | {"encoder": self.encoder.state_dict()}

    @classmethod
    def from_state(cls, state: State) -> Self:
        rest = {name: unpacked(part) for name, part in state.items() if name != "encoder"}
        return cls(encoder=Encoder.from_state(state["encoder"]), **rest)


def new_columns(encoder: Encoder, data: Any, reading: dict[str, Any]) -> list[Column]:
    """For a caller in Python, who is warned of what a command would print."""
    table = read_table(data, build(Reading, reading), encoder.kinds)
    columns = encoder.columns_of(table)
    for remark in remarks(table, encoder.unseen(columns)):
        warnings.warn(remark, stacklevel=3)
    return columns


def load_model(folder: Path) -> TableModel:
    if (command := runs.read_config(folder)["command"]) != COMMAND:
        raise UserError(f"{folder} is a run of {command}, and holds no model from supervised.classical.")
    if not (folder / runs.MODEL).exists():
        raise UserError(f"{folder} has no model yet. To finish it: python -m supervised.classical --resume {folder}")
    state = read_state(folder / runs.MODEL)
    with opening(folder / runs.MODEL):
        return TableModel.from_state(state)
