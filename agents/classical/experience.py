"""Play without a network, and a batch that keeps every step."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from agents.core.inputs import Inputs, final_inputs_of, inputs_of
from agents.core.returns import Episodes
from envs.batch import BatchEnv
from runkit.storage import State


class Outcome(NamedTuple):
    reward: ndarray
    terminated: ndarray
    after: Inputs  # after a time limit, the episode's last ones; after a real ending they mean nothing
    real: ndarray  # False for a vector environment's filler steps


class Play:
    """`inputs` are what to act on next, and `first` says where they begin an episode."""

    def __init__(self, envs: BatchEnv, seed: int) -> None:
        self.envs, self.rng, self.episodes = envs, np.random.default_rng(seed), Episodes(envs.num_envs)
        self.restart()

    def restart(self) -> None:
        """Drop the episodes under way and start new ones."""
        self.inputs = _copy(inputs_of(self.envs.reset(int(self.rng.integers(2**63)))))
        self.first = np.ones(self.envs.num_envs, bool)
        self.episodes.under_way[:] = 0

    def step(self, actions: ndarray) -> Outcome:
        step = self.envs.step(actions)
        ended, cut = step.terminated | step.truncated, step.truncated & ~step.terminated
        real = np.ones(len(ended), bool) if step.filler is None else ~step.filler
        self.episodes.tally(step.reward[None], ended[None], real[None])
        self.inputs = after = _copy(inputs_of(step))
        self.first = ended | ~real
        if cut.any():
            after = _copy(after)
            for part, final in zip(after, final_inputs_of(step), strict=True):
                part[cut] = final[cut]
        return Outcome(step.reward.copy(), step.terminated.copy(), after, real)

    def state_dict(self) -> State:
        own = {"rng": self.rng.bit_generator.state, "first": self.first, "episodes": vars(self.episodes)}
        return own | {"envs": self.envs.state_dict()}

    def load_state_dict(self, state: State) -> None:
        self.rng.bit_generator.state = state["rng"]
        vars(self.episodes).update(state["episodes"])
        if state["envs"]:
            self.inputs, self.first = _copy(inputs_of(self.envs.load_state_dict(state["envs"]))), state["first"]
        else:
            self.restart()


class Batch:
    """Arrays by name, with a row for each step."""

    def __init__(self) -> None:
        self._pieces: dict[str, list[ndarray]] = {}

    def add(self, kept: ndarray, **arrays: ndarray) -> None:
        for name, array in arrays.items():
            self._pieces.setdefault(name, []).append(array[kept])

    def __getitem__(self, name: str) -> ndarray:
        pieces = self._pieces[name]
        if len(pieces) > 1:
            pieces[:] = [np.concatenate(pieces)]
        return pieces[0]

    def state_dict(self) -> State:
        return {name: self[name] for name in self._pieces}

    def load_state_dict(self, state: State) -> None:
        self._pieces = {name: [array] for name, array in state.items()}


def _copy(inputs: Inputs) -> Inputs:
    return tuple(part.copy() for part in inputs)
