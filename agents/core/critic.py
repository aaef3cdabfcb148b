"""Fit a policy's critic apart from its actor."""

import numpy as np
import torch
from torch import Tensor

from agents.core.inputs import Inputs, blank_memory
from agents.core.policy import Policy
from runkit.capture import in_chunks
from runkit.descent import Descent, minibatches
from runkit.hardware import Hardware


class Critic:
    """Least squares on the policy's features. Those are the actor's to train, so fitting never changes how we act."""

    def __init__(self, policy: Policy, hardware: Hardware, batch_size: int, max_grad_norm: float) -> None:
        self.policy, self.batch_size, self.loss = policy, batch_size, 0.0
        self.adam = Descent(policy.critic, max_grad_norm, hardware)
        self.state_dict, self.load_state_dict = self.adam.state_dict, self.adam.load_state_dict
        obs = policy.encoder.perceiver(hardware)(policy.observations.zeros(1))
        examples = tuple(part.repeat(batch_size, 0) for part in obs) + blank_memory(batch_size, policy.state_size)
        self._values = hardware.capture(torch.no_grad()(self._value), *examples)
        self._update = hardware.capture(self._regress, 0.0, np.zeros(batch_size, np.float32), *examples)

    def values(self, inputs: Inputs) -> np.ndarray:
        return in_chunks(self._values, self.batch_size, self._unmasked(inputs))[0]

    def fit(
        self, inputs: Inputs, targets: np.ndarray, rows: np.ndarray, epochs: int, lr: float, rng: np.random.Generator
    ) -> None:
        arrays = targets, *self._unmasked(inputs)
        losses = [
            float(self._update(lr, *(array.take(batch, 0) for array in arrays))[0])
            for batch in minibatches(rows, self.batch_size, epochs, rng)
        ]
        self.loss = sum(losses) / max(len(losses), 1)

    def _unmasked(self, inputs: Inputs) -> Inputs:
        obs, _, memory = self.policy.split(inputs)
        return obs + memory

    def _value(self, *inputs: Tensor) -> tuple[Tensor]:
        with torch.no_grad():
            features = self.policy.encode(inputs)[0]
        return (self.policy.critic(features).squeeze(-1),)

    def _regress(self, lr: Tensor, target: Tensor, *inputs: Tensor) -> tuple[Tensor]:
        loss = (self._value(*inputs)[0] - target).square().mean()
        self.adam.step(loss, lr)
        return (loss.detach(),)
