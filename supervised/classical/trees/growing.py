"""One grower for CART, ID3 and C4.5: take a node, choose its test, deal its rows to the branches, and repeat."""

from typing import Any, NamedTuple

import numpy as np

from runkit import memory
from runkit.jit import inlined, unlocked
from supervised.classical.trees.nodes import LEAF, SHARED, Nodes
from supervised.classical.trees.ranks import POSITION, Ranks, level, sort_keys
from supervised.classical.trees.splitting import (
    C45,
    CART,
    HAIR,
    NO_GAIN,
    NODE,
    TEST,
    Bench,
    Method,
    bench_for,
    find_runs,
    gather,
    purity,
    term,
    try_column,
)

GROWN = np.dtype(
    [(name, "i4") for name in ("column", "start", "count", "gap_branch", "code_start", "code_stop")]
    + [(name, "f8") for name in ("threshold", "margin", "weight", "impurity", "gain", "errors")],
    align=True,
)
# A node that waits its turn. It has rows[start:stop], and `share` of each of rows[gap_start:gap_stop].
# Rows from `free` on are no one's, and the first `constants` columns in the order of drawing do not vary here.
WAITING = np.dtype(
    [(name, "i8") for name in ("node", "start", "stop", "gap_start", "gap_stop", "free", "depth", "constants")]
    + [("share", "f8")],
    align=True,
)
VALUE = np.dtype([("label", "i4"), ("value", "f8")], align=True)
CODE = np.dtype([("branch", "i4"), ("code", "f8")], align=True)
GAP = -1  # in place of a row's branch


class Tree(NamedTuple):
    """One tree, with what pruning and importances need to know of each node."""

    nodes: Nodes
    impurities: np.ndarray  # times the weight
    gains: np.ndarray  # likewise
    errors: np.ndarray  # the weight outside the heaviest class


class Site(NamedTuple):
    """A tree under construction."""

    nodes: np.ndarray
    values: np.ndarray
    codes: np.ndarray
    used: np.ndarray  # how many of each of those three
    waiting: np.ndarray
    weights: np.ndarray  # beside the bench's rows
    classes: np.ndarray  # those at the node
    labels: np.ndarray  # each class's place among those
    columns: np.ndarray  # in the order of drawing
    tests: np.ndarray
    branches: np.ndarray  # of each position
    random: np.ndarray


def grow(table: Ranks, y: np.ndarray, rows: np.ndarray, weights: np.ndarray, method: Method, seed: int) -> Tree:
    """From `rows` of the table, each with a positive weight. `y` holds numbers, or the classes' indices as floats."""
    n_columns, n_classes, has_codes = len(method.categorical), max(method.n_classes, 1), bool(method.categorical.any())
    # Only lists of categories and shared rows can outgrow 2n. Memory that is never written costs nothing.
    room = len(rows) * (16 if has_codes or method.algorithm == C45 else 2)
    while True:
        bench = bench_for(np.empty(room, np.uint32), table.n_rows, n_classes)
        site = Site(
            nodes=np.empty(room, GROWN),
            values=np.empty(room, VALUE),
            codes=np.empty(room * has_codes, CODE),
            used=np.array([1, 0, 0]),
            waiting=np.empty(room, WAITING),
            weights=np.empty(room),
            classes=np.empty(n_classes, np.int64),
            labels=np.zeros(n_classes, np.int64),
            columns=np.arange(n_columns),
            tests=np.empty(n_columns, TEST),
            branches=np.empty(len(bench.items), np.int32),
            random=np.array([seed], np.uint64),
        )
        bench.rows[: len(rows)], site.weights[: len(rows)] = rows, weights
        site.waiting[0] = 0, 0, len(rows), 0, 0, len(rows), 0, 0, 0
        if _grow(table, y, method, bench, site, np.empty(1, NODE)):
            return _finished(site, has_codes)
        room *= 4
        memory.require(room * 64, "This tree", "Set max_depth, raise min_samples_leaf, or merge rare categories.")


