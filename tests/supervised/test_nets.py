import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from supervised.nets.cnn import CNN
from supervised.nets.mlp import MLP
from supervised.nets.normaliser import Normaliser


def test_mlp_starts_orthogonal():
    net = MLP(4, [8], 2, "tanh", output_gain=0.01)
    torch.testing.assert_close(net[0].weight.T @ net[0].weight, 2 * torch.eye(4))
    torch.testing.assert_close(1e4 * net[2].weight @ net[2].weight.T, torch.eye(2))


def test_a_plain_mlp_keeps_the_names_and_draws_that_stored_runs_have():
    torch.manual_seed(0)
    weights = MLP(4, [8], 2, "tanh").state_dict()
    torch.manual_seed(0)
    first = nn.init.orthogonal_(nn.Linear(4, 8).weight, 2**0.5)
    second = nn.init.orthogonal_(nn.Linear(8, 2).weight)
    expected = {"0.weight": first, "0.bias": torch.zeros(8), "2.weight": second, "2.bias": torch.zeros(2)}
    torch.testing.assert_close(dict(weights), expected, rtol=0, atol=0)


@pytest.mark.parametrize(("norm", "kind"), [("batch", nn.BatchNorm1d), ("layer", nn.LayerNorm), ("rms", nn.RMSNorm)])
def test_mlp_options(norm, kind):
    torch.manual_seed(0)
    net = MLP(200, [300], 2, "gelu", init="he", dropout=0.1, norm=norm)
    assert [type(layer) for layer in net] == [nn.Linear, kind, nn.GELU, nn.Dropout, nn.Linear]
    assert net[0].weight.var().item() == pytest.approx(2 / 200, rel=0.03)
    assert net(torch.randn(5, 200)).shape == (5, 2)


def test_the_atari_network_has_its_published_size():
    assert sum(weights.numel() for weights in CNN(4, 84, 84).parameters()) == 8_224 + 32_832 + 36_928 + 1_606_144


@pytest.mark.parametrize("shape", [(3, 5, 5), (1, 7, 300), (3, 35, 35), (1, 36, 36), (3, 400, 600)])
def test_the_cnn_fits_any_image_and_stays_small(shape):
    net = CNN(*shape)
    assert net(torch.zeros(2, *shape)).shape == (2, net.size)
    assert sum(weights.numel() for weights in net.parameters()) < 6e6


@given(st.lists(st.integers(1, 300), min_size=1, max_size=6), st.sampled_from([0, 1000]))
def test_the_normaliser_matches_numpy_however_the_data_is_cut(sizes, offset):
    data = np.random.default_rng(0).normal(offset, [1, 5], (sum(sizes), 2)).astype(np.float32)
    normaliser = Normaliser(2)
    for batch in torch.from_numpy(data).split(sizes):
        normaliser.observe(batch)
    np.testing.assert_allclose(normaliser.mean, data.astype(float).mean(0), atol=5e-4)
    np.testing.assert_allclose(normaliser.variance, data.astype(float).var(0), rtol=1e-3, atol=1e-6)
