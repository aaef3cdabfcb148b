"""Monte Carlo tree search of many positions at once, so that a network evaluates their leaves in one batch."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import ndarray
from numpy.lib.recfunctions import repack_fields

from agents.search.playouts import Playouts
from agents.search.simulation import Forest, Leaves, simulator, with_playouts
from agents.search.tree import NO_PARENT, NODE, PUCT, UCT, Selection, clear, is_whole, keep_subtree, sign_of
from envs.compiled import streams
from envs.games.boards import Boards
from envs.games.game import DRAW, ONGOING, Game, score
from runkit import signals
from runkit.errors import UserError
from runkit.jit import unlocked
from runkit.memory import available_bytes
from runkit.seeds import derive_seed
from runkit.storage import State

# From states to logits by move, and each state's value to its mover, from -1 to 1.
Evaluator = Callable[[ndarray], tuple[ndarray, ndarray]]

MEMORY = 2**28  # bytes for all of a search's trees. Once one is full, its leaves are evaluated again, not expanded
MOST_SIMULATIONS = 2**30
PLAYOUTS_PER_ROUND = 256
PACKED = repack_fields(NODE)  # as nodes are stored


def tree_bytes(game: Game, simulations: int) -> int:
    """Ample for one tree. Forced moves are followed, so a simulation may expand more than one node."""
    return min(2 * (simulations + game.longest) * len(game.moves) * NODE.itemsize, MEMORY)


class Findings(NamedTuple):
    """What a search knows of its roots, a row for each. Values are the mover's."""

    move: ndarray  # the best
    value: ndarray  # of that move, and exact where the root is proven
    proven: ndarray
    evaluated: ndarray  # whether the root got priors, which one that is forced or settled within two moves does not
    visits: ndarray  # by move, as are the rest
    values: ndarray  # NaN for a move that is untried or illegal
    priors: ndarray
    best_case: ndarray  # 1 while a move may still win, 0 for a proven draw, -1 for a proven loss, and -2 if illegal
    worst_case: ndarray  # likewise

    def policy(self) -> ndarray:
        """The share of visits, among the proven wins if there are any, or else the moves that are not proven lost."""
        wins, hopes = self.worst_case == 1, self.best_case >= 0
        worthy = np.where(hopes.any(1, keepdims=True), hopes, self.best_case == -1)
        worthy = np.where(wins.any(1, keepdims=True), wins, worthy)
        weights = worthy * (self.visits + 1e-3 * (self.priors + 1e-9))
        return (weights / weights.sum(1, keepdims=True)).astype(np.float32)


