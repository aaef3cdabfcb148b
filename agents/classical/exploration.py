"""Epsilon-greedy play in which a random action may be held for a while, since dithering seldom gets far."""

import numpy as np
from numpy import ndarray

from agents.tabular.policy import explore
from runkit.storage import State

NONE = -1


class Explorer:
    """A random action is taken again with the chance `persistence`. Random ones still make up a share epsilon."""

    def __init__(self, count: int, persistence: float, rng: np.random.Generator) -> None:
        self.persistence, self.rng, self.held = persistence, rng, np.full(count, NONE)

    def choose(self, values: ndarray, legal: ndarray, first: ndarray, epsilon: float) -> ndarray:
        """A column of `values` for each row, with ties broken at random. `first` says where an episode begins."""
        rng, p, count = self.rng, self.persistence, len(values)
        again = (self.held != NONE) & ~first & legal[np.arange(count), self.held] & (rng.random(count) < p)
        afresh = rng.random(count) < epsilon * (1 - p) / (1 - epsilon * p)
        self.held = np.where(again, self.held, np.where(afresh, explore(values, legal, 1.0, rng), NONE))
        return np.where(self.held == NONE, explore(values, legal, 0.0, rng), self.held)

    def state_dict(self) -> State:
        return {"held": self.held}

    def load_state_dict(self, state: State) -> None:
        self.held = state["held"]
