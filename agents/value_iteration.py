"""Solve a task exactly from its transition table, by value iteration or policy iteration.

The best values satisfy Bellman's equation, V(s) = max_a Q(s, a) with Q(s, a) = R(s, a) + gamma sum_s' P(s'|s, a) V(s').
Value iteration applies that as an update until nothing changes (Bellman, 1957). Policy iteration takes longer strides:
it fixes the greedy actions, which makes the equation linear, and solves it (Howard, 1960). Neither plays an episode.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy import ndarray
from scipy import sparse

from agents.core.command import main
from agents.core.config import AgentConfig
from agents.tabular.planning import Model, Planner, check_bounded, has_settled
from runkit.logs import Row
from runkit.settings import Count, Fraction

# Stands in for gamma 1, at which going round in circles ties with arriving, and a policy's equations can be singular.
NEARLY_ONE = 1 - 1e-9


@dataclass(frozen=True, kw_only=True)
class ValueIterationConfig(AgentConfig):
    method: Literal["value", "policy"] = "value"  # Value iteration, or policy iteration.
    steps: Count = 100_000  # The most sweeps over the states. It stops sooner once the values settle.
    tolerance: Fraction = 1e-12  # They have settled when none moves by more than this share of the largest.


def bellman_backup(model: Model, values: ndarray, gamma: float) -> ndarray:
    """Q(s, a) = R(s, a) + gamma sum_s' P(s'|s, a) V(s')."""
    return model.rewards + gamma * (model.transitions @ values).reshape(model.rewards.shape)


def value_sweep(model: Model, values: ndarray, gamma: float) -> ndarray:
    """V(s) <- max_a Q(s, a)."""
    return bellman_backup(model, values, gamma).max(1)


def policy_sweep(model: Model, values: ndarray, gamma: float) -> ndarray:
    """Take the greedy policy, and find its values by solving V = R + gamma P V."""
    states, actions = model.rewards.shape
    pairs = np.arange(states) * actions + bellman_backup(model, values, gamma).argmax(1)
    equations = sparse.eye_array(states) - gamma * model.transitions[pairs]
    return sparse.linalg.spsolve(equations, model.rewards.ravel()[pairs])


class ValueIteration(Planner[ValueIterationConfig]):
    name = "value_iteration"
    config_class = ValueIterationConfig
    saved = ("values", "change", "converged")

    def build(self) -> None:
        self.model, self.gamma = self.read_model(), min(self.config.gamma, NEARLY_ONE)
        self.sweep = value_sweep if self.config.method == "value" else policy_sweep
        self.values, self.change, self.converged = np.zeros(len(self.model.rewards)), 0.0, False
        if self.config.gamma == 1:
            check_bounded(self.task.name, self.model, lambda values: policy_sweep(self.model, values, NEARLY_ONE))

    def step(self, progress: float) -> None:
        """As many sweeps as all before, so that evaluating after each iteration costs little."""
        for _ in range(min(max(self.steps, 1), 1024, self.config.steps - self.steps)):
            before, self.values = self.values, self.sweep(self.model, self.values, self.gamma)
            self.steps += 1
            self.converged = has_settled(before, self.values, self.config.tolerance)
            if self.converged:
                break
        self.change = float(np.abs(self.values - before).max())
        self.adopt(bellman_backup(self.model, self.values, self.gamma))

    def metrics(self) -> Row:
        return {"train/value_change": self.change}


if __name__ == "__main__":
    main(ValueIteration)
