"""Imitate with a diffusion policy: learn to take the noise off a demonstrated action, given the observation.

To act, it starts from pure noise and removes it in a few steps (Chi et al., 2023; Pearce et al., 2023). That can draw
from any distribution, so where the teacher does either of two things, this policy does one or the other.
"""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

import numpy as np
import torch
from msgspec import Meta
from numpy import ndarray
from torch import Tensor

from agents import check_not_shadowed
from agents.core.acting import Decision
from agents.core.inputs import Inputs, carried
from agents.core.neural import Architecture, NeuralPolicy
from agents.imitation.offline import OfflineConfig, OfflineImitator
from agents.imitation.points import action_at, head_for, point_of
from envs.spaces import ActionLayout, ObservationLayout
from runkit.errors import UserError
from runkit.hardware import using_threads
from runkit.settings import Count, Positive
from supervised.nets.layers import Activation, Width
from supervised.nets.mlp import MLP

check_not_shadowed("generative", error=UserError)
from generative.noising import Noising  # noqa: E402

TIMES = 100  # levels of noise
OFF_CENTRE = 0.15, 0.35  # in standard deviations, along the first axis and the last
SHOWN = 64  # draws from which a viewer is told the distribution

DenoisingSteps = Annotated[int, Meta(ge=1, le=TIMES)]


@dataclass(frozen=True, kw_only=True)
class DiffusionConfig(OfflineConfig):
    steps: Count = 10_000  # The budget in gradient updates. With images, a fifth as many.
    hidden: tuple[Width, ...] = (128, 128)  # The layers of the denoiser.
    activation: Activation = "relu"  # Between those layers.
    lr: Positive = 3e-3  # Adam's learning rate at the start. With images, 0.001.
    denoising_steps: DenoisingSteps = 10  # Passes through the denoiser for each action.


@dataclass(frozen=True)
class DiffusionArchitecture(Architecture):
    _: KW_ONLY
    denoising_steps: DenoisingSteps = 10


class DiffusionPolicy(NeuralPolicy):
    kind = "diffusion"
    architecture_class = DiffusionArchitecture
    architecture: DiffusionArchitecture

    def __init__(
        self, observations: ObservationLayout, actions: ActionLayout, shape: DiffusionArchitecture, own: Any = None
    ) -> None:
        super().__init__(observations, actions, shape, own)
        self.noising, self.head = Noising(TIMES), head_for(actions)
        inputs = (self.memory or self.encoder).size + self.head.size + 2
        self.denoiser = MLP(inputs, shape.hidden, self.head.size, shape.activation, 0.01, norm=shape.norm)
        self.eval()

    def denoised(self, features: Tensor, x: Tensor, t: Tensor) -> Tensor:
        """The network's guess at the clean point. To guess the noise instead would magnify its errors at large t."""
        a = self.noising.level(t, x)
        return self.denoiser(torch.cat([features, x, a.sqrt(), (1 - a).sqrt()], 1))

    def pick(self, noise: Tensor, features: Tensor, mask: Tensor | None) -> Tensor:
        """By DDIM, so the first `noise` decides the action."""

        def noise_in(x: Tensor, t: Tensor) -> Tensor:
            a = self.noising.level(t, x)
            return (x - a.sqrt() * self.denoised(features, x, t)) / (1 - a).sqrt()

        point = self.noising.sample(noise_in, noise.expand(features.shape[0], -1), self.architecture.denoising_steps)
        return action_at(self.head, point, mask)

    def noise(self, rng: np.random.Generator | None, *leading: int) -> ndarray:
        """Greedy reals start a little way from zero, which between two equally likely actions leads to neither."""
        shape = *leading, self.head.size
        if rng is None:
            return np.full(shape, 0 if self.actions.sizes else np.linspace(*OFF_CENTRE, shape[-1]), np.float32)
        return rng.standard_normal(shape, np.float32)

    def decide(self, inputs: Inputs, rng: np.random.Generator | None) -> Decision:
        """Its distribution has no formula, so the parameters are those of a sample."""
        noise = np.concatenate([self.noise(rng, 1), self.noise(np.random.default_rng(0), SHOWN)])
        with torch.no_grad(), using_threads(1):
            features, mask, state = self.encode(tuple(self.tensors(*inputs)))
            drawn = self.pick(self.tensors(noise)[0], features.expand(len(noise), -1), mask).numpy(force=True)
        if self.actions.sizes:
            parameters = np.log((drawn[1:, :, None] == np.arange(max(self.actions.sizes))).mean(0) + 1e-12)
        else:
            parameters = np.stack([drawn[1:].mean(0), np.log(drawn[1:].std(0) + 1e-12)])
        memory = carried(*(part.numpy(force=True) for part in state))
        return Decision(drawn[0], parameters, self.mask_in(inputs), math.nan, memory=memory)

    def state_values(self, inputs: Inputs) -> ndarray:
        return np.full(len(inputs[0]), math.nan)


class Diffusion(OfflineImitator):
    method = "diffusion"
    config_class = DiffusionConfig
    config: DiffusionConfig
    policy: DiffusionPolicy

    def make_policy(self) -> DiffusionPolicy:
        shape = DiffusionArchitecture(**self.config.architecture(), denoising_steps=self.config.denoising_steps)
        return DiffusionPolicy(self.task.observations, self.task.actions, shape, self.own_encoder)

    def draws(self, count: int) -> tuple[ndarray, ...]:
        return self.rng.integers(TIMES, size=count), self.policy.noise(self.rng, count)

    def loss(self, features: Tensor, mask: Tensor | None, action: Tensor, *draws: Tensor) -> Tensor:
        """|a - guess(s, a_t, t)|^2, where a_t is the action a with the noise of level t."""
        policy, (t, noise) = self.policy, draws
        clean = point_of(policy.head, action)
        return (policy.denoised(features, policy.noising.noised(clean, t, noise), t) - clean).square().mean()
