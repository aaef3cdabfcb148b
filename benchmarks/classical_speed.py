"""Seconds to fit and to predict, beside scikit-learn on equal threads; and what ten times the rows cost us."""

import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray
from sklearn import datasets
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from benchmarks.common import print_table
from benchmarks.estimators import Pair, pairs
from runkit import cli

COLUMNS, SMALL, LARGE, QUERIES = 30, 1_000, 100_000, 5_000
ENOUGH_SECONDS, MOST_REPEATS = 1.0, 15


@dataclass(frozen=True)
class Config:
    threads: int = 1
    only: tuple[str, ...] = ()  # Models whose names hold any of these words.
    growth: bool = False  # In place of the comparison: our time and peak memory, at a tenth of the rows and at all.


def data_for(pair: Pair, rows: int) -> tuple[ndarray, ndarray | None]:
    if pair.job in ("clusters", "transform"):
        return datasets.make_blobs(rows, COLUMNS, centers=8, cluster_std=4, random_state=0)[
            0
        ] / 50, None  # eps=0.5 then suits
    if pair.job == "amounts":
        x, y = datasets.make_friedman1(rows, COLUMNS, noise=1, random_state=0)
        return (x - x.mean(0)) / x.std(0), (y - y.mean()) / y.std()
    x, y = datasets.make_classification(rows, COLUMNS, n_informative=20, n_redundant=0, n_classes=3, random_state=0)
    x = (x - x.mean(0)) / x.std(0)
    return (x if pair.job == "classes" else np.floor(2 * x + 4).clip(0, 7).astype(int)), y


def least_seconds(*calls: Callable[[], Any]) -> list[float]:
    """Of each call, taken in turn: twice, since the first pays for fresh memory, and more while that is cheap."""
    times: list[list[float]] = []
    while len(times) < 2 or (len(times) < MOST_REPEATS and np.sum(times) < ENOUGH_SECONDS * len(calls)):
        times.append([])
        for call in calls:
            started = time.perf_counter()
            call()
            times[-1].append(time.perf_counter() - started)
    return np.min(times, 0).tolist()


def compared(pair: Pair, rows: int) -> Iterator[str]:
    (x, y), sides = data_for(pair, rows), (clone(pair.ours), clone(pair.theirs))
    ours, theirs = least_seconds(*(lambda side=side: side.fit(x, y) for side in sides))
    yield from (f"{ours:.3g}", f"{theirs:.3g}", f"{ours / theirs:.2f}")
    method = "transform" if pair.job == "transform" else "predict"
    if not hasattr(pair.ours, method):
        yield ""
        return
    ours, theirs = least_seconds(*(lambda side=side: getattr(side, method)(x[:QUERIES]) for side in sides))
    yield f"{ours / theirs:.2f}"


def grown(pair: Pair, rows: int) -> Iterator[str]:
    costs = []
    for count in (rows // 10, rows):
        (x, y), estimator = data_for(pair, count), clone(pair.ours)
        (seconds,) = least_seconds(lambda: estimator.fit(x, y))  # noqa: B023
        tracemalloc.start()
        clone(estimator).fit(x, y)
        costs.append((seconds, tracemalloc.get_traced_memory()[1] / 1e6))
        tracemalloc.stop()
    (before, little), (after, much) = costs
    yield from (f"{after:.3g}", f"{after / before:.1f}", f"{much:.3g}", f"{much / little:.1f}")


def rows_of(config: Config) -> Iterator[list[str]]:
    for name, pair in pairs(threads=config.threads, trees=10).items():
        if config.only and not any(word.lower() in name.lower() for word in config.only):
            continue
        rows = LARGE // 10 if pair.quadratic else LARGE
        if "MLP" in name:  # the same passes over the data, whenever each would have stopped
            for side in (pair.ours, pair.theirs):
                side.set_params(max_iter=20, tol=0)
        list(compared(pair, SMALL // 2))  # so that imports and compiling are not timed
        if config.growth:
            yield [name, f"{rows:,}", *grown(pair, rows)]
        else:
            small = list(compared(pair, SMALL))
            yield [name, f"{rows:,}", *compared(pair, rows), *small[2:]]


def main(config: Config) -> None:
    import torch

    torch.set_num_threads(config.threads)
    warnings.simplefilter("ignore")
    header = ["fit, seconds", "scikit-learn", "ratio", "predict", "fit, 1,000 rows", "predict, 1,000 rows"]
    growth = ["seconds", "times those of a tenth", "peak MB", "times that of a tenth"]
    with threadpool_limits(config.threads):
        print_table(["model", "rows", *(growth if config.growth else header)], rows_of(config))


if __name__ == "__main__":
    cli.run(lambda: main(cli.parse(Config, __doc__)))
