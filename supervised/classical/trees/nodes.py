"""Fitted trees as flat arrays, and the walk from root to leaf."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from runkit.errors import UserError
from runkit.jit import inlined, unlocked
from supervised.classical.trees.ranks import lower_bound

LEAF = -1  # in place of a column
SHARED = -1  # in place of the branch that a gap takes
LANES = 64
SHARE = np.dtype([("node", "u4"), ("share", "f8")], align=True)  # of a row
FLOATS = ("thresholds", "weights", "margins", "values", "codes")


class Nodes(NamedTuple):
    """One tree or many. This is the stored format; `FLOATS` are float64, and the rest int32.

    A node's `counts[i]` entries begin at `starts[i]`. Those of a test are its children, which come after it. Those of a
    leaf are in `labels` and `values`: each class that it holds with its share, or label 0 with the mean target.
    """

    roots: np.ndarray
    columns: np.ndarray
    thresholds: np.ndarray  # x <= threshold takes branch 0. NaN at a test of categories.
    starts: np.ndarray
    counts: np.ndarray
    gap_branches: np.ndarray
    weights: np.ndarray  # of the training rows at each node; empty in a forest
    margins: np.ndarray  # from each threshold to the nearest of those rows; empty in a forest
    labels: np.ndarray
    values: np.ndarray
    code_starts: np.ndarray  # each node's span in `codes`; empty if no column is categorical
    code_stops: np.ndarray
    codes: np.ndarray  # rising within a span
    code_branches: np.ndarray


def spans(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The ranges from each start, one after another."""
    return np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())


def parents_of(nodes: Nodes) -> np.ndarray:
    """A root is its own."""
    parents, tests = np.arange(len(nodes.columns)), np.flatnonzero(nodes.columns != LEAF)
    parents[spans(nodes.starts[tests], nodes.counts[tests])] = np.repeat(tests, nodes.counts[tests])
    return parents


def depths_of(nodes: Nodes) -> np.ndarray:
    """Each node counts the steps to an ancestor that is twice as far up in each round."""
    ancestors = parents_of(nodes)
    depths = (ancestors != np.arange(len(ancestors))).astype(np.int64)
    while depths[ancestors].any():
        depths, ancestors = depths + depths[ancestors], ancestors[ancestors]
    return depths


def joined(trees: list[Nodes]) -> Nodes:
    moved, n_nodes, n_values, n_codes = [], 0, 0, 0
    for tree in trees:
        if max(n_nodes + len(tree.columns), n_codes + len(tree.codes), n_values + len(tree.values)) >= 2**31:
            raise UserError("A forest holds at most 2^31 nodes. Grow fewer trees, or raise min_samples_leaf.")
        tree.starts[:] += np.where(tree.columns == LEAF, np.int32(n_values), np.int32(n_nodes))
        codes = {"code_starts": tree.code_starts + n_codes, "code_stops": tree.code_stops + n_codes}
        moved.append(tree._replace(roots=tree.roots + n_nodes, **codes))
        n_nodes, n_values, n_codes = n_nodes + len(tree.columns), n_values + len(tree.values), n_codes + len(tree.codes)
    return Nodes(*map(np.concatenate, zip(*moved, strict=True)))


def checked(stored: dict[str, np.ndarray], n_columns: int, n_outputs: int) -> Nodes:
    """Arrays that may come from a file, made safe to walk without further checks."""
    try:
        nodes = Nodes(*(_as(stored[name], "f8" if name in FLOATS else "i4") for name in Nodes._fields))
        if all(part.ndim == 1 for part in nodes) and _is_sound(nodes, n_columns, n_outputs):
            return nodes
    except KeyError, IndexError, TypeError, ValueError:
        pass
    raise UserError("This model's nodes are damaged: they do not form trees over its columns.")


def _as(array: Any, dtype: str) -> np.ndarray:
    """In the one layout that the kernels are compiled for."""
    return np.require(array, dtype, ("C", "W", "A"))


def _is_sound(nodes: Nodes, n_columns: int, n_outputs: int) -> bool:
    def within(numbers: Any, low: Any, stop: Any) -> bool:
        return bool(np.all((low <= numbers) & (numbers < stop)))

    n, is_leaf = len(nodes.columns), nodes.columns == LEAF
    tests, stops = np.flatnonzero(~is_leaf), nodes.starts.astype(np.int64) + nodes.counts
    counts, n_codes = nodes.counts[tests], nodes.code_stops.astype(np.int64) - nodes.code_starts
    return (
        len(nodes.thresholds) == len(nodes.starts) == len(nodes.counts) == len(nodes.gap_branches) == n
        and len(nodes.weights) == len(nodes.margins) in (0, n)
        and len(nodes.code_starts) == len(nodes.code_stops) in (0, n)
        and len(nodes.labels) == len(nodes.values)
        and len(nodes.codes) == len(nodes.code_branches)
        and len(nodes.roots) > 0
        and within(nodes.roots, 0, n)
        and within(nodes.columns, LEAF, n_columns)
        and within(nodes.labels, 0, n_outputs)
        and within(nodes.starts[is_leaf], 0, stops[is_leaf])
        and within(stops[is_leaf], 1, len(nodes.values) + 1)
        and within(nodes.starts[tests], tests + 1, stops[tests] - 1)
        and within(stops[tests], 0, n + 1)
        and within(nodes.gap_branches[tests], SHARED if len(nodes.weights) else 0, counts)
        and counts.sum() + len(nodes.roots) == n  # and so, with the next, each node has one parent or is a root
        and np.bincount(np.append(spans(nodes.starts[tests], counts), nodes.roots)).max() == 1
        and within(nodes.code_starts, 0, nodes.code_stops.astype(np.int64) + 1)
        and within(nodes.code_stops, 0, len(nodes.codes) + 1)
        and n_codes.sum() <= len(nodes.codes)
        and within(
            nodes.code_branches[spans(nodes.code_starts, n_codes)], 0, np.repeat(nodes.counts[: len(n_codes)], n_codes)
        )
    )


