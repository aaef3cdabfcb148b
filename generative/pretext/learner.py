"""Train an image encoder without labels, or a model that colours, mends or enlarges pictures.

A pretext task hides something about an image and asks for it back, so its answers are free. What the encoder learns
on the way is the point: `supervised.vision.classify` and the agents take it as `--encoder RUN`.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor, nn

from generative.pretext import windows
from generative.pretext.catalogue import TASKS, task_named
from generative.pretext.config import PretextConfig
from generative.pretext.model import PretextModel
from runkit.descent import MuonDescent
from runkit.episodes import is_recording
from runkit.errors import UserError
from supervised.images import has_colour
from supervised.nets.backbones import resolve
from supervised.nets.encoder import FLAT
from supervised.nets.fitting import is_photo
from supervised.vision.data import ImageSet
from supervised.vision.grids import in_rows
from supervised.vision.learner import Figures, ImageLearner
from supervised.vision.sources import DIGITS
from supervised.vision.splits import Splits

MEASURED = 256  # images, for the pixels' mean and spread and to see whether there is colour
PIXELS_IN_BATCH = 2**15  # where each pixel is an answer, a few images say enough
WIDEST_FOR_MUON = 256  # its step for a wider dense layer would cost more than the rest of the update
LEAST_ERROR = 1e-10


class Pretext(ImageLearner[PretextConfig, PretextModel]):
    package, name, title = "generative", "pretext", "Pretext model"
    model_class = PretextModel

    def loss(self, model: PretextModel, images: Tensor, labels: Tensor) -> Figures:
        return model.task.attempt(model, images).figures

    def picture(self, model: PretextModel) -> np.ndarray:
        return in_rows(*model.task.attempt(model, self.shown()[0]).shown)

    def evaluate(self, model: PretextModel, images: ImageSet, final: bool) -> dict[str, float]:
        """Squared errors are told as peak signal-to-noise ratios, in decibels."""
        figures = super().evaluate(model, images, final)
        for name in [name for name in figures if name.endswith("squared_error")]:
            figures[name.replace("squared_error", "psnr")] = -10 * math.log10(max(figures.pop(name), LEAST_ERROR))
        return figures

    def read(self) -> Splits:
        """Also settles `task` and `window`, on which the reading depends."""
        config = self.config = replace(self.config, task=task_named(self.config.task))
        task, data, test_data = TASKS[config.task], self.inputs["data"], self.inputs["test_data"]
        if config.window and not task.restore:
            raise UserError(f"The task {config.task} learns from whole images, so it takes --size and not --window.")
        if config.window and config.size and data is not None:
            raise UserError("--size shrinks whole images, and --window cuts squares from them. Give only one.")
        if config.window is None:
            cut = task.restore and (data is None or not config.size) and windows.are_large_photos(data)
            config = self.config = replace(config, window=(config.size or windows.USUAL_WINDOW) if cut else 0)
        splits = (
            windows.read(data, test_data, config, task.zooms) if config.window else Splits.read(data, test_data, config)
        )
        if config.task == "colourisation":
            _check_colour(splits.train)
        return splits

    def defaults(self, given: dict[str, Any]) -> dict[str, Any]:
        config, (_, height, width) = self.config, self.data.train.shape
        task = TASKS[config.task]
        usual: dict[str, Any] = {"lr": task.lr}
        if config.model == FLAT or resolve(config.model)[0] != "resnet":
            usual |= {"lr": 2e-3}  # the others have no batch norm
        elif not resolve(config.model)[1] and not is_photo(height, width):
            usual |= {"model_kwargs": dict(task.photo_resnet) if config.window else {"pool": "flatten"}}
        if task.restore:
            usual |= {"batch_size": int(np.clip(PIXELS_IN_BATCH // (height * width), 4, config.batch_size))}
        if self.data.train.source == DIGITS:
            usual |= {"flip": False, "crop": 0.7}
        elif config.data and is_recording(config.data):  # in a game it matters where things are, and on which side
            usual |= {"flip": False, "crop": 1.0, "shift": 0.04, "jitter": 0.2}
        return {name: value for name, value in usual.items() if name not in given}

    def usual_steps(self) -> int:
        if self.config.window:
            return 300 if self.inputs["data"] is None else 1500
        return int(np.clip(20 * self.steps_in_epoch, 300, 2000))

    def initialise(self) -> None:
        some = self.model.floats(_some(self.data.train))
        self.model.encoder.mean.copy_(some.mean((0, 2, 3)).view(-1, 1, 1))
        self.model.encoder.spread.fill_(max(float(some.std()), 0.01))

    def build(self) -> None:
        config, model = self.config, self.model
        if self.batch_size < 2 and not model.task.restore:
            raise UserError(f"The task {config.task} needs a --batch-size of at least 2.")
        self.keeps_latest = not model.task.restore  # a puzzle's score says little of how good the features are
        layers = [layer for layer in model.modules() if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear)]
        hidden = [
            layer
            for layer in layers[1:-1]
            if not isinstance(layer, nn.Linear) or min(layer.weight.shape) <= WIDEST_FOR_MUON
        ]
        self.optimiser = MuonDescent(model, nn.ModuleList(hidden), config.max_grad_norm, config.weight_decay)

    def remarks(self, folder: str) -> list[str]:
        if self.model.task.restore:
            mask = " --mask MASK" * (self.config.task == "inpainting")
            command = f"generative.sample {folder} --data PICTURE{mask}"
            return ["To apply it to a picture, and to see the curves:", f"  python -m {command}"]
        command = f"supervised.vision.classify --encoder {folder} --freeze-encoder"
        data = " --data LABELLED" * (self.inputs["data"] is not None)
        return ["To judge the encoder by a linear probe, and to see the curves:", f"  python -m {command}{data}"]


def _some(images: ImageSet) -> np.ndarray:
    return images.images(slice(None, None, math.ceil(len(images) / MEASURED)))


def _check_colour(images: ImageSet) -> None:
    if not has_colour(_some(images)):
        raise UserError(
            f"Colourisation learns from colour images, and those of {images.source} are grey. Train it on colour "
            "photos, without --grey, and then apply it to grey ones with generative.sample."
        )
