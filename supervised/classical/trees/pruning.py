"""Cutting a grown tree back: by cost and complexity, as CART does, or by estimated errors, as C4.5 does."""

import heapq
from typing import Any

import numpy as np
from scipy.special import betaincinv

from runkit.jit import kernel
from supervised.classical.trees.growing import Tree
from supervised.classical.trees.nodes import LEAF, Nodes, parents_of, spans


def by_cost_complexity(tree: Tree, alpha: float) -> Tree:
    """The smallest subtree that minimises R(T) + alpha |leaves|, where R is the leaves' mean impurity."""
    links, alphas, _ = weakest_links(tree)
    cuts = np.zeros(len(tree.gains), bool)
    cuts[links[alphas <= alpha]] = True
    return _cut_back(tree, cuts)


def weakest_links(tree: Tree) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The tests in the order that a rising alpha removes them, the alpha at which each goes, and what R then gains."""
    nodes = tree.nodes
    steps = _weakest_links(parents_of(nodes), nodes.columns != LEAF, tree.gains / nodes.weights[0])
    alphas, links, losses = steps.T
    return links.astype(np.int64), np.maximum.accumulate(alphas), losses


@kernel
def _weakest_links(parents: Any, is_test: Any, gains: Any) -> np.ndarray:
    """The weakest link is the test whose subtree gains least for each test in it (Breiman et al., 1984).

    Cutting one can only strengthen those above it, so their places in the queue are put right when their turn comes.
    """
    sizes = is_test.astype(np.int64)
    for node in range(len(parents) - 1, 0, -1):
        gains[parents[node]] += gains[node]
        sizes[parents[node]] += sizes[node]
    queue = [(gains[node] / sizes[node], node) for node in range(len(parents)) if is_test[node]]
    heapq.heapify(queue)
    steps, n = np.empty((len(queue), 3)), 0
    while sizes[0]:
        alpha, link = heapq.heappop(queue)
        above = link
        while above and sizes[above]:
            above = parents[above]
        if not sizes[above]:  # it went with a link above it
            continue
        gain, size = gains[link], sizes[link]
        if gain / size > alpha:
            heapq.heappush(queue, (gain / size, link))
            continue
        steps[n, 0], steps[n, 1], steps[n, 2], sizes[link] = max(alpha, 0.0), link, gain, 0
        n += 1
        while link:
            link = parents[link]
            gains[link] -= gain
            sizes[link] -= size
    return steps[:n]


def upper_error_rate(errors: Any, n: Any, confidence: float) -> Any:
    """The rate p at which P(at most `errors` wrong of n) = confidence."""
    return betaincinv(errors + 1, n - errors, 1 - confidence)


def by_estimated_errors(tree: Tree, confidence: float) -> Tree:
    """From the leaves up, a test becomes a leaf if n U(errors, n) is no more than its own leaves' sum of that."""
    nodes = tree.nodes
    estimates = nodes.weights * upper_error_rate(tree.errors, nodes.weights, confidence)
    return _cut_back(tree, _no_worse_as_leaves(nodes, estimates))


@kernel
def _no_worse_as_leaves(nodes: Nodes, costs: Any) -> np.ndarray:
    cuts = np.zeros(len(costs), np.bool_)
    for node in range(len(costs) - 1, -1, -1):
        if nodes.columns[node] != LEAF:
            below = 0.0
            for child in range(nodes.starts[node], nodes.starts[node] + nodes.counts[node]):
                below += costs[child]
            cuts[node], costs[node] = costs[node] <= below, min(costs[node], below)
    return cuts


def _cut_back(tree: Tree, cuts: np.ndarray) -> Tree:
    nodes, kept = _collapsed(tree.nodes, cuts)
    return Tree(nodes, tree.impurities[kept], np.where(nodes.columns == LEAF, 0, tree.gains[kept]), tree.errors[kept])


def _collapsed(nodes: Nodes, cuts: np.ndarray) -> tuple[Nodes, np.ndarray]:
    """One tree, with a leaf in place of each node where `cuts` is true. Also which nodes it keeps."""
    parents, everyone = parents_of(nodes), np.arange(len(cuts))
    heirs = _heirs(parents, cuts)
    kept = heirs == everyone
    numbers = np.cumsum(kept) - 1

    leaves = np.flatnonzero(nodes.columns == LEAF)
    entries, leaves = spans(nodes.starts[leaves], nodes.counts[leaves]), np.repeat(leaves, nodes.counts[leaves])
    shares = nodes.values[entries] * (nodes.weights[leaves] / nodes.weights[heirs[leaves]])
    pairs, places = np.unique(numbers[heirs[leaves]] << 32 | nodes.labels[entries], return_inverse=True)
    n_values = np.bincount(pairs >> 32, minlength=kept.sum())

    is_test = (nodes.columns != LEAF)[kept] & ~cuts[kept]
    n_codes = (nodes.code_stops - nodes.code_starts)[kept] * is_test if len(nodes.code_starts) else nodes.code_starts
    codes = spans(nodes.code_starts[kept[: len(nodes.code_starts)]], n_codes)
    first_children = numbers[nodes.starts[kept] * is_test]
    cut_back = Nodes(
        roots=nodes.roots,
        columns=np.where(is_test, nodes.columns[kept], LEAF),
        thresholds=np.where(is_test, nodes.thresholds[kept], np.nan),
        starts=np.where(is_test, first_children, np.cumsum(n_values) - n_values).astype(np.int32),
        counts=np.where(is_test, nodes.counts[kept], n_values).astype(np.int32),
        gap_branches=nodes.gap_branches[kept] * is_test,
        weights=nodes.weights[kept],
        margins=nodes.margins[kept],
        labels=(pairs & 2**32 - 1).astype(np.int32),
        values=np.bincount(places, shares),
        code_starts=(np.cumsum(n_codes) - n_codes).astype(np.int32),
        code_stops=np.cumsum(n_codes).astype(np.int32),
        codes=nodes.codes[codes],
        code_branches=nodes.code_branches[codes],
    )
    return cut_back, kept


@kernel
def _heirs(parents: Any, cuts: Any) -> np.ndarray:
    """For each node, the highest cut above it, or else itself."""
    heirs = np.arange(len(parents))
    for node in range(1, len(parents)):
        if cuts[heirs[parents[node]]]:
            heirs[node] = heirs[parents[node]]
    return heirs
