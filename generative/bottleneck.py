"""What the autoencoder and the VAE share: an encoder and a decoder with a short code between them."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from runkit.errors import UserError
from supervised.nets.backbones import resolve
from supervised.nets.cnn import ATARI_SMALLEST_SIDE
from supervised.nets.decoders import ConvDecoder, DenseDecoder
from supervised.nets.encoder import FLAT, EncoderPlan, ImageEncoder
from supervised.nets.layers import Width, Widths, check_size
from supervised.vision.config import ImageConfig
from supervised.vision.data import Shape
from supervised.vision.learner import SHOWN, ImageLearner
from supervised.vision.model import ImageModel

LARGEST_DENSE = 64 * 64  # pixels; beyond this even a thin image gets convolutions
TINY = 256  # numbers in an image; up to here, smaller layers will do
SURVEYED_NUMBERS = 2**24  # of the training images, for their mean and spread
FEW_IMAGES = 50  # the mean of so few shows ghosts of them, so it counts only as much as a plain colour
EPOCHS, DENSE_STEPS, CONVOLUTIONAL_STEPS = 25, (2000, 12_000), (600, 4000)  # the usual budget, and its limits


@dataclass(frozen=True, kw_only=True)
class BottleneckConfig(ImageConfig):
    latent: Width = 32  # The size of a code. Default: 32, or an eighth of an image's numbers if that is less.
    model: str = FLAT  # The encoder: mlp, cnn or another backbone. Default: cnn if both sides are 36 or more.
    model_kwargs: dict[str, Any] = field(default_factory=dict)  # The encoder's options, as JSON.
    hidden: Widths = (512, 256)  # The layers of an mlp, which its decoder mirrors. Default: less for tiny images.
    width: Width = 16  # Channels next to the image, in a cnn and in the decoder of any backbone but mlp.


def cross_entropy(logits: Tensor, images: Tensor) -> Tensor:
    """-log p(x), for independent Bernoulli pixels: summed over an image and averaged over the batch.

    Like the squared error it is least at the pixels' means, but it keeps its slope where the sigmoid is flat.
    """
    return F.binary_cross_entropy_with_logits(logits, images, reduction="sum") / len(images)


class BottleneckModel[Config: BottleneckConfig](ImageModel[Config]):
    abilities = frozenset({"encode"})
    conditional = False

    def __init__(self, config: Config, shape: Shape, classes: tuple[str, ...]) -> None:
        super().__init__(config, shape, classes)
        self.latent_shape = (config.latent,)
        options = _encoder_options(config) | config.model_kwargs
        self.encoder = ImageEncoder(EncoderPlan(shape, config.model, options, config.latent))
        with torch.device("meta"):
            check_size(sum(weights.numel() for weights in _decoder(config, shape).parameters()), "weights")
        self.decoder = _decoder(config, shape)
        self.background = nn.Parameter(torch.zeros(shape))  # a logit for each pixel

    def encode(self, images: Tensor) -> Tensor:
        return self.encoder(images)

    def logits(self, code: Tensor) -> Tensor:
        return self.decoder(code) + self.background

    def generate(self, z: Tensor, labels: Tensor | None = None) -> Tensor:
        return self.logits(z).sigmoid()

    @torch.no_grad()
    def start_from(self, images: Tensor) -> None:
        """Standardise the input, and begin by drawing the mean image.

        Otherwise the first gradients all ask for the background, and drown those of a small thing that moves on it.
        """
        spread, colour = torch.std_mean(images, (0, 2, 3), keepdim=True)
        self.encoder.mean.copy_(colour[0])
        self.encoder.spread.copy_(spread[0].clamp(min=0.05))
        mean = torch.lerp(colour[0], images.mean(0), len(images) / (len(images) + FEW_IMAGES))
        self.background.copy_(mean.logit(0.01))
        for weights in self.decoder.layers[-1].parameters():
            weights.mul_(0.1)


class BottleneckLearner[Config: BottleneckConfig, Model: BottleneckModel](ImageLearner[Config, Model]):
    package = "generative"

    def defaults(self, given: dict[str, Any]) -> dict[str, Any]:
        shape = self.data.train.shape
        large = min(shape[1:]) >= ATARI_SMALLEST_SIDE or math.prod(shape[1:]) > LARGEST_DENSE
        model = self.config.model if "model" in given else "cnn" if large else FLAT
        dense = model.lower() == FLAT
        if (unused := "width" if dense else "hidden") in given and given[unused] != getattr(BottleneckConfig, unused):
            cure = "--hidden, or --model cnn" if dense else "--width, or --model mlp"
            raise UserError(f"--{unused} does nothing in these networks ({model}). Give {cure}.")
        usual: dict[str, Any] = {"latent": min(max(math.prod(shape) // 8, 2), self.config.latent)}
        if not dense:
            usual |= {"batch_size": 32, "lr": 2e-3}
        elif math.prod(shape) <= TINY:
            usual |= {"hidden": (256, 128), "lr": 3e-3}
        return {name: value for name, value in usual.items() if name not in given} | {"model": FLAT if dense else model}

    def usual_steps(self) -> int:
        fewest, most = DENSE_STEPS if self.config.model == FLAT else CONVOLUTIONAL_STEPS
        return min(max(EPOCHS * self.steps_in_epoch, fewest), most)

    def initialise(self) -> None:
        train = self.data.train
        count = max(SURVEYED_NUMBERS // math.prod(train.shape), 2)
        rows = np.random.default_rng(0).permutation(len(train))[:count]  # even steps could keep time with episodes
        self.model.start_from(self.model.floats(train.images(np.sort(rows))))

    def build(self) -> None:
        """So few images can only be learned by heart, and the held-out loss would keep a model that draws nothing."""
        self.keeps_latest = len(self.data.validation) < SHOWN
        super().build()

    def shown(self, count: int = SHOWN) -> list[Tensor]:
        """Training images fill the row, where too few are held out."""
        held_out, train = super().shown(count), self.data.train
        more = train.images(np.linspace(0, len(train) - 1, min(count - len(held_out[0]), len(train)), dtype=int))
        return [torch.cat([held_out[0], self.model.floats(more)])]

    def remarks(self, folder: str) -> list[str]:
        by_heart = "With so few images it learns them by heart, and will draw other pictures poorly."
        return [by_heart] * self.keeps_latest + [f"  python -m generative.sample {folder}"]


def _encoder_options(config: BottleneckConfig) -> dict[str, Any]:
    if config.model == FLAT:
        return {"hidden": config.hidden, "init": "he"}
    backbone = resolve(config.model)[0]
    if backbone == "cnn":
        return {"width": config.width, "hidden": max(16 * config.width, config.latent)}
    return {"pool": "flatten"} if backbone == "resnet" else {}  # a code must say where things are


def _decoder(config: BottleneckConfig, shape: Shape) -> DenseDecoder | ConvDecoder:
    if config.model == FLAT:
        return DenseDecoder(config.latent, shape, config.hidden[::-1])
    return ConvDecoder(config.latent, shape, config.width)
