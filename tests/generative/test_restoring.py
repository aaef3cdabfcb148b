"""Colourisation, inpainting and super-resolution: learning from photos, and working on whole pictures."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage
from sklearn.datasets import load_sample_image

import generative
from generative.pretext import Pretext, PretextModel, colourisation, decoder, inpainting, windows
from generative.pretext.config import PretextConfig
from runkit.errors import UserError
from runkit.hardware import seeded
from tests.images import QUICK

SMALL = QUICK | {"window": 16, "model_kwargs": {"width": 8, "stages": [1]}}
quickly = settings(max_examples=10, derandomize=True, deadline=None)
sides = st.integers(1, 70)


@pytest.fixture(autouse=True)
def few_windows(monkeypatch):
    monkeypatch.setattr(windows, "TRAINING_WINDOWS", 256)
    monkeypatch.setattr(windows, "SCORED_WINDOWS", 16)


def noise(*shape):
    return np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)


def wild(task, shape=(3, 16, 16), **options):
    """A model whose guesses are large and arbitrary."""
    with seeded(0):
        config = PretextConfig(task=task, model_kwargs={"width": 8, "stages": [1, 1]}, **options)
        model = PretextModel(config, shape, ())
        torch.nn.init.normal_(model.head.exit.weight)
    return model.eval()


@quickly
@given(sides, sides)
def test_colouring_keeps_a_pictures_brightness(height, width):
    grey = noise(height, width)
    coloured = wild("colourisation").apply(grey)
    assert np.abs(np.asarray(Image.fromarray(coloured).convert("L"), int) - grey).max() <= 1
    assert np.ptp(coloured, axis=2).any()


def test_chroma_is_jpegs():
    picture = Image.fromarray(noise(6, 6, 3))
    luma, chroma = torch.tensor(np.array(picture.convert("YCbCr"))).permute(2, 0, 1)[None].float().split([1, 2], 1)
    np.testing.assert_allclose((luma + colourisation.tint(chroma - 128))[0].permute(1, 2, 0), picture, atol=3)


@quickly
@given(st.integers(4, 70), st.integers(4, 70), st.sampled_from([1, 3]))
def test_inpainting_changes_only_the_holes_and_never_looks_into_them(height, width, channels):
    model, picture, mask = (
        wild("inpainting", (channels, 16, 16)),
        noise(height, width, 3),
        np.zeros((height, width), bool),
    )
    mask[1:, : width // 2] = True
    filled = model.apply(picture, mask=mask)
    np.testing.assert_array_equal(filled[~mask], picture[~mask])
    np.testing.assert_array_equal(model.apply(picture * ~mask[..., None], mask=mask), filled)


def test_an_untrained_model_fills_a_wide_hole_with_its_surroundings():
    picture, mask = np.full((90, 70, 3), (200, 30, 90), np.uint8), np.pad(np.ones((80, 60), bool), 5)
    model = PretextModel(PretextConfig(task="inpainting"), (3, 8, 8), ()).eval()
    np.testing.assert_array_equal(model.apply(picture * ~mask[..., None], mask=mask), picture)
    assert model.apply(picture[:2, :2]).shape == (2, 2, 3)  # its middle is all of it


def test_erosion_is_scipys():
    mask = noise(20, 25) > 10
    expected = ndimage.binary_erosion(mask, np.ones((5, 5)), border_value=1)
    np.testing.assert_array_equal(inpainting.eroded(torch.tensor(mask).float()[None, None], 2)[0, 0], expected)


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_an_untrained_enlargement_is_pillows_bicubic(scale):
    picture, model = (
        64 + noise(7, 11, 3) // 2,
        PretextModel(PretextConfig(task="sr", scale=scale), (3, 8, 8), ()).eval(),
    )
    expected = Image.fromarray(picture).resize((11 * scale, 7 * scale), Image.Resampling.BICUBIC)
    np.testing.assert_allclose(model.apply(picture).astype(int), expected, atol=1)


def test_tiles_leave_no_seams(monkeypatch):
    model, picture = wild("super-resolution", (3, 64, 64)), noise(70, 61, 3)
    whole = model.apply(picture)
    monkeypatch.setattr(decoder, "TILE", 48)
    np.testing.assert_allclose(model.apply(picture).astype(int), whole, atol=1)


def test_super_resolution_learned_from_one_photo_beats_bicubic_on_another(tmp_path):
    Pretext(
        [Image.fromarray(load_sample_image("china.jpg"))], task="sr", out=tmp_path, **SMALL | {"steps": 100}
    ).learn()
    truth = load_sample_image("flower.jpg")[150:300, 250:400]
    small = Image.fromarray(truth).resize((75, 75), Image.Resampling.BICUBIC)
    results = generative.load(tmp_path).apply(np.asarray(small)), small.resize((150, 150), Image.Resampling.BICUBIC)
    ours, bicubic = (np.square(np.asarray(each, float) - truth).mean() for each in results)
    assert ours < 0.9 * bicubic


def test_inpainting_learns_to_carry_stripes_across_a_hole():
    stripes = np.broadcast_to(255 * (noise(200, 8, 1, 1) > 127).astype(np.uint8), (200, 8, 8, 1))
    settings = SMALL | {"window": None, "steps": 120, "lr": 0.02}
    scores = Pretext(stripes, task="inpainting", **settings).learn().summary["validation"]
    assert scores["psnr"] > scores["baseline_psnr"] + 2


def test_colourisation_needs_no_data(tmp_path):
    learner = Pretext(task="colorization", out=tmp_path, **SMALL | {"window": None, "steps": 1}).learn()
    assert learner.data.train.shape == (3, 64, 64)
    assert Pretext(resume=tmp_path, steps=2).learn().steps == 2


@pytest.mark.parametrize("turns", [0, 1])
def test_the_held_out_strip_of_one_photo_is_never_learned_from(turns, tmp_path):
    photo = np.zeros((160, 300), np.uint8)
    photo[:, 240:] = 255
    Image.fromarray(photo.T if turns else photo).save(tmp_path / "photo.png")
    data = Pretext(tmp_path / "photo.png", task="inpainting", **SMALL | {"window": None}).data
    assert (data.train.images().max(), data.validation.images().min()) == (0, 255)


def test_with_many_photos_whole_ones_are_held_out_and_a_folders_test_is_kept(tmp_path):
    for shade, split in enumerate(["train"] * 10 + ["Test"]):
        (tmp_path / split).mkdir(exist_ok=True)
        Image.new("L", (40, 30), shade).save(tmp_path / split / f"{shade}.png")
    data = Pretext(tmp_path, task="inpainting", **SMALL).data
    learned, held_out, test = (set(np.unique(each.images())) for each in (data.train, data.validation, data.test))
    assert (len(held_out), learned, test) == (1, set(range(10)) - held_out, {10})
    assert Pretext(tmp_path, task="inpainting", **SMALL | {"window": None}).data.train.shape[1:] == (30, 40)


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("inpainting", {"mask": np.ones((4, 5), bool)}, "mask is 5 x 4 and the picture is 9 x 8"),
        ("inpainting", {"mask": np.ones((8, 9), bool)}, "whole picture"),
        ("colourisation", {"mask": np.eye(8, 9) > 0}, "mask is for inpainting"),
        ("super-resolution", {"reverse": True}, "one direction"),
        ("rotation", {}, "makes no pictures"),
        ("inpainting", {"picture": np.zeros((8, 9, 3))}, "bytes"),
    ],
)
def test_mistakes_are_named(task, options, message):
    with pytest.raises(UserError, match=message):
        PretextModel(PretextConfig(task=task), (3, 8, 8), ()).apply(**{"picture": noise(8, 9, 3)} | options)
