"""Give back the detail that shrinking took (Dong et al., 2014). The network adds it to a bicubic enlargement."""

from functools import partial
from typing import TYPE_CHECKING

from torch import Tensor
from torch.nn import functional as F

from generative.pretext.decoder import in_tiles
from generative.pretext.task import Outcome, restored

if TYPE_CHECKING:
    from generative.pretext.model import PretextModel

DETAIL_SPREAD = 0.1


def super_resolution(model: PretextModel, images: Tensor) -> Outcome:
    scale, (height, width) = model.config.scale, images.shape[2:]
    images = F.pad(images, (0, -width % scale, 0, -height % scale), "replicate")
    small = (255 * bicubic(images, 1 / scale)).round() / 255  # as a file would hold it
    blurred = bicubic(small, scale)
    guess = sharpened(model, blurred)
    return Outcome(restored(guess, blurred, images), [blurred, guess, images])


def enlarge(model: PretextModel, images: Tensor) -> Tensor:
    return in_tiles(partial(sharpened, model), bicubic(images, model.config.scale))


def sharpened(model: PretextModel, blurred: Tensor) -> Tensor:
    return blurred + DETAIL_SPREAD * model.head(model.encoder, blurred)


def bicubic(images: Tensor, zoom: float) -> Tensor:
    """With `antialias`, torch's filter is Pillow's."""
    sides = [round(side * zoom) for side in images.shape[2:]]
    return F.interpolate(images, sides, mode="bicubic", antialias=True).clamp(0, 1)
