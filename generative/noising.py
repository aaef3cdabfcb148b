"""Diffusion, for data of any shape in [-1, 1]: how noise is added, and how a model that predicts it takes it away."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

NoiseSchedule = Literal["cosine", "linear"]
Predictor = Callable[[Tensor, Tensor], Tensor]  # the noise in x_t, from x_t and the times t [N]


class Noising(nn.Module):
    """x_t = sqrt(a_t) x_0 + sqrt(1 - a_t) noise, where a_t, the product of (1 - beta) up to t, falls from 1 to 0."""

    signal: Tensor

    def __init__(self, times: int, schedule: NoiseSchedule = "cosine") -> None:
        super().__init__()
        if schedule == "linear":  # Ho et al. (2020), stretched to end in pure noise at any length
            betas = np.linspace(1e-4, 0.02, times) * 1000 / times
        else:  # Nichol and Dhariwal (2021)
            curve = np.cos((np.arange(times + 1) / times + 0.008) / 1.008 * math.pi / 2) ** 2
            betas = 1 - curve[1:] / curve[:-1]
        self.times, self.levels = times, np.cumprod(1 - betas.clip(max=0.999)).tolist()
        self.register_buffer("signal", torch.tensor(self.levels), persistent=False)

    def level(self, t: Tensor, like: Tensor) -> Tensor:
        """a_t, in a shape that multiplies the batch `like`."""
        return self.signal[t].reshape(-1, *[1] * (like.ndim - 1))

    def noised(self, clean: Tensor, t: Tensor, noise: Tensor) -> Tensor:
        a = self.level(t, clean)
        return a.sqrt() * clean + (1 - a).sqrt() * noise

    def sample(self, predict: Predictor, x: Tensor, steps: int, eta: float = 0) -> Tensor:
        """From the pure noise x to data, over evenly spaced times (Song et al., 2021).

        With eta 0 this is DDIM, and x decides the result. With eta 1, over all the times, it is DDPM.
        """
        visited = np.linspace(self.times - 1, -1, min(steps, self.times) + 1).round().astype(int).tolist()
        for t, earlier in pairwise(visited):  # -1 is the data itself
            a, b = self.levels[t], self.levels[earlier] if earlier >= 0 else 1.0
            noise = predict(x, torch.full(x.shape[:1], t, device=x.device))
            clean = ((x - math.sqrt(1 - a) * noise) / math.sqrt(a)).clamp(-1, 1)
            noise = (x - math.sqrt(a) * clean) / math.sqrt(1 - a)  # that agrees with the clamped guess
            fresh = eta**2 * (1 - b) / (1 - a) * (1 - a / b)  # the variance of new noise
            x = math.sqrt(b) * clean + math.sqrt(max(1 - b - fresh, 0)) * noise
            x = x + math.sqrt(fresh) * torch.randn_like(x) if fresh else x
        return x
