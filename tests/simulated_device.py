"""A stand-in for a CUDA device, with real numbers, so that the product's own GPU code runs where there is no GPU.

Its tensors say that they are on "cuda". To torch they are on "meta", and their numbers are in a table of CPU storages.
As on CUDA, an operation refuses tensors from both sides, and a graph repeats operations but not the Python around them.
A non-blocking copy from pinned memory may run at any time until the host next waits for it. So it is an error if that
memory changes before then. The kernels are the CPU's, and all streams are one.
"""

import weakref
from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

CUDA, META, CPU = torch.device("cuda"), torch.device("meta"), torch.device("cpu")
COPIES = ("copy_", "_to_copy")
INDEXING = ("index", "index_put", "index_put_", "_index_put_impl_")
WAIT_INSIDE = ("_local_scalar_dense", "equal", "nonzero", "masked_select", "_linalg_check_errors")


class DeviceFault(AssertionError):
    """What CUDA would refuse, or get wrong. The product catches none of these."""


def each(function, tree):
    if isinstance(tree, list | tuple):
        return [each(function, item) for item in tree]
    if isinstance(tree, dict):
        return {key: each(function, item) for key, item in tree.items()}
    return function(tree) if isinstance(tree, Tensor) else tree


def tensors_in(*trees):
    found = []
    each(found.append, trees)
    return found


def laid_over(storage, like):
    empty = torch.empty(0, dtype=like.dtype, device=storage.device)
    return empty.set_(storage, like.storage_offset(), like.shape, like.stride())


