"""Discriminators: strided convolutions with leaky ReLUs, so that a generator gets a gradient through every unit."""

import math

import torch
from torch import Tensor, nn

from runkit import precision
from supervised.nets.layers import Width, check_size, he

LEAK = 0.2
LAST_MAP = 4  # the longest side of the map that DCGAN ends on
SMALL_IMAGE = 32


class Halvings(nn.Sequential):
    """Layers that each halve the sides, rounding up. The channels double from `width`, up to eight times that."""

    def __init__(self, channels: int, rows: int, columns: int, width: int, count: int) -> None:
        super().__init__()
        for level in range(count):
            outputs, kernel = width * min(2**level, 8), (4 - rows % 2, 4 - columns % 2)
            self.extend([he(nn.Conv2d(channels, outputs, kernel, 2, 1)), nn.LeakyReLU(LEAK)])
            channels, rows, columns = outputs, math.ceil(rows / 2), math.ceil(columns / 2)
            check_size(channels * rows * columns, "activations for each image")
        self.shape = channels, rows, columns


class DCGAN(Halvings):
    """The trunk of DCGAN's discriminator (Radford et al., 2016). Maps [N, C, H, W] to [N, size].

    It has no batch normalisation, which would let one image's score depend on the others in its batch.
    """

    def __init__(self, channels: int, rows: int, columns: int, *, width: Width = 32) -> None:
        count = max(math.ceil(math.log2(max(rows, columns) / LAST_MAP)), 2)
        super().__init__(channels, rows, columns, width, count)
        self.append(nn.Flatten())
        self.size = math.prod(self.shape)


class PatchDiscriminator(nn.Module):
    """Images in [0, 1] to a logit for each of many overlapping patches, [N, patches] (Isola et al., 2017)."""

    def __init__(self, channels: int, rows: int, columns: int, width: int) -> None:
        super().__init__()
        self.trunk = Halvings(channels, rows, columns, width, 2 if max(rows, columns) <= SMALL_IMAGE else 3)
        self.head = nn.Conv2d(self.trunk.shape[0], 1, 3, padding=1)

    def forward(self, images: Tensor) -> Tensor:
        with precision.reduced(images.device):
            return self.head(self.trunk((2 * images - 1).to(memory_format=torch.channels_last))).flatten(1).float()
