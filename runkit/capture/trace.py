"""Run a torch function once, and record what it computes as expressions."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from runkit.capture.expression import Node, NotCapturable
from runkit.capture.lowering import RULES

_DTYPES = {getattr(torch, name): np.dtype(name) for name in ("float32", "float64", "int64", "int32", "uint8", "bool")}
_ALLOCATION = ("dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking")  # the result shows these


def trace(
    function: Callable[..., Sequence[Tensor]], arguments: list[np.ndarray]
) -> tuple[list[Node], list[tuple[np.ndarray, Node]]]:
    """The function's results, and the values that it would write into lasting tensors, which are left unchanged."""
    recorder = _Recorder()
    tensors = [torch.from_numpy(argument) for argument in arguments]
    with _NoHostReads(), recorder:
        results = function(*tensors)
    return [recorder.node_of(result) for result in results], recorder.writes


class _NoHostReads(TorchFunctionMode):
    """A number taken out of a tensor would be frozen into the graph, and silently wrong on the next call."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if name in ("item", "tolist", "numpy", "__array__", "__bool__", "__float__", "__int__", "__repr__"):
            raise NotCapturable(f"it reads a tensor's value in Python ({name})")
        return func(*args, **(kwargs or {}))


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.writes: list[tuple[np.ndarray, Node]] = []
        self.nodes: dict[int, dict[tuple[Any, ...], Node]] = {}  # by storage, then by the view taken of it
        self.made: dict[int, Tensor] = {}  # holding them keeps their addresses unique
        self.overwritten: set[int] = set()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # torch would otherwise import its own compiler here, which takes a second

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.overloadpacket.__name__, kwargs or {}
        op = name.removesuffix("_")
        if name != op and _storage(args[0]) not in self.made:
            return self._overwrite(name, *args[:2])
        if "out" in kwargs or (name != op and op not in RULES):
            raise NotCapturable(f"it uses {func}")
        if op not in RULES:
            with self:
                return _in_simpler_terms(func, args, kwargs)

        inputs = self._symbolic(args)
        options = {key: self._symbolic(value) for key, value in kwargs.items() if key not in _ALLOCATION}
        result = func(*args, **kwargs)
        expected = _placeholder(result)
        try:
            node = RULES[op](expected, *inputs, **options)
        except (TypeError, IndexError) as error:
            raise NotCapturable(f"it uses a form of {func} that has no rule") from error
        if (node.shape, node.dtype) != (expected.shape, expected.dtype):
            raise NotCapturable(f"it uses a form of {func} that has no rule")
        storage = _storage(result)
        if name != op or storage not in self.nodes:
            self.made[storage], self.nodes[storage] = result, {}
        self.nodes[storage][_view(result)] = node
        return result

    def node_of(self, tensor: Tensor) -> Node:
        storage = _storage(tensor)
        views = self.nodes.setdefault(storage, {})
        if storage in self.overwritten or (storage in self.made and _view(tensor) not in views):
            raise NotCapturable("it reads a tensor after changing it in place")
        if _view(tensor) not in views:
            views[_view(tensor)] = node = _placeholder(tensor)
            node.detail = _memory(tensor)
        return views[_view(tensor)]

    def _overwrite(self, name: str, target: Tensor, source: Any = None) -> Tensor:
        if name != "copy_":
            raise NotCapturable(f"it changes a lasting tensor with {name} instead of copy_")
        self.writes.append((_memory(target), RULES["copy"](_placeholder(target), None, self.node_of(source))))
        self.overwritten.add(_storage(target))
        return target

    def _symbolic(self, argument: Any) -> Any:
        if isinstance(argument, list | tuple):
            return [self._symbolic(item) for item in argument]
        return self.node_of(argument) if isinstance(argument, Tensor) else argument


def _placeholder(tensor: Tensor) -> Node:
    if tensor.dtype not in _DTYPES or tensor.numel() == 0:
        raise NotCapturable(f"it uses a tensor of type {tensor.dtype} and shape {tuple(tensor.shape)}")
    return Node("input", tuple(tensor.shape), _DTYPES[tensor.dtype])


def _memory(tensor: Tensor) -> np.ndarray:
    return np.from_dlpack(tensor.detach())


def _storage(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _view(tensor: Tensor) -> tuple[Any, ...]:
    return tensor.storage_offset(), tuple(tensor.shape), tensor.stride(), tensor.dtype


def _in_simpler_terms(func: Any, args: Any, kwargs: Any) -> Any:
    """Run an operation that has no rule by torch's own definition of it."""
    result = func.decompose(*args, **kwargs)
    if result is NotImplemented and func in _decompositions():
        result = _decompositions()[func](*args, **kwargs)
    if result is NotImplemented:
        raise NotCapturable(f"it uses {func}")
    return result


@cache
def _decompositions() -> Any:
    return torch.export.default_decompositions()
