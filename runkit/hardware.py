"""Where torch work runs. The choice follows from the size of the work, never from a timer, so a seed reproduces."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn

from runkit import precision
from runkit.capture import Captured, capture
from runkit.capture.graphs import GraphPool
from runkit.capture.trace import Function
from runkit.errors import UserError
from runkit.memory import available_bytes

SMALL_WORK = 3e8  # multiply-adds in a forward pass over one batch; below this, one compiled thread beats sharing it out
GPU_WORK = 3e7  # from here an update takes a CPU milliseconds, far longer than a GPU needs to launch it


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    threads: int
    compiled: bool  # to machine code on a CPU, and to CUDA graphs on a GPU
    compiles_optimiser: bool  # alone, beside a network that runs in ordinary torch
    mixed: bool = False  # see `runkit.precision`
    pool: GraphPool = field(default_factory=GraphPool, compare=False, repr=False)

    @classmethod
    def choose(
        cls,
        model: nn.Module,
        batch_size: int,
        device: str,
        threads: int | None,
        compile: bool,
        mixed: bool = False,
        images: bool = False,
    ) -> Hardware:
        """Work on `images` is treated as convolutions are: as large, and as beyond what is compiled for a CPU."""
        convolutional = images or any(isinstance(layer, nn.Conv1d | nn.Conv2d | nn.Conv3d) for layer in model.modules())
        work = batch_size * sum(weights.numel() for weights in model.parameters())
        small = work < SMALL_WORK and not convolutional
        if device == "auto":
            device = "cuda" if (convolutional or work >= GPU_WORK) and torch.cuda.is_available() else "cpu"
        if not getattr(torch, device).is_available():
            raise UserError(
                f"The device {device} is not available: this machine has none, or this build of torch "
                f"({torch.__version__}) cannot use it. Leave out --device, or give --device cpu."
            )
        threads = threads or (1 if small else torch.get_num_threads())
        as_loops = compile and device == "cpu" and not convolutional and (small or threads == 1)
        mixed = mixed and not small and not as_loops and precision.pays_on(torch.device(device))
        compiled = as_loops or (compile and device == "cuda")
        return cls(torch.device(device), threads, compiled, compile and device == "cpu" and not compiled, mixed)

    def capture(self, function: Function, *examples: Any) -> Captured:
        function = precision.allowing()(function) if self.mixed else function
        return capture(function, *examples, device=self.device, compiled=self.compiled, pool=self.pool)

    def free_bytes(self) -> int:
        return torch.cuda.mem_get_info(self.device)[0] if self.device.type == "cuda" else available_bytes()

    def __str__(self) -> str:
        return f"{self.threads} CPU thread{'s' * (self.threads > 1)}" if self.device.type == "cpu" else str(self.device)

    def active(self) -> AbstractContextManager[None]:
        return using_threads(self.threads)


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    previous = torch.get_num_threads()
    if count == previous:  # setting it would empty torch's cache of prepared kernels
        yield
        return
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(previous)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Draw initial weights from `seed`, alike on any device and cores, and leave the user's generator alone."""
    with torch.random.fork_rng(devices=[]), using_threads(1):
        torch.default_generator.manual_seed(seed)
        yield


@contextmanager
def drawing_from(seed: int, device: torch.device) -> Iterator[None]:
    """Draw torch's random numbers on `device` from `seed`, in CUDA graphs too, and leave the user's generator alone."""
    generator = torch.default_generator
    if device.type == "cuda":
        generator = torch.cuda.default_generators[device.index or torch.cuda.current_device()]
    elif device.type == "mps":
        generator = torch.mps._get_default_mps_generator()
    state = generator.get_state()
    generator.manual_seed(seed)
    try:
        yield
    finally:
        generator.set_state(state)
