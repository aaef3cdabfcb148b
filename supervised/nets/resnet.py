"""The residual network (He et al., 2016)."""

import math
from typing import Literal

from torch import Tensor, nn

from supervised.nets.fitting import Pair, Stack, Stages, by_size, is_photo
from supervised.nets.layers import Width, he

NARROW = 8  # channels


class NarrowShortcut(nn.Conv2d):
    """A 1x1 layer that skips pixels itself. On AVX2, torch's own stride corrupts memory in the backward pass."""

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.conv2d(x[..., :: self.stride[0], :: self.stride[1]], self.weight)


class Residual(nn.Module):
    """relu(x + two 3x3 layers). The branch starts scaled by `gain`."""

    def __init__(self, inputs: int, outputs: int, stride: Pair, gain: float) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            *_normalised_conv(inputs, outputs, 3, stride),
            nn.ReLU(inplace=True),
            *_normalised_conv(outputs, outputs, 3, gain=gain),
        )
        same_shape = inputs == outputs and stride == (1, 1)
        self.shortcut = nn.Identity() if same_shape else nn.Sequential(*_normalised_conv(inputs, outputs, 1, stride))

    def forward(self, x: Tensor) -> Tensor:
        return self.branch(x).add_(self.shortcut(x)).relu_()


class ResNet(nn.Sequential):
    """ResNet-18 at 224x224; maps [N, C, H, W] to [N, size]. `stages` counts the blocks at each resolution.

    `pool="mean"` says what is in the image, and `"flatten"` also where.
    """

    def __init__(
        self,
        channels: int,
        rows: int,
        columns: int,
        *,
        width: Width | None = None,
        stages: Stages | None = None,
        pool: Literal["mean", "flatten"] = "mean",
    ) -> None:
        width = width or by_size(rows, columns, board=32, screen=16, photo=64)
        stages = stages or by_size(rows, columns, board=(2,), screen=(1, 1, 1), photo=(2, 2, 2, 2))
        stack = Stack(channels, rows, columns)
        if is_photo(rows, columns):
            stack.conv(width, 7, (2, 2), bias=False)
            stack.layers += [nn.BatchNorm2d(width), nn.ReLU(inplace=True)]
            stack.pool(3, padding=1)
        else:
            stack.entry(width, bias=False)
            stack.layers += [nn.BatchNorm2d(width), nn.ReLU(inplace=True)]
        # In eval mode a fresh BatchNorm does nothing, so full-sized branches would double the variance at each block.
        gain = 1 / sum(stages)
        for stage, blocks in enumerate(stages):
            for block in range(blocks):
                outputs, stride = width * 2**stage, stack.halving() if stage and not block else (1, 1)
                sides = (math.ceil(side / s) for side, s in zip(stack.sides, stride, strict=True))
                stack.add(Residual(stack.channels, outputs, stride, gain), outputs, sides, maps=4)
        if pool == "mean":
            stack.add(nn.AdaptiveAvgPool2d(1), stack.channels, (1, 1))
        super().__init__(*stack.layers, nn.Flatten())
        self.size = stack.size


def _normalised_conv(inputs: int, outputs: int, kernel: int, stride: Pair = (1, 1), gain: float = 1) -> list[nn.Module]:
    norm = nn.BatchNorm2d(outputs)
    nn.init.constant_(norm.weight, gain)
    conv = NarrowShortcut if kernel == 1 and inputs < NARROW else nn.Conv2d
    return [he(conv(inputs, outputs, kernel, stride, kernel // 2, bias=False)), norm]
