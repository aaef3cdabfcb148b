"""Gradient steps on a torch module, in a form that `capture` can record."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor, nn

from runkit.capture import capture
from runkit.capture.trace import PINNED
from runkit.errors import UserError
from runkit.hardware import Hardware
from runkit.jit import kernel
from runkit.memory import keep_freed_memory
from runkit.optimisers import Moments, Rule, adam, clip_norm, orthogonalised
from runkit.storage import State

MANY_ROWS = 2**16  # from here NumPy's shuffle would be the largest part of what the host does for a GPU


class Weights:
    """A module's parameters as one vector, of which they become views: a few long operations, not many short."""

    def __init__(self, module: nn.Module) -> None:
        self.parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
        if any(parameter.untyped_storage() in PINNED for parameter in self.parameters):
            raise RuntimeError("These weights would move, and a captured function still reads them. Capture it later.")
        self.vector = nn.utils.parameters_to_vector(self.parameters).detach()
        nn.utils.vector_to_parameters(self.vector, self.parameters)
        self._readable = self.vector.numpy() if self.vector.device.type == "cpu" else self.vector  # NumPy is quicker

    def gradient(self, value: Tensor, create_graph: bool = False) -> Tensor:
        parts = torch.autograd.grad(value, self.parameters, create_graph=create_graph, materialize_grads=True)
        return torch.cat([part.reshape(-1) for part in parts])

    def check_finite(self, steps: int) -> None:
        """Called between iterations, so that no checkpoint ever holds a NaN."""
        if not math.isfinite(self._readable.max()) or not math.isfinite(self._readable.min()):
            raise UserError(
                f"Training diverged by step {steps:,}: the weights are no longer finite. "
                "Lower --lr, or normalise very large observations and rewards."
            )


class Descent:
    """An optimiser's rule, after shortening any gradient that is longer than `max_grad_norm` (0: no limit).

    Each step also shrinks the matrices by the share lr * `weight_decay`, as in AdamW.
    """

    def __init__(
        self,
        module: nn.Module,
        max_grad_norm: float,
        hardware: Hardware | None = None,
        rule: Rule = adam,
        weight_decay: float = 0,
    ) -> None:
        self.weights, self.max_grad_norm, self.rule = Weights(module), max_grad_norm, rule
        self.check_finite, vector = self.weights.check_finite, self.weights.vector
        self.moments = Moments(torch.zeros_like(vector), torch.zeros_like(vector), vector.new_zeros(()))
        self._decay, self._compiled = None, None
        if weight_decay:
            shares = [each.new_full([each.numel()], weight_decay * (each.ndim > 1)) for each in self.weights.parameters]
            self._decay = torch.cat(shares)
        if hardware and not hardware.compiled:
            keep_freed_memory()
        if hardware and hardware.compiles_optimiser:  # torch would make a dozen temporaries as long as the weights
            self._compiled = capture(self._descend, vector.numpy(), 0.0, device=hardware.device, compiled=True)

    def step(self, loss: Tensor, lr: Tensor) -> None:
        self.descend(self.weights.gradient(loss), lr)

    def descend(self, gradient: Tensor, lr: Tensor) -> None:
        if self._compiled:
            self._compiled(gradient.numpy(), float(lr))
        else:
            self._descend(gradient, lr)

    def _descend(self, gradient: Tensor, lr: Tensor) -> None:
        if self.max_grad_norm:
            gradient = clip_norm(gradient, self.max_grad_norm)
        direction, moments = self.rule(gradient, self.moments)
        direction = self._direction(direction, moments)
        if self._decay is not None:
            direction = direction + self._decay * self.weights.vector
        self.weights.vector.copy_(self.weights.vector - lr * direction)
        for old, new in zip(self.moments, moments, strict=True):
            if new is not old:
                old.copy_(new)

    def _direction(self, usual: Tensor, moments: Moments) -> Tensor:
        return usual

    def state_dict(self) -> State:
        return {name: tensor.numpy(force=True).copy() for name, tensor in self.moments._asdict().items()}

    def load_state_dict(self, state: State) -> None:
        for name, tensor in self.moments._asdict().items():
            tensor.copy_(torch.from_numpy(state[name]))


