"""Arithmetic on vectors of any length, as LLVM's text. LLVM maps it to the machine's own registers."""

import math
import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from runkit.capture.expression import BOOL, COMPARISONS, NotCapturable

FLOAT, INT32 = np.dtype(np.float32), np.dtype(np.int32)

# tanh(x) = x P(x^2) / Q(x^2) on [-9, 9], fitted to a relative error of 2e-8. Beyond, it is 1 in single precision.
TANH_P = (1, 0.133839804, 0.00349899625, 2.06612656e-05, 1.34198264e-08)
TANH_Q = (1, 0.467173019, 0.025890207, 0.000329103866, 7.80473114e-07)
# erf(x) = tanh(x P(x^2)) on [-4, 4], fitted to a relative error of 3e-7. Beyond, it too is 1.
ERF_P = (1.12837888, 0.102775272, -0.00020709584, -0.000607346688, 8.35692206e-05, -5.13646148e-06, 1.2032172e-07)

_FLOAT_OPS = {"add": "fadd contract", "sub": "fsub contract", "mul": "fmul contract", "div": "fdiv"}
_FLOAT_INTRINSICS = ("minimum", "maximum", "sqrt", "exp", "log", "tanh", "sin", "cos", "pow", "rint")


class Vector(NamedTuple):
    name: str
    dtype: np.dtype
    lanes: int

    @property
    def type(self) -> str:
        return f"<{self.lanes} x {scalar_type(self.dtype)}>"

    @property
    def suffix(self) -> str:
        """How the type is spelt in the name of an intrinsic."""
        return f"v{self.lanes}" + (f"f{8 * self.dtype.itemsize}" if self.dtype.kind == "f" else scalar_type(self.dtype))

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


def scalar_type(dtype: np.dtype) -> str:
    return {"bool": "i1", "float32": "float", "float64": "double"}.get(dtype.name, f"i{8 * dtype.itemsize}")


def constant(values: float | Sequence[float], dtype: np.dtype, lanes: int) -> Vector:
    def spelt(value: float) -> str:
        value = dtype.type(value).item()
        return f"{scalar_type(dtype)} {'0x' + struct.pack('>d', value).hex() if dtype.kind == 'f' else int(value)}"

    text = f"<{', '.join(map(spelt, values))}>" if isinstance(values, Sequence) else f"splat ({spelt(values)})"
    return Vector(text, dtype, lanes)


