"""The oracle is torch itself: a compiled function must give what the same function gives uncompiled."""

from functools import partial

import llvmlite.binding as llvm
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.distributions import Categorical, Normal

from runkit.capture import cache, capture, expression, in_chunks, program

CPU = torch.device("cpu")
pytestmark = pytest.mark.filterwarnings("error:.*runs uncompiled")


def compiled(function, *examples):
    return capture(function, *examples, device=CPU, compiled=True)


def assert_agrees(function, *arguments, tolerance=1e-4):
    """Captured on zeros, so that nothing of the real arguments can have been frozen in."""
    results = compiled(function, *map(np.zeros_like, arguments))(*arguments)
    expected = function(*map(torch.from_numpy, arguments))
    for ours, theirs in zip(results, expected, strict=True):
        np.testing.assert_allclose(ours, theirs.detach().numpy(), rtol=tolerance, atol=tolerance, strict=True)


def with_gradients(function):
    def both(x, y):
        x, y = x.requires_grad_(), y.requires_grad_()
        out = function(x, y)
        return out, *torch.autograd.grad(out.sin().sum(), [x, y], materialize_grads=True)

    return both


def narrow_features():
    return llvm.FeatureMap({name: on and not name.startswith("avx512") for name, on in program._features().items()})


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


DIFFERENTIABLE = {
    "arithmetic": lambda x, y: (x - 2 * y) / (3 + y * y) - (1 - x) + torch.add(x, -y, alpha=2),
    "functions": lambda x, y: (x.abs() + 1).log() * y.exp() + (y * y + 1).rsqrt() + (x * x + 1) ** 1.5 + y.cos(),
    "activations": lambda x, y: x.tanh() + y.relu() + x.sigmoid() + F.silu(y) + F.elu(x) + F.leaky_relu(y),
    "choices": lambda x, y: torch.minimum(x, y) + x.clamp(-0.5, 0.5) + torch.where(x > y, x, 2.0) + x.clamp(min=y),
    "losses": lambda x, y: F.mse_loss(x, y) + F.huber_loss(x, y) + F.smooth_l1_loss(x, y),
    "softmax": lambda x, y: x.log_softmax(-1) + y.softmax(0),
    "reductions": lambda x, y: x.sum(0) + y.mean(1, keepdim=True) + x.amax(1, keepdim=True) + y.mean() + x.amin(),
    "products": lambda x, y: (x @ y.T / 9) @ x + (x[None] @ y.T[None]).mean(),
    "views": lambda x, y: x.T.reshape(-1)[: y.shape[1]] + y[-1] + x[:, :1] + y.permute(1, 0)[0, :, None],
    "joins": lambda x, y: torch.cat([torch.stack([x, y], -1).flatten(1), y], 1) * torch.cat([x, y]).sum(0)[0],
    "gather": lambda x, y: x.gather(1, y.argmax(1, keepdim=True)) + x.gather(0, torch.stack([y.argmax(0)] * 3)).sum(),
    "extremes": lambda x, y: x.max() + torch.max(x, y) + y.max(1, keepdim=True).values + x.min(0).values,
    "spread": lambda x, y: torch.cat([x, y]).std() + torch.cat([x, y]).var(0) + x.norm() / 9 + y.norm(1, dim=0) / 9,
    "smooth": lambda x, y: F.gelu(x) + F.softplus(y) + x.abs().log1p() + y.expm1() + x.logsumexp(0),
    "layer norm": lambda x, y: F.layer_norm(x.T, x.shape[:1], y[:, 0], y[:, -1], eps=0.1).view(-1),
    "parts": lambda x, y: x.chunk(2, -1)[0].sum() + torch.cat([x, y]).split([1, 2 * len(x) - 1])[1] + y.unbind()[0],
    "classes": lambda x, y: F.one_hot(y.argmax(1), y.shape[1]) * x + F.cross_entropy(x, y.argmin(1)),
    "distributions": lambda x, y: Normal(x, y.abs() + 1).log_prob(y) + Categorical(logits=x).entropy()[:, None],
}


@pytest.mark.parametrize("shape", [(1, 1), (5, 3), (70, 17), (9, 131)])
@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_values_and_gradients(name, shape):
    assert_agrees(with_gradients(DIFFERENTIABLE[name]), normal(*shape), normal(*shape, seed=1), tolerance=1e-3)


