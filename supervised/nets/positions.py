"""Ways to tell attention, which is blind to order, where each token is. `start` is the first token's position."""

import torch
from torch import Tensor, nn

from runkit.errors import UserError

BASE = 10_000.0
LEARNED_SPREAD = 0.02  # suits token embeddings of that size, as in GPT and BERT


def angles(x: Tensor, start: int, base: float) -> Tensor:
    """For x [..., T, D]: position / base^(2i / D), as [T, D / 2]. Half precision could not tell late places apart."""
    length, size = x.shape[-2:]
    dtype = torch.promote_types(x.dtype, torch.float32)
    positions = torch.arange(start, start + length, dtype=dtype, device=x.device)
    frequencies = base ** (torch.arange((size + 1) // 2, dtype=dtype, device=x.device) * (-2 / size))
    return positions[:, None] * frequencies


def rotate(x: Tensor, start: int = 0, base: float = BASE) -> Tensor:
    """Rotary positions: turn each pair (i, i + D / 2) of x [..., T, D], so that q . k depends on distance alone."""
    angle = angles(x, start, base)
    cos, sin = angle.cos().to(x.dtype), angle.sin().to(x.dtype)
    first, second = x.chunk(2, -1)
    return torch.cat([first * cos - second * sin, first * sin + second * cos], -1)


class SinusoidalPositions(nn.Module):
    """Adds sines to the even features of [B, T, D], and cosines to the odd (Vaswani et al., 2017)."""

    def forward(self, x: Tensor, start: int = 0) -> Tensor:
        angle = angles(x, start, BASE)
        return x + torch.stack([angle.sin(), angle.cos()], -1).flatten(1)[:, : x.shape[-1]].to(x.dtype)


class LearnedPositions(nn.Module):
    """Adds a learned vector for each of `length` places to [B, T, D]."""

    def __init__(self, length: int, size: int, spread: float = LEARNED_SPREAD) -> None:
        super().__init__()
        self.table = _table(spread, length, size)

    def forward(self, x: Tensor, start: int = 0) -> Tensor:
        end = start + x.shape[1]
        if end > len(self.table):
            raise UserError(f"The sequence has {end:,} tokens, and this model knows {len(self.table):,} positions.")
        return x + self.table[start:end]


class GridPositions(nn.Module):
    """Adds a learned vector for its row, and one for its column, to each token of [B, rows * columns, D]."""

    def __init__(self, rows: int, columns: int, size: int, spread: float = LEARNED_SPREAD) -> None:
        super().__init__()
        self.rows = _table(spread / 2**0.5, rows, 1, size)
        self.columns = _table(spread / 2**0.5, columns, size)

    def forward(self, x: Tensor) -> Tensor:
        return x + (self.rows + self.columns).flatten(0, 1)


def _table(spread: float, *shape: int) -> nn.Parameter:
    """Uniform, with `spread` as its standard deviation."""
    return nn.Parameter(torch.empty(shape).uniform_(-spread * 3**0.5, spread * 3**0.5))
