"""Run a torch function of fixed-shape tensors as one compiled graph.

A small network spends its time in Python and in torch's dispatcher, not in arithmetic. `capture` runs the function once
and records every operation, autograd's included (trace.py), as expressions (definitions.py, lowering.py,
expression.py). It groups those into kernels (schedule.py), writes each as loops (loops.py, instructions.py) and has
LLVM compile them (program.py). Every process records afresh, so an edited loss is never stale.

A captured function may read tensors that outlive it, such as weights, and overwrite them with `copy_` as its last use
of them. Any Python value that it reads is frozen, so whatever changes between calls must be an argument.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from runkit.capture.expression import NotCapturable
from runkit.capture.program import Program
from runkit.capture.schedule import schedule
from runkit.capture.trace import Function, trace

# Takes arrays or numbers, and returns arrays that the next call may overwrite.
Captured = Callable[..., tuple[np.ndarray, ...]]


def capture(function: Function, *examples: Any, device: torch.device, compiled: bool) -> Captured:
    """`function`, for arguments shaped and typed like `examples`. Capturing changes no tensor."""
    arguments = [np.array(example, np.float32 if isinstance(example, float) else None) for example in examples]
    if compiled and device.type == "cpu":
        try:
            return _compiled(function, arguments)
        except NotCapturable as reason:
            name = getattr(function, "__name__", "a function")
            warnings.warn(f"{name} runs uncompiled, which is slower: {reason}", stacklevel=2)
    return _Eager(function, [argument.dtype for argument in arguments], device)


@dataclass(frozen=True)
class _Eager:
    """Ordinary torch, which takes any number of rows, so a short chunk needs no padding."""

    function: Function
    dtypes: list[np.dtype]
    device: torch.device

    def __call__(self, *values: Any) -> tuple[np.ndarray, ...]:
        arrays = (np.array(value, dtype) for value, dtype in zip(values, self.dtypes, strict=True))
        results = self.function(*(torch.from_numpy(array).to(self.device) for array in arrays))
        return tuple(result.numpy(force=True) for result in (() if results is None else results))


def in_chunks(function: Captured, size: int, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Apply a row-by-row function that was captured for `size` rows to any positive number of them."""
    count = len(arrays[0])
    if count == size:
        return [result.copy() for result in function(*arrays)]
    results = []
    for start in range(0, count, size):
        whole = start + size <= count or isinstance(function, _Eager)
        rows = slice(start, start + size) if whole else np.arange(start, start + size) % count
        results.append([result.copy() for result in function(*(array[rows] for array in arrays))])
    return [np.concatenate(chunks)[:count] for chunks in zip(*results, strict=True)]


def summed_in_chunks(
    function: Captured, size: int, factors: Sequence[np.ndarray], arrays: Sequence[np.ndarray]
) -> np.ndarray:
    """Likewise for a function whose one result is a sum over rows, to which a row with `factors` of 0 adds nothing."""
    count = len(factors[0])
    total: Any = 0
    for start in range(0, count, size):
        if start + size <= count or isinstance(function, _Eager):
            chunk = [array[start : min(start + size, count)] for array in (*factors, *arrays)]
        else:
            rows = np.arange(start, start + size)
            chunk = [factor.take(rows, mode="clip") * (rows < count) for factor in factors]
            chunk += [array[:count].take(rows, 0, mode="clip") for array in arrays]
        total = total + function(*chunk)[0]
    return total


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
