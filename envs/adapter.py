"""Gymnasium environments, stepped one after another, as a batch."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from envs.batch import Step
from envs.fields import BadField, check_finite, mask_in, observation_writer, read_flag, read_mask, read_reward
from envs.spaces import ActionLayout, ObservationLayout
from runkit.errors import UserError
from runkit.seeds import derive_seed

RESET_API = "reset(*, seed=None, options=None) must return (observation, info)"
STEP_API = "step(action) must return (observation, reward, terminated, truncated, info)"


def env_seed(seed: int, index: int) -> int:
    """31 bits, since environments hand their seed on to `np.random.seed` and to C libraries."""
    return derive_seed(seed, "env", index) % 2**31


class CheckedBatch:
    """The arrays of a batch of Python environments, and the checks on all that goes into them."""

    def __init__(self, name: str, num_envs: int, observations: gym.Space, actions: gym.Space, first: int = 0) -> None:
        self.name, self.num_envs = name, num_envs
        self.observations, self.actions = ObservationLayout(observations), ActionLayout(actions)
        self._first = first  # the number of our first environment, where we are a slice of a larger batch
        self._steps = 0
        self._out = Step.zeros(self.observations, num_envs)
        self._write_obs = observation_writer(self.observations, self._out.obs)
        self._write_final_obs = observation_writer(self.observations, self._out.final_obs)
        parts = zip(self.observations.parts, self._out.obs, self._out.final_obs, strict=True)
        self._floats = [(part, obs, final) for part, obs, final in parts if part.dtype.kind == "f"]

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> Step:
        raise UserError(f"The state of {self.name} cannot be restored, since it is not a compiled environment.")

    def _begin(self, masked: bool) -> None:
        self._steps = 0
        mask = np.ones((self.num_envs, sum(self.actions.sizes)), bool) if masked and self.actions.sizes else None
        self._out = self._out._replace(mask=mask, final_mask=None if mask is None else mask.copy())

    def _write_mask(self, row: int, mask: Any) -> None:
        if self._out.mask is not None:
            if mask is None:
                raise BadField('no info["action_mask"], though it gave one at its first reset')
            self._out.mask[row] = read_mask(mask, self.actions)
        elif mask is not None and self.actions.sizes:
            raise BadField('an info["action_mask"], though reset() gave none; the first action needs a mask too')

    def _write_final_mask(self, row: int, mask: Any) -> None:
        """An episode that is over owes us no mask. Without a usable one, every action counts as legal."""
        assert self._out.final_mask is not None
        try:
            self._out.final_mask[row] = read_mask(mask, self.actions)
        except BadField:
            self._out.final_mask[row] = True

    def _finish(self, any_ended: bool) -> Step:
        for part, obs, final_obs in self._floats:
            for array in (final_obs, obs) if any_ended else (obs,):
                if 0 in np.isfinite(array).tobytes():  # a third of the time of .all() on a small array
                    for row in range(self.num_envs):
                        try:
                            check_finite(part, array[row])
                        except BadField as problem:
                            array[row] = 0  # or it would be found again after a reset
                            raise self._error(row, problem) from None
        return self._out

    def _error(self, row: int, problem: BadField) -> UserError:
        when = f"step {self._steps:,}" if self._steps else "its first reset"
        return UserError(f"{self.name} (environment {self._first + row}), at {when}, returned {problem}.")


class GymBatch(CheckedBatch):
    """`on_step(env)` is called after each step and before any reset, so that it can draw an episode's last frame.

    `close` closes the environments, unless they are `borrowed`.
    """

    def __init__(
        self,
        envs: Sequence[gym.Env],
        name: str = "The environment",
        *,
        on_step: Callable[[gym.Env], object] | None = None,
        borrowed: bool = False,
        first: int = 0,
    ) -> None:
        super().__init__(name, len(envs), envs[0].observation_space, envs[0].action_space, first)
        self.envs, self.on_step = list(envs), on_step
        self._unclosed = [] if borrowed else list(envs)
        self._mask_methods = [mask_method(env) if self.actions.sizes else None for env in envs]

    def reset(self, seed: int) -> Step:
        self._steps = 0
        try:
            for row, env in enumerate(self.envs):
                mask = self._restart(row, env, env_seed(seed, self._first + row))
                if row == 0:
                    self._begin(masked=mask is not None)
                self._write_mask(row, mask)
        except BadField as problem:
            raise self._error(row, problem) from None
        return self._finish(any_ended=False)

    def step(self, actions: np.ndarray) -> Step:
        if len(actions) != self.num_envs:
            raise ValueError(f"actions must have shape {(self.num_envs, self.actions.width)}, not {actions.shape}")
        self._steps += 1
        out, write_obs, on_step = self._out, self._write_obs, self.on_step
        rewards, masked, any_ended = out.reward, out.mask is not None, False
        out.terminated.fill(False)
        out.truncated.fill(False)
        moves = self.actions.to_env(actions)
        try:
            for row, env in enumerate(self.envs):
                answer = env.step(moves[row])
                try:
                    obs, reward, terminated, truncated, info = answer
                except TypeError, ValueError:
                    raise wrong_api(answer, STEP_API) from None
                if on_step is not None:
                    on_step(env)
                # x - x is 0 unless x is NaN or infinite.
                rewards[row] = reward if type(reward) is float and reward - reward == 0 else read_reward(reward)
                if (terminated is not False or truncated is not False) and self._ends(row, terminated, truncated):
                    any_ended = True
                    self._write_final_obs(row, obs)
                    if masked and not terminated:
                        self._write_final_mask(row, self._mask(row, info))
                    self._write_mask(row, self._restart(row, env, None))
                else:
                    write_obs(row, obs)
                    if masked or info:
                        self._write_mask(row, self._mask(row, info))
        except BadField as problem:
            raise self._error(row, problem) from None
        return self._finish(any_ended)

    def close(self) -> None:
        while self._unclosed:
            self._unclosed.pop().close()

    def _ends(self, row: int, terminated: Any, truncated: Any) -> bool:
        self._out.terminated[row] = terminated = read_flag(terminated, "terminated")
        self._out.truncated[row] = truncated = read_flag(truncated, "truncated")
        return terminated or truncated

    def _restart(self, row: int, env: gym.Env, seed: int | None) -> Any:
        """Start an episode, store its first observation and return its mask."""
        obs, info = reset_env(env, seed)
        self._write_obs(row, obs)
        return self._mask(row, info)

    def _mask(self, row: int, info: Any) -> Any:
        method = self._mask_methods[row]
        return method() if method else mask_in(info)


def reset_env(env: gym.Env, seed: int | None) -> tuple[Any, dict[str, Any]]:
    try:
        answer = env.reset() if seed is None else env.reset(seed=seed)
    except TypeError as error:
        if not any(
            f"reset() got an unexpected keyword argument '{name}'" in str(error) for name in ("seed", "options")
        ):
            raise
        raise BadField(f"nothing, as {error}. That is the old Gym API: in Gymnasium, {RESET_API}") from None
    if not (isinstance(answer, tuple | list) and len(answer) == 2 and isinstance(answer[1], dict)):
        raise wrong_api(answer, RESET_API)
    return answer[0], answer[1]


def wrong_api(answer: Any, rule: str) -> BadField:
    what = f"{len(answer)} values" if isinstance(answer, tuple) else f"a single {type(answer).__name__}"
    return BadField(f"{what}. Is it written for the old Gym API? In Gymnasium, {rule}")


def mask_method(env: gym.Env) -> Callable[[], Any] | None:
    method = env.get_wrapper_attr("action_masks") if env.has_wrapper_attr("action_masks") else None
    return method if method is None or callable(method) else lambda: env.get_wrapper_attr("action_masks")
