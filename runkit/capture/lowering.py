"""What each of torch's primitive operations means, as an expression.

A rule takes a placeholder with the result's shape and type, then the operation's own arguments. An operation with no
rule is broken into these where it can be (definitions.py), and otherwise makes the function run uncompiled.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from runkit.capture import expression as ex
from runkit.capture.expression import Axis, Node, NotCapturable, Operand, apply, cast, expand, reshape, where

Rule = Callable[..., Node]
RULES: dict[str, Rule] = {}


def rule(*ops: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(ops, function))
        return function

    return register


# Element by element


def _elementwise(op: str, out: Node, *operands: Operand) -> Node:
    return apply(op, out.dtype, *operands)


def _logical(op: str, out: Node, a: Node, b: Node) -> Node:
    return cast(apply(op, ex.BOOL, a, b), out.dtype)


def _compare(op: str, out: Node, a: Node, b: Operand) -> Node:
    """torch's promotion: a float beats an integer, and among equals a tensor with axes decides."""
    dtypes = [(x.dtype.kind == "f", bool(x.shape), x.dtype.itemsize, x.dtype) for x in (a, b) if isinstance(x, Node)]
    dtype = max(dtypes)[-1]
    if dtype.kind != "f" and isinstance(b, float):
        dtype = np.dtype(np.float32)
    return apply(op, ex.INT if dtype == ex.BOOL else dtype, a, b)


def _scaled(out: Node, x: Operand, alpha: float) -> Operand:
    return x if alpha == 1 else cast(x, out.dtype) * alpha


_SAME_NAME = ("div", "minimum", "maximum", "sqrt", "exp", "log", "tanh", "erf", "sin", "cos")
RULES |= {op: partial(_elementwise, op) for op in _SAME_NAME}
RULES |= {f"bitwise_{op}": partial(_elementwise, op) for op in ("and", "or", "xor")}
RULES |= {f"logical_{op}": partial(_logical, op) for op in ("and", "or", "xor")}
RULES |= {op: partial(_compare, op) for op in ex.COMPARISONS}
RULES |= {
    "sub": lambda out, a, b, alpha=1: cast(a, out.dtype) - _scaled(out, b, alpha),
    "rsub": lambda out, a, b, alpha=1: cast(b, out.dtype) - _scaled(out, a, alpha),
    "mul": lambda out, a, b: apply("and" if out.dtype == ex.BOOL else "mul", out.dtype, a, b),
    "neg": lambda out, x: x * -1,
    "abs": lambda out, x: apply("maximum", out.dtype, x, x * -1),
    "reciprocal": lambda out, x: 1 / cast(x, out.dtype),
    "rsqrt": lambda out, x: 1 / apply("sqrt", out.dtype, x),
    "sigmoid": lambda out, x: 1 / (apply("exp", out.dtype, x * -1) + 1),
    "relu": lambda out, x: _clamp(out, x, 0),
    "clamp_min": lambda out, x, low: _clamp(out, x, low),
    "clamp_max": lambda out, x, high: _clamp(out, x, None, high),
    "logical_not": lambda out, x: apply("eq", x.dtype, x, 0),
    "bitwise_not": lambda out, x: apply("xor", out.dtype, x, -1),
    "where": lambda out, condition, a, b: where(condition, a, b, out.dtype),
    "masked_fill": lambda out, x, mask, value: where(mask, value, x, out.dtype),
    "tanh_backward": lambda out, grad, y: grad * (1 - y * y),
    "sigmoid_backward": lambda out, grad, y: grad * y * (1 - y),
    "silu": lambda out, x: x / (apply("exp", out.dtype, x * -1) + 1),
    "threshold_backward": lambda out, grad, x, limit: where(apply("le", x.dtype, x, limit), 0, grad, out.dtype),
}


@rule("add")
def _add(out: Node, a: Operand, b: Operand, alpha: float = 1) -> Node:
    a, b = cast(a, out.dtype), _scaled(out, b, alpha)
    if isinstance(b, Node) and a.factors and b.factors and (a.shape, a.dtype) == (b.shape, b.dtype):
        return ex.add_products(a, b)
    return a + b


@rule("sign", "sgn")
def _sign(out: Node, x: Node) -> Node:
    return cast(apply("gt", x.dtype, x, 0), out.dtype) - apply("lt", x.dtype, x, 0)


@rule("elu")
def _elu(out: Node, x: Node, alpha: float = 1) -> Node:
    return where(apply("gt", x.dtype, x, 0), x, (apply("exp", x.dtype, x) - 1) * alpha, out.dtype)


