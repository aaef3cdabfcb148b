"""Tensor expressions built from a few primitives: maps over elements, views, sums along one axis and joins."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

Shape = tuple[int, ...]


class NotCapturable(Exception):
    """The function does something that a fixed graph cannot repeat."""


class Axis(NamedTuple):
    """How a view finds its place on one axis of its source: `start + step * (its own index on axis `follows`)`."""

    follows: int | None
    start: int = 0
    step: int = 1


@dataclass(eq=False, repr=False)
class Node:
    op: str
    shape: Shape
    dtype: np.dtype
    inputs: tuple[Node, ...] = ()
    detail: Any = None
    factors: tuple[tuple[Node, Node], ...] = ()  # pairs (A, B) of few rows, if it is the sum of each A' B

    def __add__(self, other: Operand) -> Node:
        return apply("add", self.dtype, self, other)

    def __sub__(self, other: Operand) -> Node:
        return apply("sub", self.dtype, self, other)

    def __rsub__(self, other: Operand) -> Node:
        return apply("sub", self.dtype, other, self)

    def __mul__(self, other: Operand) -> Node:
        return apply("mul", self.dtype, self, other)

    def __truediv__(self, other: Operand) -> Node:
        return apply("div", self.dtype, self, other)

    def __rtruediv__(self, other: Operand) -> Node:
        return apply("div", self.dtype, other, self)


Operand = Node | float
BOOL, INT = np.dtype(bool), np.dtype(np.int64)
COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")


def cast(x: Operand, dtype: np.dtype) -> Node:
    if not isinstance(x, Node):
        return Node("constant", (), dtype, detail=dtype.type(x).item())
    if x.dtype == dtype:
        return x
    if x.dtype.kind == "f" and dtype.kind == "u":  # LLVM's own conversion is for signed numbers
        x = cast(x, INT)
    return apply("ne", x.dtype, x, 0) if dtype == BOOL else Node("cast", x.shape, dtype, (x,))


def apply(op: str, dtype: np.dtype, *operands: Operand) -> Node:
    """`op` on each element of the operands, which are cast to `dtype` and broadcast together."""
    inputs = _broadcast([cast(operand, dtype) for operand in operands])
    return Node(op, inputs[0].shape, BOOL if op in COMPARISONS else dtype, inputs)


def where(condition: Node, a: Operand, b: Operand, dtype: np.dtype) -> Node:
    inputs = _broadcast([cast(condition, BOOL), cast(a, dtype), cast(b, dtype)])
    return Node("select", inputs[0].shape, dtype, inputs)


def position(shape: Shape, axis: int) -> Node:
    """Each element's own index along `axis`."""
    return Node("position", shape, INT, detail=axis % len(shape))


def view(x: Node, shape: Shape, axes: Sequence[Axis]) -> Node:
    """`x` seen as `shape`, with one `Axis` for each of its axes. Transposes, slices and broadcasts are all this."""
    if x.op == "constant":
        return Node("constant", shape, x.dtype, detail=x.detail)
    if x.op == "view":
        outer, x, inner = axes, x.inputs[0], x.detail
        axes = [a if a.follows is None else _through(a, outer[a.follows]) for a in inner]
    unmoved = all(size == 1 or axis == Axis(i) for i, (axis, size) in enumerate(zip(axes, x.shape, strict=True)))
    return x if shape == x.shape and unmoved else Node("view", shape, x.dtype, (x,), tuple(axes))


def expand(x: Node, shape: Shape) -> Node:
    new = len(shape) - len(x.shape)
    return view(x, shape, [Axis(None if size == 1 else new + i) for i, size in enumerate(x.shape)])


def permute(x: Node, order: Sequence[int]) -> Node:
    order = [axis % len(order) for axis in order]
    turned = view(x, tuple(x.shape[axis] for axis in order), [Axis(order.index(i)) for i in range(len(order))])
    if x.factors and order == [1, 0]:
        turned.factors = tuple((b, a) for a, b in x.factors)
    return turned


def reshape(x: Node, shape: Shape) -> Node:
    if x.op != "constant" and [size for size in x.shape if size != 1] != [size for size in shape if size != 1]:
        return Node("reshape", shape, x.dtype, (x,))
    kept = iter(i for i, size in enumerate(shape) if size != 1)
    return view(x, shape, [Axis(None if size == 1 else next(kept, None)) for size in x.shape])


def take(x: Node, axes: Sequence[Axis], axis: int, index: Node) -> Node:
    """A view shaped like `index`, whose place on one axis of `x` is the value of `index`."""
    return Node("take", index.shape, x.dtype, (x, cast(index, INT)), (tuple(axes), axis))


def reduce(op: str, x: Node, axis: int = -1) -> Node:
    """Fold one axis away with "add", "minimum" or "maximum"."""
    axis %= len(x.shape)
    x = permute(x, [i for i in range(len(x.shape)) if i != axis] + [axis])
    return reshape(x, x.shape[:-1]) if x.shape[-1] == 1 else Node("reduce", x.shape[:-1], x.dtype, (x,), op)


def matmul(a: Node, b: Node) -> Node:
    """c[..., i, j] = sum over k of a[..., i, k] b[..., k, j]."""
    *batch, rows, inner = a.shape
    i, j, k = (Axis(len(batch) + n) for n in range(3))
    shape, leading = (*batch, rows, b.shape[-1], inner), [Axis(n) for n in range(len(batch))]
    product = (
        a * b if inner == 1 else reduce("add", view(a, shape, [*leading, i, k]) * view(b, shape, [*leading, k, j]))
    )
    if not batch and inner * (rows + b.shape[1]) < rows * b.shape[1]:
        product.factors = ((permute(a, [1, 0]), b),)
    return product


def add_products(x: Node, y: Node) -> Node:
    """A' B + C' D as the one product [A; C]' [B; D], which writes its large result once.

    The gradient of a recurrent network's weights is such a sum, with a term for each step.
    """
    factors = x.factors + y.factors
    left, right = (concat(side, 0) for side in zip(*factors, strict=True))
    total = matmul(permute(left, [1, 0]), right)
    total.factors = factors
    return total


def concat(parts: Sequence[Node], axis: int) -> Node:
    parts = [part for part in parts if math.prod(part.shape)]
    shape = list(parts[0].shape)
    shape[axis] = sum(part.shape[axis] for part in parts)
    return parts[0] if len(parts) == 1 else Node("concat", tuple(shape), parts[0].dtype, tuple(parts), axis)


def _through(inner: Axis, outer: Axis) -> Axis:
    return Axis(outer.follows, inner.start + inner.step * outer.start, inner.step * outer.step)


def _broadcast(nodes: list[Node]) -> tuple[Node, ...]:
    shape = np.broadcast_shapes(*(node.shape for node in nodes))
    return tuple(expand(node, shape) for node in nodes)
