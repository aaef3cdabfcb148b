"""Tasks that ask two random views of an image to agree. The encoder learns to ignore whatever the views vary."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from generative.pretext.config import PretextConfig
from generative.pretext.task import Outcome, dense_head
from supervised.nets.contrastive import contrastive_loss, similarities
from supervised.vision import augment

if TYPE_CHECKING:
    from generative.pretext.model import PretextModel

EMBEDDING = 64
SHARPENING, BALANCINGS = 4, 3  # how much colder targets are than guesses, and the rounds of Sinkhorn's algorithm


def simclr(model: PretextModel, images: Tensor) -> Outcome:
    """Which of the batch's other views is of the same image? (Chen et al., 2020)"""
    views = two_views(images, model.config)
    first, second = model.head(model.encoder(views)).chunk(2)
    loss, accuracy = contrastive_loss(first, second, model.config.temperature, own_side=True)
    return Outcome({"loss": loss, "accuracy": accuracy}, [images, *views.chunk(2)])


def clustering(model: PretextModel, images: Tensor) -> Outcome:
    """Sort the batch into equal clusters by one view, and predict them from the other (SwAV: Caron et al., 2020)."""
    views = two_views(images, model.config)
    logits = model.head(model.encoder(views)) / model.config.temperature
    first, second = (balanced(SHARPENING * each) for each in logits.detach().chunk(2))
    agreement = (first.argmax(1) == second.argmax(1)).float().mean()
    loss = F.cross_entropy(logits, torch.cat([second, first]))
    return Outcome({"loss": loss, "agreement": agreement}, [images, *views.chunk(2)])


def two_views(images: Tensor, config: PretextConfig) -> Tensor:
    """[2N, C, H, W]: a view of every image, and then another."""
    views, strength = augment.resized_crop(torch.cat([images, images]), config.crop), config.jitter
    views = augment.flip(augment.shift(views, config.shift), config.flip / 2)
    return augment.greyscale(augment.jitter(views, strength, strength, strength, strength / 4), strength / 4)


def balanced(logits: Tensor) -> Tensor:
    """Each image's shares of the clusters, scaled until these are about equally full. Or one would take them all."""
    for _ in range(BALANCINGS):
        logits = logits.log_softmax(0).log_softmax(1)
    return logits.exp()


class Centres(nn.Module):
    """Features to their cosines with each cluster's centre."""

    def __init__(self, inputs: int, clusters: int) -> None:
        super().__init__()
        self.project = dense_head(inputs, EMBEDDING)
        self.centres = nn.Parameter(torch.randn(clusters, EMBEDDING) / EMBEDDING**0.5)

    def forward(self, features: Tensor) -> Tensor:
        return similarities(self.project(features), self.centres, 1)
