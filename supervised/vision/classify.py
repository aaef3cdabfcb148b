"""Train a network to tell which class an image belongs to.

An encoder turns an image x into features, and a linear layer turns those into a score for each class. The scores'
softmax is p(y | x), and training lowers the cross-entropy, -log p(true class | x). With the encoder frozen this is a
linear probe: logistic regression, whose accuracy measures how good the features are.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
import torch
from msgspec import Meta
from torch import Tensor, nn
from torch.nn import functional as F

from runkit.descent import MuonDescent
from runkit.errors import UserError
from runkit.seeds import derive_seed
from runkit.settings import Count, Fraction, Natural, NonNegative, Positive
from supervised.classical.plots import draw_confusion
from supervised.nets.encoder import EncoderPlan, ImageEncoder
from supervised.nets.fitting import is_photo
from supervised.nets.layers import Width
from supervised.vision import augment
from supervised.vision.command import main
from supervised.vision.config import ImageConfig
from supervised.vision.data import ImageSet, Shape
from supervised.vision.learner import Figures, ImageLearner
from supervised.vision.model import ImageModel
from supervised.vision.probe import Features, evenly
from supervised.vision.splits import Splits
from supervised.vision.transfer import settings_of, trained_encoder
from supervised.vision.verdicts import captioned, commonest_mistakes

FEWEST_TO_JUDGE = 500  # held-out images; the best score on fewer is mostly luck
ADAM_LR = 2e-3
SHOWN, MEASURED = 24, 256  # images in the picture, and for the pixels' mean and spread
Side = Annotated[int, Meta(ge=1, le=4096)]


@dataclass(frozen=True, kw_only=True)
class ClassifyConfig(ImageConfig):
    model: str = "resnet"  # mlp, cnn, dcgan, lenet, alexnet, vgg, resnet or vit; or a published one, such as resnet18.
    model_kwargs: dict[str, Any] = field(default_factory=dict)  # The model's options, such as '{"width": 32}'.
    latent: Width | None = None  # End the encoder in a linear layer of this size, as an autoencoder's does.
    shape: tuple[Literal[1, 3], Side, Side] | None = None  # Channels, height and width, in place of the data's own.
    encoder: str | None = None  # Start from the encoder of this run.
    pretrained: bool = False  # Start from public ImageNet weights, which are downloaded: for resnet18 or vitb16.
    weights: str | None = None  # Start from such weights in this safetensors file or folder, with no download.
    freeze_encoder: bool = False  # A linear probe: only the last layer learns, without augmentation.
    penalty: NonNegative = 10.0  # A probe adds half this times its squared weights to the sum of the images' losses.
    labels: Count | None = None  # Learn from only this many labelled images, spread evenly over the classes.
    patience: Natural = 5  # Stop after this many evaluations with no gain, and keep the best; 0: keep the last.
    optimiser: Literal["muon", "adam"] = "muon"  # Muon takes fewer steps. Trained encoders and photos get adam.
    lr: Positive = 1e-2  # The highest learning rate. With adam, the default is lower.
    weight_decay: NonNegative = 0.05  # Each update shrinks the matrices by this share of the learning rate.
    shift: Fraction = 0.04  # Move training images by up to this share of a side.
    crop: Annotated[float, Meta(gt=0, le=1)] = 1.0  # Enlarge a part with at least this share of the area.
    flip: bool = False  # Mirror half of them. Good for most photos, and wrong for digits and text.
    jitter: Fraction = 0.0  # Change their brightness, contrast and saturation by up to this share.
    erase: Fraction = 0.0  # The chance of painting out a rectangle.


class Classifier(ImageModel[ClassifyConfig]):
    """Images to logits: a score for each of `classes`."""

    config_class = ClassifyConfig
    mean: Tensor
    spread: Tensor

    def __init__(self, config: ClassifyConfig, shape: Shape, classes: tuple[str, ...]) -> None:
        super().__init__(config, shape, classes)
        plan = EncoderPlan(shape, config.model.lower(), config.model_kwargs, config.latent)
        self.encoder = ImageEncoder(plan)
        self.register_buffer("mean", torch.zeros(self.encoder.size))  # of the features, which a probe standardises
        self.register_buffer("spread", torch.ones(self.encoder.size))
        self.head = nn.Linear(self.encoder.size, len(classes))
        nn.init.zeros_(self.head.weight)  # random scores would send noise back into a trained encoder
        nn.init.zeros_(self.head.bias)

    def forward(self, images: Tensor) -> Tensor:
        return self.logits(self.encoder(images))

    def logits(self, features: Tensor) -> Tensor:
        return self.head((features - self.mean) / self.spread)

    def predict(self, images: Any) -> np.ndarray:
        """A class for each image of a folder, a file or an array."""
        return typed_labels(self.classes)[self.predict_proba(images).argmax(1)]

    def predict_proba(self, images: Any) -> np.ndarray:
        """A column for each of `classes`."""
        return self.chances(self.read(images))

    def chances(self, images: ImageSet) -> np.ndarray:
        return self.over(lambda batch: self(batch).softmax(1), images)


class Classify(ImageLearner[ClassifyConfig, Classifier]):
    package, name, title = "supervised.vision", "classify", "Classifier"
    model_class = Classifier
    judged_by, higher_is_better = "accuracy", True
    _guessed: tuple[int, np.ndarray] | None = None  # the step of the last final score, and its guesses

    def loss(self, model: Classifier, inputs: Tensor, labels: Tensor) -> Figures:
        """A probe's inputs are features, and otherwise they are images."""
        config = self.config
        logits = model.logits(inputs) if config.freeze_encoder else model(self.augmented(inputs))
        loss = F.cross_entropy(logits, labels)
        if config.freeze_encoder:
            loss = loss + config.penalty * model.head.weight.square().sum() / (2 * len(self.data.train))
        return {"loss": loss, "accuracy": (logits.argmax(1) == labels).float().mean()}

    def augmented(self, images: Tensor) -> Tensor:
        config = self.config
        images = augment.shift(augment.resized_crop(images, config.crop), config.shift)
        images = augment.jitter(augment.flip(images, config.flip / 2), config.jitter, config.jitter, config.jitter)
        return augment.erase(images, config.erase)

    def evaluate(self, model: Classifier, images: ImageSet, final: bool) -> dict[str, float]:
        logits, labels = torch.from_numpy(model.over(model, images)), torch.tensor(images.labels, dtype=torch.int64)
        if final and images is self._tested:
            self._guessed = self.steps, logits.argmax(1).numpy()
        accuracy = (logits.argmax(1) == labels).double().mean()
        return {"accuracy": float(accuracy), "loss": float(F.cross_entropy(logits, labels))}

    def read(self) -> Splits:
        config = self.config
        shape = config.shape or (self._start.plan.shape if self._start else None)
        data = Splits.read(self.inputs["data"], self.inputs["test_data"], config, shape)
        if len(data.train.classes) < 2:
            raise UserError(
                f"{data.train.source} has no classes to tell apart. Put each class's images in a folder of its own, "
                "or give labels with the images."
            )
        if data.test and data.test.labels is None:
            raise UserError(f"{data.test.source} has no labels, so it cannot be a test. supervised.predict labels it.")
        if config.labels:
            return replace(data, train=evenly(data.train, config.labels, derive_seed(config.seed, "labels")))
        return data

    def defaults(self, given: dict[str, Any]) -> dict[str, Any]:
        config, start, usual = self.config, self._start, dict[str, Any]()
        if config.labels and "patience" in given and config.patience:
            raise UserError("Early stopping would use held-out labels beyond --labels. Give --patience 0.")
        if config.labels or config.freeze_encoder or len(self.data.validation) < FEWEST_TO_JUDGE:
            usual |= {"patience": 0}
        if config.freeze_encoder:
            usual |= {"optimiser": "adam", "lr": 0.03, "weight_decay": 0.0, "batch_size": 1024}
            usual |= {} if given.get("patience") else {"eval_every": 0}
        elif is_photo(*self.data.train.shape[1:]):  # the networks are then large, and Muon's products would be too
            usual |= {"optimiser": "adam", "lr": 1e-4 if start else 3e-4, "batch_size": 16}
        elif start or config.optimiser == "adam":
            usual |= {"optimiser": "adam", "lr": ADAM_LR}
        usual = {name: value for name, value in usual.items() if name not in given}
        if start:
            usual |= settings_of(start.plan, {name: getattr(config, name) for name in given})
        places = {"encoder": config.encoder, "weights": config.weights}
        return usual | {name: str(Path(path).expanduser().resolve()) for name, path in places.items() if path}

    def usual_steps(self) -> int:
        """Thirty epochs of a small set, and five of a large one. A large, trained network needs fewer."""
        config, epoch = self.config, self.steps_in_epoch
        if config.freeze_encoder:
            return 2000
        if (config.encoder or config.pretrained or config.weights) and is_photo(*self.data.train.shape[1:]):
            return max(5 * epoch, 50)
        return max(min(30 * epoch, 2700), 5 * epoch, 200)

    def initialise(self) -> None:
        encoder, train = self.model.encoder, self.data.train
        if self._start:
            encoder.load_state_dict(self._start.state_dict())
            self.model.spread.fill_(min(self.config.lr / ADAM_LR, 1))  # so the new head learns at the usual rate
            self._start = None
        else:
            some = self.model.floats(train.images(slice(None, None, math.ceil(len(train) / MEASURED))))
            encoder.mean.copy_(some.mean((0, 2, 3)).view(-1, 1, 1))
            encoder.spread.fill_(max(float(some.std()), 0.01))

    def build(self) -> None:
        config, model = self.config, self.model
        self.keeps_latest = not config.patience
        self.features = Features(self.data.train, model.encoder.size) if config.freeze_encoder else None
        model.encoder.requires_grad_(not config.freeze_encoder)
        if config.optimiser == "muon":
            self.optimiser = MuonDescent(model, hidden_layers(model.encoder), config.max_grad_norm, config.weight_decay)
        else:
            self.optimiser = self.descent(model)

    def learn(self, *, verbose: bool = False) -> Self:
        if self.features and not self.features.computed:
            with self.hardware.active():
                self.features.compute(self.model, self.model.encoder.eval(), verbose)
            self.model.mean.copy_(torch.from_numpy(self.features.mean))
            self.model.spread.copy_(torch.from_numpy(self.features.spread))
        return super().learn(verbose=verbose)

    def batch(self, images: ImageSet, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        if self.features and images is self.data.train and images.labels is not None:
            return self.features.table[rows], images.labels[rows]
        return super().batch(images, rows)

    @property
    def patience(self) -> int:
        return self.config.patience

    def picture(self, model: Classifier) -> np.ndarray:
        shown, names = self.data.validation.subset(slice(SHOWN)), np.array(model.classes, object)
        return captioned(shown.images(), list(names[model.over(model, shown).argmax(1)]), list(names[shown.labels]))

    def illustrate(self, folder: Path) -> None:
        super().illustrate(folder)
        title = f"Confusion on {len(self._tested):,} {'test' if self.data.test else 'held-out'} images"
        draw_confusion(folder / "confusion.png", *self._truths_and_guesses(), list(self.best.classes), title)

    def remarks(self, folder: str) -> list[str]:
        mistakes = commonest_mistakes(*self._truths_and_guesses(), self.best.classes)
        advice = [
            "To label new images, and to see the curves:",
            f"  python -m supervised.predict {folder} --data FOLDER",
        ]
        return [f"Commonest mistakes: {mistakes}.", *advice] if mistakes else advice

    @property
    def _tested(self) -> ImageSet:
        return self.data.test or self.data.validation

    def _truths_and_guesses(self) -> tuple[np.ndarray, np.ndarray]:
        if not self._guessed or self._guessed[0] != self.steps:
            self.evaluate(self.best, self._tested, final=True)
        assert self._guessed and self._tested.labels is not None
        return self._tested.labels, self._guessed[1]

    @cached_property
    def _start(self) -> ImageEncoder | None:
        """The trained encoder that a new run starts from. A resumed one has its `shape`, and never asks."""
        return trained_encoder(self.config.model, self.config.encoder, self.config.pretrained, self.config.weights)


def typed_labels(classes: tuple[str, ...]) -> np.ndarray:
    """Numbers, where every class is a whole one, so that they compare equal to the labels that were given."""
    whole = all(name.removeprefix("-").isdecimal() and len(name) < 19 and str(int(name)) == name for name in classes)
    return np.array(classes, int if whole else object)


def hidden_layers(encoder: ImageEncoder) -> nn.Module:
    """Those that Muon suits: all but the first, which reads pixels, and any tables of positions."""
    return nn.ModuleList([layer for layer in encoder.modules() if isinstance(layer, nn.Linear | nn.Conv2d)][1:])


if __name__ == "__main__":
    main(Classify)
