"""A quick measure of a player while it trains: a few games against plain search, with small budgets."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy import ndarray

from agents.games.batches import alternating, play_to_the_end, scores, searching
from agents.games.model import WITHOUT_SEARCH, Model
from envs.games.boards import Boards
from envs.games.game import Game
from runkit import signals
from runkit.hardware import using_threads
from runkit.logs import Row
from runkit.loop import EVAL_SCORE
from runkit.seeds import derive_seed
from runkit.threads import side_by_side

OUR_SIMULATIONS, THEIR_SIMULATIONS = 32, 500
OPENING_MOVES = 2


@dataclass(frozen=True)
class Standing:
    results: ndarray  # 1, 0 or -1 for each game
    more: dict[str, Any] = field(default_factory=dict)  # for the summary
    steps = 0

    @property
    def mean(self) -> float:
        return float(self.results.mean())

    def metrics(self) -> Row:
        return {EVAL_SCORE: self.mean}

    def summary(self) -> dict[str, Any]:
        counts = {"eval_episodes": len(self.results), "eval_record": self.record}
        return {"eval_mean": self.mean, "eval_std": float(self.results.std())} | counts | self.more

    @property
    def record(self) -> dict[str, int]:
        return {name: int((self.results == result).sum()) for name, result in (("won", 1), ("drew", 0), ("lost", -1))}


def measure(game: Game, model: Model, part: str, games: int, seed: int, device: torch.device, workers: int) -> Standing:
    """Each random opening is played from both sides."""
    lengths = np.full((games + 1) // 2, OPENING_MOVES)
    openings = Boards(game).openings(lengths, np.random.default_rng(seed))
    shares = np.array_split(openings, min(workers, len(openings)))

    def play(index: int) -> ndarray:
        states, own_seed = shares[index].repeat(2, 0), derive_seed(seed, "yardstick", index)
        evaluator = model.evaluator(game, part, own_seed, device, batch=len(states))
        ours = searching(game, evaluator, 1 if part in WITHOUT_SEARCH else OUR_SIMULATIONS, len(states), own_seed)
        seating = alternating(ours, searching(game, None, THEIR_SIMULATIONS, len(states), own_seed), len(states))
        winners = play_to_the_end(game, states, seating, lambda *turn: signals.give_way())
        return scores(winners, np.arange(len(states)) % 2)

    with using_threads(1):
        return Standing(np.concatenate(side_by_side(play, range(len(shares)))))
