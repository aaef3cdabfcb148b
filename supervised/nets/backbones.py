"""Backbones by name, with their options checked: these come from users, and from other people's run folders."""

import dataclasses
import difflib
import inspect
import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import nn

from runkit.errors import UserError
from runkit.settings import build
from supervised.nets.cnn import CNN
from supervised.nets.convnets import VGG, AlexNet, LeNet
from supervised.nets.dcgan import DCGAN
from supervised.nets.layers import MOST_NUMBERS, check_size
from supervised.nets.mlp import MLPFeatures
from supervised.nets.resnet import ResNet
from supervised.nets.vit import ViT

LONGEST_SIDE = 16_384

BACKBONES: dict[str, Callable[..., nn.Module]] = {
    "cnn": CNN,
    "lenet": LeNet,
    "alexnet": AlexNet,
    "vgg": VGG,
    "resnet": ResNet,
    "vit": ViT,
    "dcgan": DCGAN,
}
# A published name keeps its depth and width on any input.
ALIASES: dict[str, tuple[str, dict[str, Any]]] = {
    "atari": ("cnn", {}),
    "ataricnn": ("cnn", {}),
    "naturecnn": ("cnn", {}),
    "lenet5": ("lenet", {}),
    "vgg11": ("vgg", {"width": 64, "stages": (1, 1, 2, 2, 2)}),
    "vgg16": ("vgg", {"width": 64, "stages": (2, 2, 3, 3, 3)}),
    "vgg19": ("vgg", {"width": 64, "stages": (2, 2, 4, 4, 4)}),
    "resnet18": ("resnet", {"width": 64, "stages": (2, 2, 2, 2)}),
    "resnet34": ("resnet", {"width": 64, "stages": (3, 4, 6, 3)}),
    "vitb16": ("vit", {"patch": 16, "width": 768, "depth": 12, "heads": 12}),
}


def resolve(name: str) -> tuple[str, dict[str, Any]]:
    """The key in BACKBONES for a name as people type it, such as "ResNet-18", and the options that the name implies."""
    plain = re.sub(r"[-_/ ]", "", str(name).lower())
    if plain in BACKBONES or plain in ALIASES:
        key, implied = ALIASES.get(plain, (plain, {}))
        return key, dict(implied)
    guesses = difflib.get_close_matches(plain, [*BACKBONES, *ALIASES], n=2)
    hint = f"Did you mean {' or '.join(guesses)}? " if guesses else ""
    raise UserError(f"There is no backbone named {name!r}. {hint}The backbones are: {', '.join(BACKBONES)}.")


def make_backbone(name: str, channels: int, height: int, width: int, options: Mapping[str, Any]) -> nn.Module:
    """A network from images [N, channels, height, width] in [0, 1] to features [N, its `size`]."""
    key, implied = resolve(name)
    if max(height, width) > LONGEST_SIDE:
        raise UserError(f"The image is {height:,} by {width:,}, and the limit for a side is {LONGEST_SIDE:,}.")
    return _make(key, BACKBONES[key], (channels, height, width), options, implied)


def make_mlp(inputs: int, options: Mapping[str, Any]) -> nn.Module:
    """A network from vectors [N, inputs] to features [N, its `size`]."""
    return _make("mlp", MLPFeatures, (inputs,), options, {})


def _make(
    name: str, network: Callable[..., nn.Module], shape: tuple[int, ...], options: Any, implied: dict[str, Any]
) -> nn.Module:
    if not isinstance(options, Mapping):
        raise UserError(f'The options of {name} must be names with values, like {{"width": 32}}, not {options!r}.')
    if min(shape) < 1 or math.prod(shape) > MOST_NUMBERS:
        raise UserError(f"An input of {'x'.join(map(str, shape))} must hold from 1 to {MOST_NUMBERS:,} numbers.")
    try:
        checked = _checked(network, implied | {str(key).lower(): value for key, value in options.items()})
        with torch.device("meta"):  # shapes alone: this takes no memory and draws no random numbers
            check_size(sum(weights.numel() for weights in network(*shape, **checked).parameters()), "weights")
    except UserError as error:
        raise UserError(f"Cannot make {name} for an input of {'x'.join(map(str, shape))}. {error}") from None
    return network(*shape, **checked)


def _checked(network: Callable[..., nn.Module], options: dict[str, Any]) -> dict[str, Any]:
    """A network's options are its keyword-only arguments, whose annotations state their limits."""
    arguments = inspect.signature(network).parameters.values()
    fields = [(each.name, each.annotation, each.default) for each in arguments if each.kind is each.KEYWORD_ONLY]
    names = [name for name, _, _ in fields]
    for name in options:
        if name not in names:
            raise UserError(f"It has no option named {name!r}. It takes {', '.join(names)}.")
    return dataclasses.asdict(build(dataclasses.make_dataclass("Options", fields), options))
