"""A model of images as a run keeps it: a network that its settings, an image shape and class names rebuild."""

import pkgutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from runkit import runs
from runkit.errors import UserError
from runkit.hardware import seeded
from runkit.keeper import PLACES
from runkit.settings import build
from runkit.storage import State, read_state
from supervised.vision.config import ImageConfig
from supervised.vision.data import ImageSet, Shape, read_all
from supervised.vision.grids import as_floats

PIXELS_AT_ONCE = 2**18  # without gradients: enough to be efficient, and few enough to stay in a processor's cache
WHEREABOUTS = (*PLACES, "data", "test_data")


class ImageModel[Config: ImageConfig](nn.Module):
    """Its tensors are images [N, C, H, W] in [0, 1]. An `ImageEncoder` named `encoder` is what other runs can reuse.

    A subclass's constructor takes these arguments and reads no file, since opening a run calls it too.
    """

    config_class: ClassVar[Any]

    def __init__(self, config: Config, shape: Shape, classes: tuple[str, ...]) -> None:
        super().__init__()
        self.config, self.shape, self.classes = config, shape, classes

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def at_once(self) -> int:
        """How many images to take at a time, outside training."""
        return max(PIXELS_AT_ONCE // (self.shape[1] * self.shape[2]), 1) * (1 if self.device.type == "cpu" else 8)

    def read(self, images: Any) -> ImageSet:
        """A file, a folder or an array, brought to this model's shape."""
        return read_all(images, self.shape, self.classes)

    def chunks(self, count: int) -> Iterator[np.ndarray]:
        return (np.arange(start, min(start + self.at_once, count)) for start in range(0, count, self.at_once))

    def floats(self, images: np.ndarray) -> Tensor:
        return as_floats(torch.tensor(images, device=self.device))

    @torch.no_grad()
    def over(self, function: Callable[[Tensor], Tensor], images: ImageSet) -> np.ndarray:
        """The function's result for every image."""
        parts = (function(self.floats(images.images(rows))) for rows in self.chunks(len(images)))
        return np.concatenate([part.numpy(force=True) for part in parts])

    def snapshot(self) -> State:
        encoder = getattr(self, "encoder", None)
        return {
            "settings": {name: value for name, value in asdict(self.config).items() if name not in WHEREABOUTS},
            "shape": list(self.shape),
            "classes": list(self.classes),
            "encoder": encoder and encoder.described(),
            "weights": {name: tensor.numpy(force=True).copy() for name, tensor in self.state_dict().items()},
        }

    def restore(self, snapshot: State) -> None:
        self.load_state_dict({name: torch.from_numpy(array) for name, array in snapshot["weights"].items()})


def load_image_model(folder: Path, models: Mapping[str, str]) -> Any:
    """On the CPU, in eval mode. `models` has each command's class, as module:Name."""
    if (command := runs.read_config(folder)["command"]) not in models:
        raise UserError(f"{folder} is a run of {command}, not of {' or '.join(models)}.")
    cls, state = pkgutil.resolve_name(models[command]), read_state(folder / runs.MODEL)
    try:
        with seeded(0):  # the weights drawn here are replaced
            model = cls(build(cls.config_class, state["settings"]), tuple(state["shape"]), tuple(state["classes"]))
        model.restore(state)
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise UserError(f"{folder / runs.MODEL} does not hold a model of {command}: {error!r}") from None
    return model.eval()
