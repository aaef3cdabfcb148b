"""A captured function in ordinary torch."""

import warnings
from typing import Any

import numpy as np
import torch

from runkit.capture.trace import Function

WORTH_LENDING = 2**16  # bytes; a smaller argument is simply copied


class Eager:
    """Takes any number of rows. A large argument is lent, not copied, once a call has been seen to leave it alone."""

    def __init__(self, function: Function, examples: list[np.ndarray], device: torch.device) -> None:
        self.function, self.dtypes, self.device = function, [example.dtype for example in examples], device
        self.only_read = [False] * len(examples)
        self.called = False

    def __call__(self, *values: Any) -> tuple[np.ndarray, ...]:
        arrays = [
            value if only_read and _can_lend(value, dtype) else np.array(value, dtype)
            for value, dtype, only_read in zip(values, self.dtypes, self.only_read, strict=True)
        ]
        with torch.inference_mode(False):  # in which tensors would not count their changes
            tensors = [torch.from_numpy(array).to(self.device) for array in arrays]
        results = self.function(*tensors)
        for i, tensor in enumerate(tensors):
            written = tensor._version > 0
            if written and arrays[i] is values[i] and tensor.is_cpu:
                raise RuntimeError(f"{name_of(self.function)} wrote into its caller's argument {i}. Clone that.")
            self.only_read[i] = not written and (self.only_read[i] or not self.called)
        self.called = True
        return tuple(result.numpy(force=True) for result in (() if results is None else results))


def name_of(function: Function) -> str:
    return getattr(function, "__name__", "a function")


def warn_uncompiled(function: Function, reason: object) -> None:
    warnings.warn(f"{name_of(function)} runs uncompiled, which is slower: {reason}", stacklevel=3)


def _can_lend(value: Any, dtype: np.dtype) -> bool:
    large = isinstance(value, np.ndarray) and value.nbytes >= WORTH_LENDING
    return large and value.dtype == dtype and value.flags.c_contiguous and value.flags.writeable
