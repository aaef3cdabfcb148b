"""A fixed number of steps with the current policy, with their advantages, served as minibatches."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from agents.core.collector import Collector, rows_of
from agents.core.deep import DeepConfig
from agents.core.distributions import Distribution
from agents.core.policy import Policy
from agents.core.returns import gae, standardise
from envs.batch import BatchEnv
from runkit.capture import in_chunks
from runkit.descent import minibatches
from runkit.hardware import Hardware
from runkit.logs import Row
from runkit.storage import State

CHUNK = 512  # rows that the policy assesses at once


class Batch(NamedTuple):
    inputs: list[Tensor]
    action: Tensor
    old: Distribution  # the policy before this iteration's updates
    advantage: Tensor
    target: Tensor  # for the critic


class Rollout(Collector):
    """Its arrays never move, so a captured update can read them by `batch(rows)`."""

    policy: Policy

    def __init__(self, envs: BatchEnv, policy: Policy, hardware: Hardware, config: DeepConfig, length: int) -> None:
        super().__init__(envs, policy, hardware, config, length)
        self.values, self.next_values, self.advantages, self.targets = np.zeros((4, *self.rewards.shape), np.float32)
        self._normalise = policy.encoder.observer(hardware, [rows_of(part[:-1]) for part in self.inputs])

        self._rows = [rows_of(part) for part in self.inputs]
        rows = self.size + envs.num_envs
        self._chunk = math.ceil(rows / math.ceil(rows / CHUNK))
        examples = [part[: self._chunk] for part in self._rows]
        self._assess = hardware.capture(self._parameters_and_values, *examples)
        parameters, _ = self._assess(*examples)
        self.old = np.zeros((*self.rewards.shape, *parameters.shape[1:]), np.float32)

        self._served = (*self.inputs, self.actions, self.old, self.advantages, self.targets)
        self._tensors = [torch.as_tensor(rows_of(array), device=hardware.device) for array in self._served]
        self._shares_memory = hardware.device.type == "cpu"
        self.rewarded = False  # whether any reward so far has been other than 0
        self._estimate(1.0, 1.0, True)  # loads the kernels

    def collect(self, gamma: float, gae_lambda: float, normalise_advantages: bool) -> int:
        """Play, and work out each step's advantage and value target. Returns the number of steps."""
        finals = self.play(self.policy.noise(self.rng, self.length, self.envs.num_envs))
        self._normalise()  # before the policy is assessed, so that the first ratio is 1
        parameters, values = self._assess_all()
        self.old[:], self.values[:], self.next_values[:] = parameters[:-1], values[:-1], values[1:]
        if finals:  # the row after a time limit starts a new episode; the future lies in the old one's last observation
            self.next_values[self.truncated] = in_chunks(self._assess, self._chunk, finals)[1]
        self.rewards /= self.tally(self.length, gamma)
        # Without rewards, advantages are mostly the critic's noise. Magnified, they would end the search for one.
        paid = bool(np.count_nonzero(self.rewards))
        self._estimate(gamma, gae_lambda, normalise_advantages and paid)
        self.rewarded = self.rewarded or paid
        if not self.rewarded:
            self.advantages[:] = 0
        if not self._shares_memory:
            for tensor, array in zip(self._tensors, self._served, strict=True):
                tensor.copy_(torch.from_numpy(rows_of(array)))
        return int(np.count_nonzero(self.real))

    def minibatches(self, batch_size: int, epochs: int) -> Iterator[np.ndarray]:
        return minibatches(self.real.ravel().nonzero()[0], batch_size, epochs, self.rng)

    def batch(self, rows: Tensor) -> Batch:
        *inputs, action, old, advantage, target = (tensor[rows] for tensor in self._tensors)
        return Batch(inputs, action, self.policy.head.family(old), advantage, target)

    def kl(self) -> float:
        """The mean exact KL divergence from the policy that the rollout began with to the present one."""
        old, new = (torch.from_numpy(rows_of(array)) for array in (self.old, self._assess_all()[0][:-1]))
        return self.policy.head.family(old).kl(self.policy.head.family(new)).mean().item()

    def metrics(self) -> Row:
        spread = float(self.targets.var())
        explained = (
            {"train/explained_variance": 1 - float((self.targets - self.values).var()) / spread} if spread else {}
        )
        return super().metrics() | explained

    def state_dict(self) -> State:
        return super().state_dict() | {"rewarded": self.rewarded}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self.rewarded = state.get("rewarded", True)  # not every format-1 checkpoint says

    def _estimate(self, gamma: float, lam: float, normalise: bool) -> None:
        gae(self.rewards, self.values, self.next_values, self.terminated, self.truncated, gamma, lam, self.advantages)
        np.add(self.advantages, self.values, out=self.targets)
        if normalise:
            standardise(self.advantages, self.real)

    def _assess_all(self) -> list[np.ndarray]:
        results = in_chunks(self._assess, self._chunk, self._rows)
        return [result.reshape(self.length + 1, self.envs.num_envs, *result.shape[1:]) for result in results]

    @torch.no_grad()
    def _parameters_and_values(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        distribution, value = self.policy(*inputs)
        return distribution.parameters, value