class MuonDescent(Descent):
    """Muon for the matrices of `hidden`, which then move equally in every direction, and Adam for the other weights."""

    def __init__(self, module: nn.Module, hidden: nn.Module, max_grad_norm: float, weight_decay: float) -> None:
        super().__init__(module, max_grad_norm, weight_decay=weight_decay)
        self.matrices = {weights for weights in hidden.parameters() if weights.ndim > 1}

    def _direction(self, usual: Tensor, moments: Moments) -> Tensor:
        parameters = self.weights.parameters
        sizes = [weights.numel() for weights in parameters]
        parts = list(usual.split(sizes))
        for i, (weights, mean) in enumerate(zip(parameters, moments.mean.split(sizes), strict=True)):
            if weights in self.matrices:
                step = orthogonalised(mean.view(len(weights), -1))
                parts[i] = 0.2 * math.sqrt(max(step.shape)) * step.reshape(-1)  # about as long as Adam's
        return torch.cat(parts)


class Average:
    """A running mean of a module's weights, which samples better than the latest do. At first it forgets quickly."""

    def __init__(self, module: nn.Module, weights: Weights, decay: float) -> None:
        names = {parameter: name for name, parameter in module.named_parameters()}
        self.shapes = {names[parameter]: parameter.shape for parameter in weights.parameters}
        self.latest, self.decay = weights.vector, decay
        self.mean, self.updates = weights.vector.clone(), weights.vector.new_zeros(())

    def update(self) -> None:
        decay = ((1 + self.updates) / (10 + self.updates)).clamp(max=self.decay)
        self.mean.copy_(self.latest + decay * (self.mean - self.latest))
        self.updates.copy_(self.updates + 1)

    def named(self) -> State:
        """As arrays, by the names in the module's `state_dict`."""
        parts = self.mean.split([shape.numel() for shape in self.shapes.values()])
        pairs = zip(self.shapes.items(), parts, strict=True)
        return {name: part.view(shape).numpy(force=True).copy() for (name, shape), part in pairs}

    def state_dict(self) -> State:
        return {"mean": self.mean.numpy(force=True).copy(), "updates": self.updates.numpy(force=True).copy()}

    def load_state_dict(self, state: State) -> None:
        self.mean.copy_(torch.from_numpy(state["mean"]))
        self.updates.copy_(torch.from_numpy(state["updates"]))


def bytes_kept(work: Callable[[], object], module: nn.Module) -> int:
    """What `work` keeps for its backward pass, beside the module's weights: most of a large network's memory."""
    kept: dict[int, int] = {}

    def note(tensor: Tensor) -> Tensor:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        work()
    for weights in module.parameters():
        kept.pop(weights.untyped_storage().data_ptr(), None)
    return sum(kept.values())


def minibatches(rows: np.ndarray, size: int, epochs: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """`rows`, shuffled in place. An epoch's last minibatch is topped up from its first, so that all have one shape.

    A table of rows is a list of sequences, which stay whole.
    """
    for _ in range(epochs):
        if rows.size == size:
            yield rows.ravel()
        else:
            if rows.ndim == 1 and len(rows) >= MANY_ROWS:
                _shuffle(rows, rng.random(len(rows)))
            else:
                rng.shuffle(rows)
            yield from np.resize(rows, (math.ceil(rows.size / size), size))


@kernel
def _shuffle(rows: np.ndarray, draws: np.ndarray) -> None:
    """Fisher and Yates's, from a uniform draw for each row."""
    for i in range(len(rows)):
        j = int(draws[i] * (i + 1))
        rows[i], rows[j] = rows[j], rows[i]
