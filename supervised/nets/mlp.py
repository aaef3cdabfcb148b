"""The multi-layer perceptron."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal, TypeVar

from msgspec import Meta
from torch import nn

Activation = Literal["tanh", "relu", "elu", "silu"]
Width = Annotated[int, Meta(ge=1, le=16_384)]
Layer = TypeVar("Layer", nn.Linear, nn.Conv2d)

ACTIVATIONS = {"tanh": nn.Tanh, "relu": nn.ReLU, "elu": nn.ELU, "silu": nn.SiLU}


def orthogonal(layer: Layer, gain: float = math.sqrt(2)) -> Layer:
    """Start a layer as a rotation times `gain`, so that signals neither grow nor fade with depth."""
    nn.init.orthogonal_(layer.weight, gain)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer


class MLP(nn.Sequential):
    def __init__(
        self, inputs: int, hidden: Sequence[int], outputs: int, activation: Activation, output_gain: float = 1
    ) -> None:
        layers: list[nn.Module] = []
        for width in hidden:
            layers += [orthogonal(nn.Linear(inputs, width)), ACTIVATIONS[activation]()]
            inputs = width
        super().__init__(*layers, orthogonal(nn.Linear(inputs, outputs), output_gain))
