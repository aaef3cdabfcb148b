"""AlphaZero's games against itself. Each game moves as soon as its own search is done, so batches stay full."""

import math
from typing import TYPE_CHECKING

import numpy as np
from numpy import ndarray

from agents.games.batches import draw_from, scores
from agents.games.examples import Columns, joined, packed, rows_of
from agents.search.search import Evaluator, Search, tree_bytes
from agents.search.tree import Selection
from envs.games.game import FIRST, ONGOING, Game
from runkit.jit import unlocked
from runkit.storage import State

if TYPE_CHECKING:
    from agents.alphazero import AlphaZeroConfig

NOISE_CONCENTRATION = 10  # Dirichlet's alpha times the number of legal moves, about as in the paper's three games
READY_SHARE = 8  # moves are made once one game in so many is ready, which spares calls from Python
KEPT = ("planes", "legal", "policy")


class SelfPlay:
    def __init__(self, game: Game, evaluator: Evaluator, config: AlphaZeroConfig, games: int, seed: int) -> None:
        self.config, self.games = config, games
        memory = (games + 1) * tree_bytes(game, config.simulations)
        selection = Selection(True, config.exploration, noise=config.noise)
        self.search = Search(game, evaluator, trees=games, selection=selection, memory=memory, seed=seed)
        self.boards, self.made = self.search.boards, np.zeros(games, np.int64)
        self.unfinished: list[Columns] = []  # the moves of games that go on
        self._begin(self.search.all, np.random.default_rng(seed))

    def play(self, moves: int, rng: np.random.Generator) -> Columns:
        """Make about so many moves. Gives the examples from the games that ended."""
        while moves > 0:
            self.search.step()
            ready = np.flatnonzero(~self.search.unfinished)
            if len(ready) * READY_SHARE >= self.games:
                self._move(ready, rng)
                moves -= len(ready)
        turns = joined(self.unfinished)
        targets = np.zeros(len(turns["game"]), np.float32)
        game, best, played, proven, result = (turns[name] for name in ("game", "best", "played", "proven", "result"))
        value_targets(game, best, played, proven, result, self.config.trace, np.full(self.games, np.nan), targets)
        self.unfinished = [rows_of(turns, np.isnan(targets))]
        examples = {name: turns[name] for name in KEPT} | {"value": targets * turns["sign"]}
        return rows_of(examples, turns["evaluated"] & ~np.isnan(targets))

    def _move(self, trees: ndarray, rng: np.random.Generator) -> None:
        search, boards, config = self.search, self.boards, self.config
        found, states = search.findings(trees), search.forest.states[trees]
        policy, sign = found.policy(), np.where(boards.movers(states) == FIRST, 1, -1).astype(np.float32)
        stray = rng.random(len(trees)) < config.stray
        sampled = draw_from(np.where(stray[:, None], policy > 0, policy), rng)
        moves = np.where(stray | (self.made[trees] < config.sampled_moves), sampled, found.move)
        played = found.values[np.arange(len(trees)), moves]
        turn = {"planes": packed(boards.planes(states)), "legal": (found.priors > 0) | (policy > 0), "policy": policy}
        turn |= {"game": trees, "sign": sign, "best": sign * found.value, "played": sign * played}

        search.advance(moves, trees)
        self.made[trees] += 1
        winners = boards.winners(search.forest.states[trees])
        result = np.where(winners == ONGOING, np.nan, scores(winners, FIRST))
        self.unfinished.append(turn | {"proven": found.proven, "evaluated": found.evaluated, "result": result})
        self._set_goals(trees[winners == ONGOING], rng)
        if (winners != ONGOING).any():
            self._begin(trees[winners != ONGOING], rng)

    def _begin(self, trees: ndarray, rng: np.random.Generator) -> None:
        self.made[trees] = rng.integers(self.config.opening_moves + 1, size=len(trees))
        self.search.plant(self.boards.openings(self.made[trees], rng), trees)
        self._set_goals(trees, rng)

    def _set_goals(self, trees: ndarray, rng: np.random.Generator) -> None:
        """Visits that a root inherits count towards its budget, but the new noise gets a quarter at least."""
        forest, wanted = self.search.forest, self.config.simulations
        forest.goals[trees] = np.maximum(wanted, self.search.visits[trees] + math.ceil(wanted / 4))
        legal = self.boards.legal(forest.states[trees])
        noise = legal * (rng.gamma(NOISE_CONCENTRATION / legal.sum(1, keepdims=True), size=legal.shape) + 1e-30)
        forest.noise[trees] = noise / noise.sum(1, keepdims=True)

    def state_dict(self) -> State:
        unfinished = joined(self.unfinished) if self.unfinished else {}
        return {"search": self.search.state_dict(), "made": self.made.copy(), "unfinished": unfinished}

    def load_state_dict(self, state: State) -> None:
        self.search.load_state_dict(state["search"])
        self.made[:], self.unfinished = state["made"], [state["unfinished"]] if state["unfinished"] else []


@unlocked
def value_targets(
    game: ndarray,
    best: ndarray,
    played: ndarray,
    proven: ndarray,
    result: ndarray,
    trace: float,
    later: ndarray,
    targets: ndarray,
) -> None:
    """G_t = Q(s_t, best) + lambda (G_t+1 - Q(s_t, a_t)), back from each result; NaN while a game goes on.

    With lambda 1 and only best moves, that is the game's result, as in the paper. Less of it lets the search's values
    steady the target, and a move played only to explore does not count against its position (Harutyunyan et al., 2016).
    """
    for t in range(len(game) - 1, -1, -1):
        following = later[game[t]] if math.isnan(result[t]) else result[t]
        if math.isnan(following):
            targets[t] = math.nan
        else:
            surprise = 0.0 if proven[t] or math.isnan(played[t]) else following - played[t]
            targets[t] = later[game[t]] = min(max(best[t] + trace * surprise, -1.0), 1.0)