def _finished(site: Site, has_codes: bool) -> Tree:
    grown, values, codes = (part[:n] for part, n in zip((site.nodes, site.values, site.codes), site.used, strict=True))
    spans = grown[: len(grown) * has_codes]
    nodes = Nodes(
        roots=np.zeros(1, np.int32),
        columns=grown["column"].copy(),
        thresholds=grown["threshold"].copy(),
        starts=grown["start"].copy(),
        counts=grown["count"].copy(),
        gap_branches=grown["gap_branch"].copy(),
        weights=grown["weight"].copy(),
        margins=grown["margin"].copy(),
        labels=values["label"].copy(),
        values=values["value"].copy(),
        code_starts=spans["code_start"].copy(),
        code_stops=spans["code_stop"].copy(),
        codes=codes["code"].copy(),
        code_branches=codes["branch"].copy(),
    )
    return Tree(nodes, grown["impurity"].copy(), grown["gain"].copy(), grown["errors"].copy())


@unlocked
def _grow(table: Ranks, y: Any, method: Method, bench: Bench, site: Site, current: Any) -> bool:
    """Depth first, from a stack. False if the tree needs more room."""
    node, n_waiting = current[0], 1
    while n_waiting:
        n_waiting -= 1
        turn = site.waiting[n_waiting]
        if not _take_rows(turn, node, bench, site):
            return False
        mean = _load(y, method, bench, site, node)
        grown = site.nodes[turn.node]
        grown.weight, grown.impurity, grown.code_start, grown.code_stop = node.weight, node.impurity, 0, 0
        grown.errors, chosen = max(node.weight - node.majority, 0.0), -1
        if node.impurity > 0 and turn.depth < method.max_depth and node.size + HAIR >= 2 * method.min_size:
            chosen = _choose_test(table, method, bench, site, node, turn)
        if chosen < 0:
            if site.used[1] + node.n_classes > len(site.values):
                return False
            _make_leaf(grown, mean, method, bench, site, node)
        else:
            if not _make_test(grown, site.tests[chosen], table, method, bench, site, node):
                return False
            _deal_rows(grown, n_waiting, method, bench, site, node)
            n_waiting += grown.count
    return True


@inlined
def _take_rows(turn: Any, node: Any, bench: Bench, site: Site) -> bool:
    """Rows that C4.5 shares are copied only now, so that thousands of waiting branches do not each hold them."""
    node.start, node.n = turn.start, turn.stop - turn.start
    if turn.gap_stop > turn.gap_start:
        node.start, node.n = turn.free, node.n + turn.gap_stop - turn.gap_start
        if node.start + node.n > len(bench.rows):
            return False
        for start, stop, share in ((turn.start, turn.stop, 1.0), (turn.gap_start, turn.gap_stop, turn.share)):
            for i in range(start, stop):
                bench.rows[turn.free], site.weights[turn.free] = bench.rows[i], max(site.weights[i] * share, 1e-150)
                turn.free += 1
    return True


@inlined
def _load(y: Any, method: Method, bench: Bench, site: Site, node: Any) -> float:
    """Make the node's items and sum them up. Return the mean of y."""
    rows, weights = bench.rows[node.start :], site.weights[node.start :]
    # Targets are measured from the node's own mean, so that no offset can swamp their squares.
    origin, weight, moment = y[rows[0]], 0.0, 0.0
    for position in range(node.n):
        weight += weights[position]
        moment += weights[position] * (y[rows[position]] - origin)
    mean, squares, n_classes = origin + moment / weight, 0.0, 0

    for position in range(node.n):
        item, target = bench.items[position], y[rows[position]]
        bench.positions[rows[position]] = position
        item.weight, item.size = weights[position], weights[position] if method.algorithm == C45 else 1.0
        if method.n_classes:
            item.amount, kind = item.weight, int(target)
        else:
            item.amount, kind = item.weight * (target - mean), 0
            squares += item.amount * (target - mean)
        label = site.labels[kind]
        if label >= n_classes or site.classes[label] != kind:  # only the classes that are here get a label
            label = site.labels[kind] = n_classes
            site.classes[label], total = kind, bench.totals[label]
            total.amount, total.weight, total.size, total.label, total.rows = 0, 0, 0, label, 0
            n_classes += 1
        item.label, total = label, bench.totals[label]
        total.amount += item.amount
        total.weight += item.weight
        total.size += item.size
        total.rows += 1

    terms = size = node.majority = 0.0
    for label in range(n_classes):
        terms += term(bench.totals[label].amount, method.entropy)
        size += bench.totals[label].size
        node.majority = max(node.majority, bench.totals[label].weight)
    node.n_classes, node.weight, node.size, node.purity = n_classes, weight, size, purity(terms, weight, method.entropy)
    scale = weight if method.n_classes else squares
    node.impurity = 0.0 if method.n_classes and n_classes == 1 else (0.0 if method.entropy else scale) - node.purity
    node.tolerance = 1e-12 * scale
    return mean


