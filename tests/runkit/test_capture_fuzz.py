"""Random programs, compiled and in plain torch. One may fall back, but may neither crash nor differ."""

import random
import warnings

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from runkit.capture import cache, capture, program

DTYPES = [torch.float32] * 6 + [torch.float64, torch.int64, torch.int32, torch.uint8, torch.bool]


def axis(r, x):
    return r.randrange(-x.ndim, x.ndim) if x.ndim else r.choice([0, -1])


def axes(r, x):
    return [i - r.choice([0, x.ndim]) for i in r.sample(range(x.ndim), r.randint(0, x.ndim))]


def places(r, size, shape):
    return torch.from_numpy(np.random.default_rng(r.randrange(99)).integers(size, size=shape))


def number(r):
    return r.choice([2, -1, 0, 1, 3, 0.5, -1.25, True])


def flag(r):
    return r.random() < 0.5


def positive(x):
    return x.abs() + 1


def changed(r, x, y):
    """In place, on a temporary or on a view of one."""
    whole = r.choice([torch.clone, torch.neg, lambda x: x * 2, torch.tril])(x)
    part = r.choice([lambda x: x] * 6 + [lambda x: x[0], lambda x: x[..., :1], torch.t, torch.detach])(whole)
    method = r.choice(["add_", "mul_", "copy_", "sub_", "lt_", "logical_and_", "clamp_min_", "relu_", "zero_", "t_"])
    getattr(part, method)(*([] if method in ("relu_", "zero_", "t_") else [y]))
    return r.choice([whole, part, part])


def gathered(r, x, y):
    dim = axis(r, x)
    shape = [r.choice([1, 3]) if i == dim % x.ndim else r.choice([n, n, n, 1]) for i, n in enumerate(x.shape)]
    return x.gather(dim, places(r, x.shape[dim], shape))


def scattered(r, x, y):
    dim = axis(r, x)
    index = places(r, x.shape[dim], x.narrow(dim, 0, 1).shape)
    return r.choice([x.scatter, x.scatter_add])(dim, index, r.choice([y, 2, y.narrow(dim, 0, 1)]))


