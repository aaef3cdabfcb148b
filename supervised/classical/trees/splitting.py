"""The best test on one column at one node of a tree.

Take a set of rows with weight W, of which class k has S_k. W times its impurity is a constant less its *purity*:

    Gini            sum_k S_k^2 / W
    entropy         sum_k S_k log2 S_k - W log2 W
    squared error   S^2 / W, where S = sum w y, as if there were one class

A test's gain is the purity of its branches less that of the whole, so one scan serves all three criteria.
"""

from typing import Any, NamedTuple

import numpy as np

from runkit.jit import inlined, unlocked
from supervised.classical.trees.ranks import DIGIT_BITS, FEW_KEYS, POSITION, Ranks, level, lower_bound, sort_keys

CART, ID3, C45 = range(3)
ALL_SUBSETS = 10  # categories, up to which every subset can be tried
ORDERINGS = 8  # of more categories than that, with three classes or more
NO_GAIN = -np.inf
HAIR = 1e-9  # by which fractions of rows may fall short of the whole that they add up to

# A row at a node, or several rows of one class. It adds `amount` to S_label, and `size` towards min_samples_leaf.
ITEM = np.dtype([("amount", "f8"), ("weight", "f8"), ("size", "f8"), ("label", "u4"), ("rows", "u4")], align=True)
# The node being split. Gains closer than `tolerance` are equal but for rounding.
NODE = np.dtype(
    [(name, "i8") for name in ("start", "n", "n_classes")]
    + [(name, "f8") for name in ("weight", "majority", "size", "purity", "impurity", "tolerance")],
    align=True,
)
TEST = np.dtype(
    [("column", "i8"), ("gap_branch", "i8")]
    + [(name, "f8") for name in ("gain", "split_information", "threshold", "margin")],
    align=True,
)
WHOLE_X_LOG_X = np.arange(2**13) * np.log2(np.maximum(np.arange(2**13), 1))


class Method(NamedTuple):
    algorithm: int
    entropy: bool
    n_classes: int  # 0 in regression
    max_depth: int
    min_size: float
    max_features: int
    categorical: np.ndarray  # a flag for each column


class Bench(NamedTuple):
    """Where a node is worked on. `items[p]` is the row at position p of the node, and `rows[node.start + p]`."""

    rows: np.ndarray
    positions: np.ndarray  # of each row, if it is at the node
    items: np.ndarray
    totals: np.ndarray  # an item for each class at the node
    keys: np.ndarray
    spare: np.ndarray
    tally: np.ndarray
    sums: np.ndarray  # of each class, during a scan
    below: np.ndarray  # the purity of the keys up to each
    above: np.ndarray  # and from each on
    runs: np.ndarray  # where each category's keys start
    order: np.ndarray  # of the categories
    means: np.ndarray  # of each category
    sides: np.ndarray  # each category's branch in the best subset test so far
    subsets: np.ndarray


def bench_for(rows: np.ndarray, n_rows: int, n_classes: int) -> Bench:
    room = 2 * (n_rows + n_classes) + FEW_KEYS
    return Bench(
        rows=rows,
        positions=np.zeros(n_rows, np.uint32),
        items=np.empty(room, ITEM),
        totals=np.empty(n_classes, ITEM),
        keys=np.empty(room, np.int64),
        spare=np.empty(room, np.int64),
        tally=np.empty(2**DIGIT_BITS, np.uint32),
        sums=np.empty(n_classes),
        below=np.empty(room),
        above=np.empty(room),
        runs=np.empty(room, np.int64),
        order=np.empty(room, np.int64),
        means=np.empty(room),
        sides=np.empty(room, np.int64),
        subsets=np.empty((4, 2**ALL_SUBSETS)),
    )


@inlined
def x_log_x(x: float) -> float:
    whole = int(min(x, len(WHOLE_X_LOG_X) - 1.0))
    return WHOLE_X_LOG_X[whole] if whole == x else x * np.log2(x)


@inlined
def term(amount: float, entropy: bool) -> float:
    return x_log_x(amount) if entropy else amount * amount


@inlined
def purity(terms: float, weight: float, entropy: bool) -> float:
    """`terms` is the sum of `term(S_k)`."""
    return terms - x_log_x(weight) if entropy else terms / weight


@inlined
def _add(sums: Any, item: Any, entropy: bool) -> float:
    """Count an item in, and return by how much the sum of terms grows."""
    before = sums[item.label]
    sums[item.label] = before + item.amount
    return term(before + item.amount, entropy) - term(before, entropy)


@inlined
def _clear(sums: Any, n: int) -> None:
    for label in range(n):
        sums[label] = 0


