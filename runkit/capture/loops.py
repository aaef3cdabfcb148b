"""One kernel as an LLVM function: loops over its indices, taking a tile of rows of vectors at a time."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from runkit.capture.expression import BOOL, INT, Node
from runkit.capture.instructions import Builder, Vector, constant, scalar_type
from runkit.capture.schedule import Buffer, Kernel, Place, reduction_in

BYTE = np.dtype(np.uint8)
ROWS = 4  # of a product's tile, whose sums stay in registers while each operand is read once for the whole tile


class Span(NamedTuple):
    """The indices that a tile covers on one axis: `length` of them, from a loop's counter plus `start`."""

    counter: str
    start: int
    length: int


class Point(NamedTuple):
    """The first element of a vector. Its index on each axis is a loop's counter plus a constant."""

    indices: tuple[tuple[str, int], ...]
    lanes: int


def write_kernel(kernel: Kernel, widest: int) -> tuple[str, list[Buffer]]:
    """The function's text after its name, and the buffers that it takes. `widest` is the lanes of a product's tile."""
    writer = _Writer(kernel, widest)
    writer.nest(writer.order, {})
    parameters = ", ".join(f"ptr noalias %p{i}" for i in range(len(writer.buffers)))
    body = "\n".join([*writer.variables, *writer.lines])
    return f"({parameters}) #0 {{\n{body}\nret void\n}}", writer.buffers


