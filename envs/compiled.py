"""A compiled batch of environments, from a module that holds only their rules.

The module defines OBSERVATION_SPACE (one array), ACTION_SPACE, TIME_LIMIT, STATE_SIZE and three kernels,
each about one environment:

    start(state, rng)                                    draw a first state
    advance(state, action, rng) -> (reward, terminated)  change the state; `action` is a row, inside the space
    observe(state, obs)                                  write what the agent sees
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from envs.batch import Step
from envs.spaces import ActionLayout, ObservationLayout
from runkit.errors import UserError
from runkit.jit import inlined, kernel
from runkit.seeds import derive_seed


def streams(seed: int, count: int) -> ndarray:
    """Rows for `uniform`, each the state of an independent stream."""
    return np.random.SeedSequence(seed).generate_state(count, np.uint64)[:, None]


@inlined
def uniform(rng: ndarray, low: float, high: float) -> float:
    """The next number of an environment's own stream (SplitMix64), whose whole state is `rng[0]`."""
    rng[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = rng[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return low + (high - low) * ((bits >> np.uint64(11)) * 2.0**-53)


@kernel
def clip(value: float, low: float, high: float) -> float:
    return low if value < low else high if value > high else value


class Answer(NamedTuple):
    """A `Step` as kernels take it: an observation is one row of numbers, and there is always a mask."""

    obs: ndarray
    reward: ndarray
    terminated: ndarray
    truncated: ndarray
    final_obs: ndarray
    legal: ndarray
    final_legal: ndarray

    @classmethod
    def around(cls, obs: ndarray, final_obs: ndarray, options: int) -> "Answer":
        flags, masks = np.zeros((2, len(obs)), bool), np.ones((2, len(obs), options), bool)
        return cls(obs, np.zeros(len(obs)), flags[0], flags[1], final_obs, masks[0], masks[1])


class KernelBatch(ABC):
    """A batch that one kernel steps: `step_all(actions, *arguments)` fills `answer`. Compiled learners call it too."""

    def __init__(
        self,
        observations: ObservationLayout,
        actions: ActionLayout,
        state: ndarray,
        step_all: Callable[..., None],
        extra: Any,
        answer: Answer,
        out: Step,
    ) -> None:
        self.observations, self.actions, self.num_envs = observations, actions, len(state)
        self.state, self.elapsed = state, np.zeros(len(state), np.int64)
        self.rng = np.zeros((len(state), 1), np.uint64)
        self.step_all, self.arguments = step_all, (extra, self.state, self.elapsed, self.rng, answer)
        self.answer, self._out, self._shape = answer, out, (len(state), actions.width)
        step_all(np.zeros((0, 0), actions.dtype), *self.arguments)  # steps nothing, but compiles before any timing

    def reset(self, seed: int) -> Step:
        self.rng[:] = streams(derive_seed(seed, "env"), self.num_envs)
        self.elapsed[:] = 0
        self._start()
        return self._observe()

    def step(self, actions: ndarray) -> Step:
        if actions.shape != self._shape:
            raise ValueError(f"actions must have shape {self._shape}, not {actions.shape}")
        self.step_all(actions, *self.arguments)
        return self._out

    def state_dict(self) -> dict[str, Any]:
        return {"state": self.state.copy(), "elapsed": self.elapsed.copy(), "rng": self.rng.copy()}

    def load_state_dict(self, state: dict[str, Any]) -> Step:
        for name, array in (("state", self.state), ("elapsed", self.elapsed), ("rng", self.rng)):
            if np.shape(state.get(name, ())) != array.shape:
                raise UserError(f"The saved environments do not fit this task with {self.num_envs} environments.")
            array[:] = state[name]
        return self._observe()

    def close(self) -> None:  # noqa: B027 (nothing to close)
        pass

    @abstractmethod
    def _start(self) -> None:
        """Draw every environment's first state."""

    @abstractmethod
    def _observe(self) -> Step: ...


class CompiledBatch(KernelBatch):
    def __init__(self, rules: Any, num_envs: int) -> None:
        self.rules = rules
        observations, actions = ObservationLayout(rules.OBSERVATION_SPACE), ActionLayout(rules.ACTION_SPACE)
        answer = Answer.around(observations.zeros(num_envs)[0], observations.zeros(num_envs)[0], sum(actions.sizes))
        out = Step((answer.obs,), answer.reward, answer.terminated, answer.truncated, (answer.final_obs,), None)
        state, action = np.zeros((num_envs, rules.STATE_SIZE)), np.zeros(actions.width, actions.dtype)
        super().__init__(observations, actions, state, _step_kernel(rules), action, answer, out)

    def _start(self) -> None:
        for state, rng in zip(self.state, self.rng, strict=True):
            self.rules.start(state, rng)

    def _observe(self) -> Step:
        for state, obs in zip(self.state, self.answer.obs, strict=True):
            self.rules.observe(state, obs)
        return self._out


@functools.cache
def _step_kernel(rules: Any) -> Callable[..., None]:
    layout = ActionLayout(rules.ACTION_SPACE)
    low, high = layout.low, layout.high
    offset = low if layout.sizes else np.zeros_like(low)

    @inlined
    def step_all(
        actions: ndarray, action: ndarray, state: ndarray, elapsed: ndarray, rng: ndarray, out: Answer
    ) -> None:
        for i in range(len(actions)):
            for j in range(len(action)):
                action[j] = clip(actions[i, j] + offset[j], low[j], high[j])
            out.reward[i], out.terminated[i] = rules.advance(state[i], action, rng[i])
            elapsed[i] += 1
            out.truncated[i] = elapsed[i] >= rules.TIME_LIMIT
            if out.terminated[i] or out.truncated[i]:
                rules.observe(state[i], out.final_obs[i])
                rules.start(state[i], rng[i])
                elapsed[i] = 0
            rules.observe(state[i], out.obs[i])

    return step_all
