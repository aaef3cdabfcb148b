"""The search for a row's nearest neighbours, and for all those within a radius. It is always exact.

In few columns a k-d tree rules out most rows unseen. In many it cannot, so every row is scanned, a tile at a time.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from runkit import memory
from runkit.jit import inlined, unlocked
from runkit.threads import blocks, shared, thread_count
from supervised.classical.nearest.pairwise import (
    CANCELLED,
    Rows,
    columns_of,
    cost_between,
    costs_from,
    dense,
    frozen,
    lifted,
    middle,
    partners,
    require_measurable,
    term,
    tidy,
)

Pairs = tuple[np.ndarray, np.ndarray]

MOST_PAIRS = 2**21  # that a thread holds at once
RUN = 32  # entries of a tile that are dismissed together
NO_ROWS = frozen(np.empty((0, 0)))


def suits_a_tree(points: Rows) -> bool:
    """A tree pays once there are enough rows to split every column a few times."""
    return not sparse.issparse(points) and np.log2(len(points)) >= points.shape[1] + 3


def searcher(points: Rows, p: float) -> Tree | Scan:
    """For rows from `Metric.points`."""
    if sparse.issparse(points):
        return SparseScan(points, p)
    if suits_a_tree(points):
        return Tree(points, p)
    return EuclideanScan(points, p) if p == 2 else Scan(points, p)


def _room_for(queries: int, k: int) -> Pairs:
    memory.require(32 * queries * k, f"{k:,} neighbours of each of {queries:,} rows", "Ask for fewer.")
    return np.full((queries, k), np.inf), np.zeros((queries, k), np.int64)


class Tree:
    def __init__(self, points: np.ndarray, p: float) -> None:
        self.points, self.p = points, p
        self.tree = KDTree(points, leafsize=32, balanced_tree=False)

    def nearest(self, queries: Rows, k: int, n_jobs: int | None = None) -> Pairs:
        """The costs and the indices of each query's k nearest points, nearest first."""
        queries = dense(queries)
        costs, indices = _room_for(len(queries), k)
        # Queries that follow a near one find its part of the tree in the cache.
        order = np.argsort(queries[:, 0]) if queries is not self.points else self.tree.indices

        def ask(block: slice) -> None:
            rows = order[block]
            distances, indices[rows] = self.tree.query(queries[rows], np.arange(1, k + 1), p=self.p)
            costs[rows] = distances**self.p

        shared(ask, blocks(len(queries), 2**14 // self.points.shape[1]), n_jobs)
        require_measurable(costs.max())
        return costs, indices

    def within(self, cost: float, n_jobs: int | None = None) -> Iterator[Pairs]:
        """The pairs of points that are no further apart, as (rows, neighbours). A row's pairs all come at once."""
        radius, order = cost ** (1 / self.p), self.tree.indices
        threads = thread_count(n_jobs)
        # Rows that are adjacent in the tree have about as many neighbours, so a sample is enough to size the groups.
        counts = self.tree.query_ball_point(
            self.points[order[::8]], radius, self.p, return_length=True, workers=threads
        )
        counts = counts.repeat(8)[: len(order)]
        groups = np.split(order, np.flatnonzero(np.diff(counts.cumsum() // (MOST_PAIRS // 16))) + 1)

        def pairs(rows: np.ndarray) -> Pairs:
            near = KDTree(self.points[rows]).sparse_distance_matrix(self.tree, radius, self.p, output_type="ndarray")
            return rows[near["i"]], near["j"].astype(np.int64)

        for wave in blocks(len(groups), 4 * threads):
            yield from shared(pairs, groups[wave], n_jobs)


class Scan:
    """Like a `Tree`, by way of tiles of costs. Of points that are equally near, the earlier comes first."""

    def __init__(self, points: Rows, p: float) -> None:
        self.points, self.p = points, p
        self.height, self.width = 64, max(2**15 // points.shape[1], 256)

    @cached_property
    def columns(self) -> np.ndarray:
        return columns_of(self.points)

    def tiles(self, queries: Rows) -> Iterator[tuple[int, np.ndarray]]:
        """The first point's index, and the costs from each query to the points from there on."""
        for block in blocks(len(self.points), self.width):
            tile = np.empty((len(queries), block.stop - block.start))
            _fill(queries, self.columns, block.start, self.p, tile)
            yield block.start, tile

    def to_measure(self, queries: Rows) -> Pairs:
        """The queries and the points, if tiles hold only floors under the costs."""
        return NO_ROWS, NO_ROWS

    def alike(self, queries: Rows) -> Rows:
        return frozen(dense(queries))

    def nearest(self, queries: Rows, k: int, n_jobs: int | None = None) -> Pairs:
        costs, indices = _room_for(queries.shape[0], k)

        def ask(block: slice) -> None:
            asked = self.alike(queries[block])
            for start, tile in self.tiles(asked):
                _keep_nearest(tile, start, *self.to_measure(asked), costs[block], indices[block])
            _sort_heaps(costs[block], indices[block])

        shared(ask, blocks(len(costs), self.height), n_jobs)
        require_measurable(costs.max())
        return costs, indices

    def within(self, cost: float, n_jobs: int | None = None) -> Iterator[Pairs]:
        n = self.points.shape[0]

        def pairs(block: slice) -> Pairs:
            asked, count = self.alike(self.points[block]), 0
            found = np.empty((2, asked.shape[0] * n), np.int64)
            for start, tile in self.tiles(asked):
                count = _keep_within(tile, start, *self.to_measure(asked), cost, found, count)
            return found[0, :count] + block.start, found[1, :count].copy()

        groups = blocks(n, min(self.height, max(MOST_PAIRS // n, 16)))
        for wave in blocks(len(groups), 4 * thread_count(n_jobs)):
            yield from shared(pairs, groups[wave], n_jobs)


class EuclideanScan(Scan):
    """A float32 matrix product rules out nearly every point, and the rest are measured in full precision."""

    def __init__(self, points: np.ndarray, p: float) -> None:
        super().__init__(points, p)
        self.origin = middle(points)
        self.height, self.width = 256, 512

    @cached_property
    def lifted(self) -> np.ndarray:
        return lifted(self.points, self.origin)

    def tiles(self, queries: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        asked = partners(queries, self.origin)
        for block in blocks(len(self.points), self.width * self.height // len(asked)):
            yield block.start, asked @ self.lifted[block].T

    def to_measure(self, queries: np.ndarray) -> Pairs:
        return queries, self.points


class SparseScan(Scan):
    """The cost is the two rows' own costs from zero, corrected in the few columns that both use."""

    def __init__(self, points: Rows, p: float) -> None:
        super().__init__(points, p)
        self.height = max(2**17 // points.shape[0], 1)
        self.by_column = _arrays(tidy(points.T))
        self.own = self._from_zero(points)

    def _from_zero(self, rows: Rows) -> np.ndarray:
        owners = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))
        return np.bincount(owners, abs(rows.data) ** self.p, rows.shape[0]).astype(float)

    def alike(self, queries: Rows) -> Rows:
        return tidy(queries)

    def tiles(self, queries: Rows) -> Iterator[tuple[int, np.ndarray]]:
        tile = np.zeros((queries.shape[0], len(self.own)))
        asked, points = _arrays(queries), _arrays(self.points)
        _fill_sparse(asked, self._from_zero(queries), points, self.by_column, self.own, self.p, tile)
        yield 0, tile


def _arrays(rows: sparse.csr_array) -> tuple[np.ndarray, ...]:
    return rows.indptr, rows.indices, rows.data


@unlocked
def _fill(queries: np.ndarray, columns: np.ndarray, start: int, p: float, tile: np.ndarray) -> None:
    for q in range(len(queries)):
        costs_from(queries[q], columns, start, p, tile[q])


@inlined
def _row(rows: tuple, i: int) -> tuple:
    starts, columns, values = rows
    return columns[starts[i] : starts[i + 1]], values[starts[i] : starts[i + 1]]


@unlocked
def _fill_sparse(
    queries: tuple, asked: np.ndarray, points: tuple, by_column: tuple, own: np.ndarray, p: float, tile: np.ndarray
) -> None:
    for q in range(len(tile)):
        costs, (columns, values) = tile[q], _row(queries, q)
        for entry in range(len(columns)):
            a, (users, theirs) = values[entry], _row(by_column, columns[entry])
            alone = term(a, p)
            for u in range(len(users)):
                b = theirs[u]
                costs[np.uint64(users[u])] += -2 * a * b if p == 2 else term(a - b, p) - alone - term(b, p)
        for i in range(len(costs)):
            costs[i] += asked[q] + own[i]
            if not costs[i] >= CANCELLED * (asked[q] + own[i]):
                others, theirs = _row(points, i)
                costs[i] = _sparse_cost(columns, values, others, theirs, p)


@inlined
def _sparse_cost(columns: np.ndarray, values: np.ndarray, others: np.ndarray, theirs: np.ndarray, p: float) -> float:
    total, i, j = 0.0, 0, 0
    while i < len(columns) or j < len(others):
        first = i < len(columns) and (j == len(others) or columns[i] <= others[j])
        second = j < len(others) and (i == len(columns) or others[j] <= columns[i])
        total += term((values[i] if first else 0.0) - (theirs[j] if second else 0.0), p)
        i, j = i + first, j + second
    return total


@inlined
def _any_within(entries: np.ndarray, first: int, limit: float) -> bool:
    """With no early exit, this compiles to a few vector instructions."""
    if first + RUN > len(entries):
        return True
    found = False
    for i in range(RUN):
        found |= entries[np.uint64(first + i)] <= limit
    return found


@unlocked
def _keep_nearest(
    tile: np.ndarray, start: int, queries: np.ndarray, points: np.ndarray, costs: np.ndarray, indices: np.ndarray
) -> None:
    """Each query's best so far are a heap, with the worst of them on top."""
    for q in range(len(tile)):
        entries, heap, who = tile[q], costs[q], indices[q]
        worst = heap[0]
        for first in range(0, len(entries), RUN):
            if worst > 0 and _any_within(entries, first, worst):
                for i in range(first, min(first + RUN, len(entries))):
                    if entries[i] < worst:
                        cost = cost_between(queries[q], points[start + i], 2.0) if len(points) else entries[i]
                        if cost < worst:
                            _replace_top(heap, who, len(heap), cost, start + i)
                            worst = heap[0]


@inlined
def _replace_top(heap: np.ndarray, who: np.ndarray, size: int, cost: float, index: int) -> None:
    at, child = 0, 1
    while child < size:
        child += child + 1 < size and (heap[child + 1], who[child + 1]) > (heap[child], who[child])
        if (heap[child], who[child]) <= (cost, index):
            break
        heap[at], who[at] = heap[child], who[child]
        at, child = child, 2 * child + 1
    heap[at], who[at] = cost, index


@unlocked
def _sort_heaps(costs: np.ndarray, indices: np.ndarray) -> None:
    for q in range(len(costs)):
        heap, who = costs[q], indices[q]
        for last in range(len(heap) - 1, 0, -1):
            top = heap[0], who[0]
            _replace_top(heap, who, last, heap[last], who[last])
            heap[last], who[last] = top


@unlocked
def _keep_within(
    tile: np.ndarray, start: int, queries: np.ndarray, points: np.ndarray, limit: float, found: np.ndarray, count: int
) -> int:
    d = points.shape[1]
    for q in range(len(tile)):
        entries = tile[q]
        for first in range(0, len(entries), RUN):
            if _any_within(entries, first, limit):
                for i in range(first, min(first + RUN, len(entries))):
                    if entries[i] <= limit and (not d or cost_between(queries[q], points[start + i], 2.0) <= limit):
                        found[0, count], found[1, count] = q, start + i
                        count += 1
    return count
