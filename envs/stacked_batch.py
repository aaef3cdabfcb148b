"""Stacks of the latest frames over any batch."""

from typing import Any

import numpy as np
from numpy import ndarray

from envs.batch import BatchEnv, Step
from envs.stacking import stacked_layout
from runkit.errors import UserError
from runkit.jit import kernel


class StackedBatch:
    """Gives what Gymnasium's FrameStackObservation would. A twin stays compiled, and workers send less."""

    def __init__(self, envs: BatchEnv, size: int) -> None:
        self.envs, self.num_envs, self.actions = envs, envs.num_envs, envs.actions
        self.observations = stacked_layout(envs.observations, size)
        self._places = self.observations.places_in(envs.observations)
        self._obs, self._final_obs = self.observations.zeros(self.num_envs), self.observations.zeros(self.num_envs)
        self._flat = [
            (obs.reshape(self.num_envs, size, -1), final.reshape(self.num_envs, size, -1))
            for obs, final in zip(self._obs, self._final_obs, strict=True)
        ]
        self._all, self._none = np.ones(self.num_envs, bool), np.zeros(self.num_envs, bool)

    def reset(self, seed: int) -> Step:
        return self._stack(self.envs.reset(seed), self._all)

    def step(self, actions: ndarray) -> Step:
        step = self.envs.step(actions)
        return self._stack(step, self._none if step.filler is None else step.filler)

    def state_dict(self) -> dict[str, Any]:
        state = self.envs.state_dict()
        return state and {"envs": state} | {f"stacks{i}": part.copy() for i, part in enumerate(self._obs)}

    def load_state_dict(self, state: dict[str, Any]) -> Step:
        step = self.envs.load_state_dict(state.get("envs", {}))
        for i, part in enumerate(self._obs):
            if np.shape(state.get(f"stacks{i}", ())) != part.shape:
                raise UserError("The saved environments do not fit this task's stacks of frames.")
            part[:] = state[f"stacks{i}"]
        return step._replace(obs=self._obs, final_obs=self._final_obs)

    def close(self) -> None:
        self.envs.close()

    def _stack(self, step: Step, fresh: ndarray) -> Step:
        rows = self.num_envs
        for (stacks, finals), i in zip(self._flat, self._places, strict=True):
            frames, last = step.obs[i].reshape(rows, -1), step.final_obs[i].reshape(rows, -1)
            _push(stacks, finals, frames, last, step.terminated, step.truncated, fresh)
        return Step(self._obs, step.reward, step.terminated, step.truncated, self._final_obs, *step[5:])


@kernel
def _push(
    stacks: ndarray,
    finals: ndarray,
    frames: ndarray,
    last: ndarray,
    terminated: ndarray,
    truncated: ndarray,
    fresh: ndarray,
) -> None:
    newest = stacks.shape[1] - 1
    for i in range(len(stacks)):
        ended = terminated[i] or truncated[i]
        if ended:
            for k in range(newest):
                _copy(finals[i, k], stacks[i, k + 1])
            _copy(finals[i, newest], last[i])
        for k in range(newest):
            if ended or fresh[i]:
                _copy(stacks[i, k], frames[i])
            else:
                _copy(stacks[i, k], stacks[i, k + 1])
        _copy(stacks[i, newest], frames[i])


@kernel
def _copy(target: ndarray, source: ndarray) -> None:
    for j in range(len(target)):  # Numba's own slice assignment is not vectorised
        target[j] = source[j]
