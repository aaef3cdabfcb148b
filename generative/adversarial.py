"""The two losses of a GAN (Goodfellow et al., 2014), from a discriminator's logits: D = sigmoid(logit)."""

from torch import Tensor
from torch.nn.functional import softplus


def discriminator_loss(real: Tensor, fake: Tensor) -> Tensor:
    """-E log D(x) - E log(1 - D(G(z))). It is 2 log 2 where the two cannot be told apart."""
    return softplus(-real).mean() + softplus(fake).mean()


def generator_loss(fake: Tensor) -> Tensor:
    """-E log D(G(z)), which unlike the minimax log(1 - D) still has a slope while the fakes are obvious."""
    return softplus(-fake).mean()
