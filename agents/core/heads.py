"""Heads turn a network's outputs into a distribution over an environment's actions."""

import numpy as np
import torch
from torch import Tensor, nn

from agents.core.distributions import Categorical, Gaussian
from envs.spaces import WIDEST_RANGE, ActionLayout

ILLEGAL = -1e9  # a logit whose probability is exactly 0; minus infinity would make 0 log 0 a NaN


class CategoricalHead(nn.Module):
    """Choices with fewer options than the largest are padded with options that are never legal."""

    exists: Tensor
    mask_column: Tensor
    family = Categorical

    def __init__(self, actions: ActionLayout) -> None:
        super().__init__()
        self.shape = len(actions.sizes), max(actions.sizes)
        self.size = self.shape[0] * self.shape[1]
        self.padded = self.size != sum(actions.sizes)
        exists = torch.arange(self.shape[1]) < torch.tensor(actions.sizes)[:, None]
        self.register_buffer("exists", exists.flatten(), persistent=False)
        self.register_buffer("mask_column", exists.flatten().cumsum(0) - 1, persistent=False)

    def forward(self, logits: Tensor, mask: Tensor | None = None) -> Categorical:
        if self.padded:
            mask = self.exists if mask is None else self.exists & mask[:, self.mask_column]
        if mask is not None:
            logits = torch.where(mask, logits, ILLEGAL)
        return Categorical(logits.view(-1, *self.shape).log_softmax(-1))

    def noise(self, rng: np.random.Generator, *leading: int) -> np.ndarray:
        """The numbers that `rng.gumbel` gives, three times as fast for many environments."""
        return -np.log(-np.log(1 - rng.random((*leading, *self.shape)))).astype(np.float32)


class GaussianHead(nn.Module):
    """Outputs of -1 and 1 are the action's bounds, so that any range is explored and learned alike."""

    centre: Tensor
    radius: Tensor
    family = Gaussian

    def __init__(self, actions: ActionLayout, log_std: float) -> None:
        super().__init__()
        self.size, self.shape = actions.width, (actions.width,)
        low, high = actions.low.astype(np.float64), actions.high.astype(np.float64)
        bounded = (low > high - WIDEST_RANGE) & (low < high)
        nearest_to_zero = np.clip(0, low, high)
        low, high = np.where(bounded, low, nearest_to_zero - 1), np.where(bounded, high, nearest_to_zero + 1)
        self.register_buffer("centre", torch.tensor((high + low) / 2, dtype=torch.float32), persistent=False)
        self.register_buffer("radius", torch.tensor((high - low) / 2, dtype=torch.float32), persistent=False)
        self.log_std = nn.Parameter(torch.full(self.shape, float(log_std)))

    def forward(self, outputs: Tensor) -> Gaussian:
        log_std = (self.log_std + self.radius.log()).expand_as(outputs)
        return Gaussian(torch.stack([self.centre + self.radius * outputs, log_std], 1))

    def noise(self, rng: np.random.Generator, *leading: int) -> np.ndarray:
        return rng.standard_normal((*leading, *self.shape), np.float32)