@rule("leaky_relu")
def _leaky_relu(out: Node, x: Node, slope: float = 0.01) -> Node:
    return where(apply("gt", x.dtype, x, 0), x, x * slope, out.dtype)


@rule("pow")
def _pow(out: Node, x: Operand, exponent: Operand) -> Node:
    x = cast(x, out.dtype)
    if exponent == 0.5:
        return apply("sqrt", out.dtype, x)
    return x if exponent == 1 else x * x if exponent == 2 else apply("pow", out.dtype, x, exponent)


@rule("clamp")
def _clamp(out: Node, x: Node, low: Operand | None = None, high: Operand | None = None) -> Node:
    """at_least and at_most are quicker, but would hide a bound that is NaN."""
    x = x if low is None else apply("maximum" if isinstance(low, Node) else "at_least", out.dtype, x, low)
    return x if high is None else apply("minimum" if isinstance(high, Node) else "at_most", out.dtype, x, high)


# Making, copying and viewing


def _filled(out: Node, value: Operand) -> Node:
    return expand(cast(value, out.dtype), out.shape)


def _constant(value: float) -> Rule:
    return lambda out, *_: _filled(out, value)


rule("zeros", "zeros_like", "new_zeros", "zero", "empty", "empty_like")(_constant(0))
rule("ones", "ones_like", "new_ones")(_constant(1))
rule("full", "full_like", "new_full", "scalar_tensor")(lambda out, *args: _filled(out, args[-1]))
rule("fill", "copy")(lambda out, _, value, *__: _filled(out, value))
rule("alias", "clone", "detach", "lift_fresh", "_to_copy", "expand")(lambda out, x, *_: _filled(out, x))
rule("view", "_unsafe_view", "squeeze", "unsqueeze")(lambda out, x, *_: reshape(x, out.shape))
rule("permute")(lambda out, x, order: ex.permute(x, order))


@rule("cat")
def _cat(out: Node, parts: list[Node], dim: int = 0) -> Node:
    return ex.concat([cast(part, out.dtype) for part in parts], dim)


@rule("stack")
def _stack(out: Node, parts: list[Node], dim: int = 0) -> Node:
    return _cat(out, [_unsqueeze(part, dim) for part in parts], dim)


@rule("arange")
def _arange(out: Node, start: float, end: float | None = None, step: float = 1) -> Node:
    return cast(ex.position(out.shape, 0), out.dtype) * step + (0 if end is None else start)


@rule("t", "transpose")
def _transpose(out: Node, x: Node, first: int = 0, second: int = -1) -> Node:
    order = list(range(len(x.shape)))
    order[first], order[second] = order[second], order[first]
    return ex.permute(x, order)


def _unsqueeze(x: Node, dim: int) -> Node:
    dim %= len(x.shape) + 1
    return reshape(x, (*x.shape[:dim], 1, *x.shape[dim:]))


def _axes_but(x: Node, dim: int, replacement: Axis, added: int = 0) -> list[Axis]:
    """Every axis of `x` as it is, except `dim`, in whose place the view has `1 + added` axes."""
    dim %= len(x.shape)
    return [replacement if i == dim else Axis(i + added * (i > dim)) for i in range(len(x.shape))]


# Indexing


@rule("slice")
def _slice(out: Node, x: Node, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1) -> Node:
    first = slice(start, end).indices(x.shape[dim])[0]
    return ex.view(x, out.shape, _axes_but(x, dim, Axis(dim % len(x.shape), first, step)))


@rule("select")
def _select(out: Node, x: Node, dim: int, index: int) -> Node:
    return ex.view(x, out.shape, _axes_but(x, dim, Axis(None, index % x.shape[dim]), added=-1))


@rule("slice_backward")
def _slice_backward(out: Node, grad: Node, sizes: list[int], dim: int, start: int, end: int, step: int) -> Node:
    if step != 1:
        raise NotCapturable("it differentiates a slice with a step")
    dim %= len(sizes)
    before = slice(start, end).indices(sizes[dim])[0]
    pads = before, sizes[dim] - before - grad.shape[dim]
    left, right = (expand(cast(0, out.dtype), (*sizes[:dim], pad, *sizes[dim + 1 :])) for pad in pads)
    return ex.concat([left, grad, right], dim)


@rule("select_backward")
def _select_backward(out: Node, grad: Node, sizes: list[int], dim: int, index: int) -> Node:
    chosen = apply("eq", ex.INT, ex.position(out.shape, dim), index % sizes[dim])
    return where(chosen, _unsqueeze(grad, dim), 0, out.dtype)


