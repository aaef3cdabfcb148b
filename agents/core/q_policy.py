"""A policy that is a network of action values."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from agents.core.acting import Decision
from agents.core.inputs import Inputs, carried
from agents.core.neural import Architecture, NeuralPolicy
from envs.spaces import ActionLayout, ObservationLayout
from runkit.hardware import using_threads

ILLEGAL = -1e38  # the value of an action that is masked; minus infinity times a discount of 0 would be NaN


@dataclass(frozen=True)
class QArchitecture(Architecture):
    dueling: bool
    epsilon: float  # how often the saved policy acts at random, when it is asked not to be deterministic


def dueling_values(value: Tensor, advantages: Tensor) -> Tensor:
    """Q = V + A - mean(A): what all actions share is learned once, whichever was taken (Wang et al., 2016)."""
    return value + advantages - advantages.mean(-1, keepdim=True)


class QPolicy(NeuralPolicy):
    kind = "q_network"
    architecture_class = QArchitecture
    architecture: QArchitecture

    def __init__(
        self, observations: ObservationLayout, actions: ActionLayout, architecture: QArchitecture, own: Any = None
    ) -> None:
        super().__init__(observations, actions, architecture, own)
        (self.options,) = actions.sizes
        self.network = self.make_head(self.options + architecture.dueling, output_gain=0.01)
        self.eval()

    def forward(self, *inputs: Tensor) -> Tensor:
        """Q(s, a) for each row and option, in the environment's own units."""
        return self._values(*self.encode(inputs)[:2])

    def pick(self, noise: Tensor, features: Tensor, mask: Tensor | None) -> Tensor:
        """Epsilon-greedy: the noise chooses among the best actions or, where it is 1 or more, among all legal ones."""
        values = self._values(features, mask)
        candidates = (values == values.amax(-1, keepdim=True)) | ((noise >= 1) & (values > ILLEGAL))
        return torch.where(candidates, noise, -1).argmax(-1, keepdim=True)

    def noise(self, rng: np.random.Generator | None, *leading: int, epsilon: float | None = None) -> np.ndarray:
        if rng is None:
            return np.zeros((*leading, self.options), np.float32)
        draws = rng.random((*leading, self.options + 1), np.float32)
        return draws[..., 1:] + (draws[..., :1] < (self.architecture.epsilon if epsilon is None else epsilon))

    def decide(self, inputs: Inputs, rng: np.random.Generator | None) -> Decision:
        with torch.no_grad(), using_threads(1):
            features, mask, state = self.encode(tuple(self.tensors(*inputs)))
            values = self._values(features, None)[0].numpy(force=True)
            action = self.pick(self.tensors(self.noise(rng, 1))[0], features, mask)[0].numpy(force=True)
        memory = carried(*(part.numpy(force=True) for part in state))
        return replace(Decision.from_values(action, values, self.mask_in(inputs)), memory=memory)

    @torch.no_grad()
    def state_values(self, inputs: Inputs) -> np.ndarray:
        return self(*self.tensors(*inputs)).amax(-1).numpy(force=True)

    def _values(self, features: Tensor, mask: Tensor | None) -> Tensor:
        outputs = self.network(features)
        values = dueling_values(outputs[:, :1], outputs[:, 1:]) if self.architecture.dueling else outputs
        values = values * self.value_scale
        return values if mask is None else torch.where(mask, values, ILLEGAL)
