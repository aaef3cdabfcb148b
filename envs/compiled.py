"""A compiled batch of environments, from a module that holds only their rules.

The module defines OBSERVATION_SPACE (one array), ACTION_SPACE, TIME_LIMIT, STATE_SIZE and three kernels,
each about one environment:

    start(state, rng)                                    draw a first state
    advance(state, action, rng) -> (reward, terminated)  change the state; `action` is a row, inside the space
    observe(state, obs)                                  write what the agent sees
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray

from envs.batch import Step
from envs.spaces import ActionLayout, ObservationLayout
from runkit.errors import UserError
from runkit.jit import kernel
from runkit.seeds import derive_seed


@kernel
def uniform(rng: ndarray, low: float, high: float) -> float:
    """The next number of an environment's own stream (SplitMix64), whose whole state is `rng[0]`."""
    rng[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = rng[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return low + (high - low) * (bits >> np.uint64(11)) * 2.0**-53


@kernel
def clip(value: float, low: float, high: float) -> float:
    return low if value < low else high if value > high else value


class CompiledBatch:
    def __init__(self, rules: Any, num_envs: int) -> None:
        self.rules, self.num_envs = rules, num_envs
        self.observations = ObservationLayout(rules.OBSERVATION_SPACE)
        self.actions = ActionLayout(rules.ACTION_SPACE)
        self.state = np.zeros((num_envs, rules.STATE_SIZE))
        self.elapsed = np.zeros(num_envs, np.int64)
        self.rng = np.zeros((num_envs, 1), np.uint64)
        self._out = out = Step.zeros(self.observations, num_envs)
        self._step_all = _step_kernel(rules)
        action = np.zeros(self.actions.width, self.actions.dtype)
        answers = (*out.obs, out.reward, out.terminated, out.truncated, *out.final_obs)
        self._arrays = (action, self.state, self.elapsed, self.rng, *answers)
        self._step_all(np.zeros((0, 0), action.dtype), *self._arrays)  # steps nothing, but compiles before any timing

    def reset(self, seed: int) -> Step:
        self.rng[:, 0] = np.random.SeedSequence(derive_seed(seed, "env")).generate_state(self.num_envs, np.uint64)
        self.elapsed[:] = 0
        for state, rng in zip(self.state, self.rng, strict=True):
            self.rules.start(state, rng)
        return self._observe()

    def step(self, actions: ndarray) -> Step:
        if not self._step_all(actions, *self._arrays):
            raise ValueError(f"actions must have shape {(self.num_envs, self.actions.width)}, not {actions.shape}")
        return self._out

    def state_dict(self) -> dict[str, Any]:
        return {"state": self.state.copy(), "elapsed": self.elapsed.copy(), "rng": self.rng.copy()}

    def load_state_dict(self, state: dict[str, Any]) -> Step:
        for name, array in (("state", self.state), ("elapsed", self.elapsed), ("rng", self.rng)):
            if np.shape(state.get(name, ())) != array.shape:
                raise UserError(f"The saved environments do not fit this task with {self.num_envs} environments.")
            array[:] = state[name]
        return self._observe()

    def close(self) -> None:
        pass

    def _observe(self) -> Step:
        for state, obs in zip(self.state, self._out.obs[0], strict=True):
            self.rules.observe(state, obs)
        return self._out


@functools.cache
def _step_kernel(rules: Any) -> Callable[..., bool]:
    layout = ActionLayout(rules.ACTION_SPACE)
    low, high = layout.low, layout.high
    offset = low if layout.sizes else np.zeros_like(low)

    @kernel
    def step_all(
        actions: ndarray,
        action: ndarray,
        state: ndarray,
        elapsed: ndarray,
        rng: ndarray,
        obs: ndarray,
        reward: ndarray,
        terminated: ndarray,
        truncated: ndarray,
        final_obs: ndarray,
    ) -> bool:
        if actions.shape[0] != len(state) or actions.shape[1] != len(action):
            return False
        for i in range(len(state)):
            for j in range(len(action)):
                action[j] = clip(actions[i, j] + offset[j], low[j], high[j])
            reward[i], terminated[i] = rules.advance(state[i], action, rng[i])
            elapsed[i] += 1
            truncated[i] = elapsed[i] >= rules.TIME_LIMIT
            if terminated[i] or truncated[i]:
                rules.observe(state[i], final_obs[i])
                rules.start(state[i], rng[i])
                elapsed[i] = 0
            rules.observe(state[i], obs[i])
        return True

    return step_all
