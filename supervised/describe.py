"""Print each layer of a network, with its output shape, parameters and receptive field."""

import math
import re
from dataclasses import dataclass, field
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from runkit.cli import parse, run
from runkit.errors import UserError

MOST_LIKELY_CHANNELS = 4


@dataclass(frozen=True)
class Config:
    model: str  # mlp, cnn, dcgan, lenet, alexnet, vgg, resnet or vit; or a published one, such as resnet18 or vgg16.
    input: str  # Channels x height x width, such as 3x64x64; for mlp, the number of inputs.
    options: dict[str, Any] = field(default_factory=dict)  # The model's options, such as '{"width": 32}'.


def read_shape(text: str) -> tuple[int, ...]:
    words = re.split(r"\s*[x\N{MULTIPLICATION SIGN}*,]\s*|\s+", text.lower().strip("()[], "))
    if not all(word.isdecimal() and len(word) < 12 and int(word) > 0 for word in words):
        raise UserError(f"--input must be positive whole numbers, such as 3x64x64, not {text!r}.")
    return tuple(map(int, words))


def check_image(shape: tuple[int, ...]) -> None:
    advice = "such as 3x64x64"
    if len(shape) == 2:
        advice = "so write 1x{0}x{1} for grey or 3x{0}x{1} for colour".format(*shape)
    elif len(shape) == 3:
        if not shape[2] <= MOST_LIKELY_CHANNELS < min(shape[:2]):
            return
        advice = "with the channels first, so write {2}x{0}x{1}".format(*shape)
    raise UserError(f"--input is channels x height x width, {advice}.")


def describe(config: Config) -> None:
    shape = read_shape(config.input)

    import torch

    from supervised.nets.backbones import make_backbone, make_mlp, resolve
    from supervised.nets.survey import survey

    with torch.device("meta"):  # shapes alone: nothing is allocated or computed
        if config.model.lower() == "mlp":
            shape = (math.prod(shape),)
            network = make_mlp(shape[0], config.options)
        else:
            resolve(config.model)  # a wrong name is the first thing to say
            check_image(shape)
            network = make_backbone(config.model, shape[0], shape[1], shape[2], config.options)
    rows = survey(network.eval(), shape)

    numbers = (Column(title, justify="right") for title in ("output", "parameters", "receptive field"))
    table = Table("layer", "kind", *numbers, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_row("input", "", _times(shape))
    for row in rows:
        parameters = f"{row.parameters:,}" if row.parameters else ""
        table.add_row(row.name or "output", _kind(row.layer), _times(row.shape), parameters, str(row.field))
    Console(width=200).print(table)  # never cut a figure short to fit a narrow window
    total = sum(weights.numel() for weights in network.parameters())
    print(f"\nTotal: {total:,} parameters ({4 * total / 1e6:.3g} MB), giving {network.size:,} features.")


def _kind(layer: Any) -> str:
    window = f" {_times(layer.kernel_size)}" if hasattr(layer, "kernel_size") else ""
    stride = f" stride {_times(layer.stride)}" if window and max(layer.stride) > 1 else ""
    return type(layer).__name__ + window + stride


def _times(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))


if __name__ == "__main__":
    run(lambda: describe(parse(Config, __doc__)))
