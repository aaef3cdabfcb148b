"""An environment's rules as a transition table: every outcome of every action in every state, with its probability."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from envs.spaces import Obs
from runkit.errors import UserError

Outcome = tuple[float, int, float, bool]  # probability, next state, reward, terminated: Gymnasium's order

FORMAT = "P[state][action] must be a list of (probability, next state, reward, terminated)"
TOLERANCE = 1e-6  # on a sum of probabilities, which may have been typed or kept as float32


class BadTable(UserError):
    """There is no transition table that can be relied on."""


@dataclass(frozen=True, eq=False)
class TransitionTable:
    """States and actions count from 0. Pair k = state * actions + action has outcomes `first[k]` to `first[k + 1]`."""

    first: np.ndarray
    probability: np.ndarray
    successor: np.ndarray
    reward: np.ndarray
    terminal: np.ndarray
    observations: Obs  # what the agent sees in each state
    start: np.ndarray | None  # each state's chance of being an episode's first, where that is known
    mask: np.ndarray | None  # bool [states, actions], where the environment gives action masks

    @property
    def outcome_arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """In the order in which kernels take them."""
        return self.first, self.probability, self.successor, self.reward, self.terminal

    @classmethod
    def of(
        cls, pairs: Sequence[Iterable[Outcome]], observations: Obs, start: np.ndarray | None, mask: np.ndarray | None
    ) -> TransitionTable:
        possible = [[outcome for outcome in outcomes if outcome[0] != 0] for outcomes in pairs]
        columns = np.array([outcome for outcomes in possible for outcome in outcomes], float).reshape(-1, 4)
        probability, successor, reward, terminal = columns.T.copy()
        first = np.cumsum([0, *map(len, possible)])
        return cls(first, probability, successor.astype(np.int64), reward, terminal != 0, observations, start, mask)

    @property
    def shape(self) -> tuple[int, int]:
        states = len(self.observations[0])
        return states, (len(self.first) - 1) // states

    @property
    def pair(self) -> np.ndarray:
        """The pair that each outcome belongs to."""
        return np.repeat(np.arange(len(self.first) - 1), np.diff(self.first))

    @property
    def legal(self) -> np.ndarray:
        """bool [states, actions]: the actions that have outcomes and are not masked."""
        listed = (np.diff(self.first) > 0).reshape(self.shape)
        return listed if self.mask is None else listed & self.mask


def read_table(env: Any, name: str) -> TransitionTable:
    """What an unwrapped environment's `P` says, checked to be well formed. Whether it is true is another matter.

    An action that `P` leaves out is illegal.
    """
    spaces = env.observation_space, env.action_space
    if not all(isinstance(space, gym.spaces.Discrete) for space in spaces):
        raise BadTable(f"{name}'s P cannot be a transition table, since its spaces are not both Discrete.")
    states, actions = (range(int(space.start), int(space.start + space.n)) for space in spaces)
    pairs = []
    for state in states:
        for action in actions:
            try:
                outcomes = _entry(_entry(env.P, state), action)
                pairs.append([_outcome(*outcome, states=states) for outcome in outcomes])
            except TypeError, ValueError, IndexError, OverflowError:
                rule = f"{FORMAT}, with next states in {spaces[0]}"
                raise BadTable(
                    f"The transition table of {name} is malformed at P[{state}][{action}]: {rule}."
                ) from None
    table = TransitionTable.of(pairs, (np.array(states),), None, None)
    for problem, pairs_at_fault in _faults(table).items():
        if len(pairs_at_fault):
            state, action = divmod(int(pairs_at_fault[0]), len(actions))
            raise BadTable(
                f"The transition table of {name} is malformed: P[{states[state]}][{actions[action]}] {problem}."
            )
    return table


def _entry(container: Any, key: int) -> Any:
    if isinstance(container, Mapping):
        return container.get(key, {})
    return container[key]


def _outcome(probability: Any, successor: Any, reward: Any, terminated: Any, *, states: range) -> Outcome:
    if successor != int(successor):
        raise ValueError
    return float(probability), states.index(int(successor)), float(reward), bool(terminated)


def _faults(table: TransitionTable) -> dict[str, np.ndarray]:
    pair, legal = table.pair, table.legal
    totals = np.bincount(pair, table.probability, legal.size)
    return {
        "holds a NaN or an infinity": pair[~np.isfinite(table.probability) | ~np.isfinite(table.reward)],
        "has a negative probability": pair[table.probability < 0],
        "has probabilities that do not sum to 1": np.flatnonzero(legal.ravel() & (abs(totals - 1) > TOLERANCE)),
        "goes on to a state that has no actions": pair[~table.terminal & ~legal[table.successor].any(1)],
    }
