import math

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from torch import distributions as oracle

from agents.core.heads import CategoricalHead, GaussianHead
from envs.spaces import ActionLayout


def categorical(space):
    return CategoricalHead(ActionLayout(space))


@given(st.lists(st.integers(1, 5), min_size=1, max_size=4), st.integers(0, 99))
def test_choices_match_torchs(sizes, seed):
    torch.manual_seed(seed)
    head = categorical(spaces.MultiDiscrete(sizes))
    logits = 3 * torch.randn(2, 6, *head.shape)
    p, q = (head(one.flatten(1)) for one in logits)
    ps, qs = ([oracle.Categorical(logits=one[:, i, :size]) for i, size in enumerate(sizes)] for one in logits)
    action = p.sample(torch.from_numpy(head.noise(np.random.default_rng(seed), 6)))
    torch.testing.assert_close(p.log_prob(action), sum(one.log_prob(action[:, i]) for i, one in enumerate(ps)))
    torch.testing.assert_close(p.entropy(), sum(one.entropy() for one in ps))
    torch.testing.assert_close(p.kl(q), sum(map(oracle.kl_divergence, ps, qs, strict=True)))


@given(st.floats(-2, 1), st.floats(-2, 1))
def test_gaussians_match_torchs_in_the_environments_units(log_std, other_log_std):
    torch.manual_seed(0)
    layout, outputs = ActionLayout(spaces.Box(2, 5, (3,))), torch.randn(2, 6, 3)
    p, q = GaussianHead(layout, log_std)(outputs[0]), GaussianHead(layout, other_log_std)(outputs[1])
    ps = oracle.Normal(3.5 + 1.5 * outputs[0], 1.5 * math.exp(log_std))
    qs = oracle.Normal(3.5 + 1.5 * outputs[1], 1.5 * math.exp(other_log_std))
    action = p.sample(torch.ones(6, 3))
    torch.testing.assert_close(action, ps.mean + ps.stddev)
    torch.testing.assert_close(p.log_prob(action), ps.log_prob(action).sum(1))
    torch.testing.assert_close(p.entropy(), ps.entropy().sum(1))
    torch.testing.assert_close(p.kl(q), oracle.kl_divergence(ps, qs).sum(1), rtol=1e-4, atol=1e-4)


def test_open_and_absurd_bounds_count_as_unbounded():
    low, high = np.float32([-np.inf, 5, -3e38, 2]), np.float32([np.inf, np.inf, 3e38, 2])
    gaussian = GaussianHead(ActionLayout(spaces.Box(low, high)), 0)(torch.zeros(1, 4))
    assert gaussian.parameters.tolist() == [[[0, 5, 0, 2], [0, 0, 0, 0]]]


def test_draws_have_the_stated_probabilities():
    head, probabilities = categorical(spaces.Discrete(3)), np.array([0.1, 0.2, 0.7])
    noise = torch.from_numpy(head.noise(np.random.default_rng(0), 20_000))
    draws = head(torch.tensor(probabilities).log().expand(20_000, 3)).sample(noise)
    assert stats.chisquare(np.bincount(draws[:, 0]), 20_000 * probabilities).pvalue > 0.001


def test_one_legal_action_of_a_thousand():
    head, logits = categorical(spaces.Discrete(1000)), (30 * torch.randn(50, 1000)).requires_grad_()
    distribution = head(logits, (torch.arange(1000) == 617).expand(50, 1000))
    assert (distribution.sample(torch.from_numpy(head.noise(np.random.default_rng(0), 50))) == 617).all()
    assert distribution.entropy().tolist() == distribution.kl(distribution).tolist() == [0] * 50
    assert torch.autograd.grad(distribution.entropy().sum(), logits)[0].abs().max() == 0


def test_a_mask_over_choices_of_different_sizes():
    distribution = categorical(spaces.MultiDiscrete([2, 3]))(torch.zeros(1, 6), torch.tensor([[0, 1, 1, 0, 1]]).bool())
    assert distribution.parameters.exp().flatten().tolist() == pytest.approx([0, 1, 0, 0.5, 0, 0.5])
