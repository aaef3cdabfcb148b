"""A discriminator's strided convolutions with leaky ReLUs, so that a generator gets a gradient through every unit."""

import math

from torch import nn

from supervised.nets.layers import Width, check_size, he

LEAK = 0.2
LAST_MAP = 4  # the longest side of the map that DCGAN ends on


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
