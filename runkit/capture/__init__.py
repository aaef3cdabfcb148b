"""Run a torch function of fixed-shape tensors as one compiled graph.

A small network spends its time in Python and in torch's dispatcher, not in arithmetic. `capture` runs the function once
and records every operation, autograd's included (trace.py), as expressions (definitions.py, lowering.py,
expression.py). It groups those into kernels (schedule.py), writes each as loops (loops.py, instructions.py) and has
LLVM compile them (program.py). Every process records afresh, so an edited loss is never stale. On a GPU the
same function becomes a CUDA graph (graphs.py, watch.py), and whatever cannot be captured runs as it is (eager.py).

A captured function may read tensors that outlive it, such as weights, and overwrite them with `copy_` as its last use
of them. Any Python value that it reads is frozen, so whatever changes between calls must be an argument.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from runkit.capture.eager import Eager, warn_uncompiled
from runkit.capture.expression import NotCapturable
from runkit.capture.graphs import Graphed, GraphPool
from runkit.capture.program import Program
from runkit.capture.schedule import schedule
from runkit.capture.trace import Function, trace

# Takes arrays or numbers, and returns arrays that the next call may overwrite.
Captured = Callable[..., tuple[np.ndarray, ...]]


def capture(
    function: Function, *examples: Any, device: torch.device, compiled: bool, pool: GraphPool | None = None
) -> Captured:
    """`function`, for arguments shaped and typed like `examples`. Capturing changes no tensor."""
    arguments = [np.array(example, np.float32 if isinstance(example, float) else None) for example in examples]
    if compiled and device.type == "cuda":
        return Graphed(function, arguments, device, pool or GraphPool())
    if compiled and device.type == "cpu":
        try:
            return _compiled(function, arguments)
        except NotCapturable as reason:
            warn_uncompiled(function, reason)
    return Eager(function, arguments, device)


def in_chunks(function: Captured, size: int, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Apply a row-by-row function that was captured for `size` rows to any positive number of them."""
    if len(arrays[0]) == size:
        return [result.copy() for result in function(*arrays)]
    results = [[part[:real].copy() for part in function(*chunk)] for real, chunk in _chunks(function, size, arrays)]
    return [np.concatenate(parts) for parts in zip(*results, strict=True)]


def summed_in_chunks(
    function: Captured, size: int, factors: Sequence[np.ndarray], arrays: Sequence[np.ndarray]
) -> np.ndarray:
    """Likewise for a function whose one result is a sum over rows, to which a row with `factors` of 0 adds nothing."""
    total: Any = 0
    for real, chunk in _chunks(function, size, [*factors, *arrays]):
        for factor in chunk[: len(factors)]:
            factor[real:] = 0
        total = total + function(*chunk)[0]
    return total


def _chunks(function: Captured, size: int, arrays: Sequence[np.ndarray]) -> Iterator[tuple[int, list[np.ndarray]]]:
    """As many rows as the first array has, and how many in each chunk are real: a fixed shape repeats the last."""
    count = len(arrays[0])
    for start in range(0, count, size):
        real = min(size, count - start)
        chunk = [array[start : start + real] for array in arrays]
        if real < size and not isinstance(function, Eager):
            chunk = [part.take(np.arange(size), 0, mode="clip") for part in chunk]
        yield real, chunk


def _compiled(function: Function, arguments: list[np.ndarray]) -> Captured:
    nodes, writes = trace(function, arguments)
    results = tuple(np.zeros(node.shape, node.dtype) for node in nodes)
    program = Program(schedule([*zip(results, nodes, strict=True), *writes]))

    def replay(*values: Any) -> tuple[np.ndarray, ...]:
        if len(values) != len(arguments):
            raise TypeError(f"The function was captured with {len(arguments)} arguments, not {len(values)}")
        for i, value in enumerate(values):
            arguments[i][...] = value
        program.run()
        return results

    return replay