@inlined
def _random_below(state: Any, bound: int) -> int:
    """Knuth's linear congruential generator, of which only the high bits are good."""
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return int(np.int64(state[0] >> np.uint64(33)) * bound >> 31)


@inlined
def _choose_test(table: Ranks, method: Method, bench: Bench, site: Site, node: Any, turn: Any) -> int:
    """Draw `max_features` columns, and more until one varies. Return the best test's place in `tests`, or -1.

    `columns` holds those known to be constant, then those tried, then the rest. The constant ones are drawn like
    any other, but never looked at again, here or below.
    """
    columns, undrawn_constants, drawn, tried = site.columns, turn.constants, 0, 0
    chosen, bar = -1, -4 * node.tolerance  # even no gain will do, since the next test may bring some, as in XOR
    while turn.constants + tried < len(columns) and (drawn < method.max_features or not tried):
        drawn += 1
        first = turn.constants + tried
        pick = first + _random_below(site.random, len(columns) - first + undrawn_constants)
        if pick >= len(columns):
            undrawn_constants -= 1
            continue
        columns[first], columns[pick] = columns[pick], columns[first]
        test = site.tests[tried]
        if not try_column(table, columns[first], bench, node, method, bar, test):
            columns[first], columns[turn.constants] = columns[turn.constants], columns[first]
            turn.constants += 1
            continue
        tried += 1
        if method.algorithm != C45 and test.gain > bar + node.tolerance / 2:
            chosen, bar = tried - 1, test.gain
            if bar >= node.impurity - node.tolerance:  # nothing can beat it
                break
    return _best_ratio(site.tests, tried, node.tolerance) if method.algorithm == C45 else chosen


@inlined
def _best_ratio(tests: Any, n: int, tolerance: float) -> int:
    """C4.5's choice: the highest gain / split information, among the tests of at least average gain."""
    total, possible = 0.0, 0
    for i in range(n):
        if tests[i].gain != NO_GAIN:
            total += tests[i].gain
            possible += 1
    chosen, best = -1, 0.0
    for i in range(n):
        gain = tests[i].gain
        if (
            gain > tolerance
            and gain >= total / possible - tolerance
            and gain / tests[i].split_information > best + HAIR
        ):
            chosen, best = i, gain / tests[i].split_information
    return chosen


@inlined
def _make_leaf(grown: Any, mean: float, method: Method, bench: Bench, site: Site, node: Any) -> None:
    grown.column, grown.threshold, grown.margin, grown.gap_branch, grown.gain = LEAF, np.nan, np.nan, 0, 0
    grown.start, grown.count = site.used[1], node.n_classes
    for label in range(node.n_classes):
        entry = site.values[grown.start + label]
        entry.label = site.classes[label]
        entry.value = bench.totals[label].weight / node.weight if method.n_classes else mean
    site.used[1] += node.n_classes