UNARY = [
    *(torch.neg, torch.abs, torch.tanh, torch.sigmoid, torch.relu, torch.sin, torch.cos, torch.square, torch.erf),
    *(F.silu, F.elu, F.leaky_relu, F.gelu, F.softplus, F.logsigmoid, F.hardtanh, F.mish, F.relu6, torch.sign),
    *(torch.logical_not, torch.bitwise_not, torch.clone, torch.detach, torch.t, torch.squeeze, torch.flatten),
    *(torch.sum, torch.mean, torch.max, torch.min, torch.norm, torch.std, torch.zeros_like, torch.ones_like),
    *(torch.isnan, torch.nan_to_num, torch.tril, torch.Tensor.contiguous),
]
OF_POSITIVE = [torch.log, torch.log1p, torch.sqrt, torch.rsqrt, torch.reciprocal, lambda x: x**-1.5, lambda x: x**3]
BINARY = [
    *(torch.add, torch.sub, torch.rsub, torch.mul, torch.max, torch.min, torch.matmul, torch.outer, F.linear),
    *(torch.eq, torch.ne, torch.lt, torch.le, torch.gt, torch.ge, torch.logical_or, torch.bitwise_xor),
    *(F.mse_loss, F.huber_loss, F.smooth_l1_loss, F.l1_loss, torch.clamp_min, torch.Tensor.expand_as),
    *(F.binary_cross_entropy_with_logits, torch.Tensor.type_as, torch.Tensor.reshape_as),
]
REDUCTIONS = [torch.sum, torch.mean, torch.amax, torch.amin, torch.var, torch.logsumexp, torch.linalg.vector_norm]
STEPS = [
    *[lambda r, x, y: r.choice(UNARY)(x)] * 5,
    *[lambda r, x, y: r.choice(BINARY)(x, y)] * 8,
    *[lambda r, x, y: r.choice(REDUCTIONS)(x, dim=axes(r, x), keepdim=flag(r))] * 3,
    *(changed, changed, gathered, scattered),
    lambda r, x, y: r.choice(BINARY)(x, number(r)),
    lambda r, x, y: r.choice(OF_POSITIVE)(positive(x)),
    lambda r, x, y: r.choice([torch.exp, torch.expm1, lambda x: 2**x])(x.clamp(max=2)),
    lambda r, x, y: r.choice([torch.add, torch.sub, torch.rsub])(x, other=y, alpha=number(r)),
    lambda r, x, y: x / positive(y),
    lambda r, x, y: x @ y.mT,
    lambda r, x, y: torch.addmm(y[0, 0], x.mT, y),
    lambda r, x, y: torch.einsum("...i,...i->...", x, y),
    lambda r, x, y: torch.addcmul(x, y, y, value=number(r)),
    lambda r, x, y: x.clamp(r.choice([None, y, -0.5]), r.choice([None, y, 1])),
    lambda r, x, y: torch.where(y > 0, x, r.choice([y, number(r)])),
    lambda r, x, y: x.masked_fill(y < 0, number(r)),
    lambda r, x, y: x.to(r.choice(DTYPES[5:])),
    lambda r, x, y: (x.abs().clamp(max=2) * 120).to(torch.uint8),
    lambda r, x, y: r.choice([torch.softmax, torch.log_softmax])(x, dim=axis(r, x)),
    lambda r, x, y: r.choice([torch.argmax, torch.argmin])(x, axis(r, x), flag(r)),
    lambda r, x, y: r.choice([torch.max, torch.min])(x, axis(r, x), flag(r))[flag(r)],
    lambda r, x, y: F.layer_norm(x, x.shape[-1:], r.choice([None, y]), r.choice([None, y]), eps=0.1),
    lambda r, x, y: F.cross_entropy(x, places(r, x.shape[1], x[:, 0].shape), reduction=r.choice(["none", "mean"])),
    lambda r, x, y: F.one_hot(x.argmax(-1), x.shape[-1]),
    lambda r, x, y: x.permute(r.sample(range(-x.ndim, 0), x.ndim)),
    lambda r, x, y: x.transpose(axis(r, x), axis(r, x)),
    lambda r, x, y: x.unsqueeze(axis(r, x)),
    lambda r, x, y: x.expand(r.choice([1, 2, 17]), *x.shape),
    lambda r, x, y: x.reshape(r.sample(x.shape, x.ndim)),
    lambda r, x, y: x.select(axis(r, x), r.randint(-2, 2)),
    lambda r, x, y: x[..., r.choice([None, 1, -2]) : r.choice([None, -1, 99]) : r.choice([1, 1, 1, 2])],
    lambda r, x, y: r.choice(r.choice([x.chunk, x.split])(r.randint(2, 20), axis(r, x))),
    lambda r, x, y: r.choice(x[:3].unbind()),
    lambda r, x, y: r.choice([torch.cat, torch.stack])(r.choices([x, y], k=r.randint(1, 3)), dim=axis(r, x)),
    lambda r, x, y: x.detach().index_select(axis(r, x), places(r, min(x.shape, default=1), r.choice([(), (5,)]))),
    lambda r, x, y: x.detach()[places(r, len(x), r.choice([(1,), (19,), (2, 3)])) - r.choice([0, len(x)])],
    lambda r, x, y: x.detach()[:, y.argmax(-1).clamp(max=x.shape[1] - 1)],
    lambda r, x, y: x + torch.arange(r.randint(-2, 2), 999, 2)[: x.shape[-1]],
    lambda r, x, y: r.choice([x.new_full(y.shape, number(r)), torch.full_like(x, number(r))]),
]


