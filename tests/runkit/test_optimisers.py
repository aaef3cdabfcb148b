import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from runkit.capture import capture
from runkit.descent import Descent
from runkit.optimisers import Moments, adam, clip_norm
from runkit.schedules import scheduled


def test_adams_first_step_is_the_sign_of_the_gradient():
    direction, moments = adam(np.array([4.0, -0.5]), Moments(np.zeros(2), np.zeros(2), 0), eps=0)
    assert direction == pytest.approx([1, -1])
    assert moments.mean == pytest.approx([0.4, -0.05])
    assert moments.square == pytest.approx([0.016, 0.00025])


def test_clip_norm():
    assert clip_norm(np.array([3.0, 4.0]), 1).tolist() == pytest.approx([0.6, 0.8])
    assert clip_norm(np.array([3.0, 4.0]), 10).tolist() == [3, 4]
    assert clip_norm(torch.zeros(2), 1).tolist() == [0, 0]


@pytest.mark.parametrize("compiled", [False, True])
def test_descent_follows_torchs_adam_and_clipping(compiled):
    def network():
        torch.manual_seed(0)
        return nn.Sequential(nn.Linear(3, 20), nn.Tanh(), nn.Linear(20, 2))

    ours, theirs = network(), network()
    descent, reference = Descent(ours, max_grad_norm=0.5), torch.optim.Adam(theirs.parameters(), 0.01, eps=1e-5)
    batches = torch.randn(25, 8, 3)

    def update(x, lr):
        descent.step((ours(x) - 1).square().mean(), lr)
        return ()

    step = capture(update, batches[0].numpy(), 0.0, device=torch.device("cpu"), compiled=compiled)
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
