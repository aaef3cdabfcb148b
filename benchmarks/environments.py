"""Steps a second of our own environments on one core, under random actions: as compiled batches and in Gymnasium."""

import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np

from benchmarks.common import keep_to_one_core, print_table, spread
from envs.own import OWN
from envs.task import Task
from envs.twins import pixel_arguments

SEEDS = range(5)
SIZES = (16, 256)
SECONDS = 0.2  # for each seed
ROUND = 500  # steps between looks at the clock


def batch_rate(task: Task, num_envs: int, seed: int) -> float:
    """Through `step`, as an agent calls it, with observations written and episodes reset."""
    actions = list(np.random.default_rng(seed).integers(task.actions.sizes, size=(ROUND, num_envs, 1)))
    with closing(task.batch(num_envs)) as envs:
        envs.reset(seed)
        started, steps = time.perf_counter(), 0
        while (seconds := time.perf_counter() - started) < SECONDS:
            for action in actions:
                envs.step(action)
            steps += ROUND * num_envs
    return steps / seconds


def single_rate(task: Task, seed: int) -> float:
    actions = np.random.default_rng(seed).integers(task.actions.sizes[0], size=ROUND).tolist()
    with task.single() as env:
        env.reset(seed=seed)
        env.step(0)  # loads the kernel
        started, steps = time.perf_counter(), 0
        while (seconds := time.perf_counter() - started) < SECONDS:
            for action in actions:
                if any(env.step(action)[2:4]):
                    env.reset()
            steps += ROUND
    return steps / seconds


def row(id: str, arguments: dict[str, Any]) -> list[str]:
    task = Task(id, arguments)
    assert task.native
    rates = [[batch_rate(task, size, seed) for seed in SEEDS] for size in SIZES]
    rates.append([single_rate(task, seed) for seed in SEEDS])
    shape = "x".join(map(str, task.observations.parts[0].shape))
    return [id, shape, *(spread([rate / 1e6 for rate in each], ".3g") for each in rates)]


def rows() -> Iterator[list[str]]:
    yield from (row(id, {}) for id in OWN)
    yield from (row(id, pixels) for id in OWN if (pixels := pixel_arguments(id)))


def main() -> None:
    keep_to_one_core()
    print("Millions of steps a second: median (range) of seeds 0 to 4\n")
    print_table(["task", "observation", *(f"batch of {size}" for size in SIZES), "Gymnasium class"], rows())


if __name__ == "__main__":
    main()
