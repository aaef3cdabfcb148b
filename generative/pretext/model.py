"""An encoder, and the head with which it learned a pretext task."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from generative.pretext.catalogue import TASKS, task_named
from generative.pretext.config import PretextConfig
from runkit import memory
from runkit.errors import UserError
from supervised.nets.encoder import EncoderPlan, ImageEncoder
from supervised.vision.data import Shape
from supervised.vision.grids import as_bytes
from supervised.vision.model import ImageModel

BYTES_FOR_A_PIXEL = 80  # of a restored picture: its floats, a few times over


class PretextModel(ImageModel[PretextConfig]):
    config_class = PretextConfig

    def __init__(self, config: PretextConfig, shape: Shape, classes: tuple[str, ...]) -> None:
        super().__init__(config, shape, classes)
        self.task_name = task_named(config.task)
        self.task = TASKS[self.task_name]
        self.abilities = frozenset({"translate"} if self.task.restore else ())
        self.encoder = ImageEncoder(EncoderPlan(shape, config.model, config.model_kwargs))
        self.head = self.task.head(self.encoder, config)

    @property
    def at_once(self) -> int:
        """As in training, since SimCLR's and the clustering's figures depend on the batch."""
        return super().at_once if self.task.restore else self.config.batch_size

    @torch.no_grad()
    def translate(self, images: Tensor, reverse: bool = False, **options: Tensor) -> Tensor:
        """Images of any size, coloured, enlarged or with the holes of `mask` (by default, the middle) filled."""
        if not self.task.restore:
            raise UserError(f"The task {self.task_name} trains an encoder, and makes no pictures.")
        if reverse:
            raise UserError(f"A model of {self.task_name} works in one direction only.")
        return self.task.restore(self, images, **options).clamp(0, 1)

    def apply(self, picture: Any, reverse: bool = False, mask: np.ndarray | None = None) -> Any:
        """`translate` for one picture, as bytes [H, W, 3] or [H, W]. `mask` [H, W] is true where to paint."""
        if callable(picture):  # torch's own meaning of the name
            return super().apply(picture)
        picture = np.atleast_3d(picture)
        if picture.dtype != np.uint8 or picture.ndim != 3 or picture.shape[2] not in (1, 3) or not picture.size:
            raise UserError(f"A picture is bytes [height, width, 3], not {picture.dtype} {list(picture.shape)}.")
        zoom = self.config.scale if self.task_name == "super-resolution" else 1
        memory.require(BYTES_FOR_A_PIXEL * picture[..., 0].size * zoom**2, "This picture", "Make it smaller.")
        options = {} if mask is None else {"mask": self._checked(np.asarray(mask), picture)}
        is_grey = (picture == picture[..., :1]).all()
        image = self.floats(np.ascontiguousarray(picture[None, ..., : 1 if is_grey else 3]))
        if self.shape[0] == 1:  # a grey model takes each channel alone
            result = torch.cat([self.translate(each, reverse, **options) for each in image.split(1, 1)], 1)
        else:
            result = self.translate(image.expand(-1, 3, -1, -1), reverse, **options)
        return as_bytes(result.mean(1, keepdim=True) if is_grey and self.task_name != "colourisation" else result)[0]

    def _checked(self, mask: np.ndarray, picture: np.ndarray) -> Tensor:
        if self.task_name != "inpainting":
            raise UserError(f"A mask is for inpainting, and this is a model of {self.task_name}.")
        if mask.shape != picture.shape[:2]:
            sizes = (" x ".join(map(str, shape[::-1])) for shape in (mask.shape, picture.shape[:2]))
            raise UserError("The mask is {} and the picture is {}. They must be the same size.".format(*sizes))
        if not mask.any():
            raise UserError("The mask marks nothing. Make it bright where to paint, on black or on nothing.")
        if mask.all():
            raise UserError("The mask covers the whole picture, which leaves nothing to paint from.")
        return torch.tensor(mask != 0, device=self.device).float()[None, None]