def test_integers_flags_and_indexing():
    def function(table, rows, flags, pixels):
        picked = table[rows]
        return (
            *(picked, table[:, rows[:2] * 0], table.index_select(0, rows.abs() - (rows < 0).long()), picked[::2, 1::3]),
            *(flags & (rows > 0), ~flags | (rows == 2), flags.sum(), (rows - 1) * 3, rows / 2, rows >= 0.5),
            *(pixels.float() / 255, pixels > 200, pixels.amax(0), picked.double().tanh(), picked.long(), picked.bool()),
            *(torch.arange(2, 9, 3) + rows[0], picked.masked_fill(flags[:, None], 7), picked.argmax(0)),
        )

    rng = np.random.default_rng(0)
    rows, flags = rng.integers(-5, 5, 37), rng.random(37) < 0.5
    assert_agrees(function, 3 * normal(5, 40), rows, flags, rng.integers(256, size=(3, 33), dtype=np.uint8))


@pytest.mark.parametrize("wide_registers", [True, False])
@settings(max_examples=12)
@given(sizes=st.lists(st.integers(1, 140), min_size=4, max_size=4))
def test_a_network_of_any_shape(sizes, wide_registers):
    batch, inputs, hidden, outputs = sizes
    torch.manual_seed(0)
    net = nn.Sequential(nn.Linear(inputs, hidden), nn.Tanh(), nn.Linear(hidden, outputs))
    features, narrow = program._features(), narrow_features()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(program, "_features", lambda: features if wide_registers else narrow)
        gradients = lambda x: torch.autograd.grad(net(x).square().sum(), list(net.parameters()))  # noqa: E731
        assert_agrees(gradients, normal(batch, inputs), tolerance=1e-3)


def test_exp_and_tanh_are_accurate_everywhere():
    edges = [0, 1e-30, -1e-30, 88.7, 88.8, -103, -200, -1e9, 1e9, np.inf, -np.inf, np.nan]
    x = np.concatenate([np.linspace(-100, 88, 50_000), np.linspace(-10, 10, 50_000), edges]).astype(np.float32)
    exp, tanh = compiled(lambda x: (x.exp(), x.tanh()), x)(x)
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(exp, np.exp(x.astype(float)).astype(np.float32), rtol=3e-7, atol=2e-38)
    np.testing.assert_allclose(tanh, np.tanh(x.astype(float)), rtol=5e-7)
    assert np.nanmax(np.abs(tanh)) == 1
    assert np.float32(1e-38) / 10 > 0  # the caller's own tiny numbers are not flushed


@pytest.mark.parametrize("function", [torch.erf, torch.log1p, torch.expm1])
def test_functions_that_pass_through_zero_are_accurate_near_it(function):
    sizes = np.geomspace(1e-30, 80, 20_000)
    x = np.concatenate([sizes, -sizes, [0, -1, np.inf, -np.inf, np.nan]]).astype(np.float32)
    np.testing.assert_allclose(compiled(lambda x: (function(x),), x)(x)[0], function(torch.tensor(x).double()), 1e-6)


def test_nan_is_not_hidden():
    x = np.array([np.nan, 1, -1], np.float32)
    assert_agrees(lambda x: (x.argmax(0), x[1:].clamp(min=x[0]), x[1:].clamp(max=x[0]), *x.min(0)), x)
    assert_agrees(lambda x: (x.relu(), x.clamp(0, 1), torch.minimum(x, -x), x.amax(), x.sum(), x != x), x)


def test_lasting_tensors_are_read_live_and_written_after_all_reads():
    a, b = torch.tensor([1.0, 2.0]), torch.tensor([10.0, 20.0])

    def swap(amount):
        old_a, new_a = a.clone(), b + amount
        a.copy_(new_a)
        b.copy_(old_a)
        return (old_a,)

    run = compiled(swap, 0.0)
    assert a.tolist() == [1, 2]
    a[0] = 5
    assert run(0.5)[0].tolist() == [5, 2]
    assert (a.tolist(), b.tolist()) == ([10.5, 20.5], [5, 2])