class Case:
    """A random program, with its arguments and its lasting tensors, some of which overlap."""

    def __init__(self, seed):
        r = self.random = random.Random(seed)
        sizes = [r.choice([1, 2, 3, 4, 5]), r.choice([1, 3, 7, 16, 17]), r.choice([2, 8, 33, 64, 70, 131])]
        shape = r.sample(sizes, 3)
        shapes = [[r.choice([n, n, n, n, 1]) for n in shape[r.choice([0, 1, 1, 1, 2, 3]) :]] for _ in range(4)]
        rng = np.random.default_rng(seed)
        tensors = [torch.tensor(2 * rng.standard_normal(shape)) for shape in shapes]
        self.arguments = [(x.abs() if (to := r.choice(DTYPES)) == torch.uint8 else x).to(to).numpy() for x in tensors]
        self.memory = self.arguments.pop()
        self.order, self.writes, self.steps = r.choice([0, 0, 1, 1, 2]), r.choice([0, 0, 1, 2]), []
        values = self.leaves(self.memory.copy(), map(torch.tensor, self.arguments))
        for _ in range(r.randint(2, 20)):
            step = r.choice(STEPS), r.random(), r.randrange(-min(4, len(values)), 0), r.randrange(len(values))
            try:
                value = self.take(step, values)
            except RuntimeError, TypeError, IndexError, ValueError, ZeroDivisionError, AttributeError:
                continue  # torch itself refuses it
            if torch.is_tensor(value) and 0 < value.numel() < 30_000 and value.double().abs().max() < 1e4:
                self.steps.append(step)
                values.append(value)

    def leaves(self, memory, arguments):
        lasting = [torch.from_numpy(memory), torch.from_numpy(memory[..., -1:] if memory.ndim else memory)]
        return [x.requires_grad_(bool(self.order) and x.is_floating_point()) for x in [*lasting, *arguments]]

    @staticmethod
    def take(step, values):
        function, seed, first, second = step
        return function(random.Random(seed), values[first], values[second])

    def run(self, memory, *arguments):
        r, values = random.Random(0), self.leaves(memory, arguments)
        leaves = [x for x in values if x.requires_grad]
        for step in self.steps:
            values.append(self.take(step, values))
        results = [values[-1], *r.choices(values, k=len(self.steps) % 4)]
        for _ in range(self.order):
            if terms := [x.sin().mean() for x in results if x.requires_grad]:
                results += torch.autograd.grad(sum(terms), leaves, create_graph=True, materialize_grads=True)
        results = [x.detach() for x in results]
        copies = [(values[i].detach(), values[-1].detach().double().mean().sin().abs() * 3) for i in (1, 2)]
        copies[0] = copies[0][0], copies[0][1] + copies[0][0].bool()
        results = [x.clone() for x in results] if self.writes and len(self.steps) % 5 else results
        for target, value in copies[: self.writes]:
            target.copy_(value)
        return results

    def expected(self, nudge=1.0):
        memory, *arguments = (np.array(x * nudge if x.dtype.kind == "f" else x) for x in [self.memory, *self.arguments])
        return [*(x.numpy().copy() for x in self.run(memory, *map(torch.from_numpy, arguments))), memory]


def differences(ours, theirs):
    """Masks of the elements that differ by more than rounding."""
    for a, b in zip(ours, theirs, strict=True):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        scale = np.abs(b[np.isfinite(b)].astype(float)).max(initial=0.01) * (b.dtype.kind == "f")
        yield ~np.isclose(a, b, rtol=0, atol=1e-3 * scale, equal_nan=True)


def check(seed):
    """Returns the reason if the program fell back."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        case = Case(seed)
        try:
            expected = case.expected()
        except RuntimeError:
            return "torch has no such gradient"
        memory, examples = case.memory.copy(), map(np.zeros_like, case.arguments)
        run = capture(lambda *x: case.run(memory, *x), *examples, device=torch.device("cpu"), compiled=True)
        np.testing.assert_array_equal(memory, case.memory)
        run(*map(np.ones_like, case.arguments))  # so that scratch memory is not fresh
        memory[...] = case.memory
        if any(mask.any() for mask in differences([*run(*case.arguments), memory], expected)):
            # Ties and cancellation make some programs hang on rounding. Then torch differs from itself too.
            nudged = (case.expected(1 + n * 1.2e-7) for n in range(-8, 9))
            assert any(mask.any() for other in nudged for mask in differences(other, expected)), f"seed {seed}"
            return "it hangs on rounding"
    return next((str(warning.message) for warning in caught if "uncompiled" in str(warning.message)), None)


@pytest.mark.parametrize("wide_registers", [True, False])
def test_random_programs(wide_registers, monkeypatch, tmp_path):
    monkeypatch.setattr(cache, "user_cache_path", lambda name: tmp_path)
    if not wide_registers:
        features = program._features()
        narrow = type(features)({name: on and not name.startswith("avx512") for name, on in features.items()})
        monkeypatch.setattr(program, "_features", lambda: narrow)
    reasons = []

    @settings(max_examples=100)
    @given(st.integers(0, 2**32))
    def agrees(seed):
        reasons.append(check(2 * seed + wide_registers))

    agrees()
    assert reasons.count(None) > len(reasons) / 2
