"""The two networks of a GAN that translates images: a U-Net, and a discriminator of patches (Isola et al., 2017)."""

import math

import torch
from torch import Tensor, nn

from runkit import precision
from supervised.nets.dcgan import LEAK, Halvings
from supervised.nets.layers import he
from supervised.nets.unet import UNet

COARSEST_MAP = 8  # the longest side at the bottom of the U-Net
TINY_IMAGE, SMALL_IMAGE = 16, 32
LEAST_SPREAD = 0.1  # so that the noise in a blank channel is not magnified


class Levels(nn.Module):
    """Brings each channel of one kind of image to a mean of 0 and a spread of 1."""

    mean: Tensor
    spread: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels, 1, 1))
        self.register_buffer("spread", torch.ones(channels, 1, 1))

    def fit(self, *images: Tensor) -> None:
        """Several batches stand for their channels side by side."""
        channels = [channel for batch in images for channel in batch.unbind(1)]
        self.mean[:, 0, 0] = torch.stack([channel.mean() for channel in channels])
        self.spread[:, 0, 0] = torch.stack([channel.std(correction=0) for channel in channels]).clamp(min=LEAST_SPREAD)

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.spread

    def undo(self, x: Tensor) -> Tensor:
        return self.mean + self.spread * x


class Translator(nn.Module):
    """sign * x + U-Net(x), from the levels of the inputs to those of the targets. At first the U-Net gives 0.

    The result is not clamped to [0, 1], so that a pixel out of range keeps its gradient.
    """

    sign: Tensor

    def __init__(self, channels: int, rows: int, columns: int, width: int) -> None:
        super().__init__()
        self.inputs, self.targets = Levels(channels), Levels(channels)
        self.register_buffer("sign", torch.ones(()))
        fold = 2 if max(rows, columns) > TINY_IMAGE else 1
        halvings = max(math.ceil(math.log2(max(rows, columns) / fold / COARSEST_MAP)), 1)
        self.change = UNet(channels, channels, [width * min(2**level, 4) for level in range(halvings + 1)], fold=fold)
        for weights in self.change.exit.parameters():
            nn.init.zeros_(weights)

    def forward(self, images: Tensor) -> Tensor:
        x = self.inputs(images)
        return self.targets.undo(self.sign * x + self.change(x))


class PatchDiscriminator(nn.Module):
    """Images to a logit for each of many overlapping patches, [N, patches]."""

    def __init__(self, channels: int, rows: int, columns: int, width: int) -> None:
        super().__init__()
        self.levels = Levels(channels)
        self.trunk = Halvings(channels, rows, columns, width, 2 if max(rows, columns) <= SMALL_IMAGE else 3)
        last = self.trunk.shape[0]
        self.head = nn.Sequential(he(nn.Conv2d(last, last, 3, 1, 1)), nn.LeakyReLU(LEAK), nn.Conv2d(last, 1, 3, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        x = self.levels(images).to(memory_format=torch.channels_last)
        with precision.reduced(x.device):
            return self.head(self.trunk(x)).flatten(1).float()
