"""Train a CycleGAN, which translates between two kinds of image with no pairs to learn from.

Two GANs: G turns the images a of --data into ones like the b of --targets, and F turns them back. Any G that matches
the targets as a whole would fool its discriminator, so a round trip must also return each image to itself:
cycle = E |F(G(a)) - a| + E |G(F(b)) - b| (Zhu et al., 2017).
"""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from torch import Tensor, nn
from torch.nn.functional import l1_loss

from generative.adversarial import BETAS, discriminator_objective, generator_loss
from generative.domains import SOURCES, Domains, match_levels, read_domains
from generative.sliced import sliced_distance, thumbnails
from runkit.seeds import derive_seed
from runkit.settings import Count, NonNegative
from supervised.nets.translator import TINY_IMAGE, PatchDiscriminator, Translator
from supervised.vision.command import main
from supervised.vision.config import ImageConfig
from supervised.vision.data import ImageSet, Shape
from supervised.vision.grids import in_rows
from supervised.vision.learner import Figures, ImageLearner
from supervised.vision.model import ImageModel


@dataclass(frozen=True, kw_only=True)
class CycleGANConfig(ImageConfig):
    targets: str | None = None  # Images of the kind that those of --data should become.
    test_targets: str | None = None  # The same for --test-data.
    width: Annotated[int, Meta(ge=1, le=256)] = 32  # Channels at the finest resolution.
    cycle_weight: NonNegative = 5.0  # The weight of a round trip's mean error.
    identity_weight: NonNegative = 0.0  # The weight of changes to an image already of the right kind. It keeps colours.
    gradient_penalty: NonNegative = 0.0  # The weight of R1, which holds back discriminators that are winning.
    batch_size: Count = 4  # Images of each kind in an update.


class CycleGANModel(ImageModel[CycleGANConfig]):
    """Each list has the network that makes or judges targets, and then the one for the way back."""

    config_class = CycleGANConfig
    abilities = frozenset({"translate"})

    def __init__(self, config: CycleGANConfig, shape: Shape, classes: tuple[str, ...]) -> None:
        super().__init__(config, shape, classes)
        self.generators: Any = nn.ModuleList(Translator(*shape, config.width) for _ in range(2))
        self.discriminators: Any = nn.ModuleList(PatchDiscriminator(*shape, config.width) for _ in range(2))

    def translate(self, images: Tensor, reverse: bool = False) -> Tensor:
        return self.generators[int(reverse)](images).clamp(0, 1)


class CycleGAN(ImageLearner[CycleGANConfig, CycleGANModel]):
    package, name, title = "generative", "cyclegan", "CycleGAN"
    model_class, sources = CycleGANModel, SOURCES
    saved = ("optimiser", "discriminator_optimiser")
    judged_by, keeps_latest = "distance", True
    data: Domains

    def read(self) -> Domains:
        return read_domains(self.inputs, self.config, paired=False)

    def usual_steps(self) -> int:
        tiny = max(self.data.train.shape[1:]) <= TINY_IMAGE
        return 600 if tiny else min(max(20 * self.steps_in_epoch, 1000), 8000)

    def initialise(self) -> None:
        (a, b), model = self.data.examples(self.model), self.model
        for translator, judge, (inputs, targets) in zip(
            model.generators, model.discriminators, ((a, b), (b, a)), strict=True
        ):
            match_levels(translator, inputs, targets)
            judge.levels.fit(targets)

    def build(self) -> None:
        self.optimiser = self.descent(self.model.generators, *BETAS)
        self.discriminator_optimiser = self.descent(self.model.discriminators, *BETAS)

    def batch(self, images: ImageSet, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        targets = self.data.targets_of(images)
        if images is self.data.train:
            rng = np.random.default_rng(derive_seed(self.config.seed, "targets", self.steps))
            return images.images(rows), targets.images(rng.integers(len(targets), size=len(rows)))
        return images.images(rows), targets.images(rows % len(targets))

    def update(self, lr: Tensor, *batch: Tensor) -> Figures:
        (a, b), (to_b, to_a), (judge_b, judge_a) = batch, self.model.generators, self.model.discriminators
        fake_b, fake_a, penalty = to_b(a), to_a(b), self.config.gradient_penalty
        loss = discriminator_objective(judge_b, penalty, b, fake_b) + discriminator_objective(
            judge_a, penalty, a, fake_a
        )
        self.discriminator_optimiser.step(loss, lr)
        return super().update(lr, a, b, fake_a, fake_b) | {"discriminator_loss": loss}

    def loss(self, model: CycleGANModel, a: Tensor, b: Tensor, fake_a: Tensor, fake_b: Tensor) -> Figures:
        """The generators'."""
        (to_b, to_a), (judge_b, judge_a) = model.generators, model.discriminators
        cycle = l1_loss(to_a(fake_b), a) + l1_loss(to_b(fake_a), b)
        loss = generator_loss(judge_b(fake_b)) + generator_loss(judge_a(fake_a)) + self.config.cycle_weight * cycle
        if self.config.identity_weight:
            loss = loss + self.config.identity_weight * (l1_loss(to_a(a), a) + l1_loss(to_b(b), b))
        return {"loss": loss, "cycle": cycle}

    def evaluate(self, model: CycleGANModel, images: ImageSet, final: bool) -> dict[str, float]:
        a, b = images, self.data.targets_of(images)
        fake_b, fake_a = thumbnails(model, a, model.translate), thumbnails(model, b, lambda x: model.translate(x, True))
        return {
            "distance": sliced_distance(fake_b, thumbnails(model, b)),
            "reverse_distance": sliced_distance(fake_a, thumbnails(model, a)),
        }

    def picture(self, model: CycleGANModel) -> np.ndarray:
        """For each kind: real images, their translations, and those translated back."""
        rows: list[Tensor] = []
        for real, reverse in zip(self.shown(), (False, True), strict=True):
            there = model.translate(real, reverse)
            rows += [real, there, model.translate(there, not reverse)]
        return in_rows(*rows)

    def remarks(self, folder: str) -> list[str]:
        return [f"  python -m generative.sample {folder}"]


if __name__ == "__main__":
    main(CycleGAN)