@inlined
def gather(table: Ranks, column: int, bench: Bench, node: Any) -> tuple[int, int, int]:
    """Make a key for each of the node's items. Return how many, and their lowest and highest rank."""
    keys, n, rows = bench.keys, node.n, bench.rows[node.start :]
    if table.zero < 0:
        ranks = table.ranks[table.starts[column] :]
        for position in range(n):
            keys[position] = np.int64(ranks[rows[position]]) << 32 | position
    else:
        n = _gather_sparse(table, column, bench, node)
    lowest, highest = 2**63 - 1, 0
    for i in range(n):
        lowest, highest = min(lowest, keys[i]), max(highest, keys[i])
    return n, lowest >> 32, highest >> 32


@inlined
def _gather_sparse(table: Ranks, column: int, bench: Bench, node: Any) -> int:
    """All the zeros of a class become one item, after the rows, so that the cost is that of the other entries."""
    start, stop, n, rows = table.starts[column], table.starts[column + 1], 0, bench.rows[node.start :]
    if stop - start < 16 * node.n:
        for entry in range(start, stop):
            position = bench.positions[table.rows[entry]]
            if position < node.n and rows[position] == table.rows[entry]:
                bench.keys[n] = np.int64(table.ranks[entry]) << 32 | position
                n += 1
    else:
        for position in range(node.n):
            entry = lower_bound(table.rows, start, stop, rows[position])
            if entry < stop and table.rows[entry] == rows[position]:
                bench.keys[n] = np.int64(table.ranks[entry]) << 32 | position
                n += 1
    if n == 0:
        return 0
    for label in range(node.n_classes):
        bench.items[node.n + label] = bench.totals[label]
    for i in range(n):
        item = bench.items[bench.keys[i] & POSITION]
        zeros = bench.items[node.n + item.label]
        zeros.amount -= item.amount
        zeros.weight -= item.weight
        zeros.size -= item.size
        zeros.rows -= 1
    for label in range(node.n_classes):
        zeros = bench.items[node.n + label]
        if zeros.rows:
            if zeros.weight <= 0:  # lost to rounding beside far heavier rows
                zeros.amount, zeros.weight = 0, 1e-16 * bench.totals[label].weight
            bench.keys[n] = table.zero << 32 | node.n + label
            n += 1
    return n


@inlined
def try_column(table: Ranks, column: int, bench: Bench, node: Any, method: Method, bar: float, test: Any) -> bool:
    """Fill `test` with the column's best, if that gains more than `bar`. False if the column is constant here."""
    test.column, test.gain, test.threshold, test.margin, test.gap_branch = column, NO_GAIN, np.nan, np.nan, -1
    n, lowest, highest = gather(table, column, bench, node)
    if lowest >= highest:
        return False
    if 2 * (highest - lowest + 1) * node.n_classes <= n:
        n = _merge_equals(bench, node, n, lowest, highest)
    else:
        sort_keys(bench.keys, bench.spare, bench.tally, n, lowest, highest)
    known = n
    if np.isnan(level(table, column, highest << 32)):
        known = lower_bound(bench.keys, 0, n, highest << 32)
    if not method.categorical[column]:
        _try_thresholds(table, column, bench, node, method, n, known, bar, test)
    elif method.algorithm == CART:
        test.gain = _try_subsets(bench, node, method, n, bar)
    else:
        _try_all_branches(bench, node, method, n, known, test)
    return True


@inlined
def _merge_equals(bench: Bench, node: Any, n: int, lowest: int, highest: int) -> int:
    """A column of few values needs no sort: make one item of each rank and class. Return the number of their keys."""
    first, n_cells = node.n + node.n_classes, (highest - lowest + 1) * node.n_classes
    cells = bench.items[first:]
    for i in range(n_cells):
        cells[i].amount, cells[i].weight, cells[i].size = 0, 0, 0
    for i in range(n):
        item = bench.items[bench.keys[i] & POSITION]
        cell = cells[np.uint64(((bench.keys[i] >> 32) - lowest) * node.n_classes + item.label)]
        cell.amount += item.amount
        cell.weight += item.weight
        cell.size += item.size
    n = 0
    for rank in range(lowest, highest + 1):
        for label in range(node.n_classes):
            i = (rank - lowest) * node.n_classes + label
            cells[i].label, bench.keys[n] = label, rank << 32 | first + i
            n += cells[i].weight > 0
    return n


