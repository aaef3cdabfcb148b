"""Predict an image's colours from its brightness (Zhang et al., 2016). The two are JPEG's: luma, and Cb and Cr."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn import functional as F

from generative.pretext.task import Outcome, restored
from supervised.vision.augment import LUMA, luminance

if TYPE_CHECKING:
    from generative.pretext.model import PretextModel

RED, GREEN, BLUE = LUMA
CHROMA_SPREAD = 0.2  # about that of photos, so that the network's own outputs are near 1
WINDOWS_ACROSS = 2  # a picture's shorter side, as the network is shown it
FAINTEST_EDGE = 0.05  # colours do not follow a smaller change of brightness


def colourisation(model: PretextModel, images: Tensor) -> Outcome:
    grey = luminance(images)
    guess = grey + tint(guessed_chroma(model, grey))
    return Outcome(restored(guess, grey.expand_as(images), images), [grey, guess, images])


def colourise(model: PretextModel, images: Tensor) -> Tensor:
    """The colours are guessed at the scale that the model learned at. Brightness and detail stay the picture's own."""
    grey, sides = luminance(images), images.shape[2:]
    learned = WINDOWS_ACROSS * model.config.window if model.config.window else min(model.shape[1:])
    zoom = min(learned / min(sides), 16 * learned / max(sides))
    small = F.interpolate(grey, [max(round(side * zoom), 1) for side in sides], mode="bilinear", antialias=True)
    chroma = guessed_chroma(model, small)
    return tinted(grey, chroma if small.shape == grey.shape else along_edges(chroma, small, grey))


def guessed_chroma(model: PretextModel, grey: Tensor) -> Tensor:
    return CHROMA_SPREAD * model.head(model.encoder, grey.expand(-1, 3, -1, -1))


def tint(chroma: Tensor) -> Tensor:
    """Cb and Cr as a change of red, green and blue that leaves the brightness alone."""
    blue, red = 2 * (1 - BLUE) * chroma[:, :1], 2 * (1 - RED) * chroma[:, 1:]
    return torch.cat([red, -(RED * red + BLUE * blue) / GREEN, blue], 1)


def tinted(grey: Tensor, chroma: Tensor) -> Tensor:
    """A colour that no screen has is made paler, since clipping it would change the brightness."""
    change = tint(chroma)
    room = torch.where(change > 0, 1 - grey, grey) / change.abs().clamp(min=1e-9)
    return grey + change * room.amin(1, keepdim=True).clamp(0, 1)


def along_edges(chroma: Tensor, small: Tensor, grey: Tensor) -> Tensor:
    """Resize `chroma` as a local linear function of brightness: the guided filter (He et al., 2010)."""

    def mean(x: Tensor) -> Tensor:
        return F.avg_pool2d(F.pad(x, (1, 1, 1, 1), "replicate"), 3, 1)

    variance = mean(small * small) - mean(small) ** 2
    slope = (mean(small * chroma) - mean(small) * mean(chroma)) / (variance + FAINTEST_EDGE**2)
    offset = mean(chroma) - slope * mean(small)
    slope, offset = (F.interpolate(mean(x), grey.shape[2:], mode="bilinear") for x in (slope, offset))
    return slope * grey + offset
