"""Train a deep autoencoder, which squeezes each image into a short code and draws it again.

With linear layers and a squared error, the codes would span the principal components; deep ones can follow a curved
surface (Hinton and Salakhutdinov, 2006). A denoising autoencoder sees a damaged image and must draw the clean one
(Vincent et al., 2008). Images that look alike get codes that lie close, which is how `generative.sample` finds them.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import torch
from msgspec import Meta
from torch import Tensor
from torch.nn.functional import mse_loss

from generative.bottleneck import BottleneckConfig, BottleneckLearner, BottleneckModel, cross_entropy
from runkit.settings import Fraction
from supervised.vision.command import main
from supervised.vision.grids import in_rows
from supervised.vision.learner import Figures


@dataclass(frozen=True, kw_only=True)
class AutoencoderConfig(BottleneckConfig):
    noise: Fraction = 0.0  # Learn to remove Gaussian noise of this standard deviation. Pixels run from 0 to 1.
    masking: Annotated[float, Meta(ge=0, lt=1)] = 0.0  # Learn to restore this share of the pixels, turned black.


def damaged(images: Tensor, noise: float, masking: float) -> Tensor:
    """Still within [0, 1], as a user's noisy picture would be."""
    if noise:
        images = (images + noise * torch.randn_like(images)).clamp(0, 1)
    return images * (torch.rand_like(images[:, :1]) >= masking) if masking else images


class AutoencoderModel(BottleneckModel[AutoencoderConfig]):
    config_class = AutoencoderConfig


class Autoencoder(BottleneckLearner[AutoencoderConfig, AutoencoderModel]):
    name, title = "autoencoder", "Autoencoder"
    model_class = AutoencoderModel

    def loss(self, model: AutoencoderModel, images: Tensor, labels: Tensor) -> Figures:
        logits = model.logits(model.encode(damaged(images, self.config.noise, self.config.masking)))
        return {"loss": cross_entropy(logits, images), "squared_error": mse_loss(logits.detach().sigmoid(), images)}

    def picture(self, model: AutoencoderModel) -> np.ndarray:
        """Images, any damaged copies, and the reconstructions."""
        rows = self.shown()[:1]
        if self.config.noise or self.config.masking:
            rows.append(damaged(rows[0], self.config.noise, self.config.masking))
        return in_rows(*rows, model.generate(model.encode(rows[-1])))


if __name__ == "__main__":
    main(Autoencoder)