ODD_FORMS = {
    "one index": lambda x: x.index_select(0, torch.tensor(1)),
    "bright bytes": lambda x: (x.abs().clamp(max=1) * 255).to(torch.uint8),
    "logic in place": lambda x: (x * 1).logical_and_(x > 0) + (x * 9).long().logical_or_(x > 1),
    "masks multiplied": lambda x: (x > 0) * (x < 1),
    "a restatement that returns its argument": lambda x: (y := x * 1, F.layer_norm(y, [40]).add_(1), y.norm(1))[0],
}


@pytest.mark.parametrize("name", ODD_FORMS)
def test_odd_forms(name, monkeypatch):
    features = narrow_features()  # AVX-512 converts to bytes properly even where LLVM does not promise to
    monkeypatch.setattr(program, "_features", lambda: features)
    assert_agrees(lambda x: (ODD_FORMS[name](x),), normal(3, 40))


def test_a_long_chain_of_steps():
    def recurrent(x, y):
        for _ in range(400):
            x = x + (x @ y).tanh() / 400
        return x

    assert_agrees(with_gradients(recurrent), normal(2, 3), normal(3, 3, seed=1))


@pytest.mark.parametrize("nothing", [None, ()])
@pytest.mark.parametrize("on", [True, False])
def test_a_function_may_return_nothing(nothing, on):
    assert capture(lambda x: nothing, 0.0, device=CPU, compiled=on)(1.0) == ()


def test_a_copy_that_does_not_fit_is_refused():
    state = torch.zeros(100)
    with pytest.raises(RuntimeError, match="must match"):
        compiled(lambda x: (state.copy_(x), ())[1], normal(3))


def test_parts_of_one_lasting_tensor_are_written_one_by_one():
    whole = torch.arange(4.0)
    parts = whole.chunk(2)

    def add(amount):
        for part in parts:
            part.copy_(part + amount)

    compiled(add, 0.0)(10.0)
    assert whole.tolist() == [10, 11, 12, 13]


@pytest.mark.parametrize(
    ("triple", "processor"),
    [("arm64-apple-darwin", "apple-m1"), ("aarch64-linux-gnu", "generic"), ("x86_64-apple-darwin", "x86-64")],
)
def test_the_code_compiles_for_other_machines(triple, processor, monkeypatch):
    class Done(Exception):
        pass

    def compile_only(text):
        module = llvm.parse_assembly(text)
        module.triple = triple
        raise Done(len(machine.emit_object(module)))

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    try:
        machine = llvm.Target.from_triple(triple).create_target_machine(processor, jit=True)
    except RuntimeError:
        pytest.skip("this build of LLVM lacks the target")
    monkeypatch.setattr(llvm, "get_process_triple", lambda: triple)
    monkeypatch.setattr(program, "_features", dict)
    monkeypatch.setattr(program, "_load", compile_only)
    everything = with_gradients(lambda x, y: sum(function(x, y).sum() for function in DIFFERENTIABLE.values()))
    with pytest.raises(Done, match=r"\d{5}"):
        compiled(everything, normal(5, 19), normal(5, 19))


def test_a_processor_whose_features_are_unknown(monkeypatch):
    def refuse():
        raise RuntimeError("failed to get host cpu features.")

    monkeypatch.setattr(llvm, "get_host_cpu_features", refuse)
    assert program._features.__wrapped__() == {}


def change_under_a_view(x, state):
    doubled = 2 * x
    first = doubled[:1]
    doubled += 1
    return first + 0


UNCAPTURABLE = {
    "item": lambda x, state: x * x.sum().item(),
    "numpy": lambda x, state: x * float(x.numpy().sum()),
    "branch": lambda x, state: x if x.sum() > 0 else -x,
    "mask": lambda x, state: x[x > 1],
    "sort": lambda x, state: x.sort(descending=True).values,
    "floor division": lambda x, state: torch.div(x, 2, rounding_mode="floor"),
    "in place": lambda x, state: state.add_(x),
    "read after write": lambda x, state: state.copy_(state + x) * 2,
    "stale view": change_under_a_view,
    "list of tensors": lambda x, state: torch.tensor([x[1], x[2]]),
    "tensor as a position": lambda x, state: x * [5, 6, 7, 8][x[2].long()],
    "formatting": lambda x, state: x * len(f"{x * x * x}"),
    "print": lambda x, state: print("here") or x,
    "assigning data": lambda x, state: setattr(state, "data", state + x) or state * 1,
    "many in place": lambda x, state: (torch._foreach_add_([state], [x]), state)[1],
    "softmax of one number": lambda x, state: x[1].softmax(0),
    "bytes against a negative number": lambda x, state: x.to(torch.uint8) <= -1,
    "negated bytes": lambda x, state: -x.to(torch.uint8),
}


