import numpy as np
import pytest
import torch
from sklearn.decomposition import PCA

import generative
from generative.autoencoder import Autoencoder, damaged
from generative.sampler import Sampler
from runkit.errors import UserError
from runkit.hardware import seeded
from supervised.nets.decoders import ConvDecoder, DenseDecoder
from tests.images import QUICK, assert_resumes_and_opens, assert_trains_on_a_gpu, bars


def make(**settings):
    return Autoencoder(bars(), **QUICK | {"noise": 0.2, "masking": 0.1, "hidden": (32,)} | settings)


def spots(count, seed):
    """A curved surface of two dimensions."""
    y, x = np.random.default_rng(seed).uniform(1, 6, (2, count, 1, 1))
    distance = (np.arange(8)[:, None] - y) ** 2 + (np.arange(8) - x) ** 2
    return (255 * np.exp(-distance / 3)).astype(np.uint8)[..., None]


def error(guess, truth):
    return np.square(guess.reshape(truth.shape).astype(float) - truth).mean()


def test_it_beats_pca_on_a_curved_surface_and_removes_noise():
    train, test = spots(400, 0), spots(100, 1)
    settings = {"steps": 250, "batch_size": 32, "hidden": (64, 32), "latent": 3, "lr": 0.01, "noise": 0.2}
    sampler = Sampler(Autoencoder(train, **QUICK | settings).learn())
    pca = PCA(3).fit(train.reshape(-1, 64))
    linear = pca.inverse_transform(pca.transform(test.reshape(-1, 64))).clip(0, 255)
    noisy = (test + np.random.default_rng(2).normal(0, 51, test.shape)).clip(0, 255).astype(np.uint8)
    assert error(sampler.reconstructions(test), test) < error(linear, test) / 2
    assert error(sampler.reconstructions(noisy), test) < error(noisy, test) / 4


def test_a_few_images_are_learned_by_heart():
    images = np.random.default_rng(0).integers(256, size=(6, 4, 4, 3), dtype=np.uint8)
    settings = {"steps": 100, "eval_every": 10, "hidden": (32,), "lr": 0.02}
    sampler = Sampler(Autoencoder(images, **QUICK | settings).learn())
    assert error(sampler.reconstructions(), sampler.read().images()) < images.var() / 20


def test_damage_has_the_stated_size_and_takes_whole_pixels():
    grey = torch.full((50, 3, 20, 20), 0.5)
    with seeded(0):
        noisy, masked = damaged(grey, 0.1, 0), damaged(grey, 0, 0.3)
    assert noisy.std() == pytest.approx(0.1, abs=0.002)
    assert (masked == 0).float().mean() == pytest.approx(0.3, abs=0.01)
    assert (masked == masked[:, :1]).all()
    assert torch.equal(damaged(grey, 0, 0), grey)


def test_decoders_give_any_shape():
    for height, width in np.random.default_rng(0).integers(1, 70, (12, 2)).tolist():
        shape = (1 + height % 3, height, width)
        for decoder in ConvDecoder(5, shape, 2).eval(), DenseDecoder(5, shape, (4,)):
            assert decoder(torch.zeros(2, 5)).shape == (2, *shape)


@pytest.mark.parametrize("settings", [{"width": 32}, {"model": "cnn", "hidden": (8,)}])
def test_a_flag_that_would_do_nothing_is_refused(settings):
    with pytest.raises(UserError, match="does nothing"):
        Autoencoder(bars(), **QUICK | settings)


def test_it_resumes_and_opens(tmp_path):
    assert_resumes_and_opens(make, generative.load, tmp_path)


def test_it_trains_on_a_gpu(cuda):
    assert_trains_on_a_gpu(make, cuda)
