"""A map as arrays: what each cell is, where each move ends, and how far it is to a goal."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from runkit.settings import Finite, Fraction

FLOOR, WALL, START, GOAL, CLIFF, PIT, ICE = ".#SGCH~"
GUSTS = "^>v<"  # cells with a wind of their own, in the order of MOVES
MOVES = {"up": (-1, 0), "right": (0, 1), "down": (1, 0), "left": (0, -1)}  # the actions, as (rows, columns)


@dataclass(frozen=True)
class Settings:
    """A step pays one reward, chosen by the cell on which it ends."""

    slip: Fraction = 0.0  # the chance that a move goes sideways, half to each side
    ice_slip: Fraction = 2 / 3  # the same, from a cell of ice
    step_reward: Finite = -1.0
    goal_reward: Finite | None = None  # by default, that of any other step
    cliff_reward: Finite = -100.0
    pit_reward: Finite | None = None  # by default minus the time limit, so that giving up never pays


class Grid:
    """States count the cells row by row. `column_wind` blows upwards, and `settings` are those that the map states."""

    def __init__(self, rows: list[str], column_wind: list[int], settings: dict[str, float]) -> None:
        self.cells, self.settings = np.array([list(row) for row in rows]), settings
        self.kinds = "".join(rows)  # by state
        self.starts = np.flatnonzero(self.cells == START).tolist()
        self.wind = np.zeros((*self.cells.shape, 2), np.int64)  # how many rows and columns it pushes from each cell
        self.wind[..., 0] -= column_wind or 0
        for gust, move in zip(GUSTS, MOVES.values(), strict=True):
            self.wind[self.cells == gust] += move
        stated = settings | ({"wind": " ".join(map(str, column_wind))} if column_wind else {})
        self.lines = (*rows, *(f"{name}: {value}" for name, value in stated.items()))  # the map, written plainly

    @functools.cached_property
    def landings(self) -> list[list[int]]:
        """[state][direction]: one cell that way, then on with the wind of the cell left, as far as walls allow."""
        blocked = np.pad(self.cells == WALL, 1, constant_values=True)
        here = np.indices(self.cells.shape).reshape(2, -1, 1).repeat(len(MOVES), axis=2)
        pushes = [np.array(list(MOVES.values())).T[:, None]]
        for axis, wind in enumerate(self.wind.reshape(-1, 2).T):
            for gone in range(abs(wind).max()):
                pushes.append(np.outer(np.arange(2) == axis, np.sign(wind) * (abs(wind) > gone))[..., None])
        for push in pushes:
            there = here + push
            here = np.where(blocked[there[0] + 1, there[1] + 1], here, there)
        return (here[0] * self.cells.shape[1] + here[1]).tolist()

    def after(self, landing: int) -> int:
        """A fall from a cliff leads back to the first start."""
        return self.starts[0] if self.kinds[landing] == CLIFF else landing

    @functools.cached_property
    def distances(self) -> dict[int, int]:
        """The fewest steps to a goal, from each state that has a way to one."""
        sources: list[list[int]] = [[] for _ in self.kinds]
        for state, landings in enumerate(self.landings):
            if self.kinds[state] not in (WALL, GOAL, CLIFF, PIT):
                for landing in landings:
                    sources[self.after(landing)].append(state)
        queue = np.flatnonzero(self.cells == GOAL).tolist()
        distances = dict.fromkeys(queue, 0)
        for state in queue:
            for source in sources[state]:
                if source not in distances:
                    distances[source] = distances[state] + 1
                    queue.append(source)
        return distances

    @functools.cached_property
    def time_limit(self) -> int:
        """Ten times the shortest way from the farthest start, rounded up to a hundred."""
        return 100 * math.ceil(max(self.distances[start] for start in self.starts) / 10)
