"""Cut expressions into kernels: decide what is stored, how it is laid out, and along which axis to vectorise.

A value is stored when it is used twice or seen through a view. All else is computed inside the kernel that needs it, so
a layer's product, bias and activation are one loop.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from runkit.capture.expression import Axis, Node, Shape

VECTOR = 16  # floats in a register, for comparing plans; a narrower machine is slower under all of them alike
SCATTERED_COST = 4  # of reading an element away from its neighbours, in vector operations
FOLD_COST = 8  # of adding up the lanes of a register
DEEPEST = 150  # nodes that are scheduled in one recursion, at three of Python's frames each


@dataclass(eq=False)
class Buffer:
    size: int  # bytes
    lasting: np.ndarray | None = None  # memory that outlives a call; otherwise scratch


@dataclass(frozen=True)
class Place:
    """Where the elements of a tensor lie in a buffer, counted in elements."""

    buffer: Buffer
    strides: Shape
    offset: int = 0
    indexed: tuple[int, int] | None = None  # stride and size of an axis whose index is computed at run time


@dataclass
class Kernel:
    """target[i] = body[i] for every index i. The body's leaves are loads, and it holds at most one reduction."""

    body: Node
    target: Place
    axis: int  # the vectorised one; one past the body's last means the reduced one


def schedule(assignments: Sequence[tuple[np.ndarray, Node]]) -> list[Kernel]:
    """Kernels that compute every value, and only then copy each into its array, which may also be an input."""
    scheduler = _Scheduler([node for _, node in assignments])
    values = [_load(node, scheduler.place_of(node, fresh=True)) for _, node in assignments]
    for (array, _), value in zip(assignments, values, strict=True):
        scheduler.store(value, _place_of_array(array))
    return scheduler.kernels


def walk(node: Node) -> Iterator[Node]:
    pending = [node]
    while pending:
        yield (node := pending.pop())
        pending += reversed(node.inputs)


def reduction_in(body: Node) -> Node | None:
    return next((node for node in walk(body) if node.op == "reduce"), None)


def _inputs_first(outputs: list[Node]) -> list[Node]:
    done: dict[Node, None] = {}
    pending = outputs[::-1]
    while pending:
        if waiting := [child for child in reversed(pending[-1].inputs) if child not in done]:
            pending += waiting
        else:
            done[pending.pop()] = None
    return list(done)


class _Scheduler:
    def __init__(self, outputs: list[Node]) -> None:
        self.kernels: list[Kernel] = []
        self.places: dict[Node, Place] = {}
        self.packed: dict[tuple[Place, Shape, int], Place] = {}
        nodes = _inputs_first(outputs)
        self.uses = Counter(outputs) + Counter(child for node in nodes for child in node.inputs)
        terms = {node.inputs[0] for node in nodes if node.op == "reduce"}  # far larger than their sums
        depth: dict[Node, int] = {}
        for node in nodes:
            depth[node] = 1 + max((depth[child] for child in node.inputs), default=0)
            if depth[node] > DEEPEST and node not in terms:
                self.place_of(node)
                depth[node] = 0

    def place_of(self, node: Node, fresh: bool = False) -> Place:
        """Where `node` lies, once the kernels so far have run. `fresh` asks for a place that is no input's."""
        if node not in self.places:
            self.places[node] = self._locate(node)
        place = self.places[node]
        return self.store(_load(node, place)) if fresh and place.buffer.lasting is not None else place

    def _locate(self, node: Node) -> Place:
        if node.op == "input":
            return _place_of_array(node.detail)
        if node.op == "view":
            return _viewed(self.place_of(node.inputs[0]), node.detail, len(node.shape))
        if node.op == "reshape":
            (source,) = node.inputs
            place, rows = self.place_of(source), _scratch(source, len(source.shape) - 1)
            if any(size > 1 and a != b for size, a, b in zip(source.shape, place.strides, rows.strides, strict=True)):
                place = self.store(_load(source, place), rows)
            return replace(place, strides=_strides(node.shape, len(node.shape) - 1))
        if node.op == "concat":
            whole, start = _scratch(node, _innermost(node.shape)), 0
            for part in node.inputs:
                self.store(self._fuse(part), replace(whole, offset=start * whole.strides[node.detail]))
                start += part.shape[node.detail]
            return whole
        return self.store(self._compute(node))

    def _fuse(self, node: Node, may_reduce: bool = True) -> Node:
        """`node` as part of another's kernel: computed there if nothing else needs it, otherwise loaded."""
        if node.op in ("constant", "position"):
            return node
        if node.op in ("input", "view", "reshape", "concat") or self.uses[node] > 1 or node in self.places:
            return _load(node, self.place_of(node))
        body = self._compute(node)
        # After a fold across lanes only one lane is left, so what follows it is better off in a kernel of its own.
        if reduction_in(body) and (not may_reduce or _best_axis(body) == len(body.shape)):
            return _load(node, self.store(body))
        return body

    def _compute(self, node: Node) -> Node:
        if node.op == "take":
            (source, index), (axes, axis) = node.inputs, node.detail
            place = self.place_of(source)
            place = replace(_viewed(place, axes, len(node.shape)), indexed=(place.strides[axis], source.shape[axis]))
            return Node("load", node.shape, node.dtype, (self._fuse(index, may_reduce=False),), place)
        inputs: list[Node] = []
        for child in node.inputs:
            inputs.append(self._fuse(child, node.op != "reduce" and not any(map(reduction_in, inputs))))
        return replace(node, inputs=tuple(inputs))

    def store(self, body: Node, target: Place | None = None) -> Place:
        axis = _best_axis(body, target)
        if reduction := reduction_in(body):
            for load in walk(reduction):
                self._repack(load, axis)
        target = target or _scratch(body, axis if axis < len(body.shape) else _innermost(body.shape))
        self.kernels.append(Kernel(body, target, axis))
        return target

    def _repack(self, load: Node, axis: int) -> None:
        """A matrix that a product reads many times across its grain is first copied along it."""
        if not _scattered(load, axis) or load.inputs or _distinct(load) == math.prod(load.shape):
            return
        strides = load.detail.strides
        once = replace(
            load, shape=tuple(size if stride else 1 for size, stride in zip(load.shape, strides, strict=True))
        )
        key = load.detail, once.shape, axis  # a recurrent network reads the same matrix at every step
        if key not in self.packed:
            self.packed[key] = _scratch(once, axis)
            self.kernels.append(Kernel(once, self.packed[key], axis))
        load.detail = self.packed[key]


