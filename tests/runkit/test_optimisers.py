from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from torch import nn

from runkit.descent import Average, Descent, Weights
from runkit.hardware import Hardware
from runkit.optimisers import RULES, Moments, adam, clip_norm
from runkit.schedules import scheduled

TORCHS = {
    "sgd": torch.optim.SGD,
    "momentum": partial(torch.optim.SGD, momentum=0.9),
    "adagrad": torch.optim.Adagrad,
    "rmsprop": torch.optim.RMSprop,
    "adam": partial(torch.optim.Adam, eps=1e-5),
}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("sgd", [3, -4]),
        ("momentum", [3, 0.9 * 3 - 4]),
        ("adagrad", [3 / 3, -4 / 5]),
        ("rmsprop", [3 / 0.09**0.5, -4 / (0.99 * 0.09 + 0.16) ** 0.5]),
    ],
)
def test_two_steps_by_hand(name, expected):
    first, moments = RULES[name](3.0, Moments(0.0, 0.0, 0))
    second, _ = RULES[name](-4.0, moments)
    assert [first, second] == pytest.approx(expected)


@pytest.mark.parametrize("name", RULES)
@given(gradients=arrays(float, (6, 3), elements=st.floats(-100, 100)))
def test_each_rule_on_numpy_arrays_follows_torchs(name, gradients):
    ours, theirs, moments = np.ones(3), torch.ones(3, dtype=torch.float64), Moments(np.zeros(3), np.zeros(3), 0)
    reference = TORCHS[name]([theirs], lr=0.1)
    for gradient in gradients:
        direction, moments = RULES[name](gradient, moments)
        ours -= 0.1 * direction
        theirs.grad = torch.tensor(gradient)
        reference.step()
    assert ours == pytest.approx(theirs.numpy(), abs=1e-9)


def test_adams_first_step_is_the_sign_of_the_gradient():
    direction, moments = adam(np.array([4.0, -0.5]), Moments(np.zeros(2), np.zeros(2), 0), eps=0)
    assert direction == pytest.approx([1, -1])
    assert moments.mean == pytest.approx([0.4, -0.05])
    assert moments.square == pytest.approx([0.016, 0.00025])


def test_clip_norm():
    assert clip_norm(np.array([3.0, 4.0]), 1).tolist() == pytest.approx([0.6, 0.8])
    assert clip_norm(np.array([3.0, 4.0]), 10).tolist() == [3, 4]
    assert clip_norm(torch.zeros(2), 1).tolist() == [0, 0]


@pytest.mark.filterwarnings("error:.*uncompiled")
@pytest.mark.parametrize("compiled", ["nothing", "the optimiser", "everything"])
@pytest.mark.parametrize("name", RULES)
def test_descent_follows_torchs_optimiser_and_clipping(name, compiled):
    def network():
        torch.manual_seed(0)
        return nn.Sequential(nn.Linear(3, 20), nn.Tanh(), nn.Linear(20, 2))

    ours, theirs = network(), network()
    hardware = Hardware(torch.device("cpu"), 1, compiled == "everything", compiled == "the optimiser")
    descent = Descent(ours, 0.5, hardware, **({} if name == "adam" else {"rule": RULES[name]}))
    reference = TORCHS[name](theirs.parameters(), lr=0.01)
    batches = torch.randn(25, 8, 3)

    def update(x, lr):
        descent.step((ours(x) - 1).square().mean(), lr)
        return ()

    step = hardware.capture(update, batches[0].numpy(), 0.0)
    for x in batches:
        step(x.numpy(), 0.01)
        reference.zero_grad()
        (theirs(x) - 1).square().mean().backward()
        nn.utils.clip_grad_norm_(theirs.parameters(), 0.5)
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-5, rtol=1e-4)


def test_schedules():
    assert [scheduled(2, kind, 0.25) for kind in ("constant", "linear")] == [2, 1.5]
    assert scheduled(2, "cosine", 1 / 3) == pytest.approx(1.5)


@given(st.sampled_from(["constant", "linear", "cosine"]), st.floats(0, 10))
def test_no_schedule_goes_negative(kind, progress):
    assert 0 <= scheduled(1, kind, progress) <= 1


def test_weight_decay_is_adamws_and_spares_biases():
    torch.manual_seed(0)
    ours, theirs, x = torch.nn.Linear(3, 2), torch.nn.Linear(3, 2), torch.randn(5, 3)
    theirs.load_state_dict(ours.state_dict())
    descent = Descent(ours, 0, weight_decay=0.5)
    groups = [{"params": [theirs.weight], "weight_decay": 0.5}, {"params": [theirs.bias], "weight_decay": 0}]
    oracle = torch.optim.AdamW(groups, 0.1, eps=1e-5)
    for _ in range(5):
        descent.step(ours(x).square().mean(), torch.tensor(0.1))
        oracle.zero_grad()
        theirs(x).square().mean().backward()
        oracle.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_an_average_forgets_quickly_at_first():
    layer = torch.nn.Linear(1, 1, bias=False)
    weights = Weights(layer)
    weights.vector.fill_(0)
    average = Average(layer, weights, decay=0.15)
    weights.vector.fill_(1)
    average.update(), average.update()  # with decays of 1/10, and of 2/11 cut to 0.15
    np.testing.assert_allclose(average.named()["weight"], [[1 - 0.1 * 0.15]])
