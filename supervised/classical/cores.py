"""Blocks of rows, shared among as many threads as NumPy's own arithmetic may use."""

import functools
from collections.abc import Callable, Sequence
from numbers import Integral

from joblib import effective_n_jobs
from sklearn.utils._param_validation import Interval
from threadpoolctl import ThreadpoolController

from runkit.memory import keep_freed_memory
from runkit.threads import Item, Result, side_by_side

N_JOBS = [Interval(Integral, 1, None, closed="left"), Interval(Integral, None, -1, closed="right"), None]

_pools = functools.cache(ThreadpoolController)
_keep_freed_memory = functools.cache(keep_freed_memory)  # or each block's scratch arrays would be fresh pages


def blocks(stop: int, size: int, start: int = 0) -> list[slice]:
    size = max(size, 1)
    return [slice(first, min(first + size, stop)) for first in range(start, stop, size)]


def thread_count(n_jobs: int | None = None) -> int:
    """`n_jobs` as scikit-learn reads it, or else the limit set by threadpoolctl or OMP_NUM_THREADS."""
    if n_jobs is not None:
        return effective_n_jobs(n_jobs)
    return min((pool.num_threads for pool in _pools().lib_controllers), default=1)


def shared(function: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None = None) -> list[Result]:
    """`function` of each item, in order. Meanwhile BLAS gets no threads of its own, which would compete with ours."""
    _keep_freed_memory()
    threads = min(thread_count(n_jobs), len(items)) if len(items) > 1 else 1
    if threads == 1:
        return [function(item) for item in items]
    with _pools().limit(limits=1, user_api="blas"):
        done = side_by_side(lambda first: [function(item) for item in items[first::threads]], range(threads))
    return [done[i % threads][i // threads] for i in range(len(items))]
