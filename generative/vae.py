"""Train a variational autoencoder (VAE), which learns to make new images.

An encoder gives each image x a Gaussian q(z | x) over codes, and a decoder gives each code a distribution p(x | z) over
images. Both climb the evidence lower bound, ELBO = E_q log p(x | z) - KL(q(z | x) || N(0, I)) <= log p(x)
(Kingma and Welling, 2014). The second term keeps the codes near the prior, so a draw from that decodes to an image.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from generative.bottleneck import TINY, BottleneckConfig, BottleneckLearner, BottleneckModel, cross_entropy
from runkit.settings import NonNegative
from supervised.nets.layers import he
from supervised.vision.command import main
from supervised.vision.data import Shape
from supervised.vision.grids import in_rows
from supervised.vision.learner import Figures

LOG_VARIANCES = -20, 10  # limits that keep an early, wild step from overflowing


@dataclass(frozen=True, kw_only=True)
class VAEConfig(BottleneckConfig):
    kl_weight: NonNegative = 1.0  # Beta. Less keeps more detail in the codes. Default: 1, and less for tiny images.


def kl_from_prior(mean: Tensor, log_variance: Tensor) -> Tensor:
    """KL(N(mean, variance) || N(0, I)), summed over a code and averaged over the batch."""
    return (mean.square() + log_variance.exp() - 1 - log_variance).sum(1).mean() / 2


class VAEModel(BottleneckModel[VAEConfig]):
    """Its `encoder` gives the mean of q(z | x)."""

    config_class = VAEConfig
    abilities = frozenset({"encode", "generate"})

    def __init__(self, config: VAEConfig, shape: Shape, classes: tuple[str, ...]) -> None:
        super().__init__(config, shape, classes)
        self.log_variance = he(nn.Linear(self.encoder.backbone.size, config.latent), gain=0.1)
        nn.init.constant_(self.log_variance.bias, -4)  # a decoder that meets only noise learns to ignore its code

    def posterior(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the log variance of q(z | x)."""
        features = self.encoder.features(images)
        return self.encoder.code(features), self.log_variance(features).clamp(*LOG_VARIANCES)


class VAE(BottleneckLearner[VAEConfig, VAEModel]):
    name, title = "vae", "VAE"
    model_class = VAEModel

    def loss(self, model: VAEModel, images: Tensor, labels: Tensor) -> Figures:
        mean, log_variance = model.posterior(images)
        code = mean + (log_variance / 2).exp() * torch.randn_like(mean)  # so that the gradient passes through the draw
        error, kl = cross_entropy(model.logits(code), images), kl_from_prior(mean, log_variance)
        loss = error + model.config.kl_weight * kl
        return {"loss": loss, "negative_elbo": error + kl, "reconstruction": error, "kl": kl}

    def defaults(self, given: dict[str, Any]) -> dict[str, Any]:
        """A few grey pixels cannot repay the cost of a code, and at full weight every sample is nearly their mean."""
        weight = min(math.prod(self.data.train.shape) / TINY, 1.0)
        return super().defaults(given) | ({} if "kl_weight" in given else {"kl_weight": weight})

    def picture(self, model: VAEModel) -> np.ndarray:
        """Images, their reconstructions, and two rows of samples."""
        images = self.shown()[0]
        codes = model.encode(images)
        return in_rows(images, *map(model.generate, (codes, torch.randn_like(codes), torch.randn_like(codes))))


if __name__ == "__main__":
    main(VAE)
