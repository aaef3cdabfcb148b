"""Train a diffusion model, which makes new images by taking noise away, a little at a time.

An image x_0 is mixed with noise, x_t = sqrt(a_t) x_0 + sqrt(1 - a_t) noise, and a U-Net that is told the time t and the
class learns to predict that noise (Ho, Jain and Abbeel, 2020). The class is sometimes hidden from it, so it also learns
the noise of any image, and the difference between the two predictions can guide a sample towards its class
(Ho and Salimans, 2022). The schedule of a_t and the samplers are in `generative.noising`.
"""

import math
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
import torch
from msgspec import Meta
from torch import Tensor, nn

from generative.noising import NoiseSchedule, Noising
from runkit import precision
from runkit.descent import Average, MuonDescent
from runkit.errors import UserError
from runkit.settings import Count, Fraction, NonNegative, Positive, build
from supervised.nets.positions import SinusoidalPositions
from supervised.nets.unet import UNet
from supervised.vision.command import main
from supervised.vision.config import ImageConfig
from supervised.vision.data import Shape
from supervised.vision.grids import in_rows
from supervised.vision.learner import SHOWN, Figures, ImageLearner
from supervised.vision.model import ImageModel

EMBEDDING = 64  # the size of the vector that stands for a time and a class
WIDEST = 3  # each coarser resolution adds --width channels, up to this many times that
DDIM_STEPS, PREVIEW_STEPS = 30, 12
FOLDED_FROM, COARSEST = 20, 4  # pixels on the longer side
PIXELS_IN_A_BATCH, PIXELS_IN_A_ROW = 2**16, 2**14  # at most: in an update, and in a row of the picture


@dataclass(frozen=True, kw_only=True)
class DiffusionConfig(ImageConfig):
    width: Annotated[int, Meta(ge=4, le=1024)] = 32  # The U-Net's channels at its finest resolution.
    levels: Annotated[int, Meta(ge=1, le=10)] | None = None  # Its resolutions. Default: down to 4 pixels.
    fold: Annotated[int, Meta(ge=1, le=8)] | None = None  # It takes squares this wide as one pixel. Default: 1 or 2.
    times: Annotated[int, Meta(ge=50, le=4000)] = 1000  # The steps from an image to pure noise.
    noise_schedule: NoiseSchedule = "cosine"  # How quickly the image fades over them.
    conditional: bool = True  # Learn each class's images, where the data has classes.
    label_dropout: Annotated[float, Meta(gt=0, lt=1)] = 0.2  # The share of images whose class is hidden.
    average: Fraction = 0.999  # The decay of the running mean of the weights, which is the model that is saved.
    batch_size: Count = 64  # Images in an update. Default: fewer, of images beyond 32 x 32.
    lr: Positive = 1e-2  # The highest learning rate.
    weight_decay: NonNegative = 0.05  # Each update shrinks the matrices by this share of the learning rate.
    max_grad_norm: NonNegative = 1.0  # Longer gradients are shortened to this; 0: never.


@dataclass(frozen=True)
class Sampling:
    sampler: Literal["ddim", "ddpm"] = "ddim"
    steps: Count | None = None
    guidance: NonNegative = 1.5  # 0 ignores the class, 1 follows it as learned, and more exaggerates it


