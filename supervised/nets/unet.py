"""The U-Net (Ronneberger et al., 2015): down to see the whole image, and up again with the details handed across."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from runkit import precision


class Stage(nn.Module):
    """x + two 3x3 layers. An embedding, such as of a time, scales and shifts the channels between them."""

    def __init__(self, width: int, embedding: int) -> None:
        super().__init__()
        self.first, self.second = (  # one group, since a CPU takes ten times as long over several narrow ones
            nn.Sequential(nn.GroupNorm(1, width), nn.SiLU(), nn.Conv2d(width, width, 3, padding=1)) for _ in range(2)
        )
        self.modulation = nn.Linear(embedding, 2 * width) if embedding else None

    def forward(self, x: Tensor, embedding: Tensor | None) -> Tensor:
        norm, activation, convolution = self.second
        h = norm(self.first(x))
        if self.modulation:
            scale, shift = self.modulation(embedding)[..., None, None].chunk(2, 1)
            h = torch.addcmul(shift, h, 1 + scale)
        return x + convolution(activation(h))


class UNet(nn.Module):
    """[N, inputs, H, W] to [N, outputs, H, W], for any H and W. `widths` has the channels at each resolution.

    Each square of `fold` x `fold` pixels enters and leaves as the channels of one. That keeps every pixel, and spares
    the finest resolutions, which cost the most.
    """

    def __init__(self, inputs: int, outputs: int, widths: Sequence[int], embedding: int = 0, fold: int = 1) -> None:
        super().__init__()
        self.fold = fold
        self.entry = nn.Conv2d(inputs * fold**2, widths[0], 3, padding=1)
        self.descending = nn.ModuleList(Stage(width, embedding) for width in widths[:-1])
        self.down = nn.ModuleList(nn.Conv2d(fine, coarse, 2, 2) for fine, coarse in pairwise(widths))
        self.bottom = Stage(widths[-1], embedding)
        self.up = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairwise(widths))
        self.ascending = nn.ModuleList(Stage(width, embedding) for width in widths[:-1])
        self.exit = nn.Conv2d(widths[0], outputs * fold**2, 3, padding=1)

    def forward(self, x: Tensor, embedding: Tensor | None = None) -> Tensor:
        height, width = x.shape[2:]
        x = F.pixel_unshuffle(_padded(x, self.fold), self.fold)
        with precision.reduced(x.device):
            x, skips = self.entry(x.to(memory_format=torch.channels_last)), []
            for stage, down in zip(self.descending, self.down, strict=True):
                skips.append(x := stage(x, embedding))
                x = down(_padded(x, 2))
            x = self.bottom(x, embedding)
            for up, stage in zip(reversed(self.up), reversed(self.ascending), strict=True):
                skip = skips.pop()
                x = stage(F.interpolate(up(x), skip.shape[2:]) + skip, embedding)
            x = self.exit(F.silu(x))
        return F.pixel_shuffle(x.float(), self.fold)[..., :height, :width]


def _padded(x: Tensor, multiple: int) -> Tensor:
    below, right = (-side % multiple for side in x.shape[2:])
    return F.pad(x, (0, right, 0, below)) if below or right else x
