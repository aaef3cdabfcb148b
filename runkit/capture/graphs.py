"""A captured function as a CUDA graph: the GPU's work is recorded once, and each call launches all of it at once.

CUDA's libraries must have run the work before it is recorded, and capturing may change no tensor. So the first two real
calls are the rehearsal, in ordinary torch. The second is watched, and the third is recorded and then launched.
"""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from runkit.capture.eager import Eager, warn_uncompiled
from runkit.capture.expression import NotCapturable
from runkit.capture.trace import Function
from runkit.capture.watch import Watch

ALIGNMENT = 256  # bytes, as CUDA aligns memory of its own


class GraphPool:
    """Graphs that share their working memory, so that together they need about as much as the largest.

    They may run in any order, since they run one at a time and none leaves anything there: arguments, results and
    lasting tensors all lie outside it.
    """

    def __init__(self) -> None:
        self._memory: Any = None
        self._graphs: list[torch.cuda.CUDAGraph] = []  # kept, since torch releases what they share along with them

    @cached_property
    def _stream(self) -> torch.cuda.Stream:
        return torch.cuda.Stream()

    @contextmanager
    def aside(self) -> Iterator[None]:
        """Work on the stream that records, which may not be the default one, in order with all other work."""
        usual = torch.cuda.current_stream()
        self._stream.wait_stream(usual)
        with torch.cuda.stream(self._stream):
            yield
        usual.wait_stream(self._stream)

    def record(self, work: Callable[[], None]) -> torch.cuda.CUDAGraph:
        """The GPU's part of `work` is not done until the graph is replayed."""
        graph, collecting = torch.cuda.CUDAGraph(), gc.isenabled()
        self._graphs.append(graph)
        gc.disable()  # to free an old graph or pinned memory now would spoil the recording
        try:
            with self.aside(), torch.cuda.graph(graph, self._memory, self._stream, capture_error_mode="thread_local"):
                work()
        except BaseException:
            del self._stream  # which CUDA may have left unusable
            self._memory = None
            raise
        finally:
            if collecting:
                gc.enable()
        self._memory = graph.pool()
        return graph


class Parcel:
    """Arrays side by side in one block of pinned or GPU memory, so that one copy moves them all."""

    def __init__(self, like: Sequence[np.ndarray], device: torch.device | None = None) -> None:
        starts = np.cumsum([0, *(-(-array.nbytes // ALIGNMENT) * ALIGNMENT for array in like)]).tolist()
        block = torch.zeros(starts[-1], dtype=torch.uint8, device=device)
        self.block = block if device else block.pin_memory()
        self.tensors = [
            self.block[start : start + array.nbytes].view(getattr(torch, array.dtype.name)).view(array.shape)
            for start, array in zip(starts, like, strict=False)
        ]
        self.arrays = () if device else tuple(tensor.numpy() for tensor in self.tensors)


class Recording:
    """The graph, with the memory that it reads its arguments from and leaves its results in."""

    def __init__(
        self,
        function: Function,
        arguments: Sequence[np.ndarray],
        results: Sequence[np.ndarray],
        device: torch.device,
        pool: GraphPool,
    ) -> None:
        self.arguments, self.results, self.received = (
            Parcel(arguments, device),
            Parcel(results, device),
            Parcel(results),
        )
        # With no results to wait for, the host runs ahead: it fills one of these while the other is still on its way.
        self.outgoing = [(Parcel(arguments), torch.cuda.Event()) for _ in range(1 if results else 2)]

        def work() -> None:
            with Watch(strict=True).over_a_call():
                computed = function(*(tensor.data for tensor in self.arguments.tensors))
            for tensor, value in zip(self.results.tensors, () if computed is None else computed, strict=True):
                tensor.copy_(value.detach())

        self.graph = pool.record(work)

    def __call__(self, *values: Any) -> tuple[np.ndarray, ...]:
        if len(values) != len(self.arguments.tensors):
            raise TypeError(
                f"The function was captured with {len(self.arguments.tensors)} arguments, not {len(values)}"
            )
        if values:
            self.outgoing.reverse()
            parcel, sent = self.outgoing[0]
            sent.synchronize()
            for array, value in zip(parcel.arrays, values, strict=True):
                array[...] = value
            self.arguments.block.copy_(parcel.block, non_blocking=True)
            sent.record()
        self.graph.replay()
        if self.received.arrays:
            self.received.block.copy_(self.results.block)  # waits, for this and for all that was queued before it
        return self.received.arrays


class Graphed:
    """Goes through the stages of rehearsal, and ends as a `Recording` or, with a warning, in ordinary torch."""

    def __init__(self, function: Function, arguments: list[np.ndarray], device: torch.device, pool: GraphPool) -> None:
        self.function, self.arguments, self.device, self.pool = function, arguments, device, pool
        self.eager = Eager(function, arguments, device)
        self.stage: Callable[..., tuple[np.ndarray, ...]] = self._warm_up

    def __call__(self, *values: Any) -> tuple[np.ndarray, ...]:
        return self.stage(*values)

    def _warm_up(self, *values: Any) -> tuple[np.ndarray, ...]:
        """Unwatched, so a network may make what it needs on first use."""
        with self.pool.aside():
            results = self.eager(*values)
        self.stage = self._rehearse
        return results

    def _rehearse(self, *values: Any) -> tuple[np.ndarray, ...]:
        watch = Watch(strict=False)

        def watched(*tensors: Tensor) -> Sequence[Tensor] | None:
            with watch.over_a_call():
                return self.function(*map(torch.clone, tensors))  # clones, so that keeping an argument shows too

        with self.pool.aside():
            self.results = Eager(watched, self.arguments, self.device)(*values)
        self.stage = self._record
        if reason := watch.verdict():
            self._give_up(reason)
        return self.results

    def _record(self, *values: Any) -> tuple[np.ndarray, ...]:
        try:
            self.stage = Recording(self.function, self.arguments, self.results, self.device, self.pool)
        except (NotCapturable, RuntimeError) as reason:  # CUDA refuses a kernel that waits for the GPU inside
            self._give_up(str(reason).partition("\n")[0])
        return self.stage(*values)

    def _give_up(self, reason: str) -> None:
        self.stage = self.eager
        warn_uncompiled(self.function, reason)
