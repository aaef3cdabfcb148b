"""Several estimators of one kind that read the same observations: one for each action, choice or dimension."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy import ndarray
from scipy import sparse

from agents.classical.features import Feature
from runkit import memory
from runkit.errors import UserError
from runkit.storage import State
from supervised.classical.catalogue import MODELS
from supervised.classical.stored import packed, unpacked
from supervised.tables.encoding import Encoder, Matrix

TREES = ("id3", "c45", "tree")
FEWEST_ROWS = 10  # that are worth more than their mean or their commonest class


@dataclass(frozen=True)
class Models:
    """Fitting makes new ones, so they can be shared without being copied."""

    name: str  # in the catalogue
    features: Sequence[Feature]
    encoder: Encoder | None  # None until something has been seen
    estimators: Sequence[Any]  # a number stands for one that always gives that answer

    def encoding(self, numbers: ndarray) -> Self:
        """With the scaling and codes that suit these observations, and as yet no estimators."""
        encoder = Encoder(replace(MODELS[self.name].style, dense=False))  # a dense one would drop the rarer states
        encoder.fit_transform(self._columns(numbers))
        return replace(self, encoder=encoder, estimators=())

    def matrix(self, numbers: ndarray) -> Matrix:
        """What the estimators take, for rows of observations."""
        if self.encoder is None or not len(numbers):
            return numbers
        matrix = self.encoder.transform(self._columns(numbers))
        if sparse.issparse(matrix) and MODELS[self.name].style.dense:
            memory.require(16 * matrix.shape[0] * matrix.shape[1], f"This {self.name} model", "Use a tree or a forest.")
            return matrix.toarray()
        return matrix

    def fitted(
        self, lessons: Iterable[tuple[Matrix, ndarray]], classify: bool, settings: dict[str, Any], **offered: Any
    ) -> Self:
        """An estimator for each pair of a matrix and its targets."""
        assert self.encoder
        recipe, coded = MODELS[self.name], self.encoder.coded
        blanks = ((recipe.make(classify, settings, categorical=coded, **offered), *lesson) for lesson in lessons)
        return replace(self, estimators=[self._fit(*blank, classify) for blank in blanks])

    def predict(self, matrix: Matrix) -> ndarray:
        """A column for each regressor."""
        answers = np.empty((matrix.shape[0], len(self.estimators)))
        for column, estimator in zip(answers.T, self.estimators, strict=True):
            column[:] = estimator if is_constant(estimator) else estimator.predict(matrix)
        return answers

    def state_dict(self) -> State:
        features = [list(feature) for feature in self.features]
        fitted = {"encoder": self.encoder and self.encoder.state_dict(), "estimators": packed(list(self.estimators))}
        return {"name": self.name, "features": features} | fitted

    @classmethod
    def from_state(cls, state: State) -> Self:
        if state["name"] not in MODELS:
            raise ValueError(f"unknown model {state['name']!r}")
        features, encoder = [Feature(*feature) for feature in state["features"]], state["encoder"]
        return cls(state["name"], features, encoder and Encoder.from_state(encoder), unpacked(state["estimators"]))

    def _columns(self, numbers: ndarray) -> list[Any]:
        return [feature.column(values) for feature, values in zip(self.features, numbers.T, strict=True)]

    def _fit(self, estimator: Any, matrix: Matrix, targets: ndarray, classify: bool) -> Any:
        few = len(targets) < max(FEWEST_ROWS, getattr(estimator, "n_neighbors", 0))
        if not len(targets):
            return 0.0
        if self.name not in TREES and (few or not np.ptp(targets)):  # a tree can be one leaf, and still be drawn
            return int(np.bincount(targets).argmax()) if classify else float(targets.mean())
        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # the return says how well it fits
                return estimator.fit(matrix, targets)
        except UserError:
            raise
        except ValueError as error:
            raise UserError(f"{MODELS[self.name].title} cannot be fitted to these steps: {error}") from None


def is_constant(estimator: Any) -> bool:
    return isinstance(estimator, int | float)
