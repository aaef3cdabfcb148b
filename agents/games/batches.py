"""Many games played side by side, by players that choose moves for a batch of states."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from agents.search.search import MEMORY, Evaluator, Search, tree_bytes
from envs.games.boards import Boards
from envs.games.game import DRAW, ONGOING, Game

Chooser = Callable[[ndarray], ndarray]  # from states to moves
# Told of each turn before it is played: which games, their states, and the moves.
Witness = Callable[[ndarray, ndarray, ndarray], None]


class Seating(NamedTuple):
    choosers: Sequence[Chooser]
    seats: ndarray  # [game, player]: which chooser


def play_to_the_end(game: Game, states: ndarray, seating: Seating, witness: Witness | None = None) -> ndarray:
    """The winners."""
    boards, going = Boards(game), np.arange(len(states))
    winners, states = boards.winners(states), states.copy()
    while len(going := going[keep := winners[going] == ONGOING]):
        states = states if keep.all() else states[keep]
        turns, moves = seating.seats[going, boards.movers(states)], np.zeros(len(going), np.int64)
        for index, choose in enumerate(seating.choosers):
            if (theirs := turns == index).any():
                moves[theirs] = choose(states if theirs.all() else states[theirs])
        if witness:
            witness(going, states, moves)
        boards.play(states, moves)
        winners[going] = boards.winners(states)
    return winners


def scores(winners: ndarray, players: ndarray | int) -> ndarray:
    return np.where(winners == DRAW, 0, np.where(winners == players, 1, -1)).astype(np.float32)


def alone(chooser: Chooser, games: int) -> Seating:
    return Seating([chooser], np.zeros((games, 2), np.int64))


def alternating(ours: Chooser, theirs: Chooser, games: int) -> Seating:
    """In game i, `ours` is player i % 2."""
    return Seating([ours, theirs], (np.arange(games)[:, None] + np.arange(2)) % 2)


def draw_from(probabilities: ndarray, rng: np.random.Generator) -> ndarray:
    """An index for each row, which need not sum to 1."""
    running = probabilities.cumsum(1, dtype=np.float64)
    return (running > rng.random((len(running), 1)) * running[:, -1:]).argmax(1)


def sampling(game: Game, policy: Evaluator, rng: np.random.Generator) -> Chooser:
    boards = Boards(game)

    def choose(states: ndarray) -> ndarray:
        logits = np.where(boards.legal(states, sensible=True), policy(states)[0], -np.inf)
        return draw_from(np.exp(logits - logits.max(1, keepdims=True)), rng)

    return choose


def searching(game: Game, evaluator: Evaluator | None, simulations: int, games: int, seed: int) -> Chooser:
    search = Search(
        game, evaluator, trees=games, memory=min((games + 1) * tree_bytes(game, simulations), MEMORY), seed=seed
    )

    def choose(states: ndarray) -> ndarray:
        trees = search.all[: len(states)]
        search.plant(states)
        search.run(simulations, trees=trees)
        return search.findings(trees).move

    return choose
