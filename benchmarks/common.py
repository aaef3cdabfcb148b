"""What the benchmarks share."""

import math
import os
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

HERE = Path(__file__).parent


class Usage(NamedTuple):
    seconds: float
    peak_megabytes: float
    output: str


def keep_to_one_core() -> None:
    """Child processes inherit it, so no library gains from threads of its own."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def measure(*command: Any, **options: Any) -> Usage:
    """Run a command from start to exit."""
    started = time.perf_counter()
    words, pipe = [str(word) for word in command], subprocess.PIPE
    with subprocess.Popen(words, stdout=pipe, stderr=subprocess.STDOUT, text=True, **options) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{' '.join(words)} failed:\n{output}")
    return Usage(time.perf_counter() - started, usage.ru_maxrss / 1024, output)


def processor_seconds_to_learn(agent: Any) -> float:
    """What an agent's training takes, without its evaluations; infinite if it misses its `stop_at`."""
    step, spent = agent.step, 0.0

    def timed(progress: float) -> None:
        nonlocal spent
        spent -= time.process_time()
        step(progress)
        spent += time.process_time()

    agent.step = timed
    agent.learn().close()
    return spent if agent.config.stop_at is None or agent.trainer.reached(agent.config.stop_at) else math.inf


def timed(work: Callable[[], Any]) -> tuple[Any, str, str]:
    """The result, and the seconds on the wall and on the processor."""
    wall, processor = time.perf_counter(), time.process_time()
    result = work()
    return result, f"{time.perf_counter() - wall:.0f}", f"{time.process_time() - processor:.0f}"


def spread(values: Sequence[float], style: str) -> str:
    return f"{median(values):{style}} ({min(values):{style}} to {max(values):{style}})"


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
