"""The policy of the policy-gradient agents: an actor and a critic on one encoder."""

import numpy as np
import torch
from torch import Tensor, nn

from agents.core.acting import Decision
from agents.core.distributions import Distribution
from agents.core.heads import CategoricalHead, GaussianHead
from agents.core.inputs import Inputs
from agents.core.neural import Architecture, NeuralPolicy
from envs.spaces import ActionLayout, ObservationLayout
from runkit.hardware import using_threads
from supervised.nets.mlp import MLP


class Policy(NeuralPolicy):
    kind = "actor_critic"

    def __init__(
        self, observations: ObservationLayout, actions: ActionLayout, architecture: Architecture, log_std: float = 0.0
    ) -> None:
        super().__init__(observations, actions, architecture)
        hidden, activation = architecture.hidden, architecture.activation
        self.head = CategoricalHead(actions) if actions.sizes else GaussianHead(actions, log_std)
        self.actor = MLP(self.encoder.size, hidden, self.head.size, activation, output_gain=0.01)  # near uniform
        self.critic = MLP(self.encoder.size, hidden, 1, activation)
        self.eval()

    def forward(self, *inputs: Tensor) -> tuple[Distribution, Tensor]:
        """The distribution over actions and the value, for each row."""
        features, mask = self.encode(inputs)
        return self._distribution(features, mask), self.critic(features).squeeze(-1)

    def distribution(self, *inputs: Tensor) -> Distribution:
        return self._distribution(*self.encode(inputs))

    def acting_part(self) -> nn.Module:
        """All that decides an action: everything but the critic."""
        return nn.ModuleList([self.encoder, self.head, self.actor])

    @torch.no_grad()
    def act(self, noise: Tensor, *inputs: Tensor) -> tuple[Tensor]:
        return (self.distribution(*inputs).sample(noise),)

    def noise(self, rng: np.random.Generator | None, *leading: int) -> np.ndarray:
        return np.zeros((*leading, *self.head.shape), np.float32) if rng is None else self.head.noise(rng, *leading)

    def decide(self, inputs: Inputs, rng: np.random.Generator | None) -> Decision:
        with torch.no_grad(), using_threads(1):
            distribution, value = self(*self.tensors(*inputs))
            action = distribution.sample(*self.tensors(self.noise(rng, 1)))
        action, parameters = action[0].numpy(force=True), distribution.parameters[0].numpy(force=True)
        return Decision(action, parameters, self.mask_in(inputs), float(value * self.value_scale))

    @torch.no_grad()
    def state_values(self, inputs: Inputs) -> np.ndarray:
        return (self(*self.tensors(*inputs))[1] * self.value_scale).numpy(force=True)

    def _distribution(self, features: Tensor, mask: Tensor | None) -> Distribution:
        outputs = self.actor(features)
        return self.head(outputs) if mask is None else self.head(outputs, mask)
