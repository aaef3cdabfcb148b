"""Train a generative adversarial network (GAN): to make new images, images of a class, or images from other images.

A discriminator D learns to tell real images from a generator's, and the generator G learns to fool it:
min_G max_D E log D(x) + E log(1 - D(G(z))) (Goodfellow et al., 2014). Each round is k steps of D, then one of G.
In DCGAN both are convolutional (Radford et al., 2016). In a conditional GAN both also see a class (Mirza and
Osindero, 2014), or an image to translate, whose known translation adds an L1 term (pix2pix: Isola et al., 2017).
"""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
import torch
from msgspec import Meta
from torch import Tensor, nn
from torch.nn import functional as F

from generative.adversarial import BETAS, discriminator_objective, generator_loss
from generative.domains import SOURCES, Domains, match_levels, read_domains
from generative.sliced import sliced_distance, thumbnails
from runkit.errors import UserError
from runkit.settings import Count, NonNegative, Positive
from supervised.nets.decoders import ConvDecoder, DenseDecoder
from supervised.nets.encoder import EncoderPlan, ImageEncoder
from supervised.nets.layers import Width
from supervised.nets.translator import TINY_IMAGE, PatchDiscriminator, Translator
from supervised.vision.command import main
from supervised.vision.config import ImageConfig
from supervised.vision.data import ImageSet, Shape
from supervised.vision.grids import in_rows
from supervised.vision.learner import SHOWN, Figures, ImageLearner
from supervised.vision.model import ImageModel
from supervised.vision.splits import Splits

PENALTY_PER_PIXEL, ENOUGH_IMAGES = 4e-5, 10_000
FIRST_SPREAD = 0.02  # of DCGAN's weights: larger ones leave a checkerboard that is slow to fade
ROWS_SHOWN = 8


@dataclass(frozen=True, kw_only=True)
class GANConfig(ImageConfig):
    model: Literal["dcgan", "mlp"] = "dcgan"  # Convolutional networks, or the dense ones of the first GAN.
    condition: Literal["none", "class", "image"] = "none"  # What the generator is told. image needs --targets.
    targets: str | None = None  # What each image of --data should become: files of the same names, or arrays in order.
    test_targets: str | None = None  # The same for --test-data.
    discriminator_steps: Annotated[int, Meta(ge=1, le=100)] = 1  # k, for each step of the generator.
    latent: Width = 64  # The size of the noise z.
    width: Annotated[int, Meta(ge=1, le=256)] = 32  # Channels at the finest resolution. mlp has 8 and 16 times as many.
    gradient_penalty: NonNegative = 0.0  # The weight of R1, which steadies training. Default: by data; 0 for pairs.
    l1_weight: NonNegative = 100.0  # With --condition image: the weight of the mean error against the target.
    batch_size: Count = 32  # Real images in a step of the discriminator. With --condition image, the default is 8.
    lr: Positive = 2e-3  # The highest learning rate, of both networks.


class GANModel(ImageModel[GANConfig]):
    """Where the generator reads noise, `encoder` is the discriminator's trunk."""

    config_class = GANConfig

    def __init__(self, config: GANConfig, shape: Shape, classes: tuple[str, ...]) -> None:
        super().__init__(config, shape, classes)
        self.conditional, self.translates = config.condition == "class", config.condition == "image"
        self.abilities = frozenset({"translate" if self.translates else "generate"})
        self.latent_shape, width = (config.latent,), config.width
        self.generator: Any
        self.judge: Any
        if self.translates:
            self.generator = Translator(*shape, width)
            self.judge = PatchDiscriminator(2 * shape[0], *shape[1:], width)
            return
        labels = len(classes) if self.conditional else 0
        if config.model == "dcgan":
            self.generator = ConvDecoder(config.latent + labels, shape, width)
            for weights in self.generator.parameters():
                if weights.ndim > 1:
                    nn.init.normal_(weights, std=FIRST_SPREAD)
            plan = EncoderPlan(shape, "dcgan", {"width": width})
        else:
            self.generator = DenseDecoder(config.latent + labels, shape, (8 * width, 16 * width), "layer")
            plan = EncoderPlan(shape, "mlp", {"hidden": (16 * width, 8 * width), "init": "he", "activation": "silu"})
        self.encoder = ImageEncoder(plan)
        self.encoder.mean.fill_(0.5)
        self.encoder.spread.fill_(0.5)
        self.judge = nn.Linear(self.encoder.size, 1 + labels)

    @property
    def discriminator(self) -> nn.Module:
        return self.judge if self.translates else nn.ModuleList([self.encoder, self.judge])

    def discriminate(self, images: Tensor, conditions: Tensor) -> Tensor:
        """The logits of "real". A class adds a direction of its own in the features (Miyato and Koyama, 2018)."""
        if self.translates:
            return self.judge(torch.cat([images, conditions], 1))
        logits = self.judge(self.encoder(images))
        return logits[:, :1] + logits[:, 1:].gather(1, conditions[:, None]) if self.conditional else logits

    def fakes(self, conditions: Tensor) -> Tensor:
        """One for each label or image."""
        if self.translates:
            return self.generator(conditions)
        return self.generate(torch.randn(len(conditions), *self.latent_shape, device=conditions.device), conditions)

    def generate(self, z: Tensor, labels: Tensor | None = None) -> Tensor:
        """A conditional model that is given no labels draws them."""
        if self.translates:
            raise UserError("This GAN translates images, and makes none from noise. Use translate.")
        if self.conditional:
            labels = torch.randint(len(self.classes), (len(z),), device=z.device) if labels is None else labels
            one_hot = F.one_hot(labels, len(self.classes))
            z = torch.cat([z, one_hot * math.sqrt(z.shape[1])], 1)  # as long as the noise, so that it is heard
        return self.generator(z).sigmoid()

    def translate(self, images: Tensor, reverse: bool = False) -> Tensor:
        if not self.translates:
            raise UserError("This GAN makes images from noise. To translate them, train with --condition image.")
        if reverse:
            raise UserError("This GAN translates one way only. Swap --data and --targets, or use generative.cyclegan.")
        return self.generator(images).clamp(0, 1)


