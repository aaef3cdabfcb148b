"""A compiled batch of environments that draws its steps from a transition table."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from envs.batch import Step
from envs.compiled import Answer, KernelBatch, clip, uniform
from envs.spaces import ActionLayout, ObservationLayout
from envs.tables import TransitionTable
from runkit.jit import inlined, kernel


class Rules(NamedTuple):
    """A table as kernels read it."""

    first: ndarray
    probability: ndarray
    successor: ndarray
    reward: ndarray
    terminal: ndarray
    shown: ndarray  # [states, parts]
    legal: ndarray  # [states, actions]
    masked: bool
    starts: ndarray  # the states that an episode can start in
    started_by: ndarray  # their cumulative probabilities
    time_limit: int


class TableBatch(KernelBatch):
    def __init__(
        self,
        table: TransitionTable,
        observations: ObservationLayout,
        actions: ActionLayout,
        time_limit: int | None,
        num_envs: int,
    ) -> None:
        assert table.start is not None
        starts, shown, masked = np.flatnonzero(table.start), np.stack(table.observations, 1), table.mask is not None
        beginnings = starts, table.start[starts].cumsum()
        limit = time_limit or np.iinfo(np.int64).max
        self.rules = Rules(*table.outcome_arrays, shown, table.legal, masked, *beginnings, limit)

        # Transposed, so that each part of the observation is contiguous.
        obs, final_obs = np.zeros((2, shown.shape[1], num_envs), np.int64)
        answer = Answer.around(obs.T, final_obs.T, table.shape[1])
        out = Step(tuple(obs), answer.reward, answer.terminated, answer.truncated, tuple(final_obs), None)
        out = out._replace(mask=answer.legal, final_mask=answer.final_legal) if masked else out
        super().__init__(observations, actions, np.zeros(num_envs, np.int64), step_all, self.rules, answer, out)

    def _start(self) -> None:
        _start_all(self.rules, self.state, self.rng)

    def _observe(self) -> Step:
        self.answer.obs[:], self.answer.legal[:] = self.rules.shown[self.state], self.rules.legal[self.state]
        return self._out


@inlined
def first_state(rules: Rules, rng: ndarray) -> int:
    if len(rules.starts) == 1:
        return rules.starts[0]
    return rules.starts[np.searchsorted(rules.started_by, uniform(rng, 0.0, rules.started_by[-1]))]


@inlined
def outcome_of(rules: Rules, pair: int, rng: ndarray) -> int:
    outcome, last = rules.first[pair], rules.first[pair + 1] - 1
    if outcome < last:
        left = uniform(rng, 0.0, 1.0)
        for candidate in range(outcome, last):  # to the end, since an early exit is a branch that cannot be predicted
            left -= rules.probability[candidate]
            outcome += left >= 0
    return outcome


@inlined
def show(rules: Rules, state: int, obs: ndarray, legal: ndarray) -> None:
    for part in range(len(obs)):
        obs[part] = rules.shown[state, part]
    if rules.masked:
        for action in range(len(legal)):
            legal[action] = rules.legal[state, action]


@inlined
def step_all(actions: ndarray, rules: Rules, state: ndarray, elapsed: ndarray, rng: ndarray, out: Answer) -> None:
    options = rules.legal.shape[1]
    for i in range(len(actions)):
        outcome = outcome_of(rules, state[i] * options + int(clip(actions[i, 0], 0, options - 1)), rng[i])
        state[i], elapsed[i] = rules.successor[outcome], elapsed[i] + 1
        out.reward[i], out.terminated[i] = rules.reward[outcome], rules.terminal[outcome]
        out.truncated[i] = elapsed[i] >= rules.time_limit
        if out.terminated[i] or out.truncated[i]:
            show(rules, state[i], out.final_obs[i], out.final_legal[i])
            state[i], elapsed[i] = first_state(rules, rng[i]), 0
        show(rules, state[i], out.obs[i], out.legal[i])


@kernel
def _start_all(rules: Rules, state: ndarray, rng: ndarray) -> None:
    for i in range(len(state)):
        state[i] = first_state(rules, rng[i])
