"""Run a network once, and note each layer's output shape, parameters and receptive field."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from supervised.nets.attention import Attention
from supervised.nets.fitting import Pair, pair


@dataclass(frozen=True)
class Field:
    """How much of the image one unit sees, and how far apart neighbouring units look, in pixels along each axis."""

    size: Pair = (1, 1)
    jump: Pair = (1, 1)
    whole: bool = False

    def through(self, kernel: Pair, stride: Pair) -> Field:
        size = pair(size + (k - 1) * jump for size, k, jump in zip(self.size, kernel, self.jump, strict=True))
        return Field(size, pair(jump * s for jump, s in zip(self.jump, stride, strict=True)), self.whole)

    def __str__(self) -> str:
        return "whole input" if self.whole else f"{self.size[0]}x{self.size[1]}"


@dataclass(frozen=True)
class Row:
    name: str
    layer: nn.Module
    shape: tuple[int, ...]
    parameters: int
    field: Field


def survey(network: nn.Module, shape: Sequence[int]) -> list[Row]:
    """A row for each layer as it finishes, so a block follows its parts. Each parameter counts in one row."""
    rows = []

    def note(name: str, layer: nn.Module, inputs: tuple[Any, ...], output: Any) -> None:
        output.field = _field_after(layer, output)
        parameters = sum(weights.numel() for weights in layer.parameters(recurse=isinstance(layer, Attention)))
        rows.append(Row(name, layer, tuple(output.shape[1:]), parameters, output.field))

    layers = dict(network.named_modules())
    in_attention = {part for layer in layers.values() if isinstance(layer, Attention) for part in layer.children()}
    hooks = [
        layer.register_forward_hook(partial(note, name))
        for name, layer in layers.items()
        if not isinstance(layer, nn.Sequential | nn.Identity) and layer not in in_attention
    ]
    x: Any = next(network.parameters()).new_zeros(1, *shape)
    x.field = Field()
    try:
        with torch.no_grad(), _PassOnFields():
            network(x)
    finally:
        for hook in hooks:
            hook.remove()
    return rows


def _field_after(layer: nn.Module, output: Any) -> Field:
    """`output` arrives with the field of the layer's input."""
    if isinstance(layer, nn.Conv2d | nn.MaxPool2d):
        return output.field.through(layer.kernel_size, layer.stride)
    dense = isinstance(layer, nn.Linear) and output.dim() == 2  # on tokens, a linear layer reads one at a time
    return Field(whole=True) if dense or isinstance(layer, Attention | nn.AdaptiveAvgPool2d) else output.field


class _PassOnFields(TorchFunctionMode):
    """Gives the result of every torch operation the widest field among its arguments, as where branches meet."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        flat = (item for arg in args for item in (arg if isinstance(arg, list | tuple) else [arg]))
        fields = [item.field for item in flat if hasattr(item, "field")]
        if fields and isinstance(result, Tensor):
            vars(result)["field"] = max(fields, key=lambda field: (field.whole, field.size))
        return result
