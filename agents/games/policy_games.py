"""Games that AlphaGo's policy networks play without search."""

import numpy as np

from agents.games.batches import Seating, play_to_the_end, sampling, scores
from agents.games.examples import Columns, joined, packed
from agents.games.network import BoardNetwork
from agents.search.search import Evaluator
from envs.games.boards import Boards
from envs.games.game import Game
from runkit.storage import State

OPPONENTS, ROUNDS_PER_OPPONENT = 16, 10  # earlier selves that are kept, and how often one joins them


class Pool:
    """A policy's earlier selves. Against the latest alone, it could go round in circles."""

    def __init__(self, spare: BoardNetwork) -> None:
        self.spare, self.rounds, self.weights = spare, 0, dict[str, State]()

    def opponent_for(self, policy: BoardNetwork, rng: np.random.Generator) -> BoardNetwork:
        if self.rounds % ROUNDS_PER_OPPONENT == 0:
            self.weights[str(self.rounds // ROUNDS_PER_OPPONENT % OPPONENTS)] = policy.weights()
        self.rounds += 1
        self.spare.restore(self.weights[str(rng.integers(len(self.weights)))])
        return self.spare

    def state_dict(self) -> State:
        return {"rounds": self.rounds, "weights": dict(self.weights)}

    def load_state_dict(self, state: State) -> None:
        self.rounds, self.weights = state["rounds"], dict(state["weights"])


def policy_games(
    game: Game, opener: Evaluator, ours: Evaluator, theirs: Evaluator, count: int, rng: np.random.Generator
) -> tuple[Columns, float]:
    """Our turns, each with its game's result for us as "value", and the mean result. Against itself, all are ours.

    So that games differ, each starts with some moves by `opener`, and then one at random.
    """
    boards, cells = Boards(game), game.shape[1] * game.shape[2]
    lengths = rng.integers(min(cells, game.longest) * 2 // 3 + 1, size=(2, count)).min(0)
    states = boards.onward(boards.starts(count), lengths, sampling(game, opener, rng))
    states = boards.onward(states, rng.integers(4, size=count).clip(max=1), lambda some: boards.random_moves(some, rng))
    sides = rng.integers(2, size=count)
    seats = (sides[:, None] != np.arange(2)) * (theirs is not ours)
    turns: list[Columns] = []

    def note(games: np.ndarray, states: np.ndarray, moves: np.ndarray) -> None:
        movers = boards.movers(states)
        mine = seats[games, movers] == 0
        states = states[mine]
        seen = {"planes": packed(boards.planes(states)), "legal": boards.legal(states, sensible=True)}
        turns.append(seen | {"move": moves[mine], "game": games[mine], "mover": movers[mine]})

    choosers = [sampling(game, policy, rng) for policy in (ours, theirs)]
    winners = play_to_the_end(game, states, Seating(choosers, seats.astype(np.int64)), note)
    columns = joined(turns)
    columns["value"] = scores(winners[columns.pop("game")], columns.pop("mover"))
    return columns, float(scores(winners, sides).mean())
