"""A replay buffer that stores each frame once.

Every environment has a ring of slots, and slot k of environment i is row k * N + i. A slot holds a frame and the step
taken from it, so what followed is simply the next slot. Some slots hold no step: the newest, the last of an episode
that was cut, and the earlier frames of an episode's first stack. With stacks of two, an episode that a time
limit cut after two steps, and then the next episode, lie like this:

    frame   p   a   b   c   p   d   e
    step    -   0   1   -   -   0   -

Step 1 was taken on the stack (a, b), and led to (b, c). p is the padding that an episode starts with.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from agents.core import sum_tree
from agents.core.collector import Collector, rows_of
from agents.core.inputs import Inputs
from envs.compiled import uniform
from runkit.errors import UserError
from runkit.hardware import Hardware
from runkit.jit import inlined, kernel
from runkit.mirror import Mirror
from runkit.storage import State, in_blocks, restore_blocks

NO_STEP, GOES_ON, TERMINAL = 0, 1, 2  # the kinds of slot
STEP_BYTES, PRIORITY_BYTES = 8 + 4 + 1, 16  # of a slot, beside its frame


class Batch(NamedTuple):
    inputs: list[Tensor]
    action: Tensor
    reward: Tensor  # r_t + gamma r_{t+1} + ..., over n steps or as many as there are
    discount: Tensor  # of the later value: gamma to the number of those steps, or 0 after a real ending
    weight: Tensor  # undoes the bias of sampling by priority; 0 for a row that is not to be learned from
    later: list[Tensor]  # inputs, of which...
    ahead: Tensor | slice  # ...these rows are where each step led


class Draws(NamedTuple):
    """A batch as kernels write it, with slots in place of inputs."""

    action: ndarray
    reward: ndarray
    discount: ndarray
    weight: ndarray
    now: ndarray
    later: ndarray

    @classmethod
    def zeros(cls, rows: int) -> Draws:
        return cls(np.zeros((rows, 1), np.int64), *np.zeros((3, rows), np.float32), *np.zeros((2, rows), np.int64))

    @classmethod
    def mirrored(cls, rows: int, device: torch.device) -> list[Mirror]:
        return [Mirror(array, device) for array in cls.zeros(rows)]


class Replay:
    """`stack` is the number of frames in an observation, where each step drops the oldest and adds one.

    Frames are on the device, where a captured update reads those of the latest `sample` by `batch()`.
    """

    def __init__(self, source: Collector, hardware: Hardware, capacity: int, stack: int, prioritised: bool) -> None:
        self.source, self.stack, self.num_envs, self.device = source, stack, source.envs.num_envs, hardware.device
        slots = max(math.ceil(capacity / self.num_envs), stack + 1) * self.num_envs
        self._stacked = len(source.envs.observations.parts) if stack > 1 else 0  # parts; a mask is never stacked
        self._played = [rows_of(part) for part in source.inputs[: len(source.inputs) - len(source.memory)]]
        frames = [part[0, 0] if i < self._stacked else part[0] for i, part in enumerate(self._played)]
        slot_bytes = sum(frame.nbytes for frame in frames) + STEP_BYTES + PRIORITY_BYTES * prioritised
        _check_fits(slots, slot_bytes, hardware.free_bytes())

        self.frames = [self._storage(slots, frame) for frame in frames]
        self._writable: list[Any] = [part.numpy() if part.is_cpu else part for part in self.frames]  # NumPy is quicker
        self.actions, self.rewards = np.zeros(slots, np.int64), np.zeros(slots, np.float32)
        self.kinds, self.tree = np.zeros(slots, np.uint8), np.zeros(2 * slots * prioritised)
        self.written = np.zeros(self.num_envs, np.int64)  # slots, by environment, since the very start
        self.fresh = np.ones(self.num_envs, bool)  # the next step is the first of an episode
        self.top_priority = 1.0  # which new steps get, so that each is soon tried
        self.rng = source.rng.integers(2**64, size=1, dtype=np.uint64)

        self._ring = self.actions, self.rewards, self.kinds, self.tree, self.written
        self._copies = np.zeros((2, source.size * (stack + 1)), np.int64)
        self._place(0)  # these load the kernels
        _draw(*self._ring, self.rng, 1, 1.0, 1.0, *Draws.zeros(0))

    def prepare(self, batch_size: int, length: int = 1, burn_in: int = 0, n_step: int = 1) -> None:
        """Make room for samples. All but their size concerns only sequences."""
        self._served = Draws.mirrored(batch_size, self.device)
        self._drawn = Draws(*(mirror.array for mirror in self._served))

    def add(self, finals: Inputs | None) -> None:
        """Store what `source` has just played, given what its `play` returned."""
        slots, places = self._copies[:, : self._place(self.source.length)]
        for i, (stored, played) in enumerate(zip(self._writable, self._played, strict=True)):
            played = np.concatenate([played, finals[i]]) if finals else played
            if i < self._stacked:
                new = rows_of(played).take(places, 0)
            else:
                new = played.take(places // self.stack if self._stacked else places, 0)
            if isinstance(stored, ndarray):
                stored[slots] = new
            else:
                self._upload(stored, slots, new)

    def sample(self, n_step: int, gamma: float, beta: float = 1.0) -> None:
        self._draw(n_step, gamma, beta)
        for mirror in () if self._served[0].shared else self._served:
            mirror.send()

    def batch(self) -> Batch:
        action, reward, discount, weight, now, later = (mirror.tensor for mirror in self._served)
        return Batch(self._inputs_at(now), action, reward, discount, weight, self._inputs_at(later), slice(None))

    def prioritise(self, priorities: ndarray) -> None:
        """Of the steps in the latest sample."""
        sum_tree.put_many(self.tree, self._drawn.now, priorities)
        self.top_priority = max(self.top_priority, float(priorities.max()))

    def break_off(self) -> None:
        """The episodes under way will not go on. Their newest frames stay, as after a time limit."""
        self.fresh[:] = True

    def state_dict(self) -> State:
        used = int(self.written.max()) * self.num_envs
        frames = {f"frames{i}": part[:used].numpy(force=True) for i, part in enumerate(self.frames)}
        state = {name: in_blocks(array[:used]) for name, array in (self._by_slot() | frames).items()}
        return state | {"written": self.written, "fresh": self.fresh, "rng": self.rng, "top": self.top_priority}

    def load_state_dict(self, state: State) -> None:
        for name, array in self._by_slot().items():
            restore_blocks(array, state[name])
        for i, part in enumerate(self.frames):
            host = part.cpu()
            restore_blocks(host.numpy(), state[f"frames{i}"])
            part.copy_(host)
        self.written[:], self.fresh[:], self.rng[:] = state["written"], state["fresh"], state["rng"]
        self.top_priority = state["top"]
        if not self.kinds.any() and self.written.any():
            raise ValueError("the replay buffer holds no step")
        if len(self.tree):
            slots = np.flatnonzero(self.kinds)
            sum_tree.put_many(self.tree, slots, self.tree[len(self.kinds) + slots])
        if not self.source.envs.state_dict():  # so they have started new episodes
            self.break_off()

    def _by_slot(self) -> dict[str, ndarray]:
        arrays: dict[str, ndarray] = {"actions": self.actions, "rewards": self.rewards, "kinds": self.kinds}
        return arrays | {"priorities": self.tree[len(self.kinds) :]}

    def _storage(self, slots: int, frame: ndarray) -> Tensor:
        zeros = torch.from_numpy(np.zeros((slots, *frame.shape), frame.dtype))  # which takes memory only as it fills
        return zeros if self.device.type == "cpu" else torch.zeros_like(zeros, device=self.device)

    def _upload(self, stored: Tensor, slots: ndarray, frames: ndarray) -> None:
        """A small ring may get a slot twice, and a GPU would not write the two in order."""
        slots, last = np.unique(slots[::-1], return_index=True)
        stored[torch.from_numpy(slots).to(self.device)] = torch.from_numpy(frames[::-1][last]).to(self.device)

    def _inputs_at(self, slots: Tensor) -> list[Tensor]:
        inputs = [frames.index_select(0, slots) for frames in self.frames[self._stacked :]]
        if self._stacked:
            stacks = (slots[:, None] + self.num_envs * torch.arange(1 - self.stack, 1, device=slots.device)).flatten()
            stacks = torch.where(stacks < 0, stacks + len(self.kinds), stacks)
            inputs[:0] = [
                part.index_select(0, stacks).unflatten(0, (-1, self.stack)) for part in self.frames[: self._stacked]
            ]
        return inputs

    def _draw(self, n_step: int, gamma: float, beta: float) -> None:
        _draw(*self._ring, self.rng, n_step, gamma, beta, *self._drawn)

    def _place(self, steps: int) -> int:
        source = self.source
        played = source.actions, source.rewards, source.terminated, source.truncated, source.real
        return _place(*self._ring, self.fresh, self.stack, self.top_priority, steps, *played, self._copies)


@kernel
def _mark(kinds: ndarray, tree: ndarray, slot: int, kind: int, priority: float) -> None:
    if len(tree) and (kind != NO_STEP or kinds[slot] != NO_STEP):
        sum_tree.put(tree, slot, priority)
    kinds[slot] = kind


@kernel
def _place(
    actions: ndarray,
    rewards: ndarray,
    kinds: ndarray,
    tree: ndarray,
    written: ndarray,
    fresh: ndarray,
    stack: int,
    priority: float,
    steps: int,
    new_actions: ndarray,
    new_rewards: ndarray,
    terminated: ndarray,
    truncated: ndarray,
    real: ndarray,
    copies: ndarray,
) -> int:
    """Store the steps, and list the frames to copy: to which slot, and from which place in the inputs then finals."""
    envs, size, count = len(written), len(kinds), 0
    final_row = (steps + 1) * envs
    for t in range(steps):
        for i in range(envs):
            if not real[t, i]:
                continue
            next_row = final_row if truncated[t, i] else (t + 1) * envs + i
            final_row += truncated[t, i]
            # An episode's first step brings its whole stack. Each brings the frame that follows, if that matters.
            for frame in range(0 if fresh[i] else stack, stack + 1):
                if frame == stack:
                    slot = ((written[i] - 1) * envs + i) % size
                    actions[slot], rewards[slot] = new_actions[t, i, 0], new_rewards[t, i]
                    _mark(kinds, tree, slot, TERMINAL if terminated[t, i] else GOES_ON, priority)
                    if terminated[t, i]:
                        break
                slot = (written[i] * envs + i) % size
                _mark(kinds, tree, (slot + (stack - 1) * envs) % size, NO_STEP, 0.0)  # it loses its oldest frame
                # Row r's frames are places r * stack onwards, so its newest is the one before the next row's.
                copies[0, count] = slot
                copies[1, count] = (t * envs + i) * stack + frame if frame < stack else (next_row + 1) * stack - 1
                count += 1
                written[i] += 1
            fresh[i] = terminated[t, i] or truncated[t, i]
    return count


@inlined
def look_ahead(
    rewards: ndarray, kinds: ndarray, envs: int, slot: int, n_step: int, gamma: float
) -> tuple[int, float, float]:
    """The slot that up to n steps lead to, their discounted rewards, and the discount of what follows."""
    total, factor = 0.0, 1.0
    for _ in range(n_step):
        total += factor * rewards[slot]
        factor *= 0.0 if kinds[slot] == TERMINAL else gamma
        slot = slot + envs if slot + envs < len(kinds) else slot + envs - len(kinds)
        if factor == 0 or kinds[slot] == NO_STEP:
            break
    return slot, total, factor


@kernel
def _draw(
    actions: ndarray,
    rewards: ndarray,
    kinds: ndarray,
    tree: ndarray,
    written: ndarray,
    rng: ndarray,
    n_step: int,
    gamma: float,
    beta: float,
    action: ndarray,
    reward: ndarray,
    discount: ndarray,
    weight: ndarray,
    now: ndarray,
    later: ndarray,
) -> None:
    envs, size, count = len(written), len(kinds), len(now)
    used, lowest = min(written.max() * envs, size), np.inf
    for k in range(count):
        if len(tree):  # one from each equal share of the total priority
            slot = sum_tree.find(tree, uniform(rng, k, k + 1) / count)
            lowest = min(lowest, tree[size + slot])
        else:
            slot = int(uniform(rng, 0, used))
            while kinds[slot] == NO_STEP:
                slot = int(uniform(rng, 0, used))
        now[k], action[k, 0] = slot, actions[slot]
        later[k], reward[k], discount[k] = look_ahead(rewards, kinds, envs, slot, n_step, gamma)
    for k in range(count):
        weight[k] = (lowest / tree[size + now[k]]) ** beta if len(tree) else 1.0


def _check_fits(slots: int, slot_bytes: int, free: int) -> None:
    needed = slots * slot_bytes
    if needed > free:
        raise UserError(
            f"A replay buffer of {slots:,} steps would take {needed / 2**30:,.1f} GiB, and {free / 2**30:,.1f} GiB of "
            f"memory are free. Lower --buffer-size: {free // 2 // slot_bytes:,} would take half of that."
        )
