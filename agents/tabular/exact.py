"""Exact answers from a transition table: expected undiscounted returns within the time limit, with no sampling."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from agents.core.acting import BasePolicy
from agents.core.evaluation import episode_cap
from envs.tables import TransitionTable
from envs.task import Task
from runkit.errors import UserError
from runkit.jit import kernel
from runkit.logs import Row

NEGLIGIBLE = 1e-20  # a chance of being in a state


class Expectation(NamedTuple):
    """What endless evaluation episodes would average. It is a `runkit.loop.Score` that costs no steps."""

    mean: float
    std: float
    length: float
    steps: int = 0

    def metrics(self) -> Row:
        return {"eval/mean_reward": self.mean, "eval/std_reward": self.std, "eval/mean_ep_length": self.length}

    def summary(self) -> dict[str, Any]:
        return {"eval_exact": self.mean}


def optimum(task: Task) -> float | None:
    """The most that any policy can expect, even one that watches the clock. None where no table is known to be true.

    A task with no time limit is cut where evaluation would cut it.
    """
    if (table := task.table) is None:
        return None
    return _rounded(_best_values(*table.outcome_arrays, table.legal, episode_cap(task, None)) @ table.start)


def exact_return(task: Task, policy: BasePolicy) -> float:
    """What the policy's greedy play can expect."""
    if task.table is None:
        raise UserError(f"{task.name} has no transition table that is known to be true, so it can only be sampled.")
    task.check_fits(policy.observations, policy.actions)
    return expectation(task.table, policy, episode_cap(task, None)).mean


def expectation(table: TransitionTable, policy: BasePolicy, cap: int) -> Expectation:
    assert table.start is not None
    actions = policy.choose(table.observations if table.mask is None else (*table.observations, table.mask), None)
    pairs = np.arange(len(actions)) * table.shape[1] + actions[:, 0]
    mean, square, length = _moments(*table.outcome_arrays, pairs, table.start, cap)
    return Expectation(_rounded(mean), math.sqrt(max(square - mean * mean, 0.0)), length)


def _rounded(value: float) -> float:
    """Without the rounding errors, so that equally good policies tie."""
    return float(f"{value:.11g}")


@kernel
def _best_values(
    first: ndarray, chance: ndarray, successor: ndarray, reward: ndarray, terminal: ndarray, legal: ndarray, cap: int
) -> ndarray:
    """Backward induction: after n rounds, each state's best return with n steps left."""
    states, actions = legal.shape
    values, longer = np.zeros(states), np.zeros(states)
    for _ in range(cap):
        settled = True
        for state in range(states):
            best = -np.inf
            for action in range(actions):
                total = 0.0
                for k in range(first[state * actions + action], first[state * actions + action + 1]):
                    total += chance[k] * (reward[k] + (0.0 if terminal[k] else values[successor[k]]))
                if legal[state, action]:
                    best = max(best, total)
            longer[state] = best if best > -np.inf else 0.0
            settled &= longer[state] == values[state]
        values, longer = longer, values
        if settled:
            break
    return values


@kernel
def _moments(
    first: ndarray,
    chance: ndarray,
    successor: ndarray,
    reward: ndarray,
    terminal: ndarray,
    pairs: ndarray,
    start: ndarray,
    cap: int,
) -> tuple[float, float, float]:
    """E[G], E[G^2] and E[length], by carrying forward each state's probability, and that times the return so far."""
    now, then = np.zeros((len(start), 2)), np.zeros((len(start), 2))
    for state in range(len(start)):
        now[state, 0] = start[state]
    mean = square = length = 0.0
    for _ in range(cap):
        playing = 0.0
        for state, pair in enumerate(pairs):
            mass, earned = now[state, 0], now[state, 1]
            now[state, 0] = now[state, 1] = 0.0
            if mass < NEGLIGIBLE:
                continue
            playing += mass
            for k in range(first[pair], first[pair + 1]):
                mean += chance[k] * mass * reward[k]
                square += chance[k] * reward[k] * (2 * earned + mass * reward[k])
                if not terminal[k]:
                    then[successor[k], 0] += chance[k] * mass
                    then[successor[k], 1] += chance[k] * (earned + mass * reward[k])
        if playing == 0:
            break
        now, then, length = then, now, length + playing
    return mean, square, length
