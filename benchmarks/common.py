"""What the benchmarks share."""

import os
import subprocess
import time
from collections.abc import Iterable, Sequence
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


def spread(values: Sequence[float], style: str) -> str:
    return f"{median(values):{style}} ({min(values):{style}} to {max(values):{style}})"


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