@inlined
def _best_cut(keys: Any, n: int, bench: Bench, node: Any, method: Method, bar: float) -> tuple[float, int]:
    """The highest purity(keys[:cut]) + purity(keys[cut:n]) above `bar`, and its cut, which is 0 if there is none.

    Each side is summed from its own end, since taking it from the total would lose light rows beside heavy ones.
    """
    items, tolerance = bench.items, node.tolerance
    first, last, size = 0, n, HAIR
    while size < method.min_size and first < n:
        size += items[keys[first] & POSITION].size
        first += 1
    size = HAIR
    while size < method.min_size and last > 0:
        last -= 1
        size += items[keys[last] & POSITION].size

    below, above = bench.below, bench.above
    _running_purities(keys, 0, 1, last, below, bench, node, method.entropy)
    _running_purities(keys, n - 1, -1, n - first, above, bench, node, method.entropy)
    best, cut = bar, 0
    for i in range(last):
        both = below[i] + above[i + 1]
        if both > best + tolerance and i + 1 >= first and keys[i] >> 32 != keys[i + 1] >> 32:
            best, cut = both, i + 1
    return best, cut


@inlined
def _running_purities(
    keys: Any, start: int, step: int, n: int, out: Any, bench: Bench, node: Any, entropy: bool
) -> None:
    """`out[i]` is the purity of the keys from `start` to i, for n values of i."""
    terms = weight = first = second = 0.0
    if node.n_classes <= 2:  # the sums fit in registers
        for done in range(n):
            i = np.uint64(start + done * step)  # unsigned, which spares the check for a negative index
            item = bench.items[keys[i] & POSITION]
            weight += item.weight
            first += item.amount * (1.0 - item.label)
            second += item.amount * item.label
            out[i] = purity(term(first, entropy) + term(second, entropy), weight, entropy)
    else:
        _clear(bench.sums, node.n_classes)
        for done in range(n):
            i = np.uint64(start + done * step)
            item = bench.items[keys[i] & POSITION]
            weight += item.weight
            terms += _add(bench.sums, item, entropy)
            out[i] = purity(terms, weight, entropy)


@inlined
def _weighed(start: int, stop: int, bench: Bench, node: Any, entropy: bool) -> tuple[float, float, float]:
    """The purity, weight and size of `keys[start:stop]`."""
    _clear(bench.sums, node.n_classes)
    terms = weight = size = 0.0
    for i in range(start, stop):
        item = bench.items[bench.keys[i] & POSITION]
        terms += _add(bench.sums, item, entropy)
        weight += item.weight
        size += item.size
    return purity(terms, weight, entropy), weight, size


@inlined
def _weight(start: int, stop: int, bench: Bench) -> float:
    weight = 0.0
    for i in range(start, stop):
        weight += bench.items[bench.keys[i] & POSITION].weight
    return weight


@inlined
def _try_thresholds(
    table: Ranks, column: int, bench: Bench, node: Any, method: Method, n: int, known: int, bar: float, test: Any
) -> None:
    """x <= threshold. CART tries the rows with gaps on each side, where ID3 and C4.5 judge by the other rows alone."""
    keys, scanned, whole, gap_branch = bench.keys, n, node.purity, 1 if known < n else -1
    if known < n and method.algorithm != CART:
        scanned, whole, gap_branch = known, _weighed(0, known, bench, node, method.entropy)[0], -1
    while True:
        best, cut = _best_cut(keys, scanned, bench, node, method, whole + bar)
        if cut:
            bar = test.gain = best - whole
            low, high = level(table, column, keys[cut - 1]), level(table, column, keys[cut])
            middle = low / 2 + high / 2
            test.threshold = np.inf if np.isnan(high) else middle if low <= middle < high else low
            test.gap_branch, test.margin = gap_branch, high / 2 - low / 2
            if method.algorithm == C45:
                parts = x_log_x(_weight(0, cut, bench)) + x_log_x(_weight(cut, known, bench))
                test.split_information = x_log_x(node.weight) - parts - x_log_x(_weight(known, n, bench))
        if gap_branch != 1:
            return
        for i in range(known, n):  # once more, with the gaps taken for the lowest value
            bench.spare[i - known] = keys[0] & ~POSITION | keys[i] & POSITION
        for i in range(known):
            bench.spare[n - known + i] = keys[i]
        keys, gap_branch = bench.spare, 0


@inlined
def find_runs(bench: Bench, n: int) -> int:
    """The number of categories among the sorted keys. Category c has `keys[runs[c]:runs[c + 1]]`."""
    count = 0
    for i in range(n):
        bench.runs[count] = i
        count += i == 0 or bench.keys[i] >> 32 != bench.keys[i - 1] >> 32
    bench.runs[count] = n
    return count


