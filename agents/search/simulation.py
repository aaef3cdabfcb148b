"""A simulation, compiled for one game: select down to a leaf, expand it, have it evaluated, and back the value up."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from numpy import ndarray

from agents.search.tree import Selection, back_up, clear, prove, select, set_priors, sign_of
from envs.compiled import below
from envs.games.game import FIRST, ONGOING, Game, score
from runkit.jit import inlined, unlocked

BLOCKED = -1  # the way down led to a leaf that is waiting for its priors
VISITS_PER_WAITING = 16  # a young tree sends few leaves at once, since each is chosen blind to the others' values


class Forest(NamedTuple):
    """A row for each tree."""

    nodes: ndarray
    used: ndarray  # how many of them
    states: ndarray  # at the roots
    goals: ndarray  # the visits at which each root has been searched enough
    noise: ndarray  # by move, for the root's priors
    rng: ndarray


class Leaves(NamedTuple):
    """A row for each leaf that waits to be evaluated."""

    trees: ndarray
    nodes: ndarray
    states: ndarray


class Simulator(NamedTuple):
    gather: Callable[..., int]
    scatter: Callable[..., None]
    descend: Callable[..., int]


@inlined
def copy_state(source: ndarray, target: ndarray) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@inlined
def is_unfinished(forest: Forest, tree: int) -> bool:
    root = forest.nodes[tree, 0]
    return root.winner == ONGOING and root.visits + root.waiting < forest.goals[tree]


def simulator(game: Game) -> Simulator:
    return _simulator(game.mover, game.is_legal, game.play, game.winner, game.sudden)


@functools.cache
def _simulator(mover: Any, is_legal: Any, play: Any, winner: Any, sudden: bool) -> Simulator:
    @inlined
    def look_ahead(state: ndarray, move: int, options: int, scratch: ndarray) -> tuple[int, int]:
        """The winner and in how many more moves, if `move` ends the game or allows a move that wins it."""
        after, reply = scratch[0], scratch[1]
        copy_state(state, after)
        play(after, move)
        if winner(after) != ONGOING:
            return winner(after), 0
        for answer in range(options):
            if is_legal(after, answer):
                copy_state(after, reply)
                play(reply, answer)
                if winner(reply) == mover(after):
                    return winner(reply), 1
        return ONGOING, 0

    @inlined
    def expand(forest: Forest, tree: int, at: int, state: ndarray, scratch: ndarray) -> int:
        """Give the node a child for each legal move, shuffled to break ties. Counts those that are not proven lost."""
        nodes, options = forest.nodes[tree], forest.noise.shape[1]
        node, count, hopeful = nodes[at], 0, 0
        node.first, node.mover = forest.used[tree], mover(state)
        looks_ahead = sudden and forest.goals[tree] > 1  # a single simulation gives the evaluator's own choice
        for move in range(options):
            if is_legal(state, move):
                index = node.first + below(forest.rng[tree], count + 1)
                nodes[node.first + count] = nodes[index]
                clear(nodes, index, at, move)
                if looks_ahead:
                    nodes[index].winner, nodes[index].depth = look_ahead(state, move, options, scratch)
                nodes[index].prior = nodes[index].winner != 1 - node.mover
                count, hopeful = count + 1, hopeful + int(nodes[index].prior)
        if count == 0:
            raise ValueError("The game goes on, but no move is legal.")
        node.children = count
        forest.used[tree] += count
        prove(nodes, at)
        return hopeful

    @inlined
    def descend(forest: Forest, tree: int, rule: Selection, state: ndarray, scratch: ndarray) -> int:
        """A leaf that is proven or needs evaluating, whose position is left in `state`."""
        nodes, at = forest.nodes[tree], 0
        copy_state(forest.states[tree], state)
        while nodes[at].winner == ONGOING:
            node = nodes[at]
            if node.needs_priors:
                return BLOCKED
            if node.children == 0:
                full = forest.used[tree] + forest.noise.shape[1] > len(nodes)
                # UCT needs no priors, so it spends no memory on a leaf until it comes back to it.
                if at > 0 and (full or (not rule.puct and node.visits == 0)):
                    break
                hopeful = expand(forest, tree, at, state, scratch)
                if node.winner != ONGOING:
                    break
                if rule.puct and hopeful > 1:  # a forced move is simply followed
                    node.needs_priors = True
                    break
            at = select(nodes, at, rule, forest.noise[tree])
            play(state, nodes[at].move)
            if nodes[at].winner == ONGOING and winner(state) != ONGOING:
                nodes[at].winner = winner(state)
                prove(nodes, nodes[at].parent)
        return at

    @unlocked
    def gather(forest: Forest, rule: Selection, width: int, leaves: Leaves, scratch: ndarray) -> int:
        """Simulate until each unfinished tree has up to `width` leaves waiting, and count them."""
        count = 0
        for tree in range(len(forest.nodes)):
            nodes = forest.nodes[tree]
            wanted = count + min(width, 1 + nodes[0].visits // VISITS_PER_WAITING)
            for _ in range(64 * width):  # proven leaves need no evaluator, but the clock must be looked at
                if count == wanted or not is_unfinished(forest, tree):
                    break
                at = descend(forest, tree, rule, leaves.states[count], scratch)
                if at == BLOCKED:
                    break
                if nodes[at].winner != ONGOING:
                    back_up(nodes, at, score(nodes[at].winner, FIRST), 1, 0)
                else:
                    back_up(nodes, at, 0.0, 0, 1)
                    leaves.trees[count], leaves.nodes[count] = tree, at
                    count += 1
        return count

    @unlocked
    def scatter(forest: Forest, leaves: Leaves, logits: ndarray, values: ndarray) -> None:
        """Finish those simulations, given each leaf's logits and its value to its mover."""
        for i in range(len(values)):
            nodes, at = forest.nodes[leaves.trees[i]], leaves.nodes[i]
            if nodes[at].needs_priors:
                set_priors(nodes, at, logits[i])
            back_up(nodes, at, sign_of(mover(leaves.states[i])) * values[i], 1, -1)

    return Simulator(gather, scatter, descend)


@functools.cache
def with_playouts(descend: Any, play_out: Any) -> Callable[..., None]:
    """Whole simulations in one kernel, since a playout takes less time than a call from Python."""

    @unlocked
    def simulate(forest: Forest, rule: Selection, most: int, state: ndarray, scratch: ndarray, policy: Any) -> None:
        for tree in range(len(forest.nodes)):
            nodes = forest.nodes[tree]
            for _ in range(most):
                if not is_unfinished(forest, tree):
                    break
                at = descend(forest, tree, rule, state, scratch)
                winner = nodes[at].winner if nodes[at].winner != ONGOING else play_out(state, forest.rng[tree], policy)
                back_up(nodes, at, score(winner, FIRST), 1, 0)

    return simulate