class GAN(ImageLearner[GANConfig, GANModel]):
    package, name, title = "generative", "gan", "GAN"
    model_class, sources = GANModel, SOURCES
    saved = ("optimiser", "discriminator_optimiser")
    keeps_latest = True

    def read(self) -> Splits:
        config = self.config
        if config.condition == "image":
            if config.model == "mlp":
                raise UserError("--condition image uses a U-Net. Leave out --model mlp.")
            return read_domains(self.inputs, config, paired=True)
        if any(self.inputs[name] is not None for name in ("targets", "test_targets")):
            raise UserError("--targets and --test-targets are for translating images. Add --condition image.")
        data = super().read()
        if config.condition == "class" and not data.train.classes:
            raise UserError(
                f"--condition class needs labels, such as a folder for each class. {data.train.source} has none."
            )
        return data

    def defaults(self, given: dict[str, Any]) -> dict[str, Any]:
        """A discriminator learns a few images by heart, and then teaches nothing, unless it is held back harder."""
        scarcity = max(math.sqrt(ENOUGH_IMAGES / len(self.data.train)), 1)
        usual = {"gradient_penalty": PENALTY_PER_PIXEL * math.prod(self.data.train.shape[1:]) * scarcity}
        usual = {"gradient_penalty": 0.0, "batch_size": 8} if self.config.condition == "image" else usual
        return {name: value for name, value in usual.items() if name not in given}

    def usual_steps(self) -> int:
        epochs, fewest, most = (10, 500, 3000) if self.config.condition == "image" else (50, 1500, 6000)
        tiny = max(self.data.train.shape[1:]) <= TINY_IMAGE
        return fewest if tiny else min(max(epochs * self.steps_in_epoch, fewest), most)

    @property
    def batch_size(self) -> int:
        return self.config.discriminator_steps * super().batch_size

    def initialise(self) -> None:
        if isinstance(self.data, Domains):
            inputs, targets = self.data.examples(self.model)
            match_levels(self.model.generator, inputs, targets)
            self.model.judge.levels.fit(targets, inputs)

    def build(self) -> None:
        self.judged_by = "error" if self.model.translates else "distance"
        self.optimiser = self.descent(self.model.generator, *BETAS)
        self.discriminator_optimiser = self.descent(self.model.discriminator, *BETAS)

    def batch(self, images: ImageSet, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        """Real images, and the condition of each."""
        if isinstance(self.data, Domains):
            return self.data.targets_of(images).images(rows), images.images(rows)
        return super().batch(images, rows)

    def update(self, lr: Tensor, *batch: Tensor) -> Figures:
        model, k = self.model, self.config.discriminator_steps
        for real, conditions in zip(*(part.chunk(k) for part in batch), strict=True):
            fake = model.fakes(conditions)
            loss = discriminator_objective(model.discriminate, self.config.gradient_penalty, real, fake, conditions)
            self.discriminator_optimiser.step(loss, lr)
        return super().update(lr, real, fake, conditions) | {"discriminator_loss": loss}

    def loss(self, model: GANModel, real: Tensor, fake: Tensor, conditions: Tensor) -> Figures:
        """The generator's."""
        loss = generator_loss(model.discriminate(fake, conditions))
        if not model.translates:
            return {"loss": loss}
        error = F.l1_loss(fake, real)
        return {"loss": loss + self.config.l1_weight * error, "error": error}

    def evaluate(self, model: GANModel, images: ImageSet, final: bool) -> dict[str, float]:
        if model.translates:
            total = 0.0
            for rows in model.chunks(len(images)):
                targets, inputs = map(model.floats, self.batch(images, rows))
                total += len(rows) * float(F.l1_loss(model.translate(inputs), targets))
            return {"error": total / len(images)}
        labels = torch.tensor(self.data.train.labels if model.conditional else [0], device=model.device)

        def as_many(real: Tensor) -> Tensor:  # with the classes as common as they are in the data
            return model.fakes(labels[torch.randint(len(labels), (len(real),), device=real.device)])

        return {"distance": sliced_distance(thumbnails(model, images, as_many), thumbnails(model, images))}

    def picture(self, model: GANModel) -> np.ndarray:
        """Inputs, translations and targets; or samples, with a column for each class and one z along a row."""
        if model.translates:
            targets, inputs = self.shown()
            return in_rows(inputs, model.translate(inputs), targets)
        across = min(len(model.classes), 2 * SHOWN) if model.conditional else SHOWN
        z = torch.randn(ROWS_SHOWN, 1 if model.conditional else across, *model.latent_shape, device=model.device)
        return in_rows(*(model.generate(row.expand(across, -1), torch.arange(across, device=z.device)) for row in z))

    def remarks(self, folder: str) -> list[str]:
        return [f"  python -m generative.sample {folder}"]


if __name__ == "__main__":
    main(GAN)
