"""Replay for a network with memory, which learns from runs of consecutive steps (Hausknecht and Stone, 2015).

Each drawn step is the first of a sequence, and comes in a window:

    burn_in steps before it | the sequence's `length` steps | n_step more, which only give targets

The memory starts blank. So that it has caught up, a step is learned from only `burn_in` steps on, or where the window
holds its episode's start (Kapturowski et al., 2019). States are not stored: they would be large, and soon stale.
"""

import math

import numpy as np
import torch
from numpy import ndarray

from agents.core.replay import GOES_ON, NO_STEP, Batch, Draws, Replay, look_ahead
from runkit.jit import kernel
from runkit.mirror import Mirror


class SequenceReplay(Replay):
    def prepare(self, batch_size: int, length: int = 1, burn_in: int = 0, n_step: int = 1) -> None:
        count, self.length, self.burn_in = math.ceil(batch_size / length), length, burn_in
        rows = count * (burn_in + length + n_step)
        self._served = Draws.mirrored(rows, self.device)
        self._drawn, self._windows = Draws.zeros(count), Draws(*(mirror.array for mirror in self._served))
        self._first = Mirror(np.zeros(rows, bool), self.device)
        self._blank = torch.zeros(count, self.source.policy.state_size, device=self.device)
        self._spread(n_step, 1.0, 0)  # loads the kernel

    def sample(self, n_step: int, gamma: float, beta: float = 1.0) -> None:
        self._draw(n_step, gamma, beta)
        self._spread(n_step, gamma, len(self._blank))
        for mirror in (*self._served, self._first):
            mirror.send()

    def batch(self) -> Batch:
        action, reward, discount, weight, now, ahead = (mirror.tensor for mirror in self._served)
        inputs = [*self._inputs_at(now), self._first.tensor, self._blank]
        return Batch(inputs, action, reward, discount, weight, inputs, ahead)

    def prioritise(self, priorities: ndarray) -> None:
        """A drawn step gets the mean over what was learned in its window."""
        learned = (self._windows.weight > 0).reshape(len(self._blank), -1)
        totals, counts = (priorities.reshape(learned.shape) * learned).sum(1), learned.sum(1)
        super().prioritise(np.where(counts, totals / counts.clip(1), priorities.min()))

    def _spread(self, n_step: int, gamma: float, count: int) -> None:
        shape = self.stack, self.burn_in, self.length, n_step
        _spread(*self._ring[:3], self.written, *shape, gamma, count, self._drawn, self._windows, self._first.array)


@kernel
def _spread(
    actions: ndarray,
    rewards: ndarray,
    kinds: ndarray,
    written: ndarray,
    stack: int,
    burn_in: int,
    length: int,
    n_step: int,
    gamma: float,
    count: int,
    drawn: Draws,
    out: Draws,
    first: ndarray,
) -> None:
    """Fill a window around each drawn step. `out.later` is a row of the windows, and not a slot."""
    envs, size, width = len(written), len(kinds), len(first) // len(drawn.now)
    ring = size // envs
    for k in range(count):
        env = drawn.now[k] % envs
        # Times count an environment's slots from the very start.
        oldest, newest = max(written[env] - ring, 0), written[env] - 1
        start = newest - (newest - drawn.now[k] // envs) % ring - burn_in
        warm_from = max(start, oldest + stack - 1) + burn_in
        for place in range(width):
            row, time = k * width + place, start + place
            slot = time % ring * envs + env
            first[row] = time <= oldest or kinds[slot - envs] != GOES_ON
            if first[row] and (time == oldest == 0 or time >= oldest + stack):  # and not where the ring has cut it
                warm_from = min(warm_from, time)
            learned = place < burn_in + length and warm_from <= time <= newest and kinds[slot] != NO_STEP
            out.now[row], out.action[row, 0] = slot, actions[slot]
            out.weight[row], out.reward[row], out.discount[row], out.later[row] = 0.0, 0.0, 0.0, row
            if learned:
                later, out.reward[row], out.discount[row] = look_ahead(rewards, kinds, envs, slot, n_step, gamma)
                out.weight[row], out.later[row] = drawn.weight[k], row + (later - slot) % size // envs