def predict_into(out: np.ndarray, nodes: Nodes, X: Any) -> None:
    """Add to each row of `out` the values of the leaves that the row of X reaches. A sparse X is in CSR form."""
    if np.isinf(X.data if sparse.issparse(X) else X).any():  # checked here, as it brings the rows into the cache
        raise UserError("X contains infinity. Write a missing value as NaN.")
    lanes, shared = np.empty((3, LANES), np.uint32), np.empty(len(nodes.weights), SHARE)
    if not sparse.issparse(X):
        _walk(nodes, _as(X, "f8"), out, lanes, shared)
    else:
        few_rows = np.zeros((max(1, min(2**18 // X.shape[1], len(out))), X.shape[1]))
        starts, columns = X.indptr.astype(np.int64), X.indices.astype(np.uint32)
        _walk_sparse(nodes, starts, columns, _as(X.data, "f8"), few_rows, out, lanes, shared)


@unlocked
def _walk_sparse(
    nodes: Nodes, starts: Any, columns: Any, data: Any, few_rows: Any, out: Any, lanes: Any, shared: Any
) -> None:
    """Spread a few rows out, walk them as dense ones, and wipe them away."""
    for first in range(0, len(out), len(few_rows)):
        stop = min(first + len(few_rows), len(out))
        for row in range(first, stop):
            for entry in range(starts[row], starts[row + 1]):
                few_rows[row - first, columns[entry]] += data[entry]
        _walk(nodes, few_rows[: stop - first], out[first:stop], lanes, shared)
        for row in range(first, stop):
            for entry in range(starts[row], starts[row + 1]):
                few_rows[row - first, columns[entry]] = 0


@unlocked
def _walk(nodes: Nodes, X: Any, out: Any, lanes: Any, shared: Any) -> None:
    """Many pairs of row and tree step down together, so that their waits for memory overlap."""
    rows, places, moving = lanes[0], lanes[1], lanes[2]
    tree = row = 0
    while tree < len(nodes.roots):
        n = 0
        while n < LANES and tree < len(nodes.roots):
            rows[n], places[n], moving[n] = row, nodes.roots[tree], n
            n += 1
            tree, row = (tree, row + 1) if row + 1 < len(X) else (tree + 1, 0)
        n_moving = n
        while n_moving:
            still = 0
            for i in range(n_moving):
                lane = moving[i]
                node = places[lane]
                column = nodes.columns[node]
                if column != LEAF:
                    branch = _branch(nodes, node, X[rows[lane], np.uint32(column)])
                    if branch != SHARED:
                        places[lane], moving[np.uint32(still)] = nodes.starts[node] + branch, lane
                        still += nodes.columns[places[lane]] != LEAF
            n_moving = still
        for lane in range(n):
            if nodes.columns[places[lane]] == LEAF:
                _add_leaf(nodes, places[lane], 1.0, out[rows[lane]])
            else:
                _share_out(nodes, places[lane], X[rows[lane]], out[rows[lane]], shared)


@inlined
def _branch(nodes: Nodes, node: int, x: float) -> int:
    threshold = nodes.thresholds[node]
    if not (np.isnan(x) | np.isnan(threshold)):
        return int(x > threshold)
    if len(nodes.code_starts):
        place = lower_bound(nodes.codes, nodes.code_starts[node], nodes.code_stops[node], x)
        if place < nodes.code_stops[node] and nodes.codes[place] == x:
            return nodes.code_branches[place]
    return nodes.gap_branches[node]


@inlined
def _add_leaf(nodes: Nodes, leaf: int, share: float, out: Any) -> None:
    for entry in range(nodes.starts[leaf], nodes.starts[leaf] + nodes.counts[leaf]):
        out[nodes.labels[entry]] += share * nodes.values[entry]


@inlined
def _share_out(nodes: Nodes, top: int, x: Any, out: Any, stack: Any) -> None:
    """C4.5's walk: at a gap the row goes down every branch, in the proportions that the training rows did."""
    stack[0].node, stack[0].share, n = top, 1.0, 1
    while n:
        n -= 1
        node, share = stack[n].node, stack[n].share
        if nodes.columns[node] == LEAF:
            _add_leaf(nodes, node, share, out)
            continue
        branch = _branch(nodes, node, x[nodes.columns[node]])
        if branch != SHARED:
            stack[n].node = nodes.starts[node] + branch
            n += 1
        else:
            for child in range(nodes.starts[node], nodes.starts[node] + nodes.counts[node]):
                stack[n].node, stack[n].share = child, share * nodes.weights[child] / nodes.weights[node]
                n += 1
