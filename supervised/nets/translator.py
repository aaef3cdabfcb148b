"""A network from one image to another of the same shape."""

import math

from torch import Tensor, nn

from supervised.nets.unet import UNet

COARSEST_MAP = 8  # the longest side at the bottom of the U-Net
SMALLEST_FOLDED = 17


class Translator(nn.Module):
    """x + U-Net(x), for images in [0, 1]. The result is not clamped, so that a pixel out of range keeps its gradient.

    It starts by changing nothing, which draws it to the translation nearest to that among all that would do.
    """

    def __init__(self, channels: int, rows: int, columns: int, width: int) -> None:
        super().__init__()
        fold = 2 if max(rows, columns) >= SMALLEST_FOLDED else 1
        halvings = max(math.ceil(math.log2(max(rows, columns) / fold / COARSEST_MAP)), 1)
        self.change = UNet(channels, channels, [width * min(2**level, 4) for level in range(halvings + 1)], fold=fold)
        for weights in self.change.exit.parameters():
            nn.init.zeros_(weights)

    def forward(self, images: Tensor) -> Tensor:
        return images + self.change(2 * images - 1)
