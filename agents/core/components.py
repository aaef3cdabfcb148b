"""The encoder that a PCA run becomes: a linear map from an observation, or from each of its frames, to components."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
import torch
from msgspec import Meta
from torch import Tensor, nn

from envs.spaces import Part
from runkit.errors import UserError
from runkit.settings import Count, build

LIMIT = 10.0  # standard deviations, as in `Normaliser`: play may go where the PCA's data never did
FAINTEST = 1e-3  # of the first component's spread. A fainter one is noise, and is not magnified further


@dataclass(frozen=True)
class Shape:
    """The encoder's options, which the PCA decides."""

    components: Count
    inputs: Count
    image: Annotated[tuple[Count, ...], Meta(min_length=3, max_length=3)] | None = None  # height, width and channels

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        return build(cls, options)

    def reads(self, part: Part) -> bool:
        return part.kind == ("image" if self.image else "vector")

    def __str__(self) -> str:
        return f"{'x'.join(map(str, self.image))} images" if self.image else f"rows of {self.inputs:,} numbers"


class Components(nn.Module):
    """Each component is scaled to a standard deviation of 1 on the PCA's data."""

    mean: Tensor
    gain: Tensor

    def __init__(self, shape: Shape, frames: int) -> None:
        super().__init__()
        self.inputs, self.size = shape.inputs, frames * shape.components
        self.register_buffer("mean", torch.zeros(shape.inputs))
        self.register_buffer("gain", torch.ones(shape.inputs))
        self.weight = nn.Parameter(torch.zeros(shape.components, shape.inputs))

    def forward(self, x: Tensor) -> Tensor:
        rows = (x.reshape(-1, self.inputs) - self.mean) * self.gain
        return nn.functional.linear(rows, self.weight).clamp(-LIMIT, LIMIT).reshape(-1, self.size)

    @torch.no_grad()
    def take(self, mean: np.ndarray, axes: np.ndarray, variances: np.ndarray) -> None:
        """Each input's units go into its `gain`, so that one learning rate suits every weight."""
        spread = np.sqrt(np.maximum(variances, FAINTEST**2 * variances.max())) if variances.any() else variances + 1
        weight = axes / spread[:, None]
        gain = np.linalg.norm(weight, axis=0)
        for tensor, array in (self.mean, mean), (self.gain, gain), (self.weight, weight / np.where(gain, gain, 1)):
            tensor.copy_(torch.tensor(array))


def in_picture_units(part: Part, mean: np.ndarray, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A PCA's mean and axes, for pixels that a `Picture` has scaled by the space's bounds.

    The PCA knew no bounds, and divided by 255 or by 1. Its mean shows whether it was given the observations' own
    values, such as bytes of 0 and 1, or pictures of them that run from black to white.
    """
    low, high = float(part.space.low.min()), float(part.space.high.max())
    divisor = 255 if part.dtype == np.uint8 or high > 1 else 1
    own_values = mean.min() < 0 if low < 0 else np.float32(mean.max()) <= np.float32(high / divisor)
    if not own_values or low == high:
        return mean, axes
    return (mean * divisor - low) / (high - low), axes * (high - low) / divisor


def frames_in_vector(part: Part, shape: Shape) -> int:
    """A PCA may be of whole observations, or of the frames that they stack."""
    size = math.prod(part.shape)
    if shape.inputs not in (size, math.prod(part.shape[1:]) if len(part.shape) > 1 else size):
        raise UserError(
            f"The PCA is of {shape}, and the {part.name} has {'x'.join(map(str, part.shape)) or 1}. "
            "Fit it to a table that has a column for each of those, in order, and no others."
        )
    return size // shape.inputs
