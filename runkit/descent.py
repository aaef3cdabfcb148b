"""A gradient step on a torch module, in a form that `capture` can record."""

import math

import torch
from torch import Tensor, nn

from runkit.errors import UserError
from runkit.optimisers import Moments, adam, clip_norm
from runkit.storage import State


class Descent:
    """Adam on one flat vector, of which the module's parameters become views: a few long operations, not many short."""

    def __init__(self, module: nn.Module, max_grad_norm: float) -> None:
        self.parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
        self.weights = nn.utils.parameters_to_vector(self.parameters).detach()
        nn.utils.vector_to_parameters(self.weights, self.parameters)
        self.moments = Moments(
            torch.zeros_like(self.weights), torch.zeros_like(self.weights), self.weights.new_zeros(())
        )
        self.max_grad_norm = max_grad_norm

    def step(self, loss: Tensor, lr: Tensor) -> None:
        gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        gradient = torch.cat([part.reshape(-1) for part in gradients])
        if self.max_grad_norm:
            gradient = clip_norm(gradient, self.max_grad_norm)
        direction, moments = adam(gradient, self.moments)
        self.weights.copy_(self.weights - lr * direction)
        for old, new in zip(self.moments, moments, strict=True):
            old.copy_(new)

    def check_finite(self, steps: int) -> None:
        """Called between iterations, so that no checkpoint ever holds a NaN."""
        if not math.isfinite(self.weights.sum()):
            raise UserError(
                f"Training diverged by step {steps:,}: the weights are no longer finite. "
                "Lower --lr, or normalise very large observations and rewards."
            )

    def state_dict(self) -> State:
        return {name: tensor.numpy(force=True).copy() for name, tensor in self.moments._asdict().items()}

    def load_state_dict(self, state: State) -> None:
        for name, tensor in self.moments._asdict().items():
            tensor.copy_(torch.from_numpy(state[name]))
