"""The vision transformer (Dosovitskiy et al., 2021)."""

import math
from typing import Annotated, Literal

import torch
from msgspec import Meta
from torch import Tensor, nn
from torch.nn import functional as F

from supervised.nets.fitting import by_size, is_photo
from supervised.nets.layers import Depth, Dropout, Width, check_size, he
from supervised.nets.positions import GridPositions, LearnedPositions
from supervised.nets.transformer import Block

# Patches and positions start about as large as each other, so that neither "what" nor "where" is drowned.
PATCH_GAIN, POSITION_SPREAD = 3, 0.6


class ViT(nn.Module):
    """ViT-B/16 at 224x224: a token for each square patch, then transformer blocks. Maps [N, C, H, W] to [N, size]."""

    def __init__(
        self,
        channels: int,
        rows: int,
        columns: int,
        *,
        patch: Annotated[int, Meta(ge=1, le=1024)] | None = None,
        width: Width | None = None,
        depth: Depth | None = None,
        heads: Width | None = None,
        pool: Literal["class", "mean"] = "class",
        positions: Literal["auto", "1d", "2d"] = "auto",
        stem: Literal["patch", "cnn"] = "patch",
        dropout: Dropout = 0,
        eps: Annotated[float, Meta(gt=0, le=1)] = 1e-6,
    ) -> None:
        super().__init__()
        patch = patch or _fitting_patch(rows, columns)
        width = width or by_size(rows, columns, board=64, screen=64, photo=768)
        depth = depth or by_size(rows, columns, board=2, screen=2, photo=12)
        heads = heads or math.gcd(width, 12 if is_photo(rows, columns) else 4)
        if positions == "auto":
            positions = "1d" if is_photo(rows, columns) else "2d"
        grid = math.ceil(rows / patch), math.ceil(columns / patch)
        tokens = math.prod(grid) + (pool == "class")
        in_stem = rows * columns * width if stem == "cnn" else 0
        check_size(in_stem + depth * tokens * (10 * width + heads * tokens), "activations for each image")

        self.size = width
        self.stem = _stem(channels, width, patch, stem == "cnn")
        if rows % patch or columns % patch:
            self.stem.insert(0, nn.ZeroPad2d((0, -columns % patch, 0, -rows % patch)))
        self.class_token = nn.Parameter(torch.zeros(1, 1, width)) if pool == "class" else None
        self.grid_positions = GridPositions(*grid, width, POSITION_SPREAD) if positions == "2d" else nn.Identity()
        self.positions = LearnedPositions(tokens, width, POSITION_SPREAD) if positions == "1d" else nn.Identity()
        self.blocks = nn.Sequential(*(Block(width, heads, eps=eps, dropout=dropout) for _ in range(depth)))
        self.norm = nn.LayerNorm(width, eps)
        for layer in self.blocks.modules():
            if isinstance(layer, nn.Linear):
                he(layer, gain=1)  # torch's smaller default starts attention uniform, and it is slow to leave that
        if self.class_token is not None:  # at zero it would meet the first norm where that is steepest
            nn.init.uniform_(self.class_token, -POSITION_SPREAD, POSITION_SPREAD)

    def forward(self, x: Tensor) -> Tensor:
        """Training takes two shortcuts, which alter no result."""
        learning = self.training and torch.is_grad_enabled()
        x = _patches_times(self.stem[:-1](x), self.stem[-1]) if learning else self.stem(x).flatten(2).transpose(1, 2)
        x = self.grid_positions(x)
        if self.class_token is not None:
            x = torch.cat([self.class_token.expand(x.shape[0], -1, -1), x], 1)
        x = self.positions(x)
        if self.class_token is None:
            return self.norm(self.blocks(x)).mean(1)
        if learning:  # only the class token is read, so the last block skips the rest
            token, patches = self.blocks[:-1](x).tensor_split([1], 1)
            return self.norm(self.blocks[-1](token, past=patches))[:, 0]
        return self.norm(self.blocks(x))[:, 0]


def _patches_times(x: Tensor, layer: nn.Module) -> Tensor:
    """The tokens of a convolution whose stride is its size, as one product: a CPU finds its gradient far sooner."""
    assert isinstance(layer, nn.Conv2d)
    side = layer.stride[0]
    patches = x.unflatten(3, (-1, side)).unflatten(2, (-1, side)).permute(0, 2, 4, 3, 5, 1).flatten(3).flatten(1, 2)
    return F.linear(patches, layer.weight.permute(0, 2, 3, 1).flatten(1), layer.bias)


def _fitting_patch(rows: int, columns: int) -> int:
    """16 pixels, but at least 4 patches along the longer side where it allows, and at most 24."""
    side = max(rows, columns)
    return max(min(16, math.ceil(side / 4)), math.ceil(side / 24))


def _stem(channels: int, width: int, patch: int, convolutional: bool) -> nn.Sequential:
    """A linear map of each patch, optionally after two 3x3 layers that take over part of its stride."""
    layers: list[nn.Module] = []
    for outputs in (max(8, width // 4), max(8, width // 2)) if convolutional else ():
        stride = 1 if patch % 2 else 2
        layers += [he(nn.Conv2d(channels, outputs, 3, stride, 1)), nn.ReLU()]
        channels, patch = outputs, patch // stride
    return nn.Sequential(*layers, he(nn.Conv2d(channels, width, patch, patch), PATCH_GAIN))
