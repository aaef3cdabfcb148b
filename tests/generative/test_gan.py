from functools import partial

import numpy as np
import pytest
import torch

import generative
from generative.gan import GAN
from runkit.errors import UserError
from supervised.nets.encoder import load_encoder
from tests.images import QUICK, assert_resumes_and_opens, assert_trains_on_a_gpu, bars

KINDS = {
    "dcgan": {"condition": "class"},
    "dense": {"model": "mlp", "discriminator_steps": 2},
    "pix2pix": {"condition": "image", "targets": 255 - bars()[0]},
}
every_kind = pytest.mark.parametrize("kind", KINDS)


def make(data=None, **settings):
    return GAN(bars() if data is None else data, **QUICK | {"width": 8, "latent": 8} | settings)


@every_kind
def test_it_resumes_and_opens(kind, tmp_path):
    assert_resumes_and_opens(partial(make, **KINDS[kind]), generative.load, tmp_path)


@every_kind
def test_it_trains_on_a_gpu(kind, cuda):
    assert_trains_on_a_gpu(lambda **settings: make(steps=4, **KINDS[kind], **settings), cuda)


def test_the_discriminator_takes_k_steps_on_fresh_images_for_each_of_the_generator():
    gan, seen = make(discriminator_steps=3, steps=2, gradient_penalty=0), []
    gan.model.encoder.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs[0][:-8].flatten(1).tolist()))
    gan.learn()
    assert (gan.optimiser.moments.updates, gan.discriminator_optimiser.moments.updates) == (2, 6)
    assert len(seen) == 48 and len(set(map(tuple, seen))) == len(gan.data.train) == 43


def bright_halves(images):
    return images.unflatten(2, (2, -1)).mean((1, 3, 4))


def test_it_learns_to_draw_the_class_asked_for():
    model, labels = make(condition="class", steps=120, lr=5e-3).learn().best, torch.arange(40) % 2
    halves = bright_halves(model.generate(torch.randn(40, 8, generator=torch.Generator().manual_seed(0)), labels))
    assert (halves.gather(1, labels[:, None]) > 0.6).all() and (halves.gather(1, 1 - labels[:, None]) < 0.3).all()


def test_it_learns_to_translate_pairs():
    gan = make(condition="image", targets=bars()[0][:, ::-1], steps=60, lr=1e-2).learn()
    images = gan.best.floats(bars(seed=1)[0])
    assert (gan.best.translate(images) - images.flip(2)).abs().mean() < 0.15  # from 0.78
    assert gan.summary["validation"]["error"] < 0.15


@pytest.mark.parametrize("model", ["dcgan", "mlp"])
def test_a_few_odd_colour_images_will_do_and_the_trunk_is_an_encoder(model, tmp_path):
    best = make(bars(4, 13, 21, 3)[0], model=model, steps=1, out=tmp_path).learn().best
    images = best.generate(torch.randn(2, *best.latent_shape))
    assert images.shape == (2, 3, 13, 21) and images.min() >= 0 and images.max() <= 1
    torch.testing.assert_close(best.judge(load_encoder(tmp_path)(images)), best.discriminate(images, None))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"condition": "class"}, "needs labels"),
        ({"condition": "image"}, "Give both --data"),
        ({"targets": np.zeros((48, 8, 8), np.uint8)}, "Add --condition image"),
        (KINDS["pix2pix"] | {"model": "mlp"}, "Leave out --model mlp"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(UserError, match=message):
        make(bars()[0], **settings)


def test_a_model_refuses_what_it_was_not_trained_for():
    translator, images = make(**KINDS["pix2pix"]).best, torch.zeros(1, 1, 8, 8)
    with pytest.raises(UserError, match="makes none from noise"):
        translator.generate(torch.zeros(1, 8))
    with pytest.raises(UserError, match="one way only"):
        translator.translate(images, reverse=True)
    with pytest.raises(UserError, match="--condition image"):
        make().best.translate(images)
