"""Distributions over actions. Each is one tensor of parameters, a row for each state, and takes its noise as input."""

import math
from typing import NamedTuple

import torch
from torch import Tensor


class Categorical(NamedTuple):
    """Independent choices, each among a number of options."""

    parameters: Tensor  # log-probabilities [N, choices, options]

    def sample(self, noise: Tensor) -> Tensor:
        """With Gumbel noise the argmax is an exact draw, and with none it is the likeliest action."""
        return (self.parameters + noise).argmax(-1)

    def log_prob(self, action: Tensor) -> Tensor:
        return self.parameters.gather(-1, action.unsqueeze(-1)).sum((-2, -1))

    def entropy(self) -> Tensor:
        return -(self.parameters.exp() * self.parameters).sum((-2, -1))

    def kl(self, other: Distribution) -> Tensor:
        """KL(self || other) = sum of p (log p - log q)."""
        return (self.parameters.exp() * (self.parameters - other.parameters)).sum((-2, -1))


class Gaussian(NamedTuple):
    """Independent normal variables."""

    parameters: Tensor  # [N, 2, dimensions]: the mean, and the log of the standard deviation

    @property
    def mean(self) -> Tensor:
        return self.parameters[:, 0]

    @property
    def log_std(self) -> Tensor:
        return self.parameters[:, 1]

    def sample(self, noise: Tensor) -> Tensor:
        """With standard normal noise a draw, and with none the mean."""
        return self.mean + self.log_std.exp() * noise

    def log_prob(self, action: Tensor) -> Tensor:
        z = (action - self.mean) * (-self.log_std).exp()
        return (-0.5 * z.square() - self.log_std - 0.5 * math.log(2 * math.pi)).sum(-1)

    def entropy(self) -> Tensor:
        return (self.log_std + 0.5 * math.log(2 * math.pi * math.e)).sum(-1)

    def kl(self, other: Distribution) -> Tensor:
        """KL(self || other) = log(s' / s) + (s^2 + (m - m')^2) / (2 s'^2) - 1/2."""
        mean, log_std = Gaussian(other.parameters).mean, Gaussian(other.parameters).log_std
        z, log_ratio = (self.mean - mean) * torch.exp(-log_std), self.log_std - log_std
        return (0.5 * ((2 * log_ratio).exp() + z.square() - 1) - log_ratio).sum(-1)


Distribution = Categorical | Gaussian
