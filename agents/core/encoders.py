"""Encoders turn raw observations into features [N, size]. Each part of a space gets the one that suits it."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from envs.spaces import ObservationLayout, Part, categories
from runkit.errors import UserError
from runkit.hardware import Hardware
from supervised.nets.cnn import CNN
from supervised.nets.normaliser import Normaliser

MOST_CATEGORIES = 100_000


class VectorEncoder(nn.Module):
    def __init__(self, part: Part, normalise: bool) -> None:
        super().__init__()
        self.size = math.prod(part.shape)
        self.normaliser = Normaliser(self.size) if normalise else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.normaliser(x.reshape(-1, self.size))


class OneHotEncoder(nn.Module):
    column: Tensor
    value: Tensor

    def __init__(self, part: Part) -> None:
        super().__init__()
        starts, counts = categories(part.space)
        self.size = int(counts.sum())
        if self.size > MOST_CATEGORIES:
            raise UserError(
                f"The {part.name} has {self.size:,} categories, and the limit is {MOST_CATEGORIES:,}. "
                "Describe the state by its parts (MultiDiscrete) or by numbers (Box)."
            )
        values = np.concatenate([np.arange(start, start + count) for start, count in zip(starts, counts, strict=True)])
        self.register_buffer("column", torch.from_numpy(np.repeat(np.arange(len(counts)), counts)), persistent=False)
        self.register_buffer("value", torch.from_numpy(values), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        x = x.reshape(len(x), -1)
        return ((x if x.shape[1] == 1 else x[:, self.column]) == self.value).float()


class ImageEncoder(nn.Module):
    """Scales by the space's bounds, once, and moves the channels to the front."""

    def __init__(self, part: Part) -> None:
        super().__init__()
        self.low = float(part.space.low.min())
        self.range = float(part.space.high.max()) - self.low or 1.0
        self.channels_last = len(part.shape) > 2 and _channels_last(*part.shape[-3:])
        self.sides = part.shape[-3:-1] if self.channels_last else part.shape[-2:]
        self.cnn = CNN(math.prod(part.shape) // math.prod(self.sides), *self.sides)
        self.size = self.cnn.size

    def forward(self, x: Tensor) -> Tensor:
        x = x.movedim(-1, -3) if self.channels_last else x
        return self.cnn((x.reshape(len(x), -1, *self.sides).float() - self.low) / self.range)


class Encoder(nn.ModuleList):
    """The features of every part, side by side."""

    def __init__(self, observations: ObservationLayout, normalise: bool) -> None:
        encoders = [_encoder_for(part, normalise) for part in observations.parts]
        super().__init__(encoders)
        self.size = sum(encoder.size for encoder in encoders)

    def forward(self, obs: Sequence[Tensor]) -> Tensor:
        features = [encoder(part) for encoder, part in zip(self, obs, strict=True)]
        return features[0] if len(features) == 1 else torch.cat(features, 1)

    def observe_arrays(self, inputs: Sequence[np.ndarray]) -> None:
        """Take a batch of any size into the statistics of the vectors."""
        for i, normaliser in self._normalisers().items():
            normaliser.observe(torch.from_numpy(inputs[i].reshape(len(inputs[i]), -1)).to(normaliser.mean.device))

    def observer(self, hardware: Hardware, inputs: Sequence[np.ndarray]) -> Callable[[], object]:
        """A fast `observe_arrays` for whatever these arrays hold at each call."""
        normalisers = self._normalisers()
        vectors = [inputs[i].reshape(len(inputs[i]), -1) for i in normalisers]

        def observe(*batches: Tensor) -> None:
            for normaliser, batch in zip(normalisers.values(), batches, strict=True):
                normaliser.observe(batch)

        return partial(hardware.capture(observe, *vectors), *vectors) if vectors else lambda: None

    def _normalisers(self) -> dict[int, Normaliser]:
        """By the index of the part that each one reads."""
        return {
            i: inner for i, encoder in enumerate(self) for inner in encoder.children() if isinstance(inner, Normaliser)
        }


def _encoder_for(part: Part, normalise: bool) -> VectorEncoder | OneHotEncoder | ImageEncoder:
    if part.kind == "vector":
        return VectorEncoder(part, normalise)
    return ImageEncoder(part) if part.kind == "image" else OneHotEncoder(part)


def _channels_last(first: int, middle: int, last: int) -> bool:
    """Two equal neighbours are the sides; failing that, the channels are the smaller end."""
    return first == middle or (middle != last and last < first)
