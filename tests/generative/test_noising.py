import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from generative.noising import Noising
from runkit.hardware import seeded

SCHEDULES = "cosine", "linear"


def gaussian_predictor(noising, mean, spread):
    """E[noise | x_t], where the data is N(mean, spread^2)."""

    def predict(x, t):
        a = noising.level(t, x)
        return (1 - a).sqrt() * (x - a.sqrt() * mean) / (a * spread**2 + 1 - a)

    return predict


def points_predictor(noising, points, shares):
    """The same, where the data is a few points with these shares."""
    points, shares = torch.tensor(points), torch.tensor(shares)

    def predict(x, t):
        a = noising.level(t, x)
        noises = (x - a.sqrt() * points) / (1 - a).sqrt()
        return ((shares.log() - noises.square() / 2).softmax(1) * noises).sum(1, keepdim=True)

    return predict


def test_the_linear_schedule_by_hand():
    levels = Noising(1000, "linear").levels
    assert levels[:2] == pytest.approx([0.9999, 0.9999 * (0.9999 - 0.0199 / 999)], rel=1e-12)
    assert levels[-1] == pytest.approx(4.04e-5, rel=0.01)  # exp(-sum of beta - sum of beta^2 / 2) = exp(-10.117)


def test_the_cosine_schedule_by_hand():
    """cos^2 of 23.036, 45.357 and 67.679 degrees, over that of 0.714. The last beta is capped at 0.999."""
    assert Noising(4).levels == pytest.approx([0.84701, 0.49384, 0.14427, 0.00014427], rel=1e-4)


@given(st.integers(50, 4000), st.sampled_from(SCHEDULES))
def test_the_signal_falls_from_nearly_all_to_nearly_none(times, schedule):
    levels = np.array(Noising(times, schedule).levels)
    assert 0.99 < levels[0] < 1 and 0 < levels[-1] < 1e-4
    assert (np.diff(levels) < 0).all()


def test_each_row_is_noised_to_its_own_time():
    noised = Noising(4).noised(torch.ones(2, 3, 5), torch.tensor([0, 2]), torch.full((2, 3, 5), -2.0))
    expected = [math.sqrt(a) - 2 * math.sqrt(1 - a) for a in (0.84701, 0.14427)]
    np.testing.assert_allclose(noised, np.broadcast_to(np.reshape(expected, (2, 1, 1)), (2, 3, 5)), atol=1e-4)


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_ddim_carries_each_quantile_of_the_noise_to_that_of_a_gaussian(schedule):
    noising, z = Noising(1000, schedule), torch.linspace(-3, 3, 13)[:, None]
    predict = gaussian_predictor(noising, 0.2, 0.15)
    errors = [(noising.sample(predict, z, steps) - (0.2 + 0.15 * z)).abs().max() for steps in (10, 100, 1000)]
    assert errors[0] > errors[1] > errors[2]
    assert errors[2] < 0.005


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_ddpm_draws_from_a_gaussian_and_forgets_where_it_began(schedule):
    noising = Noising(1000, schedule)
    with seeded(0):
        z = torch.randn(4000, 1)
        x = noising.sample(gaussian_predictor(noising, 0.2, 0.15), z, 1000, eta=1)
    assert (float(x.mean()), float(x.std())) == pytest.approx((0.2, 0.15), abs=0.008)
    assert abs(np.corrcoef(z[:, 0].numpy(), x[:, 0].numpy())[0, 1]) < 0.05


@pytest.mark.parametrize("eta", [0, 1])
def test_samples_fall_on_two_points_in_their_shares(eta):
    noising = Noising(200)
    with seeded(0):
        x = noising.sample(points_predictor(noising, [-0.8, 0.5], [0.3, 0.7]), torch.randn(4000, 1), 200, eta)
    assert torch.minimum((x + 0.8).abs(), (x - 0.5).abs()).max() < 1e-4
    assert float((x > 0).float().mean()) == pytest.approx(0.7, abs=0.025)


def test_with_eta_1_a_step_is_that_of_ho_et_al():
    """Their algorithm 2, with the posterior's variance, is written in beta and not through a guess at x_0."""
    noising, seen = Noising(50, "linear"), []
    exact = gaussian_predictor(noising, 0.1, 0.1)

    def predict(x, t):
        seen.append(x)
        return exact(x, t)

    with seeded(0):
        noising.sample(predict, torch.linspace(-1, 1, 5)[:, None], 50, eta=1)
    betas = np.linspace(0.002, 0.4, 50)
    a, x = np.cumprod(1 - betas), seen[0]
    with seeded(0):
        for t, found in zip(range(49, 0, -1), seen[1:], strict=True):
            mean = (x - betas[t] / math.sqrt(1 - a[t]) * exact(x, torch.full([5], t))) / math.sqrt(1 - betas[t])
            x = mean + math.sqrt(betas[t] * (1 - a[t - 1]) / (1 - a[t])) * torch.randn_like(x)
            np.testing.assert_allclose(found, x, atol=1e-4)


@given(st.integers(1, 70), st.sampled_from([0, 0.5, 1]))
def test_a_sampler_starts_at_the_last_time_and_ends_within_the_datas_range(steps, eta):
    times = []

    def wild(x, t):
        times.append(int(t[0]))
        return -5 * x

    with seeded(0):
        x = Noising(50).sample(wild, torch.randn(3, 2), steps, eta)
    assert times == sorted(set(times), reverse=True)
    assert (times[0], len(times)) == (49, min(steps, 50)) and times[-1] >= 0
    assert x.abs().max() <= 1
