"""The U-Net (Ronneberger et al., 2015): down to see the whole image, and up again with the details handed across."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from runkit import precision


class Stage(nn.Module):
    """x + two 3x3 layers. An embedding, such as of a time, shifts the channels between them."""

    def __init__(self, width: int, embedding: int) -> None:
        super().__init__()
        self.first, self.second = (
            nn.Sequential(nn.GroupNorm(max(width // 8, 1), width), nn.SiLU(), nn.Conv2d(width, width, 3, padding=1))
            for _ in range(2)
        )
        self.shift = nn.Linear(embedding, width) if embedding else None

    def forward(self, x: Tensor, embedding: Tensor | None) -> Tensor:
        h = self.first(x)
        return x + self.second(h + self.shift(embedding)[..., None, None] if self.shift else h)


class UNet(nn.Module):
    """[N, inputs, H, W] to [N, outputs, H, W], for any H and W. `widths` has the channels at each resolution."""

    def __init__(self, inputs: int, outputs: int, widths: Sequence[int], embedding: int = 0) -> None:
        super().__init__()
        self.entry, self.exit = nn.Conv2d(inputs, widths[0], 3, padding=1), nn.Conv2d(widths[0], outputs, 3, padding=1)
        self.descending = nn.ModuleList(Stage(width, embedding) for width in widths[:-1])
        self.down = nn.ModuleList(nn.Conv2d(fine, coarse, 2, 2) for fine, coarse in pairwise(widths))
        self.bottom = Stage(widths[-1], embedding)
        self.up = nn.ModuleList(nn.ConvTranspose2d(coarse, fine, 2, 2) for fine, coarse in pairwise(widths))
        self.ascending = nn.ModuleList(Stage(width, embedding) for width in widths[:-1])

    def forward(self, x: Tensor, embedding: Tensor | None = None) -> Tensor:
        (height, width), multiple = x.shape[2:], 2 ** len(self.down)
        x = F.pad(x, (0, -width % multiple, 0, -height % multiple)).to(memory_format=torch.channels_last)
        with precision.reduced(x.device):
            x, skips = self.entry(x), []
            for stage, down in zip(self.descending, self.down, strict=True):
                skips.append(x := stage(x, embedding))
                x = down(x)
            x = self.bottom(x, embedding)
            for up, stage in zip(reversed(self.up), reversed(self.ascending), strict=True):
                x = stage(up(x) + skips.pop(), embedding)
            return self.exit(F.silu(x))[..., :height, :width].float()
