"""Standardise inputs by the mean and variance of all that has been seen."""

import torch
from torch import Tensor, nn


class Normaliser(nn.Module):
    """Its statistics are saved with the model, and change only in `observe`."""

    seen: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, size: int, limit: float = 10.0) -> None:
        super().__init__()
        self.limit = limit
        self.register_buffer("seen", torch.tensor(0))
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("variance", torch.ones(size))

    def forward(self, x: Tensor) -> Tensor:
        return ((x - self.mean) * (self.variance + 1e-8).rsqrt()).clamp(-self.limit, self.limit)

    def observe(self, x: Tensor) -> None:
        """Merge in a batch [N, size], by the pairwise formula of Chan, Golub and LeVeque."""
        total = self.seen + len(x)
        old, new = self.seen / total, (total - self.seen) / total
        # Measured from one of its own rows, the batch sums without losing digits to a large offset.
        offsets = x - x[0]
        middle = offsets.mean(0)
        shift, spread = x[0] + middle - self.mean, (offsets - middle).square().mean(0)
        self.variance.copy_(old * self.variance + new * spread + old * new * shift.square())
        self.mean.copy_(self.mean + new * shift)
        self.seen.copy_(total)
