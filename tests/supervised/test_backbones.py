import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F

from runkit.errors import UserError
from supervised.nets.backbones import BACKBONES, make_backbone, make_mlp
from supervised.nets.cnn import CNN
from supervised.nets.survey import survey

VARIANTS = [
    ("lenet", {}),
    ("alexnet", {}),
    ("vgg", {}),
    ("resnet", {"pool": "flatten"}),
    ("vit", {}),
    ("vit", {"pool": "mean", "positions": "1d", "stem": "cnn"}),
]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def count(network):
    return sum(weights.numel() for weights in network.parameters())


@pytest.mark.parametrize(
    ("name", "shape", "classes", "published"),
    [
        ("lenet", (1, 32, 32), 10, 61_706),
        ("lenet", (1, 28, 28), 10, 61_706),
        ("alexnet", (3, 224, 224), 1000, 61_100_840),
        ("alexnet", (3, 227, 227), 1000, 61_100_840),
        ("vgg", (3, 224, 224), 1000, 138_357_544),
        ("VGG-11", (3, 224, 224), 1000, 132_863_336),
        ("vgg19", (3, 224, 224), 1000, 143_667_240),
        ("resnet", (3, 224, 224), 1000, 11_689_512),
        ("ResNet18", (3, 224, 224), 1000, 11_689_512),
        ("resnet_34", (3, 224, 224), 1000, 21_797_672),
        ("vit", (3, 224, 224), 1000, 86_567_656),
        ("ViT-B/16", (3, 224, 224), 1000, 86_567_656),
        ("Atari", (4, 84, 84), 0, 1_684_128),
    ],
)
def test_with_a_classifier_each_has_its_published_size(name, shape, classes, published):
    with torch.device("meta"):
        network = make_backbone(name, *shape, {})
    assert count(network) + (network.size + 1) * classes == published


@pytest.mark.parametrize(("name", "options"), [*VARIANTS, ("resnet", {})])
@settings(max_examples=15)
@given(channels=st.integers(1, 4), height=st.integers(5, 100), width=st.integers(5, 100))
@example(channels=1, height=5, width=5)
@example(channels=2, height=6, width=7)
@example(channels=3, height=210, width=160)
@example(channels=1, height=7, width=300)
def test_small_inputs_get_a_small_sane_network_that_sees_every_pixel(name, options, channels, height, width):
    network = make_backbone(name, channels, height, width, options).eval()
    x = torch.rand(32, height, width, channels, requires_grad=True)
    features = network(x.permute(0, 3, 1, 2))
    assert features.shape == (len(x), network.size) and count(network) < 1.5e6
    assert 0.03 < features.square().mean().sqrt() < 5
    features.backward(torch.randn_like(features))
    assert x.grad.any(0).all()


@pytest.mark.parametrize("name", BACKBONES)
@pytest.mark.parametrize("sides", [(1, 1), (2, 3), (1, 5000)])
def test_even_a_sliver_fits(name, sides):
    network = make_backbone(name, 1, *sides, {})
    assert network(torch.rand(2, 1, *sides)).shape == (2, network.size)


@pytest.mark.parametrize(("name", "options"), VARIANTS)
@settings(max_examples=5)
@given(height=st.integers(192, 700), width=st.integers(192, 700))
def test_photos_of_any_size_fit_with_no_value_read(name, options, height, width):
    with torch.device("meta"):
        network, x = make_backbone(name, 3, height, width, options).eval(), torch.empty(2, 3, height, width)
    assert network(x).shape == (2, network.size)


@pytest.mark.parametrize(("name", "options"), VARIANTS)
@pytest.mark.parametrize("side", [6, 36])
def test_each_learns_where_a_dot_is_in_eval_mode(name, options, side):
    places = torch.arange(0, 36, 5)
    x = F.interpolate(torch.eye(36)[places].reshape(-1, 1, 6, 6), side)
    labels, backbone = torch.arange(len(x)), make_backbone(name, 1, side, side, options)
    network = nn.Sequential(backbone, nn.Linear(backbone.size, len(x))).eval()
    optimiser = torch.optim.Adam(network.parameters(), 1e-3)
    for _ in range(100):
        loss = F.cross_entropy(network(x), labels)
        if loss < 0.2:
            break
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    assert loss < 0.2


def test_a_deep_resnet_stays_sane_in_eval_mode():
    network = make_backbone("resnet", 3, 7, 7, {"stages": [20, 20], "width": 8}).eval()
    assert 0.1 < network(torch.rand(8, 3, 7, 7)).square().mean().sqrt() < 5


