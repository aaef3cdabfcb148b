"""What policies made of networks share: an encoder, acting through `capture`, and weights as arrays."""

from abc import abstractmethod
from dataclasses import asdict, dataclass
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from agents.core.acting import BasePolicy
from agents.core.encoders import Encoder
from agents.core.evaluation import Act
from agents.core.inputs import Inputs
from envs.spaces import ActionLayout, ObservationLayout
from runkit.capture import Captured
from runkit.hardware import Hardware, seeded
from runkit.settings import build
from runkit.storage import State
from supervised.nets.mlp import Activation, Width


@dataclass(frozen=True)
class Architecture:
    hidden: tuple[Width, ...]
    activation: Activation
    normalize_obs: bool


class NeuralPolicy(BasePolicy, nn.Module):
    """Its inputs are the observation's parts, then the action mask if there is one.

    It stays in `eval` mode: dropout or batch statistics would make acting and learning see different policies.
    """

    architecture_class: ClassVar[type[Architecture]] = Architecture
    value_scale: Tensor  # times a network's value is a return in the environment's own units

    def __init__(self, observations: ObservationLayout, actions: ActionLayout, architecture: Architecture) -> None:
        super().__init__(observations, actions)
        self.architecture = architecture
        self.encoder = Encoder(observations, architecture.normalize_obs)
        self.register_buffer("value_scale", torch.ones(()))

    @abstractmethod
    def act(self, noise: Tensor, *inputs: Tensor) -> tuple[Tensor]:
        """Rows of actions. All their randomness comes from `noise`."""

    @abstractmethod
    def noise(self, rng: np.random.Generator | None, *leading: int) -> np.ndarray:
        """For an array of actions of this shape. No `rng`: zeros, which choose greedily."""

    def choose(self, inputs: Inputs, rng: np.random.Generator | None) -> np.ndarray:
        return self.act(*self.tensors(self.noise(rng, len(inputs[0])), *inputs))[0].numpy(force=True)

    def player(self, hardware: Hardware | None = None, rng: np.random.Generator | None = None) -> Act:
        captured: Captured | None = None

        def act(inputs: Inputs) -> np.ndarray:
            nonlocal captured
            count = len(inputs[0])
            if captured is None:
                chosen = hardware or Hardware.choose(self, count, self.device.type, threads=None, compile=True)
                captured = chosen.capture(self.act, self.noise(None, count), *inputs)
            return captured(self.noise(rng, count), *inputs)[0]

        return act

    @property
    def device(self) -> torch.device:
        return self.value_scale.device

    def tensors(self, *arrays: np.ndarray) -> list[Tensor]:
        return [torch.from_numpy(array).to(self.device) for array in arrays]

    def encode(self, inputs: tuple[Tensor, ...]) -> tuple[Tensor, Tensor | None]:
        """The features, and the mask."""
        parts = len(self.encoder)
        return self.encoder(inputs[:parts]), inputs[parts] if len(inputs) > parts else None

    def snapshot(self) -> State:
        weights = {name: tensor.numpy(force=True).copy() for name, tensor in self.state_dict().items()}
        return super().snapshot() | {"architecture": asdict(self.architecture), "weights": weights}

    def restore(self, snapshot: State) -> None:
        self.load_state_dict({name: torch.from_numpy(array) for name, array in snapshot["weights"].items()})

    @classmethod
    def blank(cls, observations: ObservationLayout, actions: ActionLayout, snapshot: State) -> Self:
        with seeded(0):  # the weights drawn here are replaced
            return cls(observations, actions, build(cls.architecture_class, snapshot["architecture"]))