class Builder:
    """The lines of one function."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.known: dict[str, str] = {}  # instructions already in this block, whose results can be used again

    def emit(self, instruction: str) -> str:
        if instruction not in self.known:
            self.known[instruction] = f"%v{len(self.lines)}"
            self.lines.append(f"{self.known[instruction]} = {instruction}")
        return self.known[instruction]

    def splat(self, scalar: str, dtype: np.dtype, lanes: int) -> Vector:
        one = Vector("poison", dtype, 1)
        one = one._replace(name=self.emit(f"insertelement {one}, {scalar_type(dtype)} {scalar}, i32 0"))
        return Vector(
            self.emit(f"shufflevector {one}, {one.type} poison, <{lanes} x i32> zeroinitializer"), dtype, lanes
        )

    def select(self, condition: Vector, a: Vector, b: Vector) -> Vector:
        return a._replace(name=self.emit(f"select {condition}, {a}, {b}"))

    def cast(self, x: Vector, dtype: np.dtype) -> Vector:
        signed, wider = x.dtype.kind == "i", dtype.itemsize > x.dtype.itemsize or x.dtype == BOOL
        if dtype.kind == "f":
            op = ("fpext" if wider else "fptrunc") if x.dtype.kind == "f" else "sitofp" if signed else "uitofp"
        else:
            op = "fptosi" if x.dtype.kind == "f" else ("sext" if signed else "zext") if wider else "trunc"
        result = x._replace(dtype=dtype)
        name = self.emit(f"{op} {x} to {result.type}")
        # A float out of range must become some number, or the compiler could drop the bounds on an index made of it.
        return result._replace(name=self.emit(f"freeze {result.type} {name}") if op == "fptosi" else name)

    def apply(self, op: str, x: Vector, *rest: Vector | float) -> Vector:
        others = [y if isinstance(y, Vector) else constant(y, x.dtype, x.lanes) for y in rest]
        is_float, sign = x.dtype.kind == "f", "s" if x.dtype.kind == "i" else "u"
        if op in ("tanh", "exp", "erf") and x.dtype == FLOAT:  # the C library's take one number at a time
            return {"tanh": self._tanh, "exp": self._exp, "erf": self._erf}[op](x)
        if op in ("at_least", "at_most"):
            return self.select(self.apply("lt" if op == "at_least" else "gt", x, *others), others[0], x)
        if op in COMPARISONS:
            test = f"fcmp {'u' if op == 'ne' else 'o'}" if is_float else f"icmp {'' if op in ('eq', 'ne') else sign}"
            return Vector(self.emit(f"{test}{op} {x}, {others[0].name}"), BOOL, x.lanes)
        if op in _FLOAT_INTRINSICS if is_float else op in ("minimum", "maximum"):
            name, arguments = op if is_float else sign + op[:3], ", ".join(map(str, [x, *others]))
            return x._replace(name=self.emit(f"call {x.type} @llvm.{name}.{x.suffix}({arguments})"))
        if op not in ("and", "or", "xor") and (
            x.dtype == BOOL or op not in (_FLOAT_OPS if is_float else ("add", "sub", "mul", "shl"))
        ):
            raise NotCapturable(f"it uses {op} on {x.dtype}")
        return x._replace(name=self.emit(f"{_FLOAT_OPS[op] if is_float else op} {x}, {others[0].name}"))

    def fold(self, op: str, x: Vector) -> Vector:
        """`op` across the lanes of `x`, as a vector of one."""
        scalar = scalar_type(x.dtype)
        if x.dtype.kind == "f":
            start = f"{scalar} -0.0, " if op == "add" else ""
            call = f"call reassoc {scalar} @llvm.vector.reduce.f{op}.{x.suffix}({start}{x})"
        else:
            name = op if op == "add" else ("s" if x.dtype.kind == "i" else "u") + op[:3]
            call = f"call {scalar} @llvm.vector.reduce.{name}.{x.suffix}({x})"
        return self.splat(self.emit(call), x.dtype, 1)

    def _polynomial(self, coefficients: Sequence[float], x: Vector) -> Vector:
        total = constant(coefficients[-1], x.dtype, x.lanes)
        for coefficient in reversed(coefficients[:-1]):
            total = self.apply("add", self.apply("mul", total, x), coefficient)
        return total

    def _clamp(self, x: Vector, low: float, high: float) -> Vector:
        return self.apply("at_most", self.apply("at_least", x, low), high)

    def _tanh(self, x: Vector) -> Vector:
        x = self._clamp(x, -9, 9)
        square = self.apply("mul", x, x)
        numerator = self.apply("mul", x, self._polynomial(TANH_P, square))
        return self._clamp(self.apply("div", numerator, self._polynomial(TANH_Q, square)), -1, 1)

    def _erf(self, x: Vector) -> Vector:
        x = self._clamp(x, -4, 4)
        return self._tanh(self.apply("mul", x, self._polynomial(ERF_P, self.apply("mul", x, x))))

    def _exp(self, x: Vector) -> Vector:
        """e^x = 2^n e^r, with n whole and r small enough for Taylor's series."""
        inside = self._clamp(x, -104, 89)
        n = self.apply("rint", self.apply("mul", inside, 1 / math.log(2)))
        coarse = 355 / 512  # log 2 in two parts, the first so short that n times it is exact
        r = self.apply("sub", inside, self.apply("mul", n, coarse))
        r = self.apply("sub", r, self.apply("mul", n, math.log(2) - coarse))
        result = self._polynomial([1 / math.factorial(k) for k in range(8)], r)
        half = self.apply("rint", self.apply("mul", n, 0.5))
        for power in (half, self.apply("sub", n, half)):  # in two steps, since 2^n alone may not fit a float
            bits = self.apply("shl", self.apply("add", self.cast(power, INT32), 127), 23)
            result = self.apply("mul", result, x._replace(name=self.emit(f"bitcast {bits} to {x.type}")))
        return self.select(self.apply("ne", x, x), x, result)
