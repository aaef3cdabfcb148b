"""Activations, normalisations and initialisations, by name, and the limit on a network's size."""

import math
from collections.abc import Callable
from typing import Annotated, Literal

from msgspec import Meta
from torch import nn

from runkit.errors import UserError

Activation = Literal["tanh", "relu", "elu", "silu", "gelu"]
Norm = Literal["none", "batch", "layer", "rms"]
Init = Literal["orthogonal", "he"]
Width = Annotated[int, Meta(ge=1, le=16_384)]
Widths = Annotated[tuple[Width, ...], Meta(min_length=1, max_length=64)]
Depth = Annotated[int, Meta(ge=1, le=64)]
Dropout = Annotated[float, Meta(ge=0, lt=1)]

MOST_NUMBERS = 250_000_000  # a gigabyte of floats; VGG-16 has 134 million weights


def orthogonal[Layer: (nn.Linear, nn.Conv2d)](layer: Layer, gain: float = math.sqrt(2)) -> Layer:
    """Start a layer as a rotation times `gain`, so that signals neither grow nor fade with depth."""
    nn.init.orthogonal_(layer.weight, gain)
    return _without_offset(layer)


def he[Layer: (nn.Linear, nn.Conv2d)](layer: Layer, gain: float = math.sqrt(2)) -> Layer:
    """Start with variance gain^2 / inputs. A gain of sqrt(2) makes up for the half that a ReLU drops (He, 2015)."""
    bound = gain * math.sqrt(3 / math.prod(layer.weight.shape[1:]))
    nn.init.uniform_(layer.weight, -bound, bound)
    return _without_offset(layer)


def _without_offset[Layer: (nn.Linear, nn.Conv2d)](layer: Layer) -> Layer:
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer


def check_size(numbers: int, what: str) -> None:
    if numbers > MOST_NUMBERS:
        raise UserError(f"The network would need {numbers:,} {what}, and the limit is {MOST_NUMBERS:,}.")


ACTIVATIONS = {"tanh": nn.Tanh, "relu": nn.ReLU, "elu": nn.ELU, "silu": nn.SiLU, "gelu": nn.GELU}
NORMS: dict[str, Callable[..., nn.Module]] = {"batch": nn.BatchNorm1d, "layer": nn.LayerNorm, "rms": nn.RMSNorm}
INITS: dict[str, Callable[..., nn.Linear]] = {"orthogonal": orthogonal, "he": he}
