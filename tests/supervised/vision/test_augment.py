import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from runkit.hardware import seeded
from supervised.vision import augment

CHANGES = [
    (lambda images, strength: augment.shift(images, strength)),
    (lambda images, strength: augment.resized_crop(images, 1 - 0.9 * strength)),
    (lambda images, strength: augment.flip(images, strength)),
    (lambda images, strength: augment.jitter(images, strength, strength, strength, strength / 2)),
    (lambda images, strength: augment.greyscale(images, strength)),
    (lambda images, strength: augment.erase(images, strength)),
]


@pytest.fixture(autouse=True)
def same_draws():
    with seeded(0):
        yield


@settings(max_examples=25)
@given(st.sampled_from([1, 3]), st.integers(1, 9), st.integers(1, 9), st.floats(0, 1))
def test_any_image_keeps_its_shape_and_range_and_is_not_changed_in_place(channels, height, width, strength):
    images = torch.rand(3, channels, height, width)
    before = images.clone()
    for change in CHANGES:
        changed = change(images, strength)
        assert changed.shape == images.shape
        assert changed.min() >= 0 and changed.max() <= 1 + 1e-6
        assert change(images, 0) is images
    assert torch.equal(images, before)


@pytest.mark.parametrize("change", CHANGES)
def test_each_image_is_changed_in_its_own_way(change):
    assert len(change(torch.rand(1, 3, 8, 8).expand(20, -1, -1, -1), 0.5).unique(dim=0)) > 1


def test_a_shift_reaches_every_whole_offset_within_its_share():
    images = torch.zeros(400, 1, 10, 20)
    images[:, :, 5, 10] = 1
    places = augment.shift(images, 0.1).nonzero()[:, 2:].tolist()
    assert len(places) == 400
    assert set(map(tuple, places)) == {(row, column) for row in (4, 5, 6) for column in range(8, 13)}


def test_a_crop_keeps_its_share_of_the_area_and_never_mirrors():
    ramps = torch.stack(torch.meshgrid(torch.arange(40) / 40, torch.arange(60) / 60, indexing="ij"))
    cropped = augment.resized_crop(ramps.expand(300, -1, -1, -1), 0.4)
    heights = 40 * (cropped[:, 0, 21, 30] - cropped[:, 0, 20, 30])
    widths = 60 * (cropped[:, 1, 20, 31] - cropped[:, 1, 20, 30])
    assert 0.399 < (heights * widths).min() < 0.45 and 0.95 < (heights * widths).max() < 1.001
    assert heights.min() > 0 and (heights / widths).log().abs().max() < math.log(4 / 3) + 1e-3


def test_a_flip_is_left_to_right():
    assert augment.flip(torch.tensor([[[[1.0, 2.0], [3.0, 4.0]]]]), 1).tolist() == [[[[2, 1], [4, 3]]]]


def test_a_third_of_a_circle_turns_red_to_green_and_grey_weighs_the_colours():
    red = torch.tensor([1.0, 0, 0]).view(1, 3, 1, 1)
    np.testing.assert_allclose(augment.turn_hue(red, torch.tensor(2 * math.pi / 3)).flatten(), [0, 1, 0], atol=1e-6)
    np.testing.assert_allclose(augment.greyscale(red, 1).flatten(), [0.299] * 3)


def test_erasing_paints_one_rectangle():
    painted = augment.erase(torch.full((50, 1, 40, 40), -1.0), 1)[:, 0] >= 0
    assert torch.equal(painted, painted.any(1, keepdim=True) & painted.any(2, keepdim=True))
    shares = painted.float().mean((1, 2))
    assert shares.min() > 0.015 and shares.max() < 0.28
