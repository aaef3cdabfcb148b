"""From an observation to a row of a table. Categories and integers are counted, and real numbers are put in bins."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from gymnasium import spaces
from numpy import ndarray

from envs.batch import BatchEnv
from envs.spaces import ActionLayout, Obs, ObservationLayout, Part, categories
from envs.task import Task
from runkit.errors import UserError
from runkit.jit import inlined, kernel

LARGEST_TABLE, MOST_ACTIONS = 2**25, 2**16  # values, and columns
USUAL_STATES, FEWEST_BINS, MOST_BINS = 20_000, 3, 32  # what the default number of bins aims at
PLAUSIBLE_WIDTH = 100  # bounds further apart, and as many times wider than what random play meets, mean "unbounded"
RANDOM_STEPS, OUTLIERS = 4000, 0.005

Lookup = Callable[[ndarray, ndarray], int]  # a kernel, from an observation's numbers and `axes` to its state


class Bins(NamedTuple):
    """For each number in an observation: `counts` equal bins from `low` to `high`. The outer two have no outer edge."""

    low: ndarray
    high: ndarray
    counts: ndarray

    @property
    def states(self) -> int:
        return math.prod(self.counts.tolist())

    @property
    def axes(self) -> ndarray:
        """What `lookup` takes: a row for each number."""
        return np.stack([self.low, self.counts / (self.high - self.low), self.counts], 1)

    @property
    def lookup(self) -> Lookup:
        return state_of

    def fits(self, numbers: int) -> bool:
        shaped = all(array.shape == (numbers,) for array in self)
        return bool(shaped and np.isfinite(self.axes).all() and (self.counts > 0).all())


@inlined
def state_of(numbers: ndarray, axes: ndarray) -> int:
    state = 0
    for k in range(len(numbers)):
        low, per_unit, count = axes[k, 0], axes[k, 1], axes[k, 2]
        state = state * int(count) + int(min(max((numbers[k] - low) * per_unit, 0.0), count - 1))
    return state


def as_numbers(obs: Obs) -> ndarray:
    """A batch of observations, each as one row."""
    return np.concatenate([part.reshape(len(part), math.prod(part.shape[1:])) for part in obs], 1, dtype=float)


def states_of(obs: Obs, axes: ndarray, lookup: Lookup = state_of) -> ndarray:
    states = np.empty(len(obs[0]), np.int64)
    _filler(lookup)(as_numbers(obs), axes, states)
    return states


@functools.cache
def _filler(lookup: Lookup) -> Callable[..., None]:
    @kernel
    def fill(numbers: ndarray, axes: ndarray, states: ndarray) -> None:
        for i in range(len(states)):
            states[i] = lookup(numbers[i], axes)

    return fill


def check_spaces(task: Task) -> None:
    if not task.actions.sizes:
        raise UserError(f"A table needs discrete actions, and {task.name}'s are continuous. Use agents.ppo.")
    if (count := math.prod(task.actions.sizes)) > MOST_ACTIONS:
        many = f"{count:,}" if count < 1e12 else "over 1e12"
        raise UserError(f"A table takes up to {MOST_ACTIONS:,} actions, and {task.name} has {many}. Use agents.ppo.")
    if any(part.kind == "image" for part in task.observations.parts):
        raise UserError(f"A table cannot tell images apart, and {task.name} shows one. Use agents.dqn or agents.ppo.")


def choose_bins(
    name: str, envs: BatchEnv, counts: Sequence[int] = (), ranges: Sequence[float] = (), seed: int = 0
) -> Bins:
    """`counts` and `ranges` are the settings `bins` and `ranges`, which speak of the numbers that lie in a Box."""
    low, high, whole, boxed = _bounds(envs.observations)
    if (counts or ranges) and not boxed.any():
        raise UserError(f"The observations of {name} are already discrete. Leave out --bins and --ranges.")
    if len(counts) not in (0, 1, boxed.sum()):
        raise UserError(f"--bins takes one count, or one for each of the {boxed.sum()} numbers that {name} shows.")
    if ranges:
        if len(ranges) != 2 * boxed.sum() or not np.less(ranges[::2], ranges[1::2]).all():
            raise UserError(
                f"--ranges takes LOW HIGH, in that order, for each of the {boxed.sum()} numbers that {name} shows."
            )
        low[boxed], high[boxed] = ranges[::2], ranges[1::2]

    # A whole number gets a bin for each value, unless fewer were asked for or it has no useful bounds.
    counted = whole & (~boxed | (high - low < LARGEST_TABLE))
    count = np.where(counted, high - low + 1, _usual_count(int((~counted).sum())))
    if counts:
        count[boxed] = np.where(counted[boxed], np.minimum(count[boxed], counts), counts)
    _check_size(name, count, envs.actions, bool(boxed.any()))

    doubtful = ~counted & (high - low > PLAUSIBLE_WIDTH)
    if doubtful.any() and not ranges:
        least, most = np.quantile(random_play(envs, seed), [OUTLIERS, 1 - OUTLIERS], axis=0)
        absurd = doubtful & (high - low > PLAUSIBLE_WIDTH * np.maximum(most - least, 1))
        low[absurd], high[absurd] = least[absurd], most[absurd]
    margin = np.where(whole | (low == high), 0.5, 0.0)
    return Bins(low - margin, high + margin, count.astype(np.int64))


def _bounds(observations: ObservationLayout) -> list[ndarray]:
    """For each number: its least and greatest value, whether it is whole, and whether it lies in a Box."""
    return [np.concatenate(column) for column in zip(*map(_bounds_of_part, observations.parts), strict=True)]


def _bounds_of_part(part: Part) -> Sequence[ndarray]:
    space = part.space
    if isinstance(space, spaces.Box):
        low, high = space.low.ravel().astype(float), space.high.ravel().astype(float)
        return np.broadcast_arrays(low, high, not np.issubdtype(space.dtype, np.floating), True)
    first, count = categories(space)
    return np.broadcast_arrays(first.astype(float), first + count - 1.0, True, False)


def _usual_count(numbers: int) -> int:
    """Even if it can be, so that 0 in the middle of a range is an edge: a sign often matters most."""
    return min(max(int(USUAL_STATES ** (1 / max(numbers, 1))) // 2 * 2, FEWEST_BINS), MOST_BINS)


def _check_size(name: str, count: ndarray, actions: ActionLayout, binned: bool) -> None:
    digits = np.log10([*count, *actions.sizes]).sum()  # the size itself may overflow
    if digits > math.log10(LARGEST_TABLE) + 1e-9:
        size = f"{round(10**digits):,}" if digits < 12 else f"about 1e{digits:.0f}"
        raise UserError(
            f"A table for {name} would hold {size} values, and the limit is {LARGEST_TABLE:,}. "
            f"{'Give fewer --bins, or use' if binned else 'Use'} agents.dqn or agents.ppo, which generalise."
        )


def random_play(envs: BatchEnv, seed: int) -> ndarray:
    rng, edges = np.random.default_rng(seed), np.cumsum(envs.actions.sizes)
    step, seen = envs.reset(seed), []
    for _ in range(math.ceil(RANDOM_STEPS / min(envs.num_envs, 8))):
        seen.append(as_numbers(step.obs)[:8])
        draws = (1 + rng.random((envs.num_envs, edges[-1]))) * (True if step.mask is None else step.mask)
        step = envs.step(np.stack([options.argmax(1) for options in np.split(draws, edges[:-1], 1)], 1))
    return np.concatenate(seen)
