"""A policy that is a table of action values, Q[state, action]."""

from typing import Self

import numpy as np
from numpy import ndarray

from agents.core.acting import BasePolicy, Decision
from agents.core.inputs import Inputs
from agents.tabular.states import Bins, states_of
from envs.compiled import streams, uniform
from envs.spaces import ActionLayout, ObservationLayout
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


class TablePolicy(BasePolicy):
    """Where an action is several choices, the table has a column for each combination of them."""

    kind = "table"

    def __init__(self, observations: ObservationLayout, actions: ActionLayout, bins: Bins, epsilon: float) -> None:
        super().__init__(observations, actions)
        self.bins, self.axes, self.epsilon = bins, bins.axes, epsilon  # epsilon is for play that is not greedy
        self.choices = np.indices(actions.sizes).reshape(actions.width, -1).T.copy()  # each column's action
        self._options = self.choices + np.cumsum((0, *actions.sizes[:-1]))  # and its entries in a mask
        self.q = np.zeros((bins.states, len(self.choices)))
        # After training under masks, False for each action never taken. Its value is only the one it started with.
        self.tried = np.ones(self.q.shape, bool)

    def states(self, inputs: Inputs) -> ndarray:
        """The row of `q` for each observation."""
        return states_of(inputs[: len(self.observations.parts)], self.axes)

    def legal(self, mask: ndarray) -> ndarray:
        """The columns that each row of an action mask allows."""
        return mask if self.actions.width == 1 else np.logical_and.reduce(mask[:, self._options], 2)

    def choose(self, inputs: Inputs, rng: np.random.Generator | None) -> ndarray:
        states, masked = self.states(inputs), len(inputs) > len(self.observations.parts)
        values, legal = self.q[states], self.legal(inputs[-1]) if masked else self.tried[states]
        if rng is None:
            return self.choices[np.where(legal, values, -np.inf).argmax(1)]
        legal = legal | ~legal.any(1, keepdims=True)
        return self.choices[_explore(values, legal, self.epsilon, streams(int(rng.integers(2**63)), 1)[0])]

    def decide(self, inputs: Inputs, rng: np.random.Generator | None) -> Decision:
        values, mask = self.q[self.states(inputs)[0]], self.mask_in(inputs)
        # An option is worth the best action that it is part of, given that the other choices are legal.
        allowed = np.ones(self._options.shape, bool) if mask is None else mask[self._options]
        usable = allowed.sum(1, keepdims=True) - allowed == self.actions.width - 1
        worth = np.full(sum(self.actions.sizes), -np.inf)
        np.maximum.at(worth, self._options, np.where(usable, values[:, None], -np.inf))
        return Decision.from_values(self.choose(inputs, rng)[0], worth, mask)

    def state_values(self, inputs: Inputs) -> ndarray:
        masked = len(inputs) > len(self.observations.parts)
        return self.q[self.states(inputs)].max(1, where=self.legal(inputs[-1]) if masked else True, initial=-np.inf)

    def snapshot(self) -> State:
        if not np.isfinite(self.q).all():
            raise UserError("The table's values have overflowed, and were not saved. Scale the rewards down.")
        weights = {
            name: array.copy() for name, array in {"q": self.q, "tried": self.tried, **self.bins._asdict()}.items()
        }
        return super().snapshot() | {"epsilon": self.epsilon, "weights": weights}

    def restore(self, snapshot: State) -> None:
        q, bins = snapshot["weights"]["q"], _bins_in(snapshot, self.observations)
        if q.shape != self.q.shape or not np.array_equal(bins.counts, self.bins.counts) or not np.isfinite(q).all():
            raise ValueError(f"a table of {self.q.shape} finite values was expected")
        # In place, since the compiled loop holds on to them.
        self.q[:], self.tried[:], self.axes[:] = q, snapshot["weights"]["tried"], bins.axes
        self.bins, self.epsilon = bins, float(snapshot["epsilon"])

    @classmethod
    def blank(cls, observations: ObservationLayout, actions: ActionLayout, snapshot: State, own: object) -> Self:
        bins = _bins_in(snapshot, observations)
        if snapshot["weights"]["q"].shape != (bins.states, np.prod(actions.sizes)):
            raise ValueError("the table does not fit its spaces")
        return cls(observations, actions, bins, snapshot["epsilon"])


def _bins_in(snapshot: State, observations: ObservationLayout) -> Bins:
    """Checked, because kernels do not check the indices that come from them."""
    bins = Bins(*(snapshot["weights"][name].copy() for name in Bins._fields))
    shape = (sum(int(np.prod(part.shape)) for part in observations.parts),)
    if any(array.shape != shape for array in bins) or not (np.isfinite(bins.axes).all() and (bins.counts > 0).all()):
        raise ValueError("the bins do not fit the observations")
    return bins


@kernel
def _explore(values: ndarray, legal: ndarray, epsilon: float, rng: ndarray) -> ndarray:
    actions = np.empty(len(values), np.int64)
    for i in range(len(values)):
        actions[i] = epsilon_greedy(values[i], legal[i], epsilon, rng)
    return actions
