"""A search tree as one flat array, and the steps that need no game: selection, backup, proof and reuse.

The root is node 0, and a node's children lie side by side. Values are all the first player's, so nothing is negated on
the way up, and a game in which someone moves twice needs no special care.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from envs.games.game import DRAW, FIRST, ONGOING
from runkit.jit import inlined

NODE = np.dtype(
    [
        ("total", np.float64),  # of the values backed up through here
        ("visits", np.int32),
        ("prior", np.float32),
        ("parent", np.int32),
        ("first", np.int32),  # child
        ("children", np.int16),  # 0 until the node is expanded
        ("move", np.int16),  # that leads here
        ("waiting", np.int16),  # simulations through here whose leaves are not yet evaluated
        ("depth", np.int16),  # of the proof, in moves
        ("winner", np.int8),  # with best play, once that is proven; until then ONGOING
        ("mover", np.int8),
        ("needs_priors", np.bool_),
        ("has_priors", np.bool_),
    ],
    align=True,
)
NO_PARENT = -1


class Selection(NamedTuple):
    """How a simulation picks its way down."""

    puct: bool  # follow the evaluator's priors; otherwise UCT, which tries every move
    exploration: float  # c in either formula, for values from -1 to 1
    caution: float = 0.2  # PUCT takes an untried move to be this much worse than the position
    noise: float = 0.0  # the share of noise in the root's priors


UCT, PUCT = Selection(False, 1.0), Selection(True, 2.0)


@inlined
def uct(value: float, visits: int, log_parent_visits: float, c: float) -> float:
    """Q + c sqrt(ln N / n) (Kocsis and Szepesvari, 2006)."""
    return value + c * math.sqrt(log_parent_visits / visits)


@inlined
def puct(value: float, visits: int, root_parent_visits: float, prior: float, c: float) -> float:
    """Q + c P sqrt(N) / (1 + n) (Silver et al., 2016)."""
    return value + c * prior * root_parent_visits / (1 + visits)


@inlined
def sign_of(player: int) -> int:
    return 1 if player == FIRST else -1


@inlined
def clear(nodes: ndarray, at: int, parent: int, move: int) -> None:
    node = nodes[at]
    node.total = node.visits = node.prior = node.first = node.children = node.waiting = node.depth = node.mover = 0
    node.parent, node.move, node.winner = parent, move, ONGOING
    node.needs_priors = node.has_priors = False


@inlined
def select(nodes: ndarray, at: int, rule: Selection, noise: ndarray) -> int:
    """The child to try next. One that is proven lost never is, and simulations still waiting count as losses."""
    node = nodes[at]
    sign, parent_visits = sign_of(node.mover), max(node.visits + node.waiting, 1)
    scale = math.sqrt(parent_visits) if rule.puct else math.log(parent_visits)
    untried = sign * node.total / max(node.visits, 1) - rule.caution
    best, highest = -1, -math.inf
    for index in range(node.first, node.first + node.children):
        child = nodes[index]
        if child.winner == 1 - node.mover:
            continue
        visits = child.visits + child.waiting
        if visits == 0 and not rule.puct:
            return index
        value = (sign * child.total - child.waiting) / visits if visits else untried
        if child.winner == DRAW:  # there is nothing more to find out
            worth = 0.0
        elif rule.puct:
            prior = child.prior + rule.noise * (noise[child.move] - child.prior) if at == 0 else child.prior
            worth = puct(value, visits, scale, prior, rule.exploration)
        else:
            worth = uct(value, visits, scale, rule.exploration)
        if worth > highest or best < 0:
            best, highest = index, worth
    return best


@inlined
def set_priors(nodes: ndarray, at: int, logits: ndarray) -> None:
    """A softmax over the moves that are legal and not proven lost. If the logits rule them all out, all are equal."""
    node = nodes[at]
    children = nodes[node.first : node.first + node.children]
    highest, total = -math.inf, 0.0
    for child in children:
        if child.winner != 1 - node.mover:
            highest = max(highest, logits[child.move])
    for child in children:
        weight = math.exp(logits[child.move] - highest) if math.isfinite(highest) else 1.0
        child.prior = weight if child.winner != 1 - node.mover else 0.0
        total += child.prior
    for child in children:
        child.prior /= total
    node.needs_priors, node.has_priors = False, True


@inlined
def back_up(nodes: ndarray, at: int, value: float, visits: int, waiting: int) -> None:
    while at != NO_PARENT:
        node = nodes[at]
        node.total += value
        node.visits += visits
        node.waiting += waiting
        at = node.parent


@inlined
def prove(nodes: ndarray, at: int) -> None:
    """Settle this node and those above it, as far as their children allow (Winands et al., 2008).

    One winning move proves a win. A draw or a loss is proven only once every move is.
    """
    while at != NO_PARENT:
        node = nodes[at]
        quickest_win, longest, drawn, unknown = -1, 0, False, False
        for child in nodes[node.first : node.first + node.children]:
            if child.winner == node.mover and (quickest_win < 0 or child.depth < quickest_win):
                quickest_win = child.depth
            longest = max(longest, child.depth)
            drawn |= child.winner == DRAW
            unknown |= child.winner == ONGOING
        if quickest_win >= 0:
            node.winner, node.depth = node.mover, quickest_win + 1
        elif unknown:
            return
        else:
            node.winner, node.depth = DRAW if drawn else 1 - node.mover, longest + 1
        at = node.parent


@inlined
def keep_subtree(nodes: ndarray, move: int, spare: ndarray) -> int:
    """Make the root's child by `move` the root, and pack what is below it. Gives the number of nodes left."""
    clear(spare, 0, NO_PARENT, move)
    for index in range(nodes[0].first, nodes[0].first + nodes[0].children):
        if nodes[index].move == move and nodes[index].children:
            spare[0] = nodes[index]
            spare[0].parent = NO_PARENT
    at, used = 0, 1
    while at < used:
        first, spare[at].first = spare[at].first, used
        for index in range(first, first + spare[at].children):
            spare[used] = nodes[index]
            spare[used].parent = at
            used += 1
        at += 1
    for at in range(used):
        nodes[at] = spare[at]
    return used


def is_whole(nodes: ndarray, moves: int) -> bool:
    """Whether a stored tree's links stay within it, and lead neither down nor up in a circle."""
    at, first, parent = np.arange(len(nodes)), nodes["first"].astype(np.int64), nodes["parent"]
    down = (nodes["children"] == 0) | ((nodes["children"] > 0) & (first > at) & (first + nodes["children"] <= len(at)))
    up = (parent >= NO_PARENT) & (parent < at)
    return len(at) > 0 and bool((down & up & (nodes["move"] >= 0) & (nodes["move"] < moves)).all())
