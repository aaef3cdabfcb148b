import math

import numpy as np
import pytest
import torch
from torch.distributions import Bernoulli, Normal, kl_divergence

import generative
from generative.bottleneck import cross_entropy
from generative.vae import VAE, kl_from_prior
from runkit.hardware import seeded
from supervised.nets.encoder import load_encoder
from tests.images import QUICK, assert_resumes_and_opens, assert_trains_on_a_gpu, bars


def make(**settings):
    return VAE(bars(), **QUICK | settings)


def convolutional(**settings):
    return VAE(bars(16, 37, 41, 3), **QUICK | {"width": 4} | settings)


@pytest.mark.parametrize("batch", [3, 6])
def test_the_terms_are_sums_over_an_image_and_means_over_a_batch(batch):
    assert kl_from_prior(torch.ones(batch, 4), torch.zeros(batch, 4)) == 2.0
    assert cross_entropy(torch.zeros(batch, 1, 2, 5), torch.full((batch, 1, 2, 5), 0.3)) == pytest.approx(
        math.log(2**10)
    )


@pytest.mark.parametrize("weight", [0.0, 1.0, 4.0])
def test_the_elbo_is_that_of_torchs_distributions_whatever_the_weight(weight):
    learner = make(kl_weight=weight).learn()
    model, images = learner.best.requires_grad_(False), learner.shown()[0]
    with seeded(0):
        figures = learner.loss(model, images, None)
    mean, log_variance = model.posterior(images)
    posterior = Normal(mean, log_variance.exp().sqrt())
    with seeded(0):
        pixels = Bernoulli(model.generate(posterior.rsample()), validate_args=False)
    error, kl = -pixels.log_prob(images).sum((1, 2, 3)).mean(), kl_divergence(posterior, Normal(0, 1)).sum(1).mean()
    torch.testing.assert_close(figures["negative_elbo"], error + kl)
    torch.testing.assert_close(figures["loss"], error + weight * kl)


def test_samples_from_the_prior_look_like_both_kinds_of_image():
    model = make(steps=150, batch_size=32, hidden=(32,), latent=2, lr=0.02, kl_weight=1).learn().best
    with seeded(0), torch.no_grad():
        samples = model.generate(torch.randn(200, 2))
    contrast = (samples[:, :, :4] - samples[:, :, 4:]).mean((1, 2, 3)).numpy()  # 0.78 or -0.78 in the data
    assert np.mean(contrast > 0.5) > 0.25
    assert np.mean(contrast < -0.5) > 0.25


def test_as_an_encoder_it_gives_the_mean(tmp_path):
    learner = convolutional(out=tmp_path, steps=2).learn()
    images = learner.shown()[0]
    assert learner.config.model == "cnn"
    torch.testing.assert_close(load_encoder(tmp_path)(images), learner.best.posterior(images)[0])


def test_it_resumes_and_opens(tmp_path):
    assert_resumes_and_opens(convolutional, generative.load, tmp_path)


@pytest.mark.parametrize("maker", [make, convolutional])
def test_it_trains_on_a_gpu(cuda, maker):
    assert_trains_on_a_gpu(maker, cuda)
