"""The records that AlphaGo imitates, as examples for its policy network and its playout policy."""

import numpy as np
from numpy import ndarray

from agents.games.examples import Examples, packed
from agents.search.playouts import patterns_in
from envs.games.boards import Boards
from envs.games.game import Game
from envs.games.sgf import read_records
from runkit.errors import first_few
from runkit.storage import State, restore_states, states_of

CAPACITY, PATTERN_CAPACITY, HELD_OUT_CAPACITY = 4_000_000, 50_000, 4096  # positions; the latest are kept
SAVED = ("games", "moves", "held_out_moves", "patterns", "held_out_patterns")
NAMED = 10  # of the records that cannot be used
HELD_OUT = 10  # one game in so many, whole, since a game's positions give each other away


class Library:
    def __init__(self, game: Game) -> None:
        self.game, self.boards, self.games = game, Boards(game), 0
        self.moves, self.held_out_moves = Examples(game, CAPACITY), Examples(game, HELD_OUT_CAPACITY)
        self.patterns, self.held_out_patterns = Examples(game, PATTERN_CAPACITY), Examples(game, HELD_OUT_CAPACITY)

    @property
    def positions(self) -> int:
        return len(self.moves) + len(self.held_out_moves)

    def read(self, path: str) -> str:
        """Add the user's SGF files, and say what they held."""
        found = read_records(path, self.game)
        for record in found.records:
            self.add(*record.replay(self.game))
        report = f"{self.games:,} games from {path}, of which {self.positions:,} positions are kept"
        return "\n  ".join([report + ". Left out:" * bool(found.skipped), *first_few(found.skipped, NAMED)])

    def add(self, states: ndarray, moves: ndarray) -> None:
        """One game."""
        if not len(moves):
            return
        self.games += 1
        held_out = self.games % HELD_OUT == 0 and len(self.held_out_moves) < HELD_OUT_CAPACITY
        examples = {"planes": packed(self.boards.planes(states)), "legal": self.boards.legal(states), "move": moves}
        (self.held_out_moves if held_out else self.moves).add(examples)

        options = self.boards.legal(states, sensible=True) & (np.arange(len(self.game.moves)) != self.game.last_resort)
        rows = options[np.arange(len(moves)), moves]  # those that a playout could have made
        examples = {"patterns": patterns_in(self.game, states[rows]), "legal": options[rows], "move": moves[rows]}
        (self.held_out_patterns if held_out else self.patterns).add(examples)

    def state_dict(self) -> State:
        return states_of(self, SAVED)

    def load_state_dict(self, state: State) -> None:
        restore_states(self, SAVED, state)