class _Writer(Builder):
    def __init__(self, kernel: Kernel, widest: int) -> None:
        super().__init__()
        self.body, self.target, self.axis = kernel.body, kernel.target, kernel.axis
        self.reduction = reduction_in(self.body)
        self.buffers: list[Buffer] = []
        self.variables: list[str] = []
        self.reduced: dict[Point, Vector] = {}
        self.width = widest if self.reduction else widest // 2
        rank = len(self.body.shape)
        others = sorted(set(range(rank)) - {self.axis}, key=lambda axis: self.body.shape[axis] > 1)
        vectorised = [self.axis] if 0 <= self.axis < rank else []
        self.order = vectorised + others if self.reduction else others + vectorised
        self.tiled = others[-1] if self.reduction and others else None

    def nest(self, axes: list[int], spans: dict[int, Span]) -> None:
        if not axes:
            self._tile(spans)
            return
        step = self.width if axes[0] == self.axis else ROWS if axes[0] == self.tiled else 1
        for start, length, count in _pieces(self.body.shape[axes[0]], step):
            for counter in self._loop(length, count):
                self.nest(axes[1:], spans | {axes[0]: Span(counter, start, length)})

    def _loop(self, step: int, count: int) -> Iterator[str]:
        """Yields, once, a counter that takes `count` steps from 0. What the caller writes meanwhile is the body."""
        if count == 1:
            yield "0"
            return
        variable, label = self._variable("i64", "0"), f"loop{len(self.lines)}"
        self._enter(f"br label %{label}", label)
        counter = self.emit(f"load i64, ptr {variable}")
        yield counter
        following = self.emit(f"add nuw nsw i64 {counter}, {step}")
        self.lines.append(f"store i64 {following}, ptr {variable}")
        more = self.emit(f"icmp ult i64 {following}, {step * count}")
        self._enter(f"br i1 {more}, label %{label}, label %after{label}", f"after{label}")

    def _enter(self, branch: str, label: str) -> None:
        self.lines += [branch, f"{label}:"]
        self.known.clear()

    def _variable(self, kind: str, initial: str) -> str:
        name = f"%s{len(self.variables)}"
        self.variables.append(f"{name} = alloca {kind}")
        self.lines.append(f"store {kind} {initial}, ptr {name}")
        return name

    def _tile(self, spans: dict[int, Span]) -> None:
        lanes = spans[self.axis].length if self.axis in spans else 1
        rows = range(1 if self.tiled is None else spans[self.tiled].length)
        ordered = sorted(spans.items())
        points = [
            Point(tuple((span.counter, span.start + row * (axis == self.tiled)) for axis, span in ordered), lanes)
            for row in rows
        ]
        if self.reduction:
            self.reduced = dict(zip(points, self._reduce(self.reduction, points), strict=True))
        for point in points:
            self._store(self._evaluate(self.body, point), point)

    def _reduce(self, reduction: Node, points: list[Point]) -> list[Vector]:
        op, (term,) = reduction.detail, reduction.inputs
        across_lanes = self.axis == len(reduction.shape)
        totals: list[Vector] = []
        for start, length, count in _pieces(term.shape[-1], self.width if across_lanes else 1):
            lanes = length if across_lanes else points[0].lanes
            neutral = constant(_neutral(op, term.dtype), term.dtype, lanes)
            sums = [self._variable(neutral.type, neutral.name) for _ in points]
            for counter in self._loop(length, count):
                for point, variable in zip(points, sums, strict=True):
                    value = self._evaluate(term, Point((*point.indices, (counter, start)), lanes))
                    so_far = neutral._replace(name=self.emit(f"load {neutral.type}, ptr {variable}"))
                    self.lines.append(f"store {self.apply(op, so_far, value)}, ptr {variable}")
            self.known.clear()
            parts = [neutral._replace(name=self.emit(f"load {neutral.type}, ptr {variable}")) for variable in sums]
            parts = [self.fold(op, part) for part in parts] if across_lanes else parts
            totals = [self.apply(op, a, b) for a, b in zip(totals, parts, strict=True)] if totals else parts
        return totals

    def _evaluate(self, node: Node, point: Point) -> Vector:
        match node.op:
            case "constant":
                return constant(node.detail, node.dtype, point.lanes)
            case "position":
                counter, shift = point.indices[node.detail]
                steps = [shift + lane * (node.detail == self.axis) for lane in range(point.lanes)]
                return self.apply("add", self.splat(counter, INT, point.lanes), constant(steps, INT, point.lanes))
            case "reduce":
                return self.reduced[point]
            case "load":
                return self._load(node, point)
        inputs = [self._evaluate(child, point) for child in node.inputs]
        if node.op == "cast":
            return self.cast(inputs[0], node.dtype)
        return self.select(*inputs) if node.op == "select" else self.apply(node.op, *inputs)

    def _load(self, node: Node, point: Point) -> Vector:
        place: Place = node.detail
        value = Vector("", BYTE if node.dtype == BOOL else node.dtype, point.lanes)
        element, address = scalar_type(value.dtype), self._address(place, value.dtype, point)
        stride, offsets = self._lane_stride(place, point), None
        if place.indexed:
            (index,), (step, size) = node.inputs, place.indexed
            shared = index.op == "load" and not index.inputs and not self._lane_stride(index.detail, point)
            row = self._evaluate(index, point._replace(lanes=1) if shared else point)
            row = self.select(self.apply("lt", row, 0), self.apply("add", row, size), row)
            row = self.apply("at_most", self.apply("at_least", row, 0), size - 1)  # never outside the buffer
            offsets = self.apply("mul", row, step)
            if offsets.lanes == 1:
                address = self.emit(
                    f"getelementptr {element}, ptr {address}, i64 {self.emit(f'extractelement {offsets}, i32 0')}"
                )
                offsets = None
        if offsets is None and stride == 0:
            value = self.splat(self.emit(f"load {element}, ptr {address}"), value.dtype, point.lanes)
        elif offsets is None and stride == 1:
            value = value._replace(name=self.emit(f"load {value.type}, ptr {address}, align 1"))
        else:
            name = "poison"
            for lane in range(point.lanes):
                here = self.emit(f"getelementptr {element}, ptr {address}, i64 {lane * stride}")
                if offsets is not None:
                    here = self.emit(
                        f"getelementptr {element}, ptr {here}, i64 {self.emit(f'extractelement {offsets}, i32 {lane}')}"
                    )
                scalar = self.emit(f"load {element}, ptr {here}")
                name = self.emit(f"insertelement {value.type} {name}, {element} {scalar}, i32 {lane}")
            value = value._replace(name=name)
        return self.apply("ne", value, 0) if node.dtype == BOOL else value

    def _store(self, value: Vector, point: Point) -> None:
        value = self.cast(value, BYTE) if value.dtype == BOOL else value
        element, address = scalar_type(value.dtype), self._address(self.target, value.dtype, point)
        stride = self._lane_stride(self.target, point)
        if stride <= 1:
            self.lines.append(f"store {value}, ptr {address}, align 1")
            return
        for lane in range(point.lanes):
            here = self.emit(f"getelementptr {element}, ptr {address}, i64 {lane * stride}")
            self.lines.append(f"store {element} {self.emit(f'extractelement {value}, i32 {lane}')}, ptr {here}")

    def _lane_stride(self, place: Place, point: Point) -> int:
        return place.strides[self.axis] if point.lanes > 1 else 0

    def _address(self, place: Place, dtype: np.dtype, point: Point) -> str:
        if place.buffer not in self.buffers:
            self.buffers.append(place.buffer)
        address, shift = f"%p{self.buffers.index(place.buffer)}", place.offset
        for (counter, constant_part), stride in zip(point.indices, place.strides, strict=True):
            shift += constant_part * stride
            if stride:
                address = self.emit(f"getelementptr [{stride} x {scalar_type(dtype)}], ptr {address}, i64 {counter}")
        return self.emit(f"getelementptr {scalar_type(dtype)}, ptr {address}, i64 {shift}")


def _pieces(size: int, step: int) -> Iterator[tuple[int, int, int]]:
    """(start, length, count): whole steps, then what is left in powers of two, which alone fit registers well."""
    start = 0
    while start < size:
        if count := (size - start) // step:
            yield start, step, count
        start, step = start + count * step, step // 2


def _neutral(op: str, dtype: np.dtype) -> float:
    if op == "add":
        return 0
    if dtype.kind in "iu":
        return np.iinfo(dtype).max if op == "minimum" else np.iinfo(dtype).min
    return op == "minimum" if dtype == BOOL else math.inf if op == "minimum" else -math.inf
