"""Operations that have no rule, restated in torch by way of those that have one. Most restatements are torch's own."""

from collections.abc import Callable
from functools import cache, partial
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from runkit.capture.expression import NotCapturable

aten = torch.ops.aten
Dims = list[int] | None


def in_simpler_terms(func: Any, args: Any, kwargs: Any) -> Any:
    try:
        result = _OURS.get(func, func.decompose)(*args, **kwargs)
        if result is NotImplemented and func in _torchs():
            result = _torchs()[func](*args, **kwargs)
    except (RuntimeError, TypeError, ValueError, IndexError, AssertionError) as error:  # a restatement may accept less
        raise NotCapturable(f"it uses a form of {func} that has no rule") from error
    if result is NotImplemented:
        raise NotCapturable(f"it uses {func}")
    return result


def _extreme(find: Callable[..., Tensor], x: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    places = find(x, dim, True)
    values = x.gather(dim, places)
    return (values, places) if keepdim else (values.squeeze(dim), places.squeeze(dim))


def _var(x: Tensor, dim: Dims = None, *, correction: float | None = None, keepdim: bool = False) -> Tensor:
    squares = (x - x.mean(dim, True)).square().sum(dim, keepdim)
    return squares / max(x.numel() / squares.numel() - (1 if correction is None else correction), 0)


def _norm(x: Tensor, order: float = 2, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
    if order not in (1, 2) or dtype:
        return NotImplemented
    return x.abs().pow(order).sum(dim, keepdim).pow(1 / order)


def _layer_norm(x: Tensor, shape: list[int], weight: Any, bias: Any, eps: float) -> tuple[Tensor, Tensor, Tensor]:
    dims = list(range(-len(shape), 0))
    mean, scale = x.mean(dims, True), (_var(x, dims, correction=0, keepdim=True) + eps).rsqrt()
    return (x - mean) * scale * (1 if weight is None else weight) + (0 if bias is None else bias), mean, scale


def _split(x: Tensor, sizes: list[int], dim: int = 0) -> list[Tensor]:
    return [x.narrow(dim, end - size, size) for size, end in zip(sizes, accumulate(sizes), strict=True)]


def _log1p(x: Tensor) -> Tensor:
    """The second term restores what rounding took from 1 + x."""
    whole = 1 + x * 1.0
    return whole.log() + torch.where(x.abs() < 1, (x - (whole - 1)) / whole, 0)


def _expm1(x: Tensor) -> Tensor:
    """e^x - 1 = tanh(x / 2) (e^x + 1), in which nothing cancels."""
    return (x / 2).tanh() * (x.exp() + 1)


def _one_hot(input: Tensor, num_classes: int = -1) -> Tensor:
    """torch's own reads the classes in order to check them."""
    return (input[..., None] == torch.arange(num_classes if num_classes > 0 else int(input.max()) + 1)).long()


def _attention(*args: Any, **kwargs: Any) -> Tensor:
    """torch's own is one fused operation."""
    with sdpa_kernel(SDPBackend.MATH):
        return torch.nn.functional.scaled_dot_product_attention(*args, **kwargs)


def _safe_softmax(x: Tensor, dim: int, dtype: Any = None) -> Any:
    return NotImplemented if dtype else torch.where(x.amax(dim, True) == -torch.inf, 0, x.softmax(dim))


# Functions that are replaced before autograd sees them, by name.
RESTATED: dict[str, Callable[..., Tensor]] = {"one_hot": _one_hot, "scaled_dot_product_attention": _attention}

_OURS: dict[Any, Callable[..., Any]] = {
    aten.max.default: torch.amax,
    aten.min.default: torch.amin,
    aten.max.dim: partial(_extreme, torch.argmax),
    aten.min.dim: partial(_extreme, torch.argmin),
    aten.var.correction: _var,
    aten.std.correction: lambda *args, **kwargs: _var(*args, **kwargs).sqrt(),
    aten.linalg_vector_norm.default: _norm,
    aten.native_layer_norm.default: _layer_norm,
    aten.split_with_sizes.default: _split,
    aten.hardtanh.default: lambda x, low=-1, high=1: x.clamp(low, high),
    aten.log1p.default: _log1p,
    aten.expm1.default: _expm1,
    aten._safe_softmax.default: _safe_softmax,
    aten.any.dim: lambda x, dim, keepdim=False: (x != 0).float().amax(dim, keepdim) > 0,
    aten.isnan.default: lambda x: x != x,
}


@cache
def _torchs() -> dict[Any, Callable[..., Any]]:
    from torch._decomp import core_aten_decompositions, get_decompositions

    return {**core_aten_decompositions(), **get_decompositions([aten.gelu, aten.native_layer_norm_backward])}
