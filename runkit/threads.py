"""Work shared among threads, which pays for `unlocked` kernels and for torch, since both let other threads run."""

import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import ThreadpoolController

from runkit.jobs import cores
from runkit.memory import keep_freed_memory

_pools = functools.cache(ThreadpoolController)
_keep_freed_memory = functools.cache(keep_freed_memory)  # or each block's scratch arrays would be fresh pages


def side_by_side[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """A thread for each item."""
    if len(items) == 1:
        return [function(items[0])]
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(function, items))


def in_order[Item, Result](function: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """`map`, for long items. An error or Ctrl-C drops those that have not begun."""
    if threads == 1:
        yield from map(function, items)
    else:
        with ThreadPoolExecutor(threads) as pool:
            yield from pool.map(function, items)


def blocks(stop: int, size: int, start: int = 0) -> list[slice]:
    size = max(size, 1)
    return [slice(first, min(first + size, stop)) for first in range(start, stop, size)]


def thread_count(n_jobs: int | None = None) -> int:
    """`n_jobs` as scikit-learn reads it, or else the limit set by threadpoolctl or OMP_NUM_THREADS."""
    if n_jobs is not None:
        return n_jobs if n_jobs > 0 else max(cores() + 1 + n_jobs, 1)
    return min((pool.num_threads for pool in _pools().lib_controllers), default=1)


def shared[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None = None
) -> list[Result]:
    """`function` of each item, in order. Meanwhile BLAS gets no threads of its own, which would compete with ours."""
    _keep_freed_memory()
    threads = min(thread_count(n_jobs), len(items)) if len(items) > 1 else 1
    if threads == 1:
        return [function(item) for item in items]
    waiting, done = iter(range(len(items))), {}

    def work() -> None:
        for i in waiting:
            done[i] = function(items[i])

    with _pools().limit(limits=1, user_api="blas"):
        helpers = [_helpers(os.getpid(), threads - 1).submit(work) for _ in range(threads - 1)]
        try:
            work()
        finally:
            list(waiting)  # after an error or Ctrl-C, nothing more is begun
            for helper in helpers:
                if not helper.cancel():
                    helper.result()
    return [done[i] for i in range(len(items))]


@functools.lru_cache(4)
def _helpers(process: int, count: int) -> ThreadPoolExecutor:
    """Kept, since a round of k-means is over before new threads would pay. A forked process needs its own."""
    return ThreadPoolExecutor(count)
