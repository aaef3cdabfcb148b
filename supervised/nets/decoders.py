"""Networks from a code [N, inputs] to an image's logits [N, C, H, W], of any height and width."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from runkit import precision
from supervised.nets.layers import Norm
from supervised.nets.mlp import MLP

FIRST_MAP = 8  # the longest side of the map that a convolutional decoder starts from


class DenseDecoder(nn.Module):
    def __init__(self, inputs: int, shape: tuple[int, int, int], hidden: Sequence[int], norm: Norm = "none") -> None:
        super().__init__()
        self.shape, self.layers = shape, MLP(inputs, hidden, math.prod(shape), "relu", init="he", norm=norm)

    def forward(self, code: Tensor) -> Tensor:
        with precision.reduced(code.device):
            return self.layers(code).float().unflatten(1, self.shape)


class ConvDecoder(nn.Module):
    """DCGAN's generator (Radford et al., 2016): transposed convolutions that each double the sides.

    The last of them reads `width` channels, and each one before it twice as many, up to eight times.
    """

    def __init__(self, inputs: int, shape: tuple[int, int, int], width: int, batch_norm: bool = True) -> None:
        super().__init__()
        channels, *self.sides = shape
        doublings = max(math.ceil(math.log2(max(self.sides) / FIRST_MAP)), 1)
        widths = [width * min(2**level, 8) for level in reversed(range(doublings))]
        self.first_map = (*(math.ceil(side / 2**doublings) for side in self.sides), widths[0])
        self.project, self.layers = nn.Linear(inputs, math.prod(self.first_map)), nn.Sequential()
        for before, after in zip(widths, [*widths[1:], channels], strict=True):
            self.layers.append(nn.BatchNorm2d(before) if batch_norm else nn.Identity())
            self.layers.extend([nn.ReLU(), nn.ConvTranspose2d(before, after, 4, 2, 1)])

    def forward(self, code: Tensor) -> Tensor:
        with precision.reduced(code.device):
            x = self.layers(self.project(code).unflatten(1, self.first_map).permute(0, 3, 1, 2))
        return x[..., : self.sides[0], : self.sides[1]].to(torch.float32)
