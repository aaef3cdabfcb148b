"""Notice what a CUDA graph could not repeat. It holds only the GPU's work, so the host's part would silently vanish."""

import gc
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch
from torch import Tag, Tensor
from torch.distributions import Distribution
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from runkit.capture.expression import NotCapturable


class Watch(TorchDispatchMode):
    """Notes the first such thing as `reason`. A `strict` one raises instead, before CUDA sees the operation."""

    def __init__(self, strict: bool) -> None:
        super().__init__()
        self.strict, self.reason = strict, ""
        self.made: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()

    @contextmanager
    def over_a_call(self) -> Iterator[None]:
        unchecked = patch.object(Distribution, "_validate_args", False)  # those checks read values in Python
        with unchecked, patch("builtins.print", wraps=print) as printing, _Formatting(self), self:
            yield
        if printing.called:
            self.note("it prints")

    def verdict(self) -> str:
        """Once the call's results have been dropped: why it cannot be captured, or nothing."""
        if self.made and not self.reason:
            gc.collect()
        if self.made:
            self.note("it keeps a tensor that it computed, instead of using copy_ on a lasting one")
        return self.reason

    def note(self, reason: str) -> None:
        if self.strict:
            raise NotCapturable(reason)
        self.reason = self.reason or reason

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # torch would otherwise import its own compiler here, which takes a second

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.overloadpacket.__name__, kwargs or {}
        given = _tensors(args, kwargs)
        if reason := self._objection(func, name, args, kwargs, given):
            self.note(reason)
        result = func(*args, **kwargs)
        old = [] if name == "lift_fresh" else [tensor.untyped_storage() for tensor in given]
        self.made.update(storage for tensor in _tensors(result) if (storage := tensor.untyped_storage()) not in old)
        return result

    def _objection(self, func: Any, name: str, args: Any, kwargs: Any, given: list[Tensor]) -> str:
        on_host = [tensor for tensor in given if tensor.is_cpu and tensor.numel()]
        to_host = kwargs["device"].type == "cpu" if kwargs.get("device") else not given or given[0].is_cpu
        if Tag.data_dependent_output in func.tags:
            return "it reads a tensor's value as a number"
        if name in ("index", "index_put", "index_put_", "_index_put_impl_"):
            if any(index.dtype in (torch.bool, torch.uint8) for index in _tensors(args[1])):
                return "it indexes with a mask"
        elif Tag.dynamic_output_shape in func.tags:
            return f"it uses {name}, whose shape depends on values"
        if name == "lift_fresh":  # a tensor from Python's data. A number on the host is a constant like any other
            return "" if on_host and given[0].ndim == 0 else "it makes a tensor from Python's data"
        if name in ("_to_copy", "copy_") and to_host != given[-1].is_cpu:
            return "it copies a tensor between the host and the GPU"
        if to_host and Tag.nondeterministic_seeded in func.tags:
            return "it draws random numbers on the host"
        # Kernels pass numbers of their own through the host, such as the seed of attention's dropout.
        if any(tensor.ndim or tensor.untyped_storage() not in self.made for tensor in on_host):
            return "it uses a tensor that is on the host"
        return ""


class _Formatting(TorchFunctionMode):
    """torch hides the reads that these make from a `Watch`."""

    def __init__(self, watch: Watch) -> None:
        super().__init__()
        self.watch = watch

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", "") in ("__repr__", "__format__"):
            self.watch.note("it prints a tensor")
        return func(*args, **(kwargs or {}))


def _tensors(*trees: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(trees) if isinstance(leaf, Tensor) and leaf.layout == torch.strided]
