"""Run a torch function once, and record what it computes as expressions."""

import gc
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Distribution
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from runkit.capture.definitions import RESTATED, in_simpler_terms
from runkit.capture.expression import Node, NotCapturable, cast
from runkit.capture.lowering import RULES

Function = Callable[..., Sequence[Tensor] | None]

_DTYPES = {getattr(torch, name): np.dtype(name) for name in ("float32", "float64", "int64", "int32", "uint8", "bool")}
_ALLOCATION = ("dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking")  # the result shows these
_READS = ("item", "tolist", "numpy", "__array__", "__dlpack__", "__bool__", "__float__", "__int__", "__index__")

PINNED: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()  # memory that recorded functions read


def trace(function: Function, arguments: list[np.ndarray]) -> tuple[list[Node], list[tuple[np.ndarray, Node]]]:
    """The function's results, and the values that it would write into lasting tensors, which are left unchanged."""
    recorder = _Recorder()
    unchecked = patch.object(Distribution, "_validate_args", False)  # those checks read values in Python
    printers, real_print = set(), print

    def noted_print(*words: Any, **options: Any) -> None:
        printers.add(threading.get_ident())
        real_print(*words, **options)

    with unchecked, patch("builtins.print", noted_print), _PythonGuard(), recorder:
        results = function(*map(torch.from_numpy, arguments))
    if threading.get_ident() in printers:
        raise NotCapturable("it prints")
    nodes = [recorder.node_of(result) for result in (() if results is None else results)]

    made = weakref.WeakSet(recorder.made.values())
    del results
    recorder.made.clear()
    if made:
        gc.collect()
    if made:  # as after `self.mean = 0.9 * self.mean + x`, which no later call would repeat
        raise NotCapturable("it keeps a tensor that it computed, instead of using copy_ on a lasting one")
    return nodes, recorder.writes


class _PythonGuard(TorchFunctionMode):
    """Refuses what passes the recorder by, and so would happen once and be silently missing from later calls."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name in ("__repr__", "__format__"):
            raise NotCapturable("it prints a tensor")
        builds = name in ("tensor", "as_tensor", "asarray", "new_tensor")
        if name in _READS or (builds and any(map(_lists_tensors, [*args, *kwargs.values()]))):
            raise NotCapturable(f"it reads a tensor's value in Python ({name})")
        if name == "backward":
            raise NotCapturable("it calls backward instead of torch.autograd.grad")
        if name == "__set__" and func.__self__.__name__ != "requires_grad":
            raise NotCapturable(f"it assigns to a tensor's {func.__self__.__name__} instead of using copy_")
        return RESTATED.get(name, func)(*args, **kwargs)


def _lists_tensors(data: Any) -> bool:
    return isinstance(data, list | tuple) and any(isinstance(item, Tensor) or _lists_tensors(item) for item in data)


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.writes: list[tuple[np.ndarray, Node]] = []
        self.nodes: dict[int, dict[tuple[Any, ...], Node]] = {}  # by storage, then by the view taken of it
        self.made: dict[int, torch.UntypedStorage] = {}  # holding them keeps their addresses unique

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # torch would otherwise import its own compiler here, which takes a second

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.overloadpacket.__name__, kwargs or {}
        op, in_place = name.removesuffix("_"), func._schema.is_mutable
        if func.namespace != "aten" or (in_place and (name == op or op not in RULES)):
            raise NotCapturable(f"it uses {func}")
        if in_place and _storage(args[0]) not in self.made:
            return self._overwrite(name, *args[:2])
        if op == "_local_scalar_dense":
            raise NotCapturable("it reads a tensor's value as a number")
        if op not in RULES:
            with self:
                restated = tree_leaves(in_simpler_terms(func, args, kwargs))
            self._symbolic(args)  # so that a view of a lasting tensor is not taken for a new one
            result = func(*args, **kwargs)  # a restatement's may differ in type, layout and the memory that it shares
            for tensor, twin in zip(tree_leaves(result), restated, strict=True):
                if isinstance(tensor, Tensor):
                    self._record(func, tensor, cast(self.node_of(twin), _placeholder(tensor).dtype))
            return result

        inputs = self._symbolic(args)
        options = {key: self._symbolic(value) for key, value in kwargs.items() if key not in _ALLOCATION}
        result = func(*args, **kwargs)
        try:
            node = RULES[op](_placeholder(result), *inputs, **options)
        except (TypeError, ValueError, IndexError, ArithmeticError) as error:
            raise NotCapturable(f"it uses a form of {func} that has no rule") from error
        self._record(func, result, node)
        return result

    def _record(self, func: Any, tensor: Tensor, node: Node) -> None:
        if (node.shape, node.dtype) != (tensor.shape, _DTYPES[tensor.dtype]):
            raise NotCapturable(f"it uses a form of {func} that has no rule")
        storage = _storage(tensor)
        if func._schema.is_mutable or storage not in self.nodes:  # a change in place outdates every other view
            self.made[storage], self.nodes[storage] = tensor.untyped_storage(), {}
        self.nodes[storage][_view(tensor)] = node

    def node_of(self, tensor: Tensor) -> Node:
        expected, storage = _placeholder(tensor), _storage(tensor)
        views = self.nodes.setdefault(storage, {})
        if storage in self.made:
            stale = _view(tensor) not in views
        else:
            expected.detail = _memory(tensor)
            PINNED.add(tensor.untyped_storage())
            stale = any(np.may_share_memory(expected.detail, written) for written, _ in self.writes)
        if stale:
            raise NotCapturable("it reads a tensor after changing it, or a view of it, in place")
        return views.setdefault(_view(tensor), expected)

    def _overwrite(self, name: str, target: Tensor, source: Any = None) -> Tensor:
        if name != "copy_":
            raise NotCapturable(f"it changes a lasting tensor with {name} instead of copy_")
        torch.empty_strided(target.shape, target.stride()).copy_(source)  # for torch's error if they do not fit
        value = RULES["copy"](_placeholder(target), None, self._symbolic(source))
        self.writes.append((_memory(target), value))
        return target

    def _symbolic(self, argument: Any) -> Any:
        if isinstance(argument, list | tuple):
            return [self._symbolic(item) for item in argument]
        return self.node_of(argument) if isinstance(argument, Tensor) else argument


def _placeholder(tensor: Tensor) -> Node:
    if tensor.dtype not in _DTYPES or tensor.layout != torch.strided:
        raise NotCapturable(f"it uses a {tensor.type()}")
    if tensor.numel() == 0:
        raise NotCapturable("it indexes with a mask, or uses an empty tensor")
    return Node("input", tuple(tensor.shape), _DTYPES[tensor.dtype])


def _memory(tensor: Tensor) -> np.ndarray:
    with torch._C.DisableTorchFunction():
        return np.from_dlpack(tensor.detach())


def _storage(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _view(tensor: Tensor) -> tuple[Any, ...]:
    return tensor.storage_offset(), tuple(tensor.shape), tensor.stride(), tensor.dtype