@pytest.mark.parametrize("name", UNCAPTURABLE)
def test_what_cannot_be_captured_says_so_and_is_still_right(name):
    state, x = torch.ones(3), np.array([1, 2, 3], np.float32)
    with pytest.warns(UserWarning, match="runs uncompiled"):
        run = compiled(lambda x: (UNCAPTURABLE[name](x, state),), np.ones(3, np.float32))
    assert run(x)[0].tolist() == UNCAPTURABLE[name](torch.from_numpy(x), torch.ones(3)).tolist()


def test_two_tensors_on_the_same_memory():
    memory = np.zeros(3, np.float32)
    whole, tail = torch.from_numpy(memory), torch.from_numpy(memory[1:])
    with pytest.warns(UserWarning, match="after changing it"):
        run = compiled(lambda x: (whole.copy_(x), tail * 2)[1:], normal(3))
    assert run([1, 2, 3])[0].tolist() == [4, 6]


def test_a_tensor_kept_in_python_goes_on_changing():
    kept = {"total": torch.zeros(())}
    with pytest.warns(UserWarning, match="keeps a tensor"):
        run = compiled(lambda x: kept.update(total=kept["total"] + x), 0.0)
    run(1.0), run(2.0)
    assert kept["total"] == 3


def test_backward_and_an_optimiser_start_from_untouched_weights():
    weight = torch.ones(2, requires_grad=True)
    optimiser = torch.optim.SGD([weight], lr=0.5)

    def update(slope, x):
        (weight * (x + slope)).sum().backward()
        optimiser.step()
        optimiser.zero_grad()

    with pytest.warns(UserWarning, match="calls backward"):
        run = compiled(partial(update, 1), 0.0)
    assert weight.grad is None
    run(3.0)
    assert weight.tolist() == [-1, -1]


def test_random_numbers_are_not_frozen():
    with pytest.warns(UserWarning, match="runs uncompiled"):
        run = compiled(lambda x: (F.dropout(x) + torch.randn_like(x),), normal(8))
    assert run(normal(8))[0].tolist() != run(normal(8))[0].tolist()


@pytest.mark.parametrize("count", [1, 4, 9])
def test_in_chunks(count):
    (doubled,) = in_chunks(compiled(lambda x: (2 * x,), normal(4, 2)), 4, [normal(count, 2)])
    np.testing.assert_array_equal(doubled, 2 * normal(count, 2))


def test_the_cache_survives_damage_and_stays_small(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "user_cache_path", lambda name: tmp_path)
    monkeypatch.setattr(cache, "MOST_FILES", 3)
    assert cache.cached("a", lambda: b"first") == cache.cached("a", lambda: b"second") == b"first"
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-1])
    assert cache.cached("a", lambda: b"third") == b"third"
    for recipe in "bcdefg":
        cache.cached(recipe, bytes)
    assert len(list(tmp_path.iterdir())) == 4
    monkeypatch.setattr(cache, "user_cache_path", lambda name: next(tmp_path.iterdir()) / "not a folder")
    assert cache.cached("h", lambda: b"made") == b"made"


@pytest.mark.parametrize("rows", [1, 3])
def test_a_matrix_used_at_every_step_gets_its_gradient_from_one_product(rows, monkeypatch):
    def unrolled(x, weights):
        for _ in range(4):
            x = F.linear(x, weights).tanh() + x @ weights
        return x

    def mixed(x, y):
        product = x.T @ y
        return product, product + y.T @ x, product.T + product + x.T @ x, torch.add(product, product, alpha=2)

    merged, add_products = [], expression.add_products
    monkeypatch.setattr(expression, "add_products", lambda x, y: merged.append(x) or add_products(x, y))
    assert_agrees(with_gradients(unrolled), normal(rows, 20), normal(20, 20, seed=1) / 8)
    assert_agrees(mixed, normal(rows, 20), normal(rows, 20, seed=1))
    assert len(merged) > 3
