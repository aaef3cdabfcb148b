"""What policies made of networks share: an encoder, a memory, acting through `capture`, and weights as arrays."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, asdict, dataclass, field, replace
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import torch
from msgspec import Meta
from torch import Tensor, nn

from agents.core.acting import BasePolicy
from agents.core.encoders import AUTO, Encoder
from agents.core.evaluation import Act
from agents.core.inputs import Inputs, blank_memory, carried
from envs.spaces import ActionLayout, ObservationLayout
from runkit.capture import Captured
from runkit.descent import bytes_kept
from runkit.hardware import Hardware, seeded
from runkit.settings import build
from runkit.storage import State
from supervised.nets.layers import Activation, Width
from supervised.nets.memory import HEAD_SIZE, MemoryKind, make_memory
from supervised.nets.mlp import MLP

HiddenNorm = Literal["none", "layer", "rms"]  # batch statistics would make acting and learning see different policies
MemorySize = Annotated[int, Meta(ge=HEAD_SIZE, le=4096, multiple_of=HEAD_SIZE)]
Span = Annotated[int, Meta(ge=1, le=1024)]  # of steps


@dataclass(frozen=True)
class Architecture:
    hidden: tuple[Width, ...]
    activation: Activation
    normalize_obs: bool
    _: KW_ONLY
    norm: HiddenNorm = "none"
    encoder: str = AUTO
    encoder_kwargs: dict[str, Any] = field(default_factory=dict)
    memory: MemoryKind = "none"
    memory_size: MemorySize = 64
    memory_window: Span = 32


class NeuralPolicy(BasePolicy, nn.Module):
    """Encoder, then memory, then a subclass's heads. `agents.core.inputs` says what its inputs are.

    It stays in `eval` mode: dropout or batch statistics would make acting and learning see different policies.
    """

    architecture_class: ClassVar[type[Architecture]] = Architecture
    value_scale: Tensor  # times a network's value is a return in the environment's own units
    row_bytes = 0  # its `activation_bytes`, noted before it moves to a device
    masked: bool | None = None  # whether it was trained with action masks; not every format-1 run says

    def __init__(
        self, observations: ObservationLayout, actions: ActionLayout, architecture: Architecture, own: Any = None
    ) -> None:
        super().__init__(observations, actions)
        self.architecture = shape = architecture
        self.encoder = Encoder(observations, shape.normalize_obs, shape.encoder, shape.encoder_kwargs, own)
        self.memory = make_memory(shape.memory, self.encoder.size, shape.memory_size, shape.memory_window)
        self.state_size = self.memory.state_size if self.memory else 0
        self.register_buffer("value_scale", torch.ones(()))

    def make_head(self, outputs: int, output_gain: float = 1) -> MLP:
        shape, inputs = self.architecture, (self.memory or self.encoder).size
        return MLP(inputs, shape.hidden, outputs, shape.activation, output_gain, norm=shape.norm)

    def encode(self, inputs: tuple[Tensor, ...]) -> tuple[Tensor, Tensor | None, tuple[Tensor, ...]]:
        """Each row's features, the mask, and the memory's state after each sequence, if there is a memory."""
        obs, mask, remembered = self.split(inputs)
        features = self.encoder(obs)
        if self.memory is None:
            return features, mask, ()
        first, state = remembered
        steps = features.unflatten(0, (state.shape[0], -1)).transpose(0, 1)
        steps, state = self.memory(steps, state, first.unflatten(0, (state.shape[0], -1)).T)
        return steps.transpose(0, 1).flatten(0, 1), mask, (state,)

    def activation_bytes(self) -> int:
        """What the encoder keeps of one row for the backward pass."""
        return bytes_kept(lambda: self.encoder(self.tensors(*self.observations.zeros(2))), self.encoder) // 2

    def in_sequences(self, inputs: Sequence[Tensor], length: int) -> list[Tensor]:
        """Complete rows, of which every `length` are consecutive steps, as inputs to learn through time from."""
        return [*inputs[:-1], inputs[-1][::length]] if self.memory else list(inputs)

    @torch.no_grad()
    def act(self, noise: Tensor, *inputs: Tensor) -> tuple[Tensor, ...]:
        """Rows of actions, then the memory's next state if there is one. All their randomness comes from `noise`."""
        features, mask, state = self.encode(inputs)
        return self.pick(noise, features, mask), *state

    @abstractmethod
    def pick(self, noise: Tensor, features: Tensor, mask: Tensor | None) -> Tensor: ...

    @abstractmethod
    def noise(self, rng: np.random.Generator | None, *leading: int) -> np.ndarray:
        """For an array of actions of this shape. No `rng`: zeros, which choose greedily."""

    def choose(self, inputs: Inputs, rng: np.random.Generator | None) -> np.ndarray:
        return self.respond(inputs, rng)[0]

    def respond(self, inputs: Inputs, rng: np.random.Generator | None) -> tuple[np.ndarray, ...]:
        results = self.act(*self.tensors(self.noise(rng, len(inputs[0])), *inputs))
        return tuple(result.numpy(force=True) for result in results)

    def player(self, hardware: Hardware | None = None, rng: np.random.Generator | None = None) -> Act:
        captured: Captured | None = None
        memory: Inputs = ()
        perceive = self.encoder.perceiver(hardware) if hardware else tuple

        def act(inputs: Inputs, fresh: bool) -> np.ndarray:
            nonlocal captured, memory
            count = len(inputs[0])
            inputs = perceive(inputs) + (blank_memory(count, self.state_size) if fresh else memory)
            if captured is None:
                chosen = hardware or Hardware.choose(self, count, self.device.type, threads=None, compile=True)
                # In full precision, so that what is scored is what is saved.
                captured = replace(chosen, mixed=False).capture(self.act, self.noise(None, count), *inputs)
            actions, *state = captured(self.noise(rng, count), *inputs)
            memory = carried(*state)
            return actions

        return act

    @property
    def device(self) -> torch.device:
        return self.value_scale.device

    def tensors(self, *arrays: np.ndarray) -> list[Tensor]:
        return [torch.from_numpy(array).to(self.device) for array in arrays]

    def snapshot(self) -> State:
        weights = {name: tensor.numpy(force=True).copy() for name, tensor in self.state_dict().items()}
        own = {"architecture": asdict(self.architecture), "masked": self.masked, "weights": weights}
        return super().snapshot() | own

    def restore(self, snapshot: State) -> None:
        self.load_state_dict({name: torch.from_numpy(array) for name, array in snapshot["weights"].items()})
        self.masked = snapshot.get("masked", self.masked)

    @classmethod
    def blank(cls, observations: ObservationLayout, actions: ActionLayout, snapshot: State, own: Any) -> Self:
        with seeded(0):  # the weights drawn here are replaced
            return cls(observations, actions, build(cls.architecture_class, snapshot["architecture"]), own)