class Search:
    def __init__(
        self,
        game: Game,
        evaluator: Evaluator | None = None,
        *,
        trees: int = 1,
        selection: Selection | None = None,
        width: int = 1,
        memory: int = MEMORY,
        seed: int = 0,
    ) -> None:
        """With no `evaluator`, this is plain search: UCT with random playouts.

        Each tree sends up to `width` leaves to the evaluator at a time.
        """
        self.game, self.boards, self.width = game, Boards(game), width
        self.evaluator = evaluator or Playouts(game)
        self.selection = selection or (UCT if isinstance(self.evaluator, Playouts) else PUCT)
        options, rows = len(game.moves), trees * width
        capacity = max(memory // NODE.itemsize // (trees + 1), options + 1)
        if memory > MEMORY and memory > available_bytes():
            raise UserError(
                f"{trees:,} trees need {memory / 1e9:,.1f} GB, which is more than is free. "
                "Lower the simulations, or the games searched at once."
            )
        nodes = np.zeros((trees + 1, capacity), NODE)
        used, goals = np.zeros((2, trees), np.int64)
        noise = np.zeros((trees, options), np.float32)
        self.forest = Forest(nodes[:-1], used, self.boards.starts(trees), goals, noise, streams(seed, trees))
        self._leaves = Leaves(np.zeros(rows, np.int64), np.zeros(rows, np.int64), self.boards.starts(rows))
        self._spare, self._scratch, self._simulator = nodes[-1], self.boards.starts(2), simulator(game)
        self.all = np.arange(trees)
        self.plant(self.forest.states)

    @property
    def visits(self) -> ndarray:
        return self.forest.nodes[:, 0]["visits"]

    @property
    def unfinished(self) -> ndarray:
        return (self.visits < self.forest.goals) & (self.forest.nodes[:, 0]["winner"] == ONGOING)

    def reseed(self, seed: int) -> None:
        """Start its random streams afresh, and those of any playouts."""
        self.forest.rng[:] = streams(seed, len(self.all))
        if isinstance(playouts := getattr(self.evaluator, "playouts", self.evaluator), Playouts):
            playouts.rng[:] = streams(derive_seed(seed, "playouts"), 1)[0]

    def plant(self, states: ndarray, trees: ndarray | None = None) -> None:
        """Start these trees afresh. By default they are the first few."""
        trees = self.all[: len(states)] if trees is None else trees
        self.forest.states[trees] = states
        _plant(self.forest, trees)
        self._note_endings(trees)

    def advance(self, moves: ndarray, trees: ndarray | None = None) -> None:
        """Play a move at each root whose game goes on, and keep what is known of the position that follows."""
        trees = self.all[: len(moves)] if trees is None else trees
        legal = self.boards.legal(self.forest.states[trees])
        going, allowed = legal.any(1), (legal & (np.arange(legal.shape[1]) == np.reshape(moves, (-1, 1)))).any(1)
        if (going & ~allowed).any():
            raise UserError(f"The move for tree {trees[going & ~allowed][0]} is not legal.")
        trees, moves = trees[going], np.asarray(moves)[going]
        states = self.forest.states[trees]
        self.boards.play(states, moves)
        self.forest.states[trees] = states
        _advance(self.forest, trees, np.ascontiguousarray(moves, np.int64), self._spare)
        self._note_endings(trees)

    def run(self, simulations: int | None = None, seconds: float | None = None, trees: ndarray | None = None) -> None:
        """Add so many simulations to each tree, or go on for so long, whichever ends first. A proof ends it sooner."""
        if simulations is None and seconds is None:
            raise UserError("A search needs a budget: simulations, seconds or both.")
        trees = self.all if trees is None else trees
        more = MOST_SIMULATIONS if simulations is None else min(max(simulations, 1), MOST_SIMULATIONS)
        self.forest.goals[:] = 0
        self.forest.goals[trees] = np.minimum(self.visits[trees].astype(np.int64) + more, MOST_SIMULATIONS)
        deadline = math.inf if seconds is None else time.perf_counter() + seconds
        self.step()
        while self.unfinished.any() and time.perf_counter() < deadline:
            self.step()

    def step(self) -> None:
        """One round of simulations in every tree that is short of its goal."""
        signals.quit_if_told_twice()
        forest, leaves, evaluator = self.forest, self._leaves, self.evaluator
        if isinstance(evaluator, Playouts) and not self.selection.puct:
            simulate = with_playouts(self._simulator.descend, evaluator.play_out)
            simulate(forest, self.selection, PLAYOUTS_PER_ROUND, leaves.states[0], self._scratch, evaluator.policy)
        elif count := self._simulator.gather(forest, self.selection, self.width, leaves, self._scratch):
            try:
                logits, values = (np.ascontiguousarray(part, np.float32) for part in evaluator(leaves.states[:count]))
                if logits.shape != (count, len(self.game.moves)) or values.shape != (count,):
                    raise UserError(f"For {count} states the evaluator gave shapes {logits.shape} and {values.shape}.")
                if math.isnan(logits.max()) or not math.isfinite(values.sum()):
                    raise UserError("The evaluator gave a logit or a value that is not a number.")
            except BaseException:
                self.plant(forest.states)  # or their leaves would wait for ever
                raise
            self._simulator.scatter(forest, leaves, logits, values)

    def findings(self, trees: ndarray | None = None) -> Findings:
        """Of roots that have been searched, and whose games go on."""
        trees = self.all if trees is None else trees
        count, shape = len(trees), (len(trees), len(self.game.moves))
        found = Findings(
            move=np.zeros(count, np.int64),
            value=np.zeros(count, np.float32),
            proven=np.zeros(count, bool),
            evaluated=np.zeros(count, bool),
            visits=np.zeros(shape, np.int64),
            values=np.full(shape, np.nan, np.float32),
            priors=np.zeros(shape, np.float32),
            best_case=np.full(shape, -2, np.int8),
            worst_case=np.full(shape, -2, np.int8),
        )
        _read_roots(self.forest, trees, found)
        return found

    def state_dict(self) -> State:
        forest = self.forest
        nodes = np.concatenate([row[:used] for row, used in zip(forest.nodes, forest.used, strict=True)])
        return {
            name: array.copy()
            for name, array in forest._replace(nodes=nodes.astype(PACKED).view(np.uint8))._asdict().items()
        }

    def load_state_dict(self, state: State) -> None:
        for name in Forest._fields[1:]:
            getattr(self.forest, name)[...] = state[name]
        trees = np.split(state["nodes"].view(PACKED), np.cumsum(self.forest.used)[:-1])
        for row, nodes in zip(self.forest.nodes, trees, strict=True):
            if not is_whole(nodes, len(self.game.moves)):
                raise ValueError("a search tree is damaged")
            row[: len(nodes)] = nodes

    def _note_endings(self, trees: ndarray) -> None:
        winners = self.boards.winners(self.forest.states[trees])
        self.forest.nodes["winner"][trees[winners != ONGOING], 0] = winners[winners != ONGOING]


@unlocked
def _plant(forest: Forest, trees: ndarray) -> None:
    for tree in trees:
        clear(forest.nodes[tree], 0, NO_PARENT, 0)
        forest.used[tree] = 1


@unlocked
def _advance(forest: Forest, trees: ndarray, moves: ndarray, spare: ndarray) -> None:
    for i, tree in enumerate(trees):
        forest.used[tree] = keep_subtree(forest.nodes[tree], moves[i], spare)


@unlocked
def _read_roots(forest: Forest, trees: ndarray, found: Findings) -> None:
    """The best move is the quickest proven win, or else the most visited that is not lost, or else the slowest loss.

    A proven draw is taken in place of a move that looks worse than one.
    """
    for i, tree in enumerate(trees):
        nodes = forest.nodes[tree]
        root, highest, draw = nodes[0], (-2.0, 0.0, 0.0), -1
        for child in nodes[root.first : root.first + root.children]:
            move, rank = child.move, (0.0, child.visits + 0.0, child.prior + 0.0)
            found.visits[i, move], found.priors[i, move] = child.visits, child.prior
            if child.winner == ONGOING:
                found.worst_case[i, move], found.best_case[i, move] = -1, 1
                if child.visits:
                    found.values[i, move] = sign_of(root.mover) * child.total / child.visits
            else:
                result = score(child.winner, root.mover)
                found.values[i, move] = found.worst_case[i, move] = found.best_case[i, move] = result
                if child.winner == DRAW:
                    draw = move
                else:
                    rank = (result, -result * child.depth, child.visits + 0.0)
            if rank > highest:
                highest, found.move[i] = rank, move
        if draw >= 0 and found.values[i, found.move[i]] < 0:
            found.move[i] = draw
        value = found.values[i, found.move[i]]
        found.value[i] = sign_of(root.mover) * root.total / max(root.visits, 1) if math.isnan(value) else value
        found.proven[i], found.evaluated[i] = root.winner != ONGOING, root.has_priors
