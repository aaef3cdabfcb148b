"""A table as ranks. A split depends only on the order of a column's values, and small integers sort in linear time."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from runkit.jit import inlined, unlocked

# A key is rank << 32 | position, so sorting keys sorts positions by rank.
POSITION = 2**32 - 1
DIGIT_BITS = 11  # at most, in one pass of the radix sort
FEW_KEYS = 48


class Ranks(NamedTuple):
    """Column j holds `ranks[starts[j]:starts[j + 1]]`, and its rank r stands for `levels[first_levels[j] + r]`.

    Equal values share a rank, and NaN has the highest.
    """

    ranks: np.ndarray
    starts: np.ndarray
    levels: np.ndarray
    first_levels: np.ndarray
    rows: np.ndarray  # of a sparse table: the row of each rank
    zero: int  # of a sparse table: the rank of all that it leaves out. -1 if the table is dense.
    n_rows: int


def ranked(X: Any) -> Ranks:
    return _ranked_sparse(X) if sparse.issparse(X) else _ranked_dense(X)


def _ranked_dense(X: np.ndarray) -> Ranks:
    n_rows, n_columns = X.shape
    ranks, levels = np.empty(X.size, np.uint32), np.empty(X.size)
    first_levels = np.zeros(n_columns + 1, np.int64)
    step = max(8, 2**16 // n_rows)
    for first in range(0, n_columns, step):
        block = np.array(X[:, first : first + step].T, np.float64, order="C")
        block[np.isnan(block)] = np.inf  # NumPy sorts far faster without NaN
        _number(block, block.argsort(), ranks[first * n_rows :], levels, first_levels[first:])
    starts = np.arange(n_columns + 1) * n_rows
    return Ranks(ranks, starts, levels[: first_levels[-1]], first_levels, np.empty(0, np.uint32), -1, n_rows)


@unlocked
def _number(block: Any, orders: Any, ranks: Any, levels: Any, first_levels: Any) -> None:
    n_columns, n_rows = block.shape
    for column in range(n_columns):
        rank, previous = -1, -np.inf
        for row in orders[column]:
            value = block[column, row]
            rank += value != previous
            ranks[column * n_rows + row] = rank
            levels[first_levels[column] + rank] = value if value < np.inf else np.nan
            previous = value
        first_levels[column + 1] = first_levels[column] + rank + 1


def _ranked_sparse(X: Any) -> Ranks:
    """All columns share one set of levels."""
    X = sparse.csc_array(X, dtype=np.float64, copy=True)
    X.sum_duplicates()
    X.eliminate_zeros()
    levels, ranks = np.unique(np.append(X.data, 0), return_inverse=True)
    starts, rows, first_levels = X.indptr.astype(np.int64), X.indices.astype(np.uint32), np.zeros(X.shape[1], np.int64)
    return Ranks(ranks[:-1].astype(np.uint32), starts, levels, first_levels, rows, int(ranks[-1]), X.shape[0])


def columns_with_gaps(table: Ranks) -> np.ndarray:
    if table.zero < 0:
        return np.isnan(table.levels[table.first_levels[1:] - 1])
    gaps_before = np.append(0, np.cumsum(np.isnan(table.levels)[table.ranks]))
    return np.diff(gaps_before[table.starts]) > 0


def fingerprints(table: Ranks) -> np.ndarray:
    """A number for each row, the same for equal rows and almost surely different for others."""
    factors = np.random.default_rng(0).integers(2**64, size=len(table.starts) - 1, dtype=np.uint64)
    sums = np.zeros(table.n_rows, np.uint64)
    _add_hashes(table, (table.levels + 0.0).view(np.uint64), factors, sums)  # adding 0 turns -0 into 0
    return sums.view(np.int64)


@unlocked
def _add_hashes(table: Ranks, level_bits: Any, factors: Any, sums: Any) -> None:
    """A zero adds nothing, so a sparse table has the fingerprints of its dense twin."""
    for column in range(len(factors)):
        for entry in range(table.starts[column], table.starts[column + 1]):
            row = entry - table.starts[column] if table.zero < 0 else table.rows[entry]
            bits = level_bits[table.first_levels[column] + table.ranks[entry]]
            sums[row] += factors[column] * (bits ^ bits >> np.uint64(32))


@inlined
def level(table: Ranks, column: int, key: int) -> float:
    return table.levels[table.first_levels[column] + (key >> 32)]


@inlined
def lower_bound(ordered: Any, start: int, stop: int, value: float) -> int:
    """The first place in `ordered[start:stop]` that holds at least `value`, or `stop`."""
    while start < stop:
        middle = (start + stop) >> 1
        if ordered[middle] < value:
            start = middle + 1
        else:
            stop = middle
    return start


@inlined
def sort_keys(keys: Any, spare: Any, tally: Any, n: int, lowest: int, highest: int) -> None:
    """Sort `keys[:n]`, whose ranks lie from `lowest` to `highest`."""
    source, target = keys, spare
    if n <= FEW_KEYS:  # a key's place is the number of smaller keys: quadratic, but in vector instructions
        padded = n if n < 8 else (n + 7) & -8
        for i in range(n, padded):
            keys[i] = 2**63 - 1
        for i in range(n):
            smaller = 0
            for j in range(padded):
                smaller += keys[j] < keys[i]
            tally[i] = smaller
        for i in range(n):
            spare[tally[i]] = keys[i]
        source = spare
    else:
        bits, widest = _bit_length(highest - lowest), min(_bit_length(n), DIGIT_BITS)
        passes = (bits + widest - 1) // widest
        width = (bits + passes - 1) // passes
        for digit in range(passes):
            _sort_by_digit(source, target, tally, n, lowest << 32, 32 + digit * width, width)
            source, target = target, source
    if source is not keys:
        for i in range(n):
            keys[i] = spare[i]


@inlined
def _sort_by_digit(source: Any, target: Any, tally: Any, n: int, base: int, shift: int, width: int) -> None:
    """One pass of a radix sort: count each digit, then deal the keys out, keeping their order within a digit."""
    mask = ((1 << width) - 1) & (2**DIGIT_BITS - 1)
    for digit in range(mask + 1):
        tally[digit] = 0
    for i in range(n):
        tally[(source[i] - base) >> shift & mask] += 1
    before = 0
    for digit in range(mask + 1):
        tally[digit], before = before, before + tally[digit]
    for i in range(n):
        key = source[i]
        digit = (key - base) >> shift & mask
        place = tally[digit]
        tally[digit] = place + 1
        target[place] = key


@inlined
def _bit_length(number: int) -> int:
    bits = 0
    while number >> bits:
        bits += 1
    return bits
