"""From an image observation, in any layout and range, to what a network reads."""

import math

import torch
from torch import Tensor, nn

from envs.spaces import Part
from runkit import precision
from runkit.errors import UserError

LUMINANCE = 0.299, 0.587, 0.114


class Picture(nn.Module):
    """Scales to [0, 1] by the space's bounds, and moves the channels, stacked frames' too, to the front."""

    def __init__(self, part: Part) -> None:
        super().__init__()
        self.low = float(part.space.low.min())
        self.range = float(part.space.high.max()) - self.low or 1.0
        self.channels_last = len(part.shape) > 2 and _channels_last(*part.shape[-3:])
        sides = part.shape[-3:-1] if self.channels_last else part.shape[-2:]
        self.shape = math.prod(part.shape) // math.prod(sides), sides[0], sides[1]

    def forward(self, x: Tensor) -> Tensor:
        x = (x.movedim(-1, -3) if self.channels_last else x).reshape(-1, *self.shape)
        x = x.contiguous(memory_format=torch.channels_last)  # the layout in which convolutions are quickest
        if x.dtype != torch.uint8 or self.low:
            return (x.float() - self.low) / self.range
        return x.to(precision.working_type(x.device)).div_(self.range)


class Frames(nn.Module):
    """From a `Picture`'s planes to single frames of `wanted` channels, in the order of height, width and channel.

    Frames that cannot be given those channels, or that lack the `sides`, are refused with the `complaint`.
    """

    luminance: Tensor

    def __init__(
        self, part: Part, picture: Picture, wanted: int, complaint: str, sides: tuple[int, ...] | None = None
    ) -> None:
        super().__init__()
        self.wanted, self.sides = wanted, picture.shape[1:]
        self.channels = 1 if len(part.shape) == 2 else part.shape[-1 if picture.channels_last else -3]
        # Three dimensions with the planes in front may be a stack of grey frames, and each plane is then a frame.
        if len(part.shape) == 3 and not picture.channels_last and self.channels != wanted:
            self.channels = 1
        if sides not in (None, self.sides) or not (self.channels == wanted or {self.channels, wanted} == {1, 3}):
            found = f"each frame of the {part.name} is {self.sides[0]}x{self.sides[1]}x{self.channels}"
            raise UserError(complaint.format(found))
        self.count = picture.shape[0] // self.channels
        self.register_buffer("luminance", torch.tensor(LUMINANCE), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        x = x.reshape(-1, self.channels, math.prod(self.sides)).transpose(1, 2)
        if self.channels > self.wanted:
            return (x * self.luminance).sum(-1)
        return x.expand(-1, -1, self.wanted)


def _channels_last(first: int, middle: int, last: int) -> bool:
    """Two equal neighbours are the sides; failing that, the channels are the smaller end."""
    return first == middle or (middle != last and last < first)
