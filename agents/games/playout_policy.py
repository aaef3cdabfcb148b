"""Fitting the playout policy: a softmax regression from patterns to the recorded move."""

import math

import numpy as np
from numpy import ndarray

from agents.games.examples import Columns, Examples, rows_of
from agents.search.playouts import pattern_count
from envs.games.game import Game
from runkit.optimisers import Moments, adam
from runkit.schedules import scheduled
from runkit.storage import State

STEPS, EPOCHS, BATCH_SIZE, LR = 2000, 10, 256, 0.05  # it ends at whichever of the first two comes sooner
PENALTY = 1e-4  # on squared weights, which keeps a rare pattern's near 0


class PlayoutPolicy:
    def __init__(self, game: Game) -> None:
        self.weights = np.zeros(pattern_count(game), np.float32)

    def probabilities(self, batch: Columns) -> ndarray:
        logits = np.where(batch["legal"], self.weights[batch["patterns"]].sum(-1), -np.inf)
        odds = np.exp(logits - logits.max(1, keepdims=True))
        return odds / odds.sum(1, keepdims=True)

    def gradient(self, batch: Columns) -> ndarray:
        """Of the mean of -log p(move): how often each pattern is expected, less how often it was played."""
        errors = self.probabilities(batch)
        errors[np.arange(len(errors)), batch["move"]] -= 1
        patterns = batch["patterns"]
        return np.bincount(patterns.ravel(), errors.repeat(patterns.shape[2]), len(self.weights)) / len(errors)

    def fit(self, examples: Examples, rng: np.random.Generator) -> None:
        moments = Moments(0.0, 0.0, 0)
        steps = min(STEPS, math.ceil(EPOCHS * len(examples) / BATCH_SIZE))
        for step in range(steps):
            batch = rows_of(examples.columns, rng.integers(len(examples), size=BATCH_SIZE))
            direction, moments = adam(self.gradient(batch) + PENALTY * self.weights, moments)
            self.weights -= scheduled(LR, "linear", step / steps) * direction

    def state_dict(self) -> State:
        return {"weights": self.weights.copy()}

    def load_state_dict(self, state: State) -> None:
        self.weights[:] = state["weights"]
