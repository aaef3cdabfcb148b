import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import wasserstein_distance
from torch.nn.functional import binary_cross_entropy

from generative.adversarial import discriminator_loss, discriminator_objective, generator_loss, gradient_penalty
from generative.sliced import sliced_distance
from supervised.nets.translator import PatchDiscriminator, Translator


def test_the_losses_are_cross_entropies():
    real, fake, ones = torch.tensor([2.0, -1.0]), torch.tensor([0.5, -3.0]), torch.ones(2)
    expected = binary_cross_entropy(real.sigmoid(), ones) + binary_cross_entropy(fake.sigmoid(), 0 * ones)
    torch.testing.assert_close(discriminator_loss(real, fake), expected)
    torch.testing.assert_close(generator_loss(fake), binary_cross_entropy(fake.sigmoid(), ones))


def test_an_obvious_fake_still_gives_the_generator_a_slope():
    logit = torch.tensor([-200.0], requires_grad=True)
    generator_loss(logit).backward()
    assert logit.grad == -1


def test_the_penalty_of_a_linear_discriminator_is_half_its_squared_weights():
    weights = torch.tensor([[3.0], [4.0]], requires_grad=True)
    penalty = gradient_penalty(lambda x: x @ weights, torch.ones(16, 2))
    penalty.backward()
    assert penalty == 12.5 and weights.grad.tolist() == [[3], [4]]


def test_the_objective_adds_the_penalty_and_leaves_the_generator_alone():
    weights, fake = torch.tensor([[3.0], [4.0]], requires_grad=True), torch.zeros(8, 2, requires_grad=True)
    loss = discriminator_objective(
        lambda x, scale: scale * x @ weights, 0.1, torch.zeros(8, 2), fake, fake.new_ones(8, 1)
    )
    loss.backward()
    assert loss.item() == pytest.approx(2 * math.log(2) + 1.25) and fake.grad is None


def test_on_a_line_the_sliced_distance_is_wassersteins():
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=3000), rng.exponential(size=2000)
    expected = wasserstein_distance(first, second)
    assert sliced_distance(first[:, None], second[:, None]) == pytest.approx(expected, rel=0.02)


def test_the_sliced_distance_ignores_order_and_sees_a_collapse():
    rows = np.random.default_rng(0).normal(size=(2000, 8))
    assert sliced_distance(rows, rows[::-1]) == pytest.approx(0, abs=1e-9)
    assert sliced_distance(rows, 0 * rows) == pytest.approx(math.sqrt(2 / math.pi), rel=0.05)


@settings(max_examples=10)
@given(channels=st.sampled_from([1, 3]), rows=st.integers(1, 45), columns=st.integers(1, 45))
def test_at_any_size_a_new_translator_changes_nothing_and_every_pixel_is_judged(channels, rows, columns):
    images = torch.rand(2, channels, rows, columns, requires_grad=True)
    assert torch.equal(Translator(channels, rows, columns, 4)(images), images)
    PatchDiscriminator(channels, rows, columns, 4)(images).sum().backward()
    assert images.grad.any(0).all()
