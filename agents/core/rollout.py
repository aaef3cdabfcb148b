"""A fixed number of steps with the current policy, with their advantages, served as minibatches."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from agents.core.collector import Collector, rows_of
from agents.core.deep import CHEAPER_WITHOUT_GRADIENTS, DeepConfig
from agents.core.distributions import Distribution
from agents.core.inputs import Inputs
from agents.core.policy import Policy
from agents.core.returns import gae, standardise
from envs.batch import BatchEnv
from runkit.capture import Captured, in_chunks
from runkit.capture.trace import Function
from runkit.descent import minibatches
from runkit.hardware import Hardware
from runkit.logs import Row
from runkit.mirror import Mirror
from runkit.storage import State

CHUNK = 512  # rows that the policy assesses at once, on a CPU
DEVICE_CHUNK_BYTES = 2**24  # of inputs, on a GPU
ACTIVATION_BYTES = 2**30  # that a pass over many rows may keep at once


class Batch(NamedTuple):
    inputs: list[Tensor]
    action: Tensor
    old: Distribution  # the policy before this iteration's updates
    advantage: Tensor
    target: Tensor  # for the critic


class Rollout(Collector):
    """Its arrays are on the device and never move, so a captured update can read them by `batch(rows)`.

    Rows are served in sequences: `span` consecutive steps of one environment. Without a memory that is one step.
    """

    policy: Policy

    def __init__(self, envs: BatchEnv, policy: Policy, hardware: Hardware, config: DeepConfig, length: int) -> None:
        super().__init__(envs, policy, hardware, config, length)
        surely_real = length if self.last.filler is None else max(length // 2, 1)
        self.span = min(config.sequence_length, surely_real) if policy.memory else 1
        self.size = envs.num_envs * math.ceil(length / self.span) * self.span  # rows in a pass over the rollout
        self.values, self.next_values, advantages, targets = np.zeros((4, *self.rewards.shape), np.float32)

        last = [part[-1] for part in self.inputs]
        self._assess_alone = hardware.capture(self._parameters_and_values, *last)
        old = np.zeros((*self.rewards.shape, *self._assess_alone(*last)[0].shape[1:]), np.float32)
        inputs = [Mirror(part, hardware.device) for part in self.inputs]
        self._results = [Mirror(array, hardware.device) for array in (self.actions, old, advantages, targets)]
        self.inputs, self.uploads = tuple(part.array for part in inputs), [part for part in inputs if not part.shared]
        self.actions, self.old, self.advantages, self.targets = (result.array for result in self._results)
        self._tensors = [mirror.tensor.flatten(0, 1) for mirror in (*inputs, *self._results)]
        self._normalise = policy.encoder.observer(hardware, [rows_of(part[:-1]) for part in self.inputs])

        row_bytes = sum(part[0].nbytes for part in last)
        most = max(CHUNK, DEVICE_CHUNK_BYTES // row_bytes) if self.uploads else CHUNK
        self._most_with_gradients = max(ACTIVATION_BYTES // max(policy.row_bytes, 1), 1)
        most = min(most, CHEAPER_WITHOUT_GRADIENTS * self._most_with_gradients)
        self._hardware = hardware
        self._chunk = self.whole_sequences(math.ceil(self.size / math.ceil(self.size / most)))
        self._assess = hardware.capture(self._assess_rows, np.arange(self._chunk) % self.rewards.size)
        self.rewarded = False  # whether any reward so far has been other than 0
        self._estimate(1.0, 1.0, True)  # loads the kernels

    def collect(self, gamma: float, gae_lambda: float, normalise_advantages: bool) -> int:
        """Play, and work out each step's advantage and value target. Returns the number of steps."""
        finals = self.play(self.policy.noise(self.rng, self.length, self.envs.num_envs))
        self._normalise()  # before the policy is assessed, so that the first ratio is 1
        self._sequences = sequences_in(self.real, self.span)
        self._assess_all(finals)
        self.rewards /= self.tally(self.length, gamma)
        # Without rewards, advantages are mostly the critic's noise. Magnified, they would end the search for one.
        paid = bool(np.count_nonzero(self.rewards))
        self._estimate(gamma, gae_lambda, normalise_advantages and paid)
        self.rewarded = self.rewarded or paid
        if not self.rewarded:
            self.advantages[:] = 0
        for result in self._results if self.uploads else ():
            result.send()
        return int(np.count_nonzero(self.real))

    def whole_sequences(self, rows: int) -> int:
        """The size of a minibatch of about this many rows."""
        return min(math.ceil(rows / self.span) * self.span, self.size)

    def minibatches(self, batch_size: int, epochs: int) -> Iterator[np.ndarray]:
        return minibatches(self._sequences.copy(), batch_size, epochs, self.rng)

    def batch(self, rows: Tensor) -> Batch:
        action, old, advantage, target = (tensor.index_select(0, rows) for tensor in self._tensors[-4:])
        return Batch(self._inputs_at(rows), action, self.policy.head.family(old), advantage, target)

    def averaged(self, function: Function, size: int, *examples: Any) -> Captured:
        """Capture a function of `size` rows whose results are means over them. A large network takes them in parts."""
        count, most = size // self.span, max(self._most_with_gradients // self.span, 1)
        parts = next(parts for parts in range(math.ceil(count / most), count + 1) if count % parts == 0)
        captured = self._hardware.capture(function, np.zeros(size // parts, int), *examples)

        def in_parts(rows: np.ndarray, *rest: Any) -> tuple[np.ndarray, ...]:
            totals: Iterable[Any] = itertools.repeat(0)
            for part in rows.reshape(parts, -1):
                totals = [total + result / parts for total, result in zip(totals, captured(part, *rest), strict=False)]
            return tuple(totals)

        return captured if parts == 1 else in_parts

    def kl(self) -> float:
        """The mean exact KL divergence from the policy that the rollout began with to the present one."""
        rows = self._sequences.ravel()
        old, new = map(torch.from_numpy, (rows_of(self.old)[rows], in_chunks(self._assess, self._chunk, [rows])[0]))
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

    def _assess_all(self, finals: Inputs | None) -> None:
        rows = self._sequences.ravel()
        if len(rows):
            places = slice(None) if self.span == 1 and len(rows) == self.size else rows
            rows_of(self.old)[places], rows_of(self.values)[places] = in_chunks(self._assess, self._chunk, [rows])
        self.next_values[:-1] = self.values[1:]
        self.next_values[-1] = self._assess_alone(*(part[-1] for part in self.inputs))[1]
        if finals:  # the row after a time limit starts a new episode; the future lies in the old one's last observation
            self.next_values[self.truncated] = in_chunks(self._assess_alone, self.envs.num_envs, finals)[1]

    def _inputs_at(self, rows: Tensor) -> list[Tensor]:
        places = self.policy.in_sequences([rows] * len(self.inputs), self.span)
        return [tensor.index_select(0, at) for tensor, at in zip(self._tensors, places, strict=False)]

    def _assess_rows(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        return self._parameters_and_values(*self._inputs_at(rows))

    @torch.no_grad()
    def _parameters_and_values(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        distribution, value = self.policy(*inputs)
        return distribution.parameters, value


def sequences_in(real: np.ndarray, span: int) -> np.ndarray:
    """The rows of the real steps [T, N], as a table of sequences. An environment's last may overlap the one before."""
    if span == 1:
        return real.ravel().nonzero()[0]
    envs, times = real.T.nonzero()
    counts = np.count_nonzero(real, 0)
    ends = counts.cumsum()
    starts = np.arange(0, len(real), span)
    starts = (ends[:, None] - np.maximum(counts[:, None] - starts, span))[starts < counts[:, None]]
    return (times * len(counts) + envs)[starts[:, None] + np.arange(span)]