@unlocked
def _try_all_branches(bench: Bench, node: Any, method: Method, n: int, known: int, test: Any) -> None:
    """A branch for each category, of which two at least must be large enough."""
    gain, large = -_weighed(0, known, bench, node, method.entropy)[0], 0
    test.split_information = x_log_x(node.weight) - x_log_x(_weight(known, n, bench))
    for category in range(find_runs(bench, known)):
        pure, weight, size = _weighed(bench.runs[category], bench.runs[category + 1], bench, node, method.entropy)
        gain += pure
        test.split_information -= x_log_x(weight)
        large += size + HAIR >= method.min_size
    if large >= 2:
        test.gain = gain


@unlocked
def _try_subsets(bench: Bench, node: Any, method: Method, n: int, bar: float) -> float:
    """x in a subset of the categories, of which a gap is one. If the best gains more than `bar`, it fills `sides`.

    With two classes or a numeric target, the best subset is a prefix of the categories in order of their mean
    (Breiman et al., 1984). More classes have no such shortcut: few categories are searched in full, and many are
    ordered by the share of each of the heaviest classes in turn.
    """
    count, runs, gain = find_runs(bench, n), bench.runs, NO_GAIN
    if count <= ALL_SUBSETS and (node.n_classes > 2 or method.min_size > 1):
        return _try_every_subset(bench, node, method, count, bar)
    for label in range(1 if node.n_classes <= 2 else node.n_classes):
        if node.n_classes > ORDERINGS and not _is_heavy(bench.totals, node.n_classes, label):
            continue
        for category in range(count):
            bench.means[category] = _amount(bench, category, label) / _weight(runs[category], runs[category + 1], bench)
        _order_by(bench.means, bench.order, count)
        filled = 0
        for place in range(count):
            for i in range(runs[bench.order[place]], runs[bench.order[place] + 1]):
                bench.spare[filled] = place << 32 | bench.keys[i] & POSITION
                filled += 1
        best, cut = _best_cut(bench.spare, n, bench, node, method, node.purity + bar)
        if cut:
            bar = gain = best - node.purity
            for place in range(count):
                bench.sides[bench.order[place]] = place >= bench.spare[cut] >> 32
    return gain


@inlined
def _try_every_subset(bench: Bench, node: Any, method: Method, count: int, bar: float) -> float:
    """Bit c of a subset's number says whether it holds category c."""
    weights, sizes, amounts, terms = bench.subsets[0], bench.subsets[1], bench.subsets[2], bench.subsets[3]
    weights[0] = sizes[0] = amounts[0] = 0
    for category in range(count):
        _, weight, size = _weighed(bench.runs[category], bench.runs[category + 1], bench, node, False)
        _double(weights, category, weight)
        _double(sizes, category, size)
    _clear(terms, 1 << count)
    for label in range(node.n_classes):
        for category in range(count):
            _double(amounts, category, _amount(bench, category, label))
        for subset in range(1 << count):
            terms[subset] += term(amounts[subset], method.entropy)
    gain, entropy = NO_GAIN, method.entropy
    for subset in range(1, 1 << count - 1):
        rest = (1 << count) - 1 - subset
        both = purity(terms[subset], weights[subset], entropy) + purity(terms[rest], weights[rest], entropy)
        if both - node.purity > bar + node.tolerance and min(sizes[subset], sizes[rest]) >= method.min_size:
            bar = gain = both - node.purity
            for category in range(count):
                bench.sides[category] = rest >> category & 1
    return gain


@inlined
def _double(sums: Any, category: int, value: float) -> None:
    """From the sums over all subsets of the earlier categories, those that hold this one too."""
    with_it = sums[1 << category :]
    for subset in range(1 << category):
        with_it[subset] = sums[subset] + value


@inlined
def _amount(bench: Bench, category: int, label: int) -> float:
    amount = 0.0
    for i in range(bench.runs[category], bench.runs[category + 1]):
        item = bench.items[bench.keys[i] & POSITION]
        amount += item.amount * (item.label == label)
    return amount


@inlined
def _is_heavy(totals: Any, n_classes: int, label: int) -> bool:
    ahead, weight = 0, totals[label].weight
    for other in range(n_classes):
        ahead += totals[other].weight > weight or (totals[other].weight == weight and other < label)
    return ahead < ORDERINGS


@inlined
def _order_by(values: Any, order: Any, n: int) -> None:
    """An argsort that makes no arrays, by Shell's method."""
    for i in range(n):
        order[i] = i
    stride = n
    while stride > 1:
        stride = max(1, stride * 4 // 9)
        for i in range(stride, n):
            moved, place = order[i], i
            while place >= stride and values[order[place - stride]] > values[moved]:
                order[place] = order[place - stride]
                place -= stride
            order[place] = moved
