import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from runkit.hardware import seeded
from supervised.nets.unet import UNet


@settings(max_examples=20)
@given(st.integers(1, 19), st.integers(1, 19), st.integers(1, 4), st.integers(1, 3))
def test_any_image_keeps_its_size(height, width, levels, fold):
    with seeded(0):
        result = UNet(3, 2, [4] * levels, fold=fold)(torch.randn(2, 3, height, width))
    assert result.shape == (2, 2, height, width)
    assert result.isfinite().all()


def test_an_image_and_its_embedding_affect_only_their_own_result():
    with seeded(0):
        net, images, embeddings = UNet(1, 1, [4, 8], embedding=5, fold=2), torch.randn(3, 1, 9, 7), torch.randn(3, 5)
        together = net(images, embeddings)
        torch.testing.assert_close(net(images[1:2], embeddings[1:2]), together[1:2])
        assert (net(images, embeddings.roll(1, 0)) - together).abs().amax((1, 2, 3)).min() > 1e-3


@pytest.mark.parametrize("embedding", [0, 3])
def test_every_weight_is_used(embedding):
    with seeded(0):
        net = UNet(1, 1, [4, 8, 8], embedding)
        net(torch.randn(2, 1, 11, 6), torch.randn(2, 3) if embedding else None).square().sum().backward()
    assert [name for name, weights in net.named_parameters() if not weights.grad.any()] == []
