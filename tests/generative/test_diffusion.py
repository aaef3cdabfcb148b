import numpy as np
import pytest
import torch

import generative
from generative.diffusion import Diffusion
from runkit.errors import UserError
from runkit.hardware import seeded, using_threads
from tests.images import QUICK, assert_resumes_and_opens, assert_trains_on_a_gpu, bars

TINY = QUICK | {"width": 8, "levels": 1, "times": 50}


def make(data=None, **settings):
    return Diffusion(bars() if data is None else data, **TINY | settings)


def noise(count, model):
    return torch.randn(count, *model.latent_shape, generator=torch.Generator().manual_seed(0))


def brighter_half(images):
    top, bottom = (half.mean((1, 2, 3)) for half in images.chunk(2, 2))
    return (bottom > top).long()


@pytest.fixture(autouse=True)
def one_thread():
    with using_threads(1):
        yield


@pytest.fixture(scope="module")
def trained():
    return make(bars(height=4, width=4), steps=120, batch_size=32, width=16, lr=0.02).learn().best


def test_it_resumes_and_opens(tmp_path):
    assert_resumes_and_opens(make, generative.load, tmp_path)


def test_it_trains_on_a_gpu(cuda):
    assert_trains_on_a_gpu(make, cuda)


@pytest.mark.parametrize("sampler", ["ddim", "ddpm"])
def test_samples_are_of_the_class_that_is_asked_for(trained, sampler):
    labels = torch.arange(40) % 2
    with seeded(0):
        samples = trained.generate(noise(40, trained), labels, sampler=sampler)
    images, kinds = bars(height=4, width=4)
    typical = torch.stack([trained.floats(images[kinds == kind]).mean(0) for kind in range(2)])
    assert (brighter_half(samples) == labels).all()
    assert (samples - typical[labels]).abs().mean() < 0.1  # the other class is 0.78 away


def test_without_labels_it_draws_every_class(trained):
    assert 0.3 < brighter_half(trained.generate(noise(100, trained))).float().mean() < 0.7


def test_z_decides_a_sample_by_ddim_but_not_by_ddpm(trained):
    z = noise(3, trained)
    torch.testing.assert_close(trained.generate(z, steps=5)[:1], trained.generate(z[:1], steps=5), atol=1e-3, rtol=0)
    assert not torch.equal(*(trained.generate(z, sampler="ddpm", steps=5) for _ in range(2)))


@pytest.mark.parametrize("guidance", [0, 1, 2.5])
def test_guidance_goes_from_the_noise_of_any_image_through_that_of_the_class(trained, guidance):
    x, t, labels = noise(2, trained), torch.tensor([10, 40]), torch.tensor([1, 0])
    of_class, of_any = trained(x, t, labels), trained(x, t, torch.tensor([2, 2]))
    torch.testing.assert_close(trained.guided(x, t, labels, guidance), (1 - guidance) * of_any + guidance * of_class)
    torch.testing.assert_close(trained.guided(x, t, None, guidance), of_any)


@pytest.mark.parametrize("times", [50, 4000])
def test_a_silent_unet_loses_what_it_should_on_white_images(times):
    """Its error is sqrt(a (1 - a)) x_0 - a noise. Squared, and over a, that is 1 on average at every time."""
    learner = make(times=times)
    with torch.no_grad(), seeded(0):
        for weights in learner.model.unet.exit.parameters():
            weights.zero_()
        figures = learner.loss(learner.model, torch.ones(1000, 1, 8, 8), torch.zeros(1000, dtype=torch.int64))
    assert float(figures["loss"]) == pytest.approx(1, abs=0.02)
    assert float(figures["noise_error"]) == pytest.approx(0.49, abs=0.04)  # the mean of a


def test_the_class_is_hidden_for_the_given_share_of_images():
    learner, seen = make(label_dropout=0.3), []
    learner.model.label.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    with torch.no_grad(), seeded(0):
        learner.loss(learner.model, torch.ones(1000, 1, 8, 8), torch.ones(1000, dtype=torch.int64))
    np.testing.assert_allclose(seen[0].bincount() / 1000, [0, 0.7, 0.3], atol=0.05)


def test_the_saved_weights_are_a_running_mean():
    learner = make(steps=2)
    history = [learner.model.time.weight.detach().clone()]
    for progress in (0, 0.5):
        learner.step(progress)
        history.append(learner.model.time.weight.detach().clone())
    expected = 2 / 11 * (0.1 * history[0] + 0.9 * history[1]) + 9 / 11 * history[2]
    np.testing.assert_allclose(learner.snapshot()["weights"]["time.weight"], expected, atol=1e-6)


@pytest.mark.parametrize(("data", "settings"), [(bars()[0], {}), (bars(), {"conditional": False})])
def test_it_learns_without_classes(data, settings):
    model = make(data, steps=1, **settings).learn().best
    assert not model.conditional
    assert model.generate(noise(2, model), steps=2).shape == (2, 1, 8, 8)
    with pytest.raises(UserError, match="without classes"):
        model.generate(noise(2, model), torch.tensor([0, 1]))


def test_odd_colour_images_keep_their_shape():
    model = make(bars(10, 21, 13, channels=3), steps=1, levels=None).learn().best
    samples = model.generate(noise(2, model), torch.tensor([0, 1]), steps=2)
    assert samples.shape == (2, 3, 21, 13)
    assert samples.min() >= 0 and samples.max() <= 1


@pytest.mark.parametrize(("side", "expected"), [(8, (1, 2, 64)), (28, (2, 3, 64)), (64, (2, 4, 16))])
def test_the_defaults_follow_the_images_size(side, expected):
    config = Diffusion(bars(4, side, side), width=4, compile=False).config
    assert (config.fold, config.levels, config.batch_size) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sampler": "euler"}, "ddim, ddpm"),
        ({"steps": 0}, "steps cannot be 0"),
        ({"guidance": float("nan")}, "guidance cannot be"),
        ({"guidence": 2}, "Did you mean guidance"),
        ({"labels": torch.tensor([0, 2])}, "from 0 to 1"),
        ({"labels": torch.tensor([0])}, "each z one label"),
        ({"z": torch.zeros(2, 16)}, "the images' shape"),
    ],
)
def test_a_mistake_in_sampling_is_named(trained, options, message):
    with pytest.raises(UserError, match=message):
        trained.generate(**{"z": noise(2, trained)} | options)
