"""A transition table to plan on: a known one, or what an environment's `P` claims, once real steps bear it out."""

import math
from collections import Counter
from contextlib import closing
from dataclasses import replace

import numpy as np

from envs.adapter import GymBatch
from envs.tables import BadTable, TransitionTable, read_table
from envs.task import Task

TRIAL_STEPS, LONGEST_EPISODE = 10_000, 500
SURPRISE = 25  # a count is taken for a contradiction when its chance is below exp(-25)


def table_to_plan_on(task: Task) -> TransitionTable:
    """A table that is missing, malformed or contradicted is a `BadTable`."""
    if task.table:
        return task.table
    with closing(task.single()) as claimant:
        if not hasattr(claimant.unwrapped, "P"):
            raise BadTable(f"{task.name} has no transition table (env.unwrapped.P) to plan on.")
        table = read_table(claimant.unwrapped, task.name)
        inner = claimant.unwrapped.observation_space, claimant.unwrapped.action_space
    if inner != (task.observations.space, task.actions.space):
        raise BadTable(f"A wrapper changes the spaces of {task.name}, so its transition table no longer describes it.")
    with closing(GymBatch([task.single()], task.name)) as envs:  # a second one, in case each is made differently
        seen, legal = _random_play(envs, table)
    _check_counts(seen, table, task)
    return replace(table, mask=legal)


def _random_play(envs: GymBatch, table: TransitionTable) -> tuple[Counter[tuple[int, int, float, bool]], np.ndarray]:
    """Counts of (pair, next state, reward, terminated), and the table's actions less those that a mask forbade."""
    rng, legal, first = np.random.default_rng(0), table.legal, int(table.observations[0][0])
    seen: Counter[tuple[int, int, float, bool]] = Counter()
    for t, draw in enumerate(rng.random(TRIAL_STEPS)):
        if t % LONGEST_EPISODE == 0:
            step = envs.reset(t)
        state = int(step.obs[0][0]) - first
        if step.mask is not None:
            legal[state] &= step.mask[0]
        if not len(options := np.flatnonzero(legal[state])):
            raise BadTable(f"{envs.name} reached state {state + first}, for which its table lists no legal action.")
        action = options[int(draw * len(options))]
        step = envs.step(np.array([[action]]))
        after = step.final_obs if step.terminated[0] or step.truncated[0] else step.obs
        seen[state * legal.shape[1] + action, int(after[0][0]) - first, step.reward[0], step.terminated[0]] += 1
    return seen, legal


def _check_counts(seen: Counter[tuple[int, int, float, bool]], table: TransitionTable, task: Task) -> None:
    tries: Counter[int] = Counter()
    for (pair, *_), count in seen.items():
        tries[pair] += count
    for (pair, successor, reward, terminated), count in seen.items():
        listed = slice(table.first[pair], table.first[pair + 1])
        same = (table.successor[listed] == successor) & (table.terminal[listed] == terminated)
        chance = table.probability[listed][same & np.isclose(table.reward[listed], reward)].sum()
        if _surprise(count, tries[pair], chance) > SURPRISE:
            (state, action), first = divmod(pair, table.shape[1]), table.observations[0][0]
            raise BadTable(
                f"The transition table of {task.name} is contradicted by its steps. In state {state + first}, action "
                f"{action + task.actions.low[0]} led to state {successor + first} with reward {reward:g} and "
                f"terminated={terminated} in {count} of {tries[pair]} tries, but P gives that a chance of {chance:.3g}."
            )


def _surprise(count: int, tries: int, chance: float) -> float:
    """Chernoff's bound: a count at least this far above its mean has probability at most exp(-surprise)."""
    if count <= tries * chance:
        return 0.0
    if chance == 0:
        return math.inf
    rest = (tries - count) * math.log((tries - count) / (tries * (1 - chance))) if count < tries else 0.0
    return count * math.log(count / (tries * chance)) + rest