def _best_axis(body: Node, target: Place | None = None) -> int:
    reduction = reduction_in(body)
    space = reduction.inputs[0] if reduction else body
    memory = [node for node in walk(space) if node.op == "load"] + ([_load(body, target)] if target else [])

    def cost(axis: int) -> float:
        arithmetic = (1 + len(memory)) / 2 * math.prod(space.shape) / min(space.shape[axis], VECTOR)
        scattered = sum(_distinct(node) for node in memory if _scattered(node, axis))
        if axis == len(body.shape):  # both operands are then read as vectors, so loads set the pace
            return 2 * arithmetic + SCATTERED_COST * scattered + FOLD_COST * math.prod(body.shape)
        # A result laid out against the usual grain is read slowly by the kernels that follow.
        unusual = math.prod(body.shape) if target is None and axis != _innermost(body.shape) else 0
        return arithmetic + SCATTERED_COST * (scattered + unusual)

    return min(reversed(range(len(space.shape))), key=cost, default=-1)


def _scattered(node: Node, axis: int) -> bool:
    return node.op == "load" and axis < len(node.shape) and node.shape[axis] > 1 and node.detail.strides[axis] > 1


def _distinct(load: Node) -> int:
    return math.prod(size for size, stride in zip(load.shape, load.detail.strides, strict=True) if stride)


def _innermost(shape: Shape) -> int:
    """The last axis, unless it is too short to fill a register: [batch, 2] is best kept as two long columns."""
    return max(reversed(range(len(shape))), key=lambda axis: min(shape[axis], VECTOR), default=-1)


def _strides(shape: Shape, innermost: int) -> Shape:
    strides, stride = [0] * len(shape), 1
    for axis in sorted(reversed(range(len(shape))), key=lambda axis: axis != innermost):
        strides[axis], stride = stride * (shape[axis] > 1), stride * shape[axis]
    return tuple(strides)


def _scratch(node: Node, innermost: int) -> Place:
    return Place(Buffer(math.prod(node.shape) * node.dtype.itemsize), _strides(node.shape, innermost))


def _place_of_array(array: np.ndarray) -> Place:
    strides = (stride // array.itemsize * (size > 1) for size, stride in zip(array.shape, array.strides, strict=True))
    return Place(Buffer(array.nbytes, array), tuple(strides))


def _viewed(source: Place, axes: Sequence[Axis], rank: int) -> Place:
    strides, offset = [0] * rank, source.offset
    for axis, stride in zip(axes, source.strides, strict=True):
        offset += axis.start * stride
        if axis.follows is not None:
            strides[axis.follows] += axis.step * stride
    return Place(source.buffer, tuple(strides), offset)


def _load(like: Node, place: Place) -> Node:
    return Node("load", like.shape, like.dtype, detail=place)