class DiffusionModel(ImageModel[DiffusionConfig]):
    config_class = DiffusionConfig
    abilities = frozenset({"generate"})
    sinusoids: Tensor

    def __init__(self, config: DiffusionConfig, shape: Shape, classes: tuple[str, ...]) -> None:
        super().__init__(config, shape, classes)
        assert config.levels and config.fold
        self.latent_shape, self.conditional = shape, config.conditional and bool(classes)
        self.no_class = len(classes) if self.conditional else 0  # the label of an image whose class is hidden
        self.noising = Noising(config.times, config.noise_schedule)
        sinusoids = SinusoidalPositions()(torch.zeros(1, config.times, EMBEDDING))[0]
        self.register_buffer("sinusoids", sinusoids, persistent=False)
        self.time = nn.Linear(EMBEDDING, EMBEDDING)
        self.label = nn.Embedding(self.no_class + 1, EMBEDDING)
        self.mixing = nn.Sequential(nn.SiLU(), nn.Linear(EMBEDDING, EMBEDDING), nn.SiLU())
        widths = [config.width * min(level + 1, WIDEST) for level in range(config.levels)]
        self.unet = UNet(shape[0], shape[0], widths, EMBEDDING, config.fold)

    def forward(self, x: Tensor, t: Tensor, labels: Tensor) -> Tensor:
        """The noise in x_t.

        Late on, x_t is nearly all noise, and a small error in copying it out would swamp the faint image. So x_t goes
        round the U-Net, which supplies only the rest (Salimans and Ho, 2022).
        """
        embedding = self.mixing(self.time(self.sinusoids[t]) + self.label(labels))
        a = self.noising.level(t, x)
        return (1 - a).sqrt() * x + a.sqrt() * self.unet(x, embedding)

    def guided(self, x: Tensor, t: Tensor, labels: Tensor | None, guidance: float) -> Tensor:
        """noise(any) + guidance (noise(class) - noise(any))."""
        hidden = torch.full_like(t, self.no_class)
        if labels is None or guidance == 0:
            return self(x, t, hidden)
        if guidance == 1:
            return self(x, t, labels)
        return torch.lerp(self(x, t, hidden), self(x, t, labels), guidance)

    @torch.no_grad()
    def generate(self, z: Tensor, labels: Tensor | None = None, **options: Any) -> Tensor:
        """Images in [0, 1] from the noise z, of any class where `labels` is None. The options are `Sampling`'s."""
        how = build(Sampling, {name: value for name, value in options.items() if value is not None})
        self._check(z, labels)
        eta, steps = (1, self.config.times) if how.sampler == "ddpm" else (0, DDIM_STEPS)
        predict = partial(self.guided, labels=labels, guidance=how.guidance)
        mixed = self.config.mixed_precision and precision.pays_on(z.device)
        with precision.allowing() if mixed else nullcontext(), precision.steady_weights():
            return (self.noising.sample(predict, z, how.steps or steps, eta) + 1) / 2

    def _check(self, z: Tensor, labels: Tensor | None) -> None:
        if z.shape[1:] != self.latent_shape:
            raise UserError(f"Each z must have the images' shape, {self.latent_shape}, not {tuple(z.shape[1:])}.")
        if labels is not None and not self.conditional:
            raise UserError("This diffusion model was trained without classes, so it cannot be asked for one.")
        if labels is not None and (labels.shape != (len(z),) or ((labels < 0) | (labels >= self.no_class)).any()):
            raise UserError(f"Give each z one label, from 0 to {self.no_class - 1}.")


class Diffusion(ImageLearner[DiffusionConfig, DiffusionModel]):
    package, name, title = "generative", "diffusion", "Diffusion"
    model_class = DiffusionModel
    saved = ("optimiser", "average")
    keeps_latest = True  # samples go on improving after the held-out loss has stopped

    def defaults(self, given: dict[str, Any]) -> dict[str, Any]:
        config, (_, height, width) = self.config, self.data.train.shape
        fold = config.fold or (2 if max(height, width) >= FOLDED_FROM else 1)
        levels = config.levels or 1 + max(math.ceil(math.log2(max(height, width) / fold / COARSEST)), 1)
        batch_size = min(max(PIXELS_IN_A_BATCH // (height * width), 8), config.batch_size)
        return {"fold": fold, "levels": levels} | ({} if "batch_size" in given else {"batch_size": batch_size})

    def usual_steps(self) -> int:
        """More images, and larger ones, hold more to learn."""
        _, height, width = self.data.train.shape
        return min(max(int(1.5 * math.sqrt(len(self.data.train) * height * width)), 600), 4500)

    def build(self) -> None:
        config, unet = self.config, self.model.unet
        hidden = nn.ModuleList([unet.descending, unet.down, unet.bottom, unet.up, unet.ascending])
        self.optimiser = MuonDescent(self.model, hidden, config.max_grad_norm, config.weight_decay)
        self.average = Average(self.model, self.optimiser.weights, config.average)

    def loss(self, model: DiffusionModel, images: Tensor, labels: Tensor) -> Figures:
        """|noise - predicted noise|^2 / a_t. Unweighted, it would neglect the late times, which decide the outline."""
        clean, count = 2 * images - 1, len(images)
        t, noise = torch.randint(model.config.times, [count], device=clean.device), torch.randn_like(clean)
        dropout = model.config.label_dropout if model.conditional else 1
        labels = labels.masked_fill(torch.rand(count, device=clean.device) < dropout, model.no_class)
        error = (model(model.noising.noised(clean, t, noise), t, labels) - noise).square()
        return {"loss": (error / model.noising.level(t, clean)).mean(), "noise_error": error.mean()}

    def picture(self, model: DiffusionModel) -> np.ndarray:
        """Three rows with a column for each of the first classes, over two of any class. Rough ones, until the end."""
        generate = partial(model.generate, steps=DDIM_STEPS if self.steps == self.config.steps else PREVIEW_STEPS)
        across = max(min(PIXELS_IN_A_ROW // math.prod(model.shape[1:]), SHOWN), 2)
        upper, lower = torch.randn(5 * across, *model.shape, device=model.device).split(3 * across)
        labels = torch.arange(across, device=model.device).repeat(3) % model.no_class if model.conditional else None
        return in_rows(*generate(upper, labels).split(across), *generate(lower).split(across))

    def remarks(self, folder: str) -> list[str]:
        return [f"  python -m generative.sample {folder}"]


if __name__ == "__main__":
    main(Diffusion)