@inlined
def _make_test(grown: Any, test: Any, table: Ranks, method: Method, bench: Bench, site: Site, node: Any) -> bool:
    """Record the test, and find each position's branch."""
    column, keys, branches = test.column, bench.keys, site.branches
    grown.column, grown.threshold, grown.margin, grown.gap_branch = column, test.threshold, test.margin, test.gap_branch
    grown.start, grown.count, grown.gain = site.used[0], 2, test.gain if test.gain > node.tolerance else 0.0
    n, lowest, highest = gather(table, column, bench, node)
    unset = zeros_branch = GAP - 1
    branches[: node.n + node.n_classes] = unset
    if not method.categorical[column]:
        for i in range(n):
            value = level(table, column, keys[i])
            branches[keys[i] & POSITION] = GAP if np.isnan(value) else value > test.threshold
    else:
        sort_keys(keys, bench.spare, bench.tally, n, lowest, highest)
        count = find_runs(bench, n)
        if site.used[2] + count > len(site.codes):
            return False
        grown.code_start = site.used[2]
        for category in range(count):
            code = level(table, column, keys[bench.runs[category]])
            branch = bench.sides[category] if method.algorithm == CART else category
            if np.isnan(code):
                grown.gap_branch, branch = branch if method.algorithm == CART else -1, GAP
            else:
                entry = site.codes[site.used[2]]
                entry.code, entry.branch, grown.count = code, branch, max(grown.count, branch + 1)
                site.used[2] += 1
            for i in range(bench.runs[category], bench.runs[category + 1]):
                branches[keys[i] & POSITION] = branch
        grown.code_stop = site.used[2]
    if table.zero >= 0:  # the rows that a sparse column leaves out follow the items that stand for them
        for label in range(node.n_classes):
            zeros_branch = max(zeros_branch, branches[node.n + label])
        for position in range(node.n):
            branches[position] = zeros_branch if branches[position] == unset else branches[position]
    site.used[0] += grown.count
    return site.used[0] <= len(site.nodes)


@inlined
def _deal_rows(grown: Any, place: int, method: Method, bench: Bench, site: Site, node: Any) -> None:
    """Group the node's rows by branch, and replace its turn at `waiting[place]` with one for each branch.

    C4.5 shares rows with gaps among the branches, by the weight of each. Otherwise they follow the branch that CART's
    test chose for them, or else the heaviest.
    """
    turn = site.waiting[place]
    free, depth, constants = turn.free, turn.depth, turn.constants
    rows, weights, branches = bench.rows[node.start :], site.weights[node.start :], site.branches
    cursors, heft = bench.runs, bench.means  # each has the gaps first, and then the branches
    for group in range(grown.count + 1):
        cursors[group], heft[group] = 0, 0
    for position in range(node.n):
        cursors[branches[position] + 1] += 1
        heft[branches[position] + 1] += weights[position]
        bench.spare[position] = rows[position]
    known, heaviest = 0.0, 0
    for branch in range(grown.count):
        known += heft[branch + 1]
        heaviest = branch if heft[branch + 1] >= heft[heaviest + 1] else heaviest
    if method.algorithm == C45:
        grown.gap_branch = SHARED
    else:
        grown.gap_branch = heaviest if grown.gap_branch < 0 else grown.gap_branch
        cursors[grown.gap_branch + 1] += cursors[0]
        cursors[0] = 0

    n_shared = start = cursors[0]
    cursors[0] = 0
    for branch in range(grown.count):
        size, cursors[branch + 1] = cursors[branch + 1], start
        turn = site.waiting[place + branch]
        turn.node, turn.start, turn.stop = grown.start + branch, node.start + start, node.start + start + size
        turn.gap_start, turn.gap_stop, turn.share = node.start, node.start + n_shared, heft[branch + 1] / known
        turn.free, turn.depth, turn.constants = free, depth + 1, constants
        start += size
    for position in range(node.n):
        group = (grown.gap_branch if branches[position] == GAP else branches[position]) + 1
        rows[cursors[group]], weights[cursors[group]] = bench.spare[position], bench.items[position].weight
        cursors[group] += 1
