"""How a backbone fits its input: defaults by the image's size, and layers that follow the shape of the map."""

import math
from collections.abc import Iterable
from typing import Annotated

from msgspec import Meta
from torch import nn

from supervised.nets.layers import Depth, check_size, he

Pair = tuple[int, int]
Stages = Annotated[tuple[Depth, ...], Meta(min_length=1, max_length=8)]

LARGEST_BOARD = 16
SMALLEST_PHOTO = 192
SCREEN_MAP = 32  # a first layer's stride brings anything short of a photo down to this side
PHOTO_MAP = 256  # and a large photo to this
SMALL_MAP = 8  # a side this short is halved no further


def is_photo(rows: int, columns: int) -> bool:
    return min(rows, columns) >= SMALLEST_PHOTO


def by_size[T](rows: int, columns: int, *, board: T, screen: T, photo: T) -> T:
    if is_photo(rows, columns):
        return photo
    return board if max(rows, columns) <= LARGEST_BOARD else screen


class Stack:
    """Layers in a row, and the shape that comes out of them. Every pixel counts, however odd the sides."""

    def __init__(self, channels: int, rows: int, columns: int) -> None:
        self.layers: list[nn.Module] = []
        self.channels, self.sides = channels, (rows, columns)
        self._activations = 0

    @property
    def size(self) -> int:
        return self.channels * math.prod(self.sides)

    def add(self, layer: nn.Module, channels: int, sides: Iterable[int], maps: int = 1) -> None:
        """Append a layer that has this output, and computes `maps` arrays of that size on the way."""
        self.layers.append(layer)
        self.channels, self.sides = channels, pair(sides)
        self._activations += maps * self.size
        check_size(self._activations, "activations for each image")

    def stride_to(self, longest: int) -> Pair:
        return pair(math.ceil(side / longest) for side in self.sides)

    def halving(self) -> Pair:
        return pair(2 if side > SMALL_MAP else 1 for side in self.sides)

    def conv(
        self, outputs: int, kernel: int | Iterable[int], stride: Pair = (1, 1), padded: bool = True, bias: bool = True
    ) -> None:
        """Unless `padded`, the map shrinks by the kernel, with only enough padding for the stride to reach the edge."""
        kernel = (kernel, kernel) if isinstance(kernel, int) else pair(kernel)
        axes = list(zip(self.sides, kernel, stride, strict=True))
        padding = pair(k // 2 if padded else math.ceil((k - side) % s / 2) for side, k, s in axes)
        sides = ((side + 2 * p - k) // s + 1 for (side, k, s), p in zip(axes, padding, strict=True))
        self.add(he(nn.Conv2d(self.channels, outputs, kernel, stride, padding, bias=bias)), outputs, sides)

    def entry(self, outputs: int, longest: int = SCREEN_MAP, bias: bool = True) -> None:
        """A 3x3 layer, widened and strided as far as it takes to leave no side above `longest`."""
        stride = self.stride_to(longest)
        self.conv(outputs, (2 * s + 1 for s in stride), stride, bias=bias)

    def pool(self, window: int = 2, padding: int = 0) -> None:
        """Halve each side that is long enough, by the maximum over a window."""
        stride = self.halving()
        if stride == (1, 1):
            return
        kernel, paddings = pair(window if s == 2 else 1 for s in stride), pair(padding * (s - 1) for s in stride)
        rounded = math.floor if padding else math.ceil  # without padding, a last part-window keeps the edge
        axes = zip(self.sides, kernel, stride, paddings, strict=True)
        sides = (rounded((side + 2 * p - k) / s) + 1 for side, k, s, p in axes)
        self.add(nn.MaxPool2d(kernel, stride, paddings, ceil_mode=not padding), self.channels, sides)


def pair(values: Iterable[int]) -> Pair:
    first, second = values
    return first, second
