import pytest
import torch

from runkit.hardware import seeded
from supervised.nets.backbones import make_backbone


@pytest.mark.parametrize(
    ("name", "shape", "options"),
    [
        ("lenet", (1, 28, 28), {}),
        ("lenet", (3, 37, 7), {"width": 5, "activation": "silu"}),
        ("lenet", (2, 6, 6), {"width": 8}),
        ("vit", (1, 28, 28), {}),
        ("vit", (3, 20, 30), {"stem": "cnn", "pool": "mean", "patch": 12}),
        ("vit", (3, 9, 14), {"depth": 1, "positions": "1d"}),
    ],
)
def test_training_gives_the_outputs_and_gradients_of_the_layers_in_order(name, shape, options):
    with seeded(0):
        network, images = make_backbone(name, *shape, options).double(), torch.rand(3, *shape).double().requires_grad_()
        pull = torch.randn(3, network.size).double()
    results = []
    for training in True, False:
        features = network.train(training)(images)
        results.append([features, *torch.autograd.grad(features, [images, *network.parameters()], pull)])
    torch.testing.assert_close(*results)
