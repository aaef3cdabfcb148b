"""A policy that is a table of action values, Q[state, action]."""

from abc import abstractmethod
from typing import Self

import numpy as np
from numpy import ndarray

from agents.core.acting import BasePolicy, Decision
from agents.core.inputs import Inputs
from agents.tabular.clusters import Clusters
from agents.tabular.states import Bins, states_of
from envs.compiled import streams, uniform
from envs.spaces import ActionLayout, Obs, ObservationLayout
from runkit.errors import UserError
from runkit.jit import inlined, kernel
from runkit.storage import State


@inlined
def best_value(values: ndarray, legal: ndarray) -> float:
    """max_a Q(s, a), over the legal actions."""
    best = -np.inf
    for action in range(len(values)):
        best = max(best, values[action] if legal[action] else -np.inf)
    return best


@inlined
def epsilon_greedy(values: ndarray, legal: ndarray, epsilon: float, rng: ndarray) -> int:
    """With probability epsilon any legal action, and otherwise one of the best. Each candidate is as likely."""
    least = -np.inf if uniform(rng, 0.0, 1.0) < epsilon else best_value(values, legal)
    candidates = 0
    for action in range(len(values)):
        candidates += legal[action] & (values[action] >= least)
    chosen, passed = 0, int(uniform(rng, 0.0, candidates))
    for action in range(len(values) - 1):
        passed -= legal[action] & (values[action] >= least)
        chosen += passed >= 0
    return chosen


class ValuePolicy(BasePolicy):
    """It acts on a row of values. Where an action is several choices, there is a column for each combination."""

    def __init__(self, observations: ObservationLayout, actions: ActionLayout, epsilon: float) -> None:
        super().__init__(observations, actions)
        self.epsilon = epsilon  # for play that is not greedy
        self.choices = np.indices(actions.sizes).reshape(actions.width, -1).T.copy()  # each column's action
        self._options = self.choices + np.cumsum((0, *actions.sizes[:-1]))  # and its entries in a mask

    @abstractmethod
    def assess(self, obs: Obs) -> tuple[ndarray, ndarray]:
        """Q[observation, column], and the columns to keep to when no mask is given."""

    def legal(self, mask: ndarray) -> ndarray:
        """The columns that each row of an action mask allows."""
        return mask if self.actions.width == 1 else np.logical_and.reduce(mask[:, self._options], 2)

    def choose(self, inputs: Inputs, rng: np.random.Generator | None) -> ndarray:
        obs, mask, _ = self.split(inputs)
        values, tried = self.assess(obs)
        legal = tried if mask is None else self.legal(mask)
        if rng is None:
            return self.choices[np.where(legal, values, -np.inf).argmax(1)]
        return self.choices[explore(values, legal | ~legal.any(1, keepdims=True), self.epsilon, rng)]

    def decide(self, inputs: Inputs, rng: np.random.Generator | None) -> Decision:
        values, mask = self.assess(self.split(inputs)[0])[0][0], self.mask_in(inputs)
        # An option is worth the best action that it is part of, given that the other choices are legal.
        allowed = np.ones(self._options.shape, bool) if mask is None else mask[self._options]
        usable = allowed.sum(1, keepdims=True) - allowed == self.actions.width - 1
        worth = np.full(sum(self.actions.sizes), -np.inf)
        np.maximum.at(worth, self._options, np.where(usable, values[:, None], -np.inf))
        return Decision.from_values(self.choose(inputs, rng)[0], worth, mask)

    def state_values(self, inputs: Inputs) -> ndarray:
        obs, mask, _ = self.split(inputs)
        return self.assess(obs)[0].max(1, where=True if mask is None else self.legal(mask), initial=-np.inf)


class TablePolicy(ValuePolicy):
    kind = "table"

    def __init__(
        self, observations: ObservationLayout, actions: ActionLayout, partition: Bins | Clusters, epsilon: float
    ) -> None:
        super().__init__(observations, actions, epsilon)
        self.partition, self.axes = partition, partition.axes
        self.q = np.zeros((partition.states, len(self.choices)))
        # After training under masks, False for each action never taken. Its value is only the one it started with.
        self.tried = np.ones(self.q.shape, bool)

    def states(self, inputs: Inputs) -> ndarray:
        """The row of `q` for each observation."""
        return states_of(inputs[: len(self.observations.parts)], self.axes, self.partition.lookup)

    def assess(self, obs: Obs) -> tuple[ndarray, ndarray]:
        states = self.states(obs)
        return self.q[states], self.tried[states]

    def move_to(self, clusters: Clusters) -> None:
        """Take as many other states. Each starts with the values of the one that its centre lay in."""
        before = states_of((clusters.centres,), self.axes, self.partition.lookup)
        self._take(clusters, self.q[before], self.tried[before])

    def snapshot(self) -> State:
        if not np.isfinite(self.q).all():
            raise UserError("The table's values have overflowed, and were not saved. Scale the rewards down.")
        arrays = {"q": self.q, "tried": self.tried, **self.partition._asdict()}
        weights = {name: array.copy() for name, array in arrays.items()}
        return super().snapshot() | {"epsilon": self.epsilon, "weights": weights}

    def restore(self, snapshot: State) -> None:
        q, partition = snapshot["weights"]["q"], _partition_in(snapshot, self.observations)
        alike = type(partition) is type(self.partition) and partition.states == self.partition.states
        if q.shape != self.q.shape or not alike or not np.isfinite(q).all():
            raise ValueError(f"a table of {self.q.shape} finite values was expected")
        self._take(partition, q, snapshot["weights"]["tried"])
        self.epsilon = float(snapshot["epsilon"])

    @classmethod
    def blank(cls, observations: ObservationLayout, actions: ActionLayout, snapshot: State, own: object) -> Self:
        partition = _partition_in(snapshot, observations)
        if snapshot["weights"]["q"].shape != (partition.states, np.prod(actions.sizes)):
            raise ValueError("the table does not fit its spaces")
        return cls(observations, actions, partition, snapshot["epsilon"])

    def _take(self, partition: Bins | Clusters, q: ndarray, tried: ndarray) -> None:
        """In place, since the compiled loop holds on to the arrays."""
        self.partition, self.q[:], self.tried[:], self.axes[:] = partition, q, tried, partition.axes


def _partition_in(snapshot: State, observations: ObservationLayout) -> Bins | Clusters:
    """Checked, because kernels do not check the indices that come from it."""
    weights = snapshot["weights"]
    kind = Clusters if "centres" in weights else Bins
    partition = kind(*(weights[name].copy() for name in kind._fields))
    if not partition.fits(sum(int(np.prod(part.shape)) for part in observations.parts)):
        raise ValueError(f"the {kind.__name__.lower()} do not fit the observations")
    return partition


def explore(values: ndarray, legal: ndarray, epsilon: float, rng: np.random.Generator) -> ndarray:
    """An epsilon-greedy column for each row."""
    return _explore(values, legal, epsilon, streams(int(rng.integers(2**63)), 1)[0])


@kernel
def _explore(values: ndarray, legal: ndarray, epsilon: float, rng: ndarray) -> ndarray:
    actions = np.empty(len(values), np.int64)
    for i in range(len(values)):
        actions[i] = epsilon_greedy(values[i], legal[i], epsilon, rng)
    return actions
