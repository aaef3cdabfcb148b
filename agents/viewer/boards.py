"""Grid tasks as boards, and what a policy makes of every cell of one."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv, TaxiEnv

from agents.core.acting import BasePolicy
from envs.gridworld import GridWorld
from envs.gridworld.grid import CLIFF, FLOOR, GOAL, MOVES, PIT, START, WALL

MOST_NUMBERS = 1 << 22  # in one batch, for a network that takes each state as a one-hot row


class Board:
    """Cells as in a grid world's map, with one state for each. `moves` names the actions."""

    def __init__(self, cells: np.ndarray, moves: list[str], wind: np.ndarray | None = None) -> None:
        self.cells, self.moves = cells, moves
        self.wind = np.zeros((*cells.shape, 2), np.int64) if wind is None else wind
        self.fences: list[tuple[int, int]] = []  # the cells with a wall along their left side
        self.open = ~np.isin(cells, [WALL, CLIFF, PIT, GOAL])  # where a policy gets to act

    def locate(self, state: int) -> tuple[int, int, int]:
        """The row, the column, and the layer: all that the state holds besides the agent's place."""
        row, column = divmod(state, self.cells.shape[1])
        return row, column, 0

    def states(self, layer: int) -> np.ndarray:
        return np.arange(self.cells.size).reshape(self.cells.shape)

    def masks(self, states: np.ndarray) -> np.ndarray | None:
        return None

    def labels(self, layer: int) -> dict[tuple[int, int], str]:
        return {}


class TaxiBoard(Board):
    """A layer for each place of the passenger and each destination."""

    def __init__(self, taxi: Any) -> None:
        super().__init__(np.full((5, 5), FLOOR), ["down", "up", "right", "left", "pick up", "drop off"])
        self.fences = [(row, column) for row, column in np.argwhere(taxi.desc[1:-1, :-1:2] == b"|").tolist() if column]
        self._taxi = taxi

    def locate(self, state: int) -> tuple[int, int, int]:
        row, column, passenger, destination = self._taxi.decode(state)
        return row, column, self._taxi.encode(0, 0, passenger, destination)

    def states(self, layer: int) -> np.ndarray:
        return self._taxi.encode(*np.indices(self.cells.shape), 0, 0) + layer

    def masks(self, states: np.ndarray) -> np.ndarray:
        return np.array([self._taxi.action_mask(state) for state in states], bool)

    def labels(self, layer: int) -> dict[tuple[int, int], str]:
        (*_, passenger, destination), stands = self._taxi.decode(layer), self._taxi.locs
        return {stands[destination]: "destination"} | ({stands[passenger]: "passenger"} if passenger < 4 else {})


def board_of(env: gym.Env) -> Board | None:
    """None unless it is a grid task, with no wrapper that changes what its observations or actions mean."""
    while isinstance(env, gym.Wrapper):
        same_spaces = (env.observation_space, env.action_space) == (env.env.observation_space, env.env.action_space)
        if isinstance(env, gym.ObservationWrapper | gym.ActionWrapper) or not same_spaces:
            return None
        env = env.env
    inner: Any = env
    if type(inner) is GridWorld:  # a subclass may have other states, or a picture of its own
        return Board(inner.grid.cells, list(MOVES), inner.grid.wind)
    if type(inner) is FrozenLakeEnv:
        letters = np.asarray(inner.desc).astype(str)
        return Board(np.where(np.isin(letters, [START, GOAL, PIT]), letters, FLOOR), ["left", "down", "right", "up"])
    if type(inner) is CliffWalkingEnv:
        cells = np.full(inner.shape, FLOOR)
        cells[-1] = [START, *CLIFF * (inner.shape[1] - 2), GOAL]
        return Board(cells, list(MOVES))
    return TaxiBoard(inner) if type(inner) is TaxiEnv else None


@dataclass(frozen=True, eq=False)
class Survey:
    """A policy's value and greedy action in each cell of one layer: NaN and -1 where it never acts."""

    board: Board
    layer: int
    values: np.ndarray
    actions: np.ndarray

    @classmethod
    def of(cls, board: Board, layer: int, policy: BasePolicy) -> Survey:
        states = board.states(layer)[board.open]
        found = []
        for batch in np.array_split(states, 1 + len(states) * board.cells.size // MOST_NUMBERS):
            inputs = (batch,) if (masks := board.masks(batch)) is None else (batch, masks)
            found.append((policy.state_values(inputs), policy.choose(inputs, None)[:, 0]))
        values, actions = np.full(board.cells.shape, np.nan), np.full(board.cells.shape, -1)
        values[board.open], actions[board.open] = map(np.concatenate, zip(*found, strict=True))
        return cls(board, layer, values, actions)


@dataclass(frozen=True)
class Position:
    survey: Survey
    row: int
    column: int
