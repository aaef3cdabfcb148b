"""Play with a policy, and keep what happened. Every agent with a network gets its experience here."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext

import numpy as np

from agents.core.deep import DeepConfig
from agents.core.inputs import Inputs, blank_memory, carried, final_inputs_of, inputs_of
from agents.core.neural import NeuralPolicy
from agents.core.pretrained import Perceived
from agents.core.returns import Episodes, RewardScale
from envs.batch import BatchEnv
from runkit import precision
from runkit.errors import UserError
from runkit.hardware import Hardware
from runkit.logs import Row
from runkit.mirror import Mirror
from runkit.seeds import derive_seed
from runkit.storage import State

LARGEST_ROLLOUT = 16 * 2**30  # bytes
MEMORY = "first", "state"  # in a checkpoint


class Collector:
    """Arrays are [T, N, ...]: time, then environment. Each `play` fills them in place."""

    def __init__(
        self, envs: BatchEnv, policy: NeuralPolicy, hardware: Hardware, config: DeepConfig, length: int
    ) -> None:
        if policy.encoder.perceives:
            envs = Perceived(envs, policy.encoder.perceiver(hardware))
        self.envs, self.policy, self.length = envs, policy, length
        self.size, shape = length * envs.num_envs, (length, envs.num_envs)
        self.episodes = Episodes(envs.num_envs)
        self.scale = RewardScale(envs.num_envs) if config.normalize_reward else None
        self.clips_rewards = config.clip_reward
        self.rng = np.random.default_rng(derive_seed(config.seed, "rollout"))
        self.restart()
        policy.masked = self.last.mask is not None
        first, noise = inputs_of(self.last) + self.memory, policy.noise(None, envs.num_envs)
        _check_fits(length * (sum(part.nbytes for part in first) + 6 * noise.nbytes + 64 * envs.num_envs))

        self.inputs = tuple(np.zeros((length + 1, *part.shape), part.dtype) for part in first)  # and where it ended
        self.uploads: list[Mirror] = []  # of the inputs, which are sent to the device while the environments step
        self.actions = np.zeros((*shape, envs.actions.width), envs.actions.dtype)
        self.rewards = np.zeros(shape)
        self.terminated, self.truncated = np.zeros(shape, bool), np.zeros(shape, bool)
        self.real = np.ones(shape, bool)  # False for a vector environment's filler steps
        self._acting = precision.steady_weights if hardware.mixed else nullcontext
        self._act = hardware.capture(policy.act, noise, *first)
        scale = policy.value_scale  # to assign to it would make the host wait for a GPU
        self._set_scale: Callable[[float], object] = scale.numpy().fill if scale.is_cpu else scale.fill_
        self.tally(0, 1.0)  # loads the kernels now, so that the first iteration's time is honest

    def restart(self) -> None:
        """Drop the episodes under way and start new ones."""
        self.last = self.envs.reset(int(self.rng.integers(2**63)))
        self.memory = blank_memory(self.envs.num_envs, self.policy.state_size)
        self.episodes.under_way[:] = 0
        if self.scale:
            self.scale.running[:] = 0

    def play(self, noises: Iterable[np.ndarray]) -> Inputs | None:
        """Take a step for each noise. Returns the last inputs of the episodes that a time limit cut, in order."""
        with self._acting():
            return self._play(noises)

    def _play(self, noises: Iterable[np.ndarray]) -> Inputs | None:
        step, cuts = self.last, []
        for t, noise in enumerate(noises):
            inputs = inputs_of(step) + self.memory
            for i, part in enumerate(inputs):
                self.inputs[i][t] = part
            answer = self._act(noise, *inputs)
            for upload in self.uploads:
                upload.send(t)
            actions = answer[0]
            self.actions[t] = actions  # as drawn: clipping is the environment's business, and would falsify the ratio
            step = self.envs.step(actions)
            self.rewards[t], self.terminated[t], self.truncated[t] = step.reward, step.terminated, step.truncated
            if step.filler is not None:
                self.real[t] = ~step.filler
            if 1 in step.truncated.tobytes():  # any(), at a twentieth of the cost
                cuts.append([part[step.truncated] for part in final_inputs_of(step) + carried(*answer[1:])])
            if self.memory:
                self.memory = step.terminated | step.truncated | ~self.real[t], answer[1].copy()
        for i, part in enumerate(inputs_of(step) + self.memory):
            self.inputs[i][t + 1] = part
        for upload in self.uploads:
            upload.send(t + 1)
        self.last = step
        return tuple(np.concatenate(part) for part in zip(*cuts, strict=True)) if cuts else None

    def tally(self, steps: int, gamma: float) -> float:
        """Take the first `steps` rows into the statistics of episodes and rewards. Returns the scale of a value."""
        rewards, ended = self.rewards[:steps], self.terminated[:steps] | self.truncated[:steps]
        self.episodes.tally(rewards, ended, self.real)
        if self.clips_rewards:
            np.sign(rewards, out=rewards)
        if not self.scale:
            return 1.0
        self._set_scale(scale := self.scale.update(rewards, ended, gamma))
        return scale

    def example(self, rows: int) -> tuple[np.ndarray, ...]:
        """Actions and then inputs, with this many rows, to capture a function with."""
        return tuple(np.repeat(array[0, :1], rows, 0) for array in (self.actions, *self.inputs))

    def metrics(self) -> Row:
        return self.episodes.metrics()

    def state_dict(self) -> State:
        state = {"rng": self.rng.bit_generator.state, "envs": self.envs.state_dict(), "episodes": vars(self.episodes)}
        return (
            state | {"scale": vars(self.scale) if self.scale else None} | dict(zip(MEMORY, self.memory, strict=False))
        )

    def load_state_dict(self, state: State) -> None:
        self.rng.bit_generator.state = state["rng"]
        vars(self.episodes).update(state["episodes"])
        if self.scale:
            vars(self.scale).update(state["scale"])
        if state["envs"]:
            self.last = self.envs.load_state_dict(state["envs"])
            self.memory = tuple(state[name] for name in MEMORY if self.memory)
        else:
            self.restart()


def rows_of(array: np.ndarray) -> np.ndarray:
    """[T, N, ...] as [T * N, ...]."""
    return array.reshape(-1, *array.shape[2:])


def _check_fits(size: int) -> None:
    if size > LARGEST_ROLLOUT:
        raise UserError(
            f"One rollout would take {size / 2**30:,.0f} GiB, and the limit is {LARGEST_ROLLOUT // 2**30}. "
            "Lower --num-envs, or --rollout-steps (for REINFORCE, --horizon)."
        )
