"""A compiled batch of environments, from `Rules` that are about only one."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box, Space
from numpy import ndarray

from envs.batch import Step
from envs.spaces import ActionLayout, ObservationLayout
from runkit.errors import UserError
from runkit.jit import inlined, kernel
from runkit.seeds import derive_seed

NEVER = 2**63 - 1  # a time limit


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


@inlined
def below(rng: ndarray, count: int) -> int:
    """A whole number from 0 to `count` - 1."""
    return int(uniform(rng, 0.0, count))


@kernel
def clip(value: float, low: float, high: float) -> float:
    return low if value < low else high if value > high else value


class Rules(NamedTuple):
    """An environment as three kernels, and a fourth if some actions are illegal."""

    observation_space: Box
    action_space: Space
    blank: ndarray  # a state before its first start. Parameters live here, in numbers that `start` leaves alone
    start: Callable[..., None]  # (state, rng): draw a first state
    advance: Callable[..., tuple[float, bool]]  # (state, action, rng) -> reward, terminated; the action is a valid row
    observe: Callable[..., None]  # (state, obs): write what the agent sees, as one flat row
    mask: Callable[..., None] | None = None  # (state, legal): write which actions are legal

    @classmethod
    def of(cls, module: Any) -> Rules:
        """From a module with the three kernels, OBSERVATION_SPACE, ACTION_SPACE and a STATE_SIZE in floats."""
        spaces, blank = (module.OBSERVATION_SPACE, module.ACTION_SPACE), np.zeros(module.STATE_SIZE)
        return cls(*spaces, blank, module.start, module.advance, module.observe)

    def observation(self, state: ndarray) -> ndarray:
        obs = np.empty(self.observation_space.shape, self.observation_space.dtype)
        self.observe(state, obs.reshape(-1))
        return obs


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
    def around(cls, obs: ndarray, final_obs: ndarray, options: int) -> Answer:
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

    def close(self) -> None:
        pass

    @abstractmethod
    def _start(self) -> None:
        """Draw every environment's first state."""

    @abstractmethod
    def _observe(self) -> Step: ...


class CompiledBatch(KernelBatch):
    def __init__(self, rules: Rules, num_envs: int, time_limit: int | None = None) -> None:
        self.rules, self.time_limit = rules, time_limit
        observations, actions = ObservationLayout(rules.observation_space), ActionLayout(rules.action_space)
        obs, final_obs = observations.zeros(num_envs), observations.zeros(num_envs)
        answer = Answer.around(obs[0].reshape(num_envs, -1), final_obs[0].reshape(num_envs, -1), sum(actions.sizes))
        out = Step(obs, answer.reward, answer.terminated, answer.truncated, final_obs, None)
        if rules.mask:
            out = out._replace(mask=answer.legal, final_mask=answer.final_legal)
        bounds = tuple(actions.low), tuple(actions.high)
        step_all = _step_kernel(
            rules.start, rules.advance, rules.observe, rules.mask or _no_mask, *bounds, bool(actions.sizes)
        )
        extra = np.zeros(actions.width, actions.dtype), min(time_limit or NEVER, NEVER)
        super().__init__(observations, actions, np.tile(rules.blank, (num_envs, 1)), step_all, extra, answer, out)

    def _start(self) -> None:
        for state, rng in zip(self.state, self.rng, strict=True):
            self.rules.start(state, rng)

    def _observe(self) -> Step:
        for state, obs, legal in zip(self.state, self.answer.obs, self.answer.legal, strict=True):
            self.rules.observe(state, obs)
            if self.rules.mask:
                self.rules.mask(state, legal)
        return self._out


@inlined
def _no_mask(state: ndarray, legal: ndarray) -> None:
    pass


@functools.cache
def _step_kernel(
    start: Any, advance: Any, observe: Any, mask: Any, low: Any, high: Any, discrete: bool
) -> Callable[..., None]:
    low, high = np.array(low), np.array(high)
    offset = low if discrete else np.zeros_like(low)

    @inlined
    def step_all(actions: ndarray, extra: Any, state: ndarray, elapsed: ndarray, rng: ndarray, out: Answer) -> None:
        action, time_limit = extra
        for i in range(len(actions)):
            for j in range(len(action)):
                action[j] = clip(actions[i, j] + offset[j], low[j], high[j])
            out.reward[i], out.terminated[i] = advance(state[i], action, rng[i])
            elapsed[i] += 1
            out.truncated[i] = elapsed[i] >= time_limit
            if out.terminated[i] or out.truncated[i]:
                observe(state[i], out.final_obs[i])
                mask(state[i], out.final_legal[i])
                start(state[i], rng[i])
                elapsed[i] = 0
            observe(state[i], out.obs[i])
            mask(state[i], out.legal[i])

    return step_all
