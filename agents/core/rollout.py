"""Collect a fixed number of steps with the current policy, and serve them as minibatches."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from agents.core.distributions import Distribution
from agents.core.inputs import Inputs, inputs_of
from agents.core.policy import Policy
from agents.core.returns import Episodes, RewardScale, gae
from envs.batch import BatchEnv
from runkit.capture import in_chunks
from runkit.errors import UserError
from runkit.hardware import Hardware
from runkit.logs import Row
from runkit.storage import State

LARGEST_ROLLOUT = 16 * 2**30  # bytes
CHUNK = 512  # rows that the policy assesses at once


class Batch(NamedTuple):
    inputs: list[Tensor]
    action: Tensor
    old: Distribution  # the policy before this iteration's updates
    advantage: Tensor
    target: Tensor  # for the critic


class Rollout:
    """Arrays are [T, N, ...] and are filled in place, so that a captured update can read them by `batch(rows)`."""

    def __init__(
        self, envs: BatchEnv, policy: Policy, hardware: Hardware, length: int, scale: RewardScale | None, seed: int
    ) -> None:
        self.envs, self.policy, self.scale, self.length = envs, policy, scale, length
        self.size, shape = length * envs.num_envs, (length, envs.num_envs)
        self.episodes = Episodes(envs.num_envs)
        self.rng = np.random.default_rng(seed)
        self.restart()
        first = inputs_of(self.last)
        _check_fits(length * (sum(part.nbytes for part in first) + envs.num_envs * (24 * policy.head.size + 64)))

        self.inputs = tuple(np.zeros((length + 1, *part.shape), part.dtype) for part in first)  # and where it ended
        self.actions = np.zeros((*shape, envs.actions.width), envs.actions.dtype)
        self.rewards = np.zeros(shape)
        self.terminated, self.truncated = np.zeros(shape, bool), np.zeros(shape, bool)
        self.real = np.ones(shape, bool)  # False for a vector environment's filler steps
        self.values, self.next_values, self.advantages, self.targets = np.zeros((4, *shape), np.float32)

        self._act = hardware.capture(policy.act, policy.noise(None, envs.num_envs), *first)
        rows = self.size + envs.num_envs
        self._chunk = math.ceil(rows / math.ceil(rows / CHUNK))
        examples = [_rows(part)[: self._chunk] for part in self.inputs]
        self._assess = hardware.capture(self._parameters_and_values, *examples)
        parameters, _ = self._assess(*examples)
        self.old = np.zeros((*shape, *parameters.shape[1:]), np.float32)

        self._served = (*self.inputs, self.actions, self.old, self.advantages, self.targets)
        self._tensors = [torch.as_tensor(_rows(array), device=hardware.device) for array in self._served]
        self._vectors = [_rows(self.inputs[i][:-1]) for i in policy.encoder.normalisers()]  # views, so always current
        self._normalise = hardware.capture(self._observe, *self._vectors) if self._vectors else None
        self._scan(slice(0), 1.0, 1.0)  # loads the kernels now, so that the first iteration's time is honest

    def restart(self) -> None:
        """Drop the episodes under way and start new ones."""
        self.last = self.envs.reset(int(self.rng.integers(2**63)))
        self.episodes.under_way[:] = 0
        if self.scale:
            self.scale.running[:] = 0

    def collect(self, gamma: float, gae_lambda: float, normalise_advantages: bool) -> int:
        """Play, and work out each step's advantage and value target. Returns the number of steps."""
        cuts = self._play()
        if self._normalise:  # before the policy is assessed, so that the first ratio is 1
            self._normalise(*self._vectors)
        parameters, values = self._assess_all()
        self.old[:], self.values[:], self.next_values[:] = parameters[:-1], values[:-1], values[1:]
        if cuts:  # the row after a time limit starts a new episode; the future lies in the old one's last observation
            finals = [np.concatenate(part) for part in zip(*cuts, strict=True)]
            self.next_values[self.truncated] = in_chunks(self._assess, self._chunk, finals)[1]
        self._scan(slice(None), gamma, gae_lambda)
        np.add(self.advantages, self.values, out=self.targets)

        real = self.advantages[self.real]
        if normalise_advantages and len(real) > 1:
            mean = real.sum() / len(real)
            self.advantages -= mean
            self.advantages /= math.sqrt(np.square(real - mean).sum() / len(real)) + 1e-8
        if self._tensors[0].device.type != "cpu":  # on the CPU they share their memory
            for tensor, array in zip(self._tensors, self._served, strict=True):
                tensor.copy_(torch.from_numpy(_rows(array)))
        return len(real)

    def minibatches(self, batch_size: int, epochs: int) -> Iterator[np.ndarray]:
        """Shuffled rows. An epoch's last minibatch is topped up from its first, so that all have one shape."""
        order = np.flatnonzero(self.real)
        for _ in range(epochs):
            if len(order) == batch_size:
                yield order
            else:
                self.rng.shuffle(order)
                yield from np.resize(order, (math.ceil(len(order) / batch_size), batch_size))

    def batch(self, rows: Tensor) -> Batch:
        *inputs, action, old, advantage, target = (tensor[rows] for tensor in self._tensors)
        return Batch(inputs, action, self.policy.head.family(old), advantage, target)

    def kl(self) -> float:
        """The mean exact KL divergence from the policy that the rollout began with to the present one."""
        old, new = (torch.from_numpy(_rows(array)) for array in (self.old, self._assess_all()[0][:-1]))
        return self.policy.head.family(old).kl(self.policy.head.family(new)).mean().item()

    def metrics(self) -> Row:
        spread = float(self.targets.var())
        explained = (
            {"train/explained_variance": 1 - float((self.targets - self.values).var()) / spread} if spread else {}
        )
        return self.episodes.metrics() | explained

    def state_dict(self) -> State:
        state = {"rng": self.rng.bit_generator.state, "envs": self.envs.state_dict(), "episodes": vars(self.episodes)}
        return state | {"scale": vars(self.scale) if self.scale else None}

    def load_state_dict(self, state: State) -> None:
        self.rng.bit_generator.state = state["rng"]
        vars(self.episodes).update(state["episodes"])
        if self.scale:
            vars(self.scale).update(state["scale"])
        if state["envs"]:
            self.last = self.envs.load_state_dict(state["envs"])
        else:
            self.restart()

    def _play(self) -> list[Inputs]:
        """Fill the arrays. Returns the last inputs of the episodes that a time limit cut, in order."""
        step, cuts = self.last, []
        for t, noise in enumerate(self.policy.head.noise(self.rng, self.length, self.envs.num_envs)):
            inputs = inputs_of(step)
            for i, part in enumerate(inputs):
                self.inputs[i][t] = part
            (actions,) = self._act(noise, *inputs)
            self.actions[t] = actions  # as drawn: clipping is the environment's business, and would falsify the ratio
            step = self.envs.step(actions)
            self.rewards[t], self.terminated[t], self.truncated[t] = step.reward, step.terminated, step.truncated
            if step.filler is not None:
                self.real[t] = ~step.filler
            if 1 in step.truncated.tobytes():  # any(), at a twentieth of the cost
                cuts.append(tuple(part[step.truncated] for part in inputs_of(step._replace(obs=step.final_obs))))
        for stored, part in zip(self.inputs, inputs_of(step), strict=True):
            stored[-1] = part
        self.last = step
        return cuts

    def _scan(self, times: slice, gamma: float, gae_lambda: float) -> None:
        rewards, terminated, truncated = self.rewards[times], self.terminated[times], self.truncated[times]
        ended = terminated | truncated
        self.episodes.tally(rewards, ended, self.real)
        if self.scale:
            divisor = self.scale.update(rewards, ended, gamma)
            rewards /= divisor
            self.policy.value_scale.fill_(divisor)
        gae(rewards, self.values, self.next_values, terminated, truncated, gamma, gae_lambda, self.advantages)

    def _assess_all(self) -> list[np.ndarray]:
        results = in_chunks(self._assess, self._chunk, [_rows(part) for part in self.inputs])
        return [result.reshape(self.length + 1, self.envs.num_envs, *result.shape[1:]) for result in results]

    @torch.no_grad()
    def _parameters_and_values(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        distribution, value = self.policy(*inputs)
        return distribution.parameters, value

    def _observe(self, *vectors: Tensor) -> None:
        for normaliser, part in zip(self.policy.encoder.normalisers().values(), vectors, strict=True):
            normaliser.observe(part.reshape(len(part), -1))


def _rows(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1, *array.shape[2:])


def _check_fits(size: int) -> None:
    if size > LARGEST_ROLLOUT:
        raise UserError(
            f"One rollout would take {size / 2**30:,.0f} GiB, and the limit is {LARGEST_ROLLOUT // 2**30}. "
            "Lower --num-envs or --rollout-steps."
        )
