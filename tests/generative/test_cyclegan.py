import math

import numpy as np
import pytest
import torch
from torch import nn

import generative
from generative.cyclegan import CycleGAN
from runkit.errors import UserError
from tests.images import QUICK, assert_resumes_and_opens, assert_trains_on_a_gpu, bars


def reddened(images):
    return images * np.uint8([1, 0, 0])


def make(**settings):
    given = {"targets": reddened(bars(30, seed=1)[0]), "width": 8} | settings
    return CycleGAN(bars()[0], **QUICK | given)


def test_it_resumes_and_opens(tmp_path):
    assert_resumes_and_opens(make, generative.load, tmp_path)
    with pytest.raises(UserError, match="not the data"):
        make(resume=tmp_path, targets=reddened(bars(30, seed=2)[0]))


def test_it_trains_on_a_gpu(cuda):
    assert_trains_on_a_gpu(lambda **settings: make(steps=3, **settings), cuda)


def test_the_loss_by_hand():
    learner = make(cycle_weight=10, identity_weight=2)
    for weights in learner.model.discriminators.parameters():
        nn.init.zeros_(weights.detach())
    for generator, shift in zip(learner.model.generators, (0.3, -0.2), strict=True):
        generator.targets.load_state_dict(generator.inputs.state_dict())
        generator.targets.mean += shift
    a, b = torch.rand(2, 2, 3, 8, 8)
    figures = learner.loss(learner.model, a, b, b - 0.2, a + 0.3)
    assert figures["cycle"].item() == pytest.approx(0.2, abs=1e-5)
    assert figures["loss"].item() == pytest.approx(2 * math.log(2) + 10 * 0.2 + 2 * 0.5, abs=1e-4)


def dots(count, seed):
    return np.uint8(255) * (np.random.default_rng(seed).random((count, 8, 8, 1)) < 0.1)


@pytest.mark.parametrize("negative", [False, True])
def test_it_starts_in_the_levels_of_the_targets_and_swaps_light_and_dark_only_if_they_do(negative):
    def faded(images):
        return (200 - images // 2) if negative else (50 + images // 2)

    model, unseen = CycleGAN(dots(200, 0), targets=faded(dots(200, 1)), **QUICK).model, dots(9, 2)
    a, b = model.floats(unseen), model.floats(faded(unseen))
    assert (model.translate(a) - b).abs().max() < 0.05 and (model.translate(b, reverse=True) - a).abs().max() < 0.1


def test_the_discriminators_alone_teach_both_ways():
    dark = [bars(seed=seed)[0] // 2 for seed in range(3)]
    learner = CycleGAN(dark[0], targets=dark[1] + 100, **QUICK | {"width": 8, "steps": 50, "lr": 3e-3})
    for generator in learner.model.generators:  # the identity, whose round trip is perfect
        generator.targets.load_state_dict(generator.inputs.state_dict())
    model = learner.learn().best
    a, b = model.floats(dark[2]), model.floats(dark[2] + 100)
    alone = (a - b).abs().mean()
    assert (model.translate(a) - b).abs().mean() < alone / 2
    assert (model.translate(b, reverse=True) - a).abs().mean() < alone / 2
