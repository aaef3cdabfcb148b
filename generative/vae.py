"""Train a variational autoencoder (VAE), which learns to make new images.

An encoder gives each image x a Gaussian q(z | x) over codes, and a decoder gives each code a distribution p(x | z) over
images. Both climb the evidence lower bound, ELBO = E_q log p(x | z) - KL(q(z | x) || N(0, I)) <= log p(x)
(Kingma and Welling, 2014). The second term keeps the codes near the prior, so a draw from that decodes to an image.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from supervised.nets.decoders import DenseDecoder
from supervised.nets.encoder import EncoderPlan, ImageEncoder
from supervised.nets.layers import Width
from supervised.vision.command import main
from supervised.vision.config import ImageConfig
from supervised.vision.data import Shape
from supervised.vision.grids import in_rows
from supervised.vision.learner import Figures, ImageLearner
from supervised.vision.model import ImageModel


@dataclass(frozen=True, kw_only=True)
class VAEConfig(ImageConfig):
    latent: Width = 16  # The size of a code.


def kl_from_prior(mean: Tensor, log_variance: Tensor) -> Tensor:
    """KL(N(mean, variance) || N(0, I)), summed over a code and averaged over the batch."""
    return (mean.square() + log_variance.exp() - 1 - log_variance).sum(1).mean() / 2


class VAEModel(ImageModel[VAEConfig]):
    config_class = VAEConfig

    def __init__(self, config: VAEConfig, shape: Shape, classes: tuple[str, ...]) -> None:
        super().__init__(config, shape, classes)
        self.encoder = ImageEncoder(EncoderPlan(shape, "mlp", {"hidden": (400, 200), "init": "he"}, config.latent))
        self.log_variance = nn.Linear(self.encoder.backbone.size, config.latent)
        self.decoder = DenseDecoder(config.latent, shape, (200, 400))


class VAE(ImageLearner[VAEConfig, VAEModel]):
    package, name, title = "generative", "vae", "VAE"
    model_class = VAEModel

    def loss(self, model: VAEModel, images: Tensor, labels: Tensor) -> Figures:
        features = model.encoder.features(images)
        mean, log_variance = model.encoder.code(features), model.log_variance(features)
        code = mean + (log_variance / 2).exp() * torch.randn_like(mean)  # so that the gradient passes through the draw
        error = F.binary_cross_entropy_with_logits(model.decoder(code), images, reduction="sum") / len(images)
        kl = kl_from_prior(mean, log_variance)
        return {"loss": error + kl, "reconstruction": error, "kl": kl}

    def usual_steps(self) -> int:
        return 2000

    def picture(self, model: VAEModel) -> np.ndarray:
        images = self.shown()[0]
        codes = model.encoder(images)
        return in_rows(images, model.decoder(codes).sigmoid(), model.decoder(torch.randn_like(codes)).sigmoid())


if __name__ == "__main__":
    main(VAE)
