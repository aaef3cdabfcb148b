"""Mixed precision: a large network may multiply in bfloat16, while its weights and all else stay in float32.

bfloat16 has float32's range, so losses need no scaling. It has under three digits, so a network chooses which of its
parts can bear that, with `reduced`, and whoever runs it chooses whether any do, with `allowing`.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

import torch

_allowed = ContextVar("mixed precision", default=False)
_steady = ContextVar("steady weights", default=False)


def pays_on(device: torch.device) -> bool:
    """Whether the device has instructions for bfloat16. Without them it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


@contextmanager
def allowing() -> Iterator[None]:
    token = _allowed.set(True)
    try:
        yield
    finally:
        _allowed.reset(token)


@contextmanager
def steady_weights() -> Iterator[None]:
    """No weight changes in here, so a CPU converts each only once. In a CUDA graph such a copy would go stale."""
    token = _steady.set(True)
    try:
        with torch.autocast("cpu", enabled=False):  # torch keeps its copies until the outermost of these ends
            yield
    finally:
        _steady.reset(token)


def reduced(device: torch.device) -> AbstractContextManager[Any]:
    if not _allowed.get():
        return nullcontext()
    return torch.autocast(device.type, torch.bfloat16, cache_enabled=_steady.get() and device.type == "cpu")


def working_type(device: torch.device) -> torch.dtype:
    """What to convert raw inputs to, on their way into a network."""
    return torch.bfloat16 if _allowed.get() and torch.is_autocast_enabled(device.type) else torch.float32
