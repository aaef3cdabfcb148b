"""The settings of the pretext tasks."""

from dataclasses import dataclass, field
from typing import Annotated, Any

from msgspec import Meta

from runkit.settings import Count, Fraction, Positive
from supervised.vision.config import ImageConfig


@dataclass(frozen=True, kw_only=True)
class PretextConfig(ImageConfig):
    task: str = "simclr"  # Or rotation, jigsaw, context, clustering, colourisation, inpainting or super-resolution.
    model: str = "resnet"  # The encoder: mlp, or a backbone such as lenet or vit. The last three tasks: a ResNet.
    model_kwargs: dict[str, Any] = field(
        default_factory=dict
    )  # Its options. A ResNet's default: '{"pool": "flatten"}'.
    batch_size: Count = 64  # Images in an update. Default for the last three tasks: fewer, if they are large.
    lr: Positive = (
        1e-2  # The highest learning rate. Default for inpainting, and for other encoders than a ResNet: lower.
    )
    temperature: Positive = 0.2  # simclr and clustering: cosines are divided by this.
    clusters: Annotated[int, Meta(ge=2, le=16_384)] = 32  # clustering: how many groups the images are sorted into.
    # simclr and clustering: a view's least share of the area; 1: all. The defaults of this and the next three are
    # gentler for recorded episodes, where it matters where things are.
    crop: Annotated[float, Meta(gt=0, le=1)] = 0.4
    shift: Fraction = 0.0  # simclr and clustering: a view moves by up to this share of a side.
    flip: bool = True  # simclr and clustering: mirror half of the views.
    jitter: Fraction = 0.6  # simclr and clustering: how far a view's brightness, contrast and colours change.
    scale: Annotated[int, Meta(ge=2, le=4)] = 2  # super-resolution: how many times longer the sides become.
    # The last three tasks learn from squares of this side, cut from photos; 0: from whole images. Default: 64, where
    # the photos are large and there is no --size.
    window: Annotated[int, Meta(ge=0, le=1024)] | None = None