class SimulatedDevice(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.memory, self.pinned = weakref.WeakKeyDictionary(), weakref.WeakSet()
        self.in_flight = []  # (its place in the queue, pinned tensor, what that held)
        self.recording = None
        self.copies = self.waits = self.replays = self.operations = 0

    @classmethod
    def _should_skip_dynamo(cls):
        return False

    def wait(self, until=None):
        """The host waits for the first `until` copies, or for everything."""
        if self.recording is not None:
            raise RuntimeError("operation not permitted when stream is capturing")
        self.waits += until is None
        done = [copy for copy in self.in_flight if until is None or copy[0] <= until]
        del self.in_flight[: len(done)]
        if any(self.bytes_of(source) != held for _, source, held in done):
            raise DeviceFault("Pinned memory was overwritten before its copy was known to have run")

    def bytes_of(self, tensor):
        with torch._C._DisableTorchDispatch():
            return tensor.numpy().tobytes()

    def pin(self, tensor):
        pinned = tensor.clone()
        self.pinned.add(pinned.untyped_storage())
        return pinned

    def numbers(self, tensor):
        return laid_over(self.memory[tensor.untyped_storage()], tensor) if tensor.is_meta else tensor

    def adopt(self, numbers):
        storage = torch.UntypedStorage(numbers.untyped_storage().nbytes(), device=META)
        self.memory[storage] = numbers.untyped_storage()
        return laid_over(storage, numbers)

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        name, kwargs = func.overloadpacket.__name__, kwargs or {}
        given = tensors_in(args, kwargs)
        ends_here = kwargs["device"] == META if kwargs.get("device") else any(tensor.is_meta for tensor in given)
        reshapes = func.is_view or torch.Tag.inplace_view in func.tags or name == "_unsafe_view"
        if reshapes or not (ends_here or any(tensor.is_meta for tensor in given)):
            return func(*args, **kwargs)
        self.operations += 1
        self.check(name, args, kwargs, given, ends_here)

        numbers, options = each(self.numbers, args), each(self.numbers, kwargs)
        options |= {"device": CPU} if kwargs.get("device") else {}
        if self.recording is not None:  # a number on the host is frozen into the graph
            numbers = each(lambda tensor: self.numbers(tensor) if tensor.is_meta else tensor.clone(), args)
        if func._schema.is_mutable:
            if self.recording is None:
                func(*numbers, **options)
            else:
                self.recording.append((func, numbers, options, []))
            return kwargs.get("out", args[0])
        hides_writes = self.recording is not None and "batch_norm" in name  # to its running statistics
        result = func(*(each(torch.clone, numbers) if hides_writes else numbers), **options)
        if self.recording is not None:  # nothing has run yet, so nothing may depend on these
            self.recording.append((func, numbers, options, [tensor.zero_() for tensor in tensors_in(result)]))
        if not ends_here:
            return result
        return tuple(each(self.adopt, result)) if isinstance(result, tuple) else each(self.adopt, result)

    def check(self, name, args, kwargs, given, ends_here):
        on_host = [tensor for tensor in given if tensor.is_cpu and not name.endswith("_like")]  # read only a shape
        if name in COPIES and (on_host or not ends_here):
            source = given[-1]
            non_blocking = kwargs.get("non_blocking") or (name == "copy_" and args[2:] and args[2])
            if non_blocking and source.is_meta:
                raise DeviceFault("The simulation has no non-blocking copy to the host")
            if non_blocking and source.untyped_storage() in self.pinned and self.recording is None:
                self.copies += 1
                self.in_flight.append((self.copies, source, self.bytes_of(source)))
            else:
                self.wait()
        elif name in INDEXING and args[0].is_meta and not any(t.is_cpu and t.ndim for t in tensors_in(args[2:])):
            if any(index.is_cpu or index.dtype == torch.bool for index in tensors_in(args[1])):
                self.wait()
        elif any(tensor.ndim for tensor in on_host) or (name.endswith("_") and args[0].is_cpu):
            raise DeviceFault(f"Expected all tensors to be on the same device, in {name}")
        elif name in WAIT_INSIDE:
            self.wait()

    @contextmanager
    def graph(self, graph, pool=None, stream=None, capture_error_mode="global"):
        self.wait()
        self.recording, generator = graph.steps, torch.get_rng_state()
        try:
            yield
        finally:
            self.recording = None
            torch.set_rng_state(generator)  # to record a draw is not to make it

    def replay(self, steps):
        self.replays += 1
        with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction(), torch.no_grad():
            for func, args, kwargs, outputs in steps:
                for output, value in zip(outputs, tensors_in(func(*args, **kwargs)), strict=False):
                    output.copy_(value)

    def cuda(self):
        """What takes the place of `torch.cuda`'s own."""
        stream = SimpleNamespace(wait_stream=lambda other: None)

        def graph():
            steps = []
            return SimpleNamespace(steps=steps, replay=lambda: self.replay(steps), pool=lambda: (0, 1))

        def event():
            place = [0]
            return SimpleNamespace(record=lambda: place.append(self.copies), synchronize=lambda: self.wait(place[-1]))

        return {
            "is_available": lambda: True,
            "is_bf16_supported": lambda **_: False,  # autocast passes over meta tensors
            "default_generators": (torch.default_generator,),
            "current_device": lambda: 0,
            "mem_get_info": lambda device: (2**33, 2**33),
            "synchronize": lambda device=None: self.wait(),
            "Stream": lambda: stream,
            "current_stream": lambda: stream,
            "stream": nullcontext,
            "Event": event,
            "CUDAGraph": graph,
            "graph": self.graph,
        }


class Naming(TorchFunctionMode):
    """Lets Python say "cuda" where torch has "meta"."""

    def __init__(self, device):
        super().__init__()
        self.device = device

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name == "__get__" and args[0].is_meta:
            answers = {"device": CUDA, "is_cuda": True, "is_meta": False}
            return answers[func.__self__.__name__] if func.__self__.__name__ in answers else func(*args)
        if name == "pin_memory":
            return self.device.pin(args[0])
        if func not in (torch.device, torch._C._nn._parse_to):
            args = [META if is_cuda(value) else value for value in args]
            kwargs = {key: META if is_cuda(value) else value for key, value in kwargs.items()}
        if name in ("tensor", "as_tensor") and kwargs.get("device") == META:  # torch would drop the numbers
            return func(*args, **kwargs | {"device": CPU}).to(META)
        return func(*args, **kwargs)


def is_cuda(value):
    return isinstance(value, str | torch.device) and str(value) in ("cuda", "cuda:0")


@contextmanager
def simulated_device():
    device = SimulatedDevice()
    with ExitStack() as stack:
        for context in (patch.multiple(torch.cuda, **device.cuda()), Naming(device), device):
            stack.enter_context(context)
        yield device
        device.wait()
