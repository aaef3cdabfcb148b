"""The losses of a GAN (Goodfellow et al., 2014), from a discriminator's logits: D = sigmoid(logit)."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import softplus

BETAS = 0.5, 0.99  # Adam's: little momentum, since each player's target keeps moving
PENALISED_SHARE = 0.125  # of a batch: second derivatives are costly, and a few images estimate the penalty well


def discriminator_loss(real: Tensor, fake: Tensor) -> Tensor:
    """-E log D(x) - E log(1 - D(G(z))). It is 2 log 2 where the two cannot be told apart."""
    return softplus(-real).mean() + softplus(fake).mean()


def generator_loss(fake: Tensor) -> Tensor:
    """-E log D(G(z)), which unlike the minimax log(1 - D) still has a slope while the fakes are obvious."""
    return softplus(-fake).mean()


def gradient_penalty(discriminator: Callable[..., Tensor], real: Tensor, *conditions: Tensor) -> Tensor:
    """R1 = E |d logit / dx|^2 / 2 on real images (Mescheder et al., 2018), shared among an image's logits.

    Without it the two players circle their equilibrium. With it the discriminator flattens once the fakes are right.
    """
    count = math.ceil(PENALISED_SHARE * len(real))
    images = real[:count].detach().requires_grad_()
    logits = discriminator(images, *(each[:count] for each in conditions))
    (slope,) = torch.autograd.grad(logits.sum(), images, create_graph=True)
    return slope.square().sum() / (2 * logits.numel())


def discriminator_objective(
    discriminator: Callable[..., Tensor], penalty: float, real: Tensor, fake: Tensor, *conditions: Tensor
) -> Tensor:
    """What a discriminator of images descends. It reads an image and its `conditions`, and no gradient reaches G."""
    logits = discriminator(torch.cat([real, fake.detach()]), *(torch.cat([each, each]) for each in conditions))
    loss = discriminator_loss(*logits.chunk(2))
    return loss + penalty * gradient_penalty(discriminator, real, *conditions) if penalty else loss