@rule("gather")
def _gather(out: Node, x: Node, dim: int, index: Node) -> Node:
    return ex.take(x, _axes_but(x, dim, Axis(None)), dim, index)


@rule("index_select")
def _index_select(out: Node, x: Node, dim: int, index: Node) -> Node:
    dim %= len(x.shape)
    spread = ex.view(index, out.shape, [Axis(dim + i) for i in range(len(index.shape))])
    return ex.take(x, _axes_but(x, dim, Axis(None), added=len(out.shape) - len(x.shape)), dim, spread)


@rule("index")
def _index(out: Node, x: Node, indices: list[Node | None]) -> Node:
    *whole, index = indices
    if any(whole) or index is None or index.dtype.kind != "i":
        raise NotCapturable("it indexes with a mask or with several tensors, instead of using where or gather")
    return _index_select(out, x, len(whole), index)


@rule("scatter")
def _scatter(out: Node, x: Node, dim: int, index: Node, source: Operand) -> Node:
    if index.shape[dim] != 1 or math.prod(index.shape) * x.shape[dim] != math.prod(x.shape):
        raise NotCapturable("it scatters other than one value into each row")
    if isinstance(source, Node):
        source = ex.view(source, index.shape, [Axis(i) for i in range(len(index.shape))])
    return where(apply("eq", ex.INT, index, ex.position(x.shape, dim)), source, x, out.dtype)


@rule("scatter_add")
def _scatter_add(out: Node, x: Node, dim: int, index: Node, source: Node) -> Node:
    """Each place adds up the sources whose index names it."""
    dim %= len(x.shape)
    if index.shape != source.shape or any(index.shape[i] != size for i, size in enumerate(x.shape) if i != dim):
        raise NotCapturable("it scatters into only part of a tensor")
    shape = x.shape if index.shape[dim] == 1 else (*x.shape, index.shape[dim])
    index, source = (
        ex.view(y, shape, _axes_but(y, dim, Axis(None if shape == x.shape else len(x.shape)))) for y in (index, source)
    )
    hits = where(apply("eq", ex.INT, index, ex.position(shape, dim)), source, 0, out.dtype)
    return x + (hits if shape == x.shape else ex.reduce("add", hits))


# Reductions and products


def _reduce(op: str, out: Node, x: Node, dims: list[int] | None = None, keepdim: bool = False) -> Node:
    x = cast(x, out.dtype)
    for dim in sorted((dim % len(x.shape) for dim in dims) if dims and x.shape else range(len(x.shape)), reverse=True):
        x = ex.reduce(op, x, dim)
    return reshape(x, out.shape)


def _along(op: str, x: Node, dim: int) -> Node:
    return _unsqueeze(ex.reduce(op, x, dim), dim)


RULES |= {
    "sum": partial(_reduce, "add"),
    "amax": partial(_reduce, "maximum"),
    "amin": partial(_reduce, "minimum"),
    "mm": lambda out, a, b: ex.matmul(a, b),
    "bmm": lambda out, a, b: ex.matmul(a, b),
    "addmm": lambda out, bias, a, b: ex.matmul(a, b) + bias,
    "_softmax": lambda out, x, dim, _: apply("exp", out.dtype, _log_softmax(out, x, dim)),
    "_softmax_backward_data": lambda out, grad, y, dim, _: y * (grad - _along("add", grad * y, dim)),
    "_log_softmax_backward_data": lambda out, g, y, dim, _: g - apply("exp", y.dtype, y) * _along("add", g, dim),
}


@rule("mean")
def _mean(out: Node, x: Node, *args: Any, **options: Any) -> Node:
    return _reduce("add", out, x, *args, **options) / (math.prod(x.shape) / math.prod(out.shape))


@rule("_log_softmax")
def _log_softmax(out: Node, x: Node, dim: int, _: bool = False) -> Node:
    shifted = x - _along("maximum", x, dim)
    return shifted - apply("log", out.dtype, _along("add", apply("exp", out.dtype, shifted), dim))


def _first(op: str, out: Node, x: Node, dim: int, keepdim: bool = False) -> Node:
    """The first place that holds the maximum or minimum, or NaN."""
    is_best = apply("or", ex.BOOL, apply("eq", x.dtype, x, _along(op, x, dim)), apply("ne", x.dtype, x, x))
    places = where(is_best, ex.position(x.shape, dim), x.shape[dim] - 1, ex.INT)
    return reshape(ex.reduce("minimum", places, dim), out.shape)


RULES |= {"argmax": partial(_first, "maximum"), "argmin": partial(_first, "minimum")}
