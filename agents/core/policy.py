"""The policy of the policy-gradient agents: an actor and a critic on one encoder."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from agents.core.acting import Decision
from agents.core.distributions import Distribution
from agents.core.heads import CategoricalHead, GaussianHead
from agents.core.inputs import Inputs, carried
from agents.core.neural import Architecture, NeuralPolicy
from envs.spaces import ActionLayout, ObservationLayout
from runkit.hardware import using_threads


class Policy(NeuralPolicy):
    kind = "actor_critic"

    def __init__(
        self,
        observations: ObservationLayout,
        actions: ActionLayout,
        architecture: Architecture,
        own: Any = None,
        log_std: float = 0.0,
    ) -> None:
        super().__init__(observations, actions, architecture, own)
        self.head = CategoricalHead(actions) if actions.sizes else GaussianHead(actions, log_std)
        self.actor = self.make_head(self.head.size, output_gain=0.01)  # near uniform
        self.critic = self.make_head(1)
        self.eval()

    def forward(self, *inputs: Tensor) -> tuple[Distribution, Tensor]:
        """The distribution over actions and the value, for each row."""
        features, mask, _ = self.encode(inputs)
        return self.distribution_at(features, mask), self.critic(features).squeeze(-1)

    def distribution(self, *inputs: Tensor) -> Distribution:
        return self.distribution_at(*self.encode(inputs)[:2])

    def acting_part(self) -> nn.Module:
        """All that decides an action: everything but the critic."""
        return nn.ModuleList(part for part in self.children() if part is not self.critic)

    def pick(self, noise: Tensor, features: Tensor, mask: Tensor | None) -> Tensor:
        return self.distribution_at(features, mask).sample(noise)

    def noise(self, rng: np.random.Generator | None, *leading: int) -> np.ndarray:
        return np.zeros((*leading, *self.head.shape), np.float32) if rng is None else self.head.noise(rng, *leading)

    def decide(self, inputs: Inputs, rng: np.random.Generator | None) -> Decision:
        with torch.no_grad(), using_threads(1):
            features, mask, state = self.encode(tuple(self.tensors(*inputs)))
            distribution, value = self.distribution_at(features, mask), self.critic(features)
            actions = distribution.sample(*self.tensors(self.noise(rng, 1)))
        parameters, worth = distribution.parameters[0].numpy(force=True), float(value * self.value_scale)
        memory = carried(*(part.numpy(force=True) for part in state))
        return Decision(actions[0].numpy(force=True), parameters, self.mask_in(inputs), worth, memory=memory)

    @torch.no_grad()
    def state_values(self, inputs: Inputs) -> np.ndarray:
        return (self(*self.tensors(*inputs))[1] * self.value_scale).numpy(force=True)

    def distribution_at(self, features: Tensor, mask: Tensor | None) -> Distribution:
        outputs = self.actor(features)
        return self.head(outputs) if mask is None else self.head(outputs, mask)
