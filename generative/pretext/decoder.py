"""From a ResNet's feature maps back to pixels. It is convolutional throughout, so it takes pictures of any size."""

from collections.abc import Callable
from itertools import pairwise, product

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from runkit import precision
from runkit.errors import UserError
from supervised.nets.encoder import ImageEncoder
from supervised.nets.layers import he
from supervised.nets.resnet import ResNet

TILE, MARGIN = 384, 48  # multiples of the usual strides and scales, so that tiles meet the network as the whole would


class MapDecoder(nn.Module):
    """Goes up through the encoder's last map at each resolution, as a U-Net does. At first it gives zeros.

    With `masked`, the first layer reads a mask too, as one more channel that is 0 for an ordinary image.
    """

    def __init__(self, encoder: ImageEncoder, outputs: int, masked: bool = False) -> None:
        super().__init__()
        if not isinstance(encoder.backbone, ResNet):
            name = encoder.plan.backbone
            raise UserError(f"This task draws pixels from a ResNet's feature maps, so its --model cannot be {name}.")
        shapes, entry = _map_shapes(encoder), encoder.backbone[0]
        assert isinstance(entry, nn.Conv2d)
        self.tapped = list({shape[1:]: layer for layer, shape in enumerate(shapes)}.values())
        self.up, self.refine = nn.ModuleList(), nn.ModuleList()
        for coarse, fine in pairwise(shapes[layer] for layer in reversed(self.tapped)):
            stride = 1 + (fine[1] > coarse[1]), 1 + (fine[2] > coarse[2])
            self.up.append(nn.ConvTranspose2d(coarse[0], fine[0], stride, stride))
            self.refine.append(he(nn.Conv2d(fine[0], fine[0], 3, padding=1), gain=1))
        rows, columns = self.stride = entry.stride[0], entry.stride[1]
        self.exit = nn.Conv2d(shapes[self.tapped[0]][0], outputs * rows * columns, 3, padding=1)
        for weights in self.exit.parameters():
            nn.init.zeros_(weights)
        for_mask = entry.out_channels, 1, *entry.kernel_size
        self.mask_weight = nn.Parameter(0.3 * torch.randn(for_mask)) if masked else None

    def forward(self, encoder: ImageEncoder, images: Tensor, mask: Tensor | None = None) -> Tensor:
        x, maps = ((images - encoder.mean) / encoder.spread).to(memory_format=torch.channels_last), []
        entry, *layers = list(encoder.backbone)[: self.tapped[-1] + 1]
        with precision.reduced(x.device):
            if mask is None or self.mask_weight is None:
                x = entry(x)
            else:
                x = torch.cat([x, mask], 1).contiguous(memory_format=torch.channels_last)
                x = F.conv2d(x, torch.cat([entry.weight, self.mask_weight], 1), None, entry.stride, entry.padding)
            for number, layer in enumerate(layers, 1):
                x = layer(x)
                maps += [x] * (number in self.tapped)
            for up, refine, fine in zip(self.up, self.refine, reversed(maps[:-1]), strict=True):
                x = refine(up(x)[..., : fine.shape[2], : fine.shape[3]] + fine).relu()
            blocks = self.exit(x).unflatten(1, (-1, *self.stride))  # each place gives a block of pixels
        pixels = blocks.permute(0, 1, 4, 2, 5, 3).flatten(4, 5).flatten(2, 3)
        return pixels[..., : images.shape[2], : images.shape[3]].float()


def in_tiles(function: Callable[..., Tensor], images: Tensor, *more: Tensor) -> Tensor:
    """`function(images, *more)`, in overlapping tiles, so that the network's memory does not grow with the picture."""
    result = torch.empty_like(images)
    for top, left in product(*(range(0, side, TILE) for side in images.shape[2:])):
        above, before = min(top, MARGIN), min(left, MARGIN)
        around = ..., slice(top - above, top + TILE + MARGIN), slice(left - before, left + TILE + MARGIN)
        tile = function(*(each[around] for each in (images, *more)))
        result[..., top : top + TILE, left : left + TILE] = tile[..., above : above + TILE, before : before + TILE]
    return result


@torch.no_grad()
def _map_shapes(encoder: ImageEncoder) -> list[torch.Size]:
    """What each layer gives, up to the last pooling."""
    x, shapes = torch.zeros(1, *encoder.plan.shape), []
    for layer in encoder.eval().backbone:
        if isinstance(layer, nn.AdaptiveAvgPool2d | nn.Flatten):
            break
        shapes.append((x := layer(x)).shape[1:])
    encoder.train()
    return shapes
