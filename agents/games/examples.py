"""Positions to learn from, with what is known about each."""

import math

import numpy as np
from numpy import ndarray

from envs.games.game import Game
from envs.games.symmetry import Symmetries
from runkit.storage import State

Columns = dict[str, ndarray]  # of equal length
BY_MOVE = ("legal", "policy")  # columns that turn with the board


def packed(planes: ndarray) -> ndarray:
    return np.packbits(planes.reshape(len(planes), math.prod(planes.shape[1:])), axis=1)


def joined(parts: list[Columns]) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def rows_of(columns: Columns, rows: ndarray) -> Columns:
    return {name: column[rows] for name, column in columns.items()}


class Examples:
    """The latest `capacity` rows. Planes are held `packed`, and a "move" is handed out as a one-hot "policy"."""

    def __init__(self, game: Game, capacity: int) -> None:
        self.game, self.capacity, self.symmetries = game, capacity, Symmetries(game)
        self.columns: Columns = {}
        self.added = 0

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def add(self, columns: Columns) -> None:
        for name, new in columns.items():
            if name not in self.columns:  # the system lends a page only once it is written to
                self.columns[name] = np.zeros((self.capacity, *new.shape[1:]), new.dtype)
            self.columns[name][(self.added + np.arange(len(new))) % self.capacity] = new
        self.added += len(next(iter(columns.values())))

    def sample(self, count: int, rng: np.random.Generator, latest: int | None = None) -> Columns:
        age = rng.integers(min(len(self), latest or self.capacity), size=count)
        return self.turned((self.added - 1 - age) % self.capacity, rng)

    def turned(self, rows: ndarray, rng: np.random.Generator) -> Columns:
        """These rows, each under a random symmetry."""
        batch = self.unpacked(rows)
        names = [name for name in BY_MOVE if name in batch]
        turned = self.symmetries.turn_at_random(rng, batch["planes"], *(batch[name] for name in names))
        return batch | dict(zip(["planes", *names], turned, strict=True))

    def unpacked(self, rows: ndarray) -> Columns:
        batch, shape = rows_of(self.columns, rows), self.game.shape
        if "move" in batch:
            batch["policy"] = (batch.pop("move")[:, None] == np.arange(len(self.game.moves))).astype(np.float32)
        return batch | {"planes": np.unpackbits(batch["planes"], axis=1, count=math.prod(shape)).reshape(-1, *shape)}

    def state_dict(self) -> State:
        return {"added": self.added, "columns": {name: column[: len(self)] for name, column in self.columns.items()}}

    def load_state_dict(self, state: State) -> None:
        self.columns, self.added = {}, 0
        if state["columns"]:
            self.add(state["columns"])
        self.added = state["added"]
