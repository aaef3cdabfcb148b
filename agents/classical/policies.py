"""Policies made of classical models: one that predicts the action, and one that predicts each action's value."""

import math
from typing import Any, Self

import numpy as np
from numpy import ndarray
from scipy.special import log_softmax

from agents.classical.features import width_of
from agents.classical.models import Models, is_constant
from agents.core.acting import BasePolicy, Decision
from agents.core.inputs import Inputs
from agents.tabular.policy import ValuePolicy
from agents.tabular.states import as_numbers
from envs.spaces import ActionLayout, Obs, ObservationLayout
from runkit.storage import State
from supervised.tables.encoding import Matrix

RULED_OUT = -50.0  # the log-probability of an option that a model gives no chance, but that a mask may leave alone


class StudentPolicy(BasePolicy):
    """A classifier for each choice, or a regressor for each dimension. It has no estimate of a state's value."""

    kind = "student"

    def __init__(self, observations: ObservationLayout, actions: ActionLayout, models: Models) -> None:
        super().__init__(observations, actions)
        self.models = models

    def choose(self, inputs: Inputs, rng: np.random.Generator | None) -> ndarray:
        return self._pick(self._parameters(inputs), rng)

    def decide(self, inputs: Inputs, rng: np.random.Generator | None) -> Decision:
        parameters = self._parameters(inputs)
        shown = log_softmax(parameters[0], -1) if self.actions.sizes else parameters[0]
        return Decision(self._pick(parameters, rng)[0], shown, self.mask_in(inputs), math.nan)

    def state_values(self, inputs: Inputs) -> ndarray:
        return np.full(len(inputs[0]), np.nan)

    def snapshot(self) -> State:
        return super().snapshot() | {"weights": self.models.state_dict()}

    def restore(self, snapshot: State) -> None:
        self.models = _models_in(snapshot, self.observations, self.actions.width)

    @classmethod
    def blank(cls, observations: ObservationLayout, actions: ActionLayout, snapshot: State, own: Any) -> Self:
        return cls(observations, actions, _models_in(snapshot, observations, actions.width))

    def _parameters(self, inputs: Inputs) -> ndarray:
        """A `Decision`'s for each row, except that what a mask leaves of the probabilities need not sum to 1."""
        (obs, mask, _), sizes = self.split(inputs), self.actions.sizes
        matrix = self.models.matrix(as_numbers(obs))
        if not sizes:
            means = np.clip(self.models.predict(matrix), self.actions.low, self.actions.high)
            return np.stack([means, np.full_like(means, -np.inf)], 1)
        logs = np.full((len(obs[0]), len(sizes), max(sizes)), -np.inf)
        for choice, (estimator, size) in enumerate(zip(self.models.estimators, sizes, strict=True)):
            first = sum(sizes[:choice])
            legal = True if mask is None else mask[:, first : first + size]
            logs[:, choice, :size] = np.where(legal, _preferences(estimator, matrix, size), -np.inf)
        return logs

    def _pick(self, parameters: ndarray, rng: np.random.Generator | None) -> ndarray:
        if not self.actions.sizes:
            return parameters[:, 0].astype(self.actions.dtype)
        return (parameters if rng is None else parameters + rng.gumbel(size=parameters.shape)).argmax(-1)


def _preferences(classifier: Any, matrix: Matrix, options: int) -> ndarray:
    """Log-probabilities. A model that has only scores is taken to be sure of their order."""
    logs = np.full((matrix.shape[0], options), RULED_OUT * (options + 1))
    if is_constant(classifier):
        logs[:, int(classifier)] = 0
    elif hasattr(classifier, "predict_proba"):
        logs[:, classifier.classes_] = np.log(np.maximum(classifier.predict_proba(matrix), math.exp(RULED_OUT)))
    else:
        scores = classifier.decision_function(matrix)
        scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
        logs[:, classifier.classes_] = RULED_OUT * np.argsort(-scores, 1, kind="stable").argsort(1)
    return logs


class FittedQPolicy(ValuePolicy):
    """A regressor for each action."""

    kind = "fitted_q"

    def __init__(self, observations: ObservationLayout, actions: ActionLayout, models: Models, epsilon: float) -> None:
        super().__init__(observations, actions, epsilon)
        self.models = models
        self.tried = np.ones(len(self.choices), bool)  # False for an action that the batch holds no step of

    def values(self, numbers: ndarray) -> ndarray:
        """Q[row, action]. Nothing is known of an action never taken, so it is valued just below the others."""
        values = self.models.predict(self.models.matrix(numbers))
        if not self.tried.all():
            values[:, ~self.tried] = np.nextafter(values[:, self.tried].min(1, keepdims=True), -np.inf)
        return values

    def assess(self, obs: Obs) -> tuple[ndarray, ndarray]:
        values = self.values(as_numbers(obs))
        return values, np.tile(self.tried, (len(values), 1))

    def snapshot(self) -> State:
        weights = self.models.state_dict() | {"tried": self.tried.copy()}
        return super().snapshot() | {"epsilon": self.epsilon, "weights": weights}

    def restore(self, snapshot: State) -> None:
        self.models, self.epsilon = _models_in(snapshot, self.observations, len(self.choices)), snapshot["epsilon"]
        self.tried[:] = snapshot["weights"]["tried"]

    @classmethod
    def blank(cls, observations: ObservationLayout, actions: ActionLayout, snapshot: State, own: Any) -> Self:
        return cls(observations, actions, _models_in(snapshot, observations, math.prod(actions.sizes)), 0.0)


def _models_in(snapshot: State, observations: ObservationLayout, count: int) -> Models:
    models = Models.from_state(snapshot["weights"])
    if (len(models.features), len(models.estimators)) != (width_of(observations), count):
        raise ValueError("the models do not fit the spaces")
    return models
