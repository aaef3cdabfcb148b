"""The learning loop: act, step, update. One kernel reacts to each step, whether the environment is compiled or not."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from agents.core.returns import Episodes
from agents.tabular.policy import TablePolicy, epsilon_greedy
from agents.tabular.states import Lookup, as_numbers
from envs.batch import BatchEnv, Step
from envs.compiled import Answer, KernelBatch, streams
from runkit.jit import inlined
from runkit.storage import State


class Transition(NamedTuple):
    env: int  # which of the environments it happened in
    state: int
    action: int
    reward: float
    next_state: int  # after a time limit, the episode's last state; after a real ending it means nothing
    next_action: int  # what the agent will do there, or would have done but for the time limit
    next_legal: ndarray
    terminated: bool
    truncated: bool


Update = Callable[..., None]  # a kernel: update(q, transition, lr, gamma, memory)
Learner = tuple[ndarray, ndarray, ndarray, ndarray, ndarray, ndarray, Any]  # as `react` unpacks it


@inlined
def move_towards(q: ndarray, state: int, action: int, target: float, lr: float) -> None:
    """Q(s, a) <- Q(s, a) + lr (target - Q(s, a)). The tabular learners differ only in their targets."""
    q[state, action] += lr * (target - q[state, action])


class TabularLoop:
    def __init__(
        self, envs: BatchEnv, policy: TablePolicy, update: Update, memory: tuple[ndarray, ...], seed: int
    ) -> None:
        self.envs, self.policy, self.memory, count = envs, policy, memory, envs.num_envs
        self.episodes, self.seeds, self.rng = Episodes(count), np.random.default_rng(seed), streams(seed + 1, count)
        self.states, self.actions = np.zeros(count, np.int64), np.zeros((count, 1), np.int64)  # about to be played
        self._react, self._real = _reaction(update, policy.partition.lookup), np.ones(count, bool)
        self._learner = (self.states, self.actions, policy.q, policy.tried, policy.axes, self.rng, memory)
        obs, final_obs = np.zeros((2, count, len(policy.axes)))
        self._answer = Answer.around(obs, final_obs, policy.q.shape[1])
        self.play(0, 0.0, 0.0, 0.0)  # loads the kernels now, so that the first iteration's time is honest

    def restart(self, epsilon: float) -> Step:
        """Drop the episodes under way and start new ones."""
        step = self.envs.reset(int(self.seeds.integers(2**63)))
        self.episodes.under_way[:] = 0
        for array in self.memory:
            array[:] = 0
        self._read(step, cut=False)
        self._react(self._answer, ~self._real, self._learner, epsilon, 0.0, 0.0)
        return step

    def play(self, length: int, epsilon: float, lr: float, gamma: float) -> int:
        """Take and learn from `length` steps in each environment. Returns how many were real."""
        envs, shape, rates = self.envs, (length, self.envs.num_envs), (float(epsilon), float(lr), float(gamma))
        rewards, ended, real = np.empty(shape), np.empty(shape, bool), np.ones(shape, bool)
        if isinstance(envs, KernelBatch):
            _whole_loop(envs.step_all, self._react)(envs.arguments, self._real, self._learner, rates, rewards, ended)
        else:
            choices, answer = self.policy.choices, self._answer
            for t in range(length):
                step = envs.step(choices[self.actions[:, 0]])
                rewards[t], ended[t] = step.reward, step.terminated | step.truncated
                if step.filler is not None:
                    real[t] = ~step.filler
                self._read(step, cut=1 in step.truncated.tobytes())
                self._react(answer, real[t], self._learner, *rates)
        self.episodes.tally(rewards, ended, real)
        return int(np.count_nonzero(real))

    def observed(self) -> ndarray:
        """A copy of what each environment showed after the last step, as numbers."""
        answer = self.envs.arguments[-1] if isinstance(self.envs, KernelBatch) else self._answer
        return answer.obs.reshape(self.envs.num_envs, -1).astype(float)

    def state_dict(self) -> State:
        arrays = {name: array.copy() for name, array in self._arrays().items()}
        rest = {"seeds": self.seeds.bit_generator.state, "envs": self.envs.state_dict()}
        return arrays | rest | {"episodes": vars(self.episodes)}

    def load_state_dict(self, state: State) -> None:
        for name, array in self._arrays().items():
            array[:] = state[name]
        self.seeds.bit_generator.state = state["seeds"]
        vars(self.episodes).update(state["episodes"])
        if state["envs"]:
            self.envs.load_state_dict(state["envs"])

    def _arrays(self) -> dict[str, ndarray]:
        memory = {f"memory{k}": array for k, array in enumerate(self.memory)}
        return {"states": self.states, "actions": self.actions, "rng": self.rng} | memory

    def _read(self, step: Step, cut: bool) -> None:
        """Restate a step as the kernel takes it. Last observations matter only where a time limit `cut` in."""
        answer, legal = self._answer, self.policy.legal
        answer.obs[:], answer.reward[:] = as_numbers(step.obs), step.reward
        answer.terminated[:], answer.truncated[:] = step.terminated, step.truncated
        if step.mask is not None:
            answer.legal[:] = legal(step.mask)
        if cut:
            answer.final_obs[:] = as_numbers(step.final_obs)
            answer.final_legal[:] = True if step.final_mask is None else legal(step.final_mask)


@functools.cache
def _reaction(update: Update, state_of: Lookup) -> Callable[..., None]:
    @inlined
    def react(answer: Answer, real: ndarray, learner: Learner, epsilon: float, lr: float, gamma: float) -> None:
        """Choose each environment's next action, and learn from the step that it has just taken."""
        obs, reward, terminated, truncated, final_obs, legal, final_legal = answer
        states, actions, q, tried, axes, rng, memory = learner
        for i in range(len(states)):
            state = state_of(obs[i], axes)
            action = epsilon_greedy(q[state], legal[i], epsilon, rng[i])
            if real[i]:
                after, then, allowed = state, action, legal[i]
                if truncated[i] and not terminated[i]:  # `state` starts a new episode, and the future lies in the old
                    after, allowed = state_of(final_obs[i], axes), final_legal[i]
                    then = epsilon_greedy(q[after], allowed, epsilon, rng[i])
                step = Transition(
                    i, states[i], actions[i, 0], reward[i], after, then, allowed, terminated[i], truncated[i]
                )
                update(q, step, lr, gamma, memory)
                tried[step.state, step.action] = True
            states[i], actions[i, 0] = state, action

    return react


@functools.cache
def _whole_loop(step_all: Callable[..., None], react: Callable[..., None]) -> Callable[..., None]:
    @inlined
    def loop(envs: Any, real: ndarray, learner: Learner, rates: Any, rewards: ndarray, ended: ndarray) -> None:
        answer, actions = envs[-1], learner[1]
        for t in range(len(rewards)):
            step_all(actions, *envs)
            react(answer, real, learner, *rates)
            for i in range(len(real)):
                rewards[t, i], ended[t, i] = answer.reward[i], answer.terminated[i] | answer.truncated[i]

    return loop