def test_the_size_check_draws_no_random_numbers():
    made = make_backbone("cnn", 3, 8, 8, {})
    torch.manual_seed(0)
    torch.testing.assert_close(made.state_dict(), CNN(3, 8, 8).state_dict(), rtol=0, atol=0)


def test_mlp_features_end_in_their_activation():
    assert [type(layer) for layer in make_mlp(4, {})] == [nn.Linear, nn.ReLU] * 2
    network = make_mlp(4, {"hidden": [7], "activation": "gelu", "norm": "rms", "init": "he"})
    assert [type(layer) for layer in network] == [nn.Linear, nn.RMSNorm, nn.GELU] and network.size == 7


@pytest.mark.parametrize(
    ("name", "side", "options", "message"),
    [
        ("resnet50", 64, {}, "Did you mean resnet"),
        ("zzz", 64, {}, ", ".join(BACKBONES)),
        ("resnet", 64, {"depth": 2}, "It takes width, stages, pool"),
        ("vit", 64, {"depth": "deep"}, "depth cannot be 'deep'"),
        ("vit", 64, {"depth": True}, "depth cannot be True"),
        ("vit", 64, {"depth": 10**9}, "<= 64"),
        ("vit", 64, {"heads": 5}, "among 5 heads"),
        ("vit", 64, {"dropout": float("nan")}, "dropout cannot be"),
        ("vit", 64, {"width": 16384}, "weights"),
        ("vit", 224, {"patch": 1}, "activations"),
        ("vit", 64, [1], "names with values"),
        ("resnet", 64, {"pool": "max"}, "Choose from mean, flatten"),
        ("resnet", 64, {"stages": []}, "stages cannot be"),
        ("resnet", 8000, {}, "activations"),
        ("vgg", 7, {"hidden": [16384] * 9}, "weights"),
        ("cnn", 64, {"depth": 8}, "takes width, hidden"),
        ("cnn", 0, {}, "must hold from 1"),
        ("cnn", 10**6, {}, "limit for a side"),
    ],
)
def test_mistakes_are_named(name, side, options, message):
    with pytest.raises(UserError, match=message):
        make_backbone(name, 3, side, side, options)


@pytest.mark.parametrize(("inputs", "options"), [(4, {"hidden": []}), (4, {"norm": "group"}), (10**8, {}), (0, {})])
def test_an_mlp_is_checked_too(inputs, options):
    with pytest.raises(UserError):
        make_mlp(inputs, options)


@pytest.mark.parametrize(
    ("name", "shape", "options"),
    [
        ("cnn", (1, 84, 84), {}),
        ("lenet", (1, 90, 60), {}),
        ("alexnet", (1, 256, 256), {"width": 1, "hidden": [1]}),
        ("vgg", (1, 64, 128), {"width": 2, "stages": [2, 1]}),
        ("resnet", (1, 224, 224), {"width": 2, "stages": [1, 2]}),
        ("vit", (1, 64, 64), {"stem": "cnn"}),
    ],
)
def test_receptive_fields_are_where_the_gradient_reaches(name, shape, options):
    network = make_backbone(name, *shape, options).eval().double()
    rows = [row for row in survey(network, shape) if len(row.shape) == 3 and not row.field.whole]
    outputs = {}
    for row in rows:
        row.layer.register_forward_hook(lambda layer, _, output: outputs.update({layer: output}))
        if isinstance(row.layer, nn.MaxPool2d):  # a maximum passes the gradient to one place of its window
            pool = row.layer
            pool.forward = nn.AvgPool2d(pool.kernel_size, pool.stride, pool.padding, pool.ceil_mode).forward
    for weights in network.parameters():
        nn.init.constant_(weights, 0.1)  # so that no ReLU is off
    x = torch.ones(1, *shape, dtype=torch.float64, requires_grad=True)
    network(x)
    assert len(rows) >= 5
    for row in rows:
        middle = outputs[row.layer][0, 0, row.shape[1] // 2, row.shape[2] // 2]
        reached = torch.autograd.grad(middle, x, retain_graph=True)[0][0, 0].nonzero()
        assert tuple(reached.amax(0) - reached.amin(0) + 1) == row.field.size, row.name


def test_a_narrow_resnets_shortcut_is_a_strided_convolution_that_survives_training():
    net = make_backbone("resnet", 1, 17, 28, {"width": 4, "stages": [1, 1]})
    shortcut, x = net[4].shortcut[0], torch.rand(8, 4, 17, 28)
    torch.testing.assert_close(shortcut(x), torch.nn.functional.conv2d(x, shortcut.weight, stride=2))
    net(torch.rand(64, 1, 17, 28).to(memory_format=torch.channels_last)).square().sum().backward()
    assert shortcut.weight.grad.isfinite().all()
