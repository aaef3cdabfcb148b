"""No test image is learned from, no generated one becomes data, and no file of the user's is replaced."""

import numpy as np
import pytest
from PIL import Image

from generative.pretext import Pretext
from generative.sample import sample
from generative.vae import VAE
from runkit.errors import UserError
from runkit.hardware import Hardware
from supervised.images import open_image
from supervised.vision import learner
from supervised.vision.data import read_all, read_splits
from tests.images import QUICK, bars, weights


def fill(root, folders, count=3, side=8, colour=200):
    for folder in folders:
        (root / folder).mkdir(parents=True, exist_ok=True)
        for i in range(count):
            Image.new("RGB", (side, side), (colour, i, 0)).save(root / folder / f"{i}.png")
    return root


def read(data, test_data=None):
    return read_splits(data, test_data, None, False, None, 1)


def test_a_test_folder_inside_the_data_is_set_apart(tmp_path):
    sets = read(fill(tmp_path, ["a", "b", "holdout/a", "holdout/b"]), tmp_path / "holdout")
    assert (len(sets["train"]), len(sets["test"]), sets["train"].classes) == (6, 6, ("a", "b"))


def test_the_training_images_are_no_test(tmp_path):
    np.save(tmp_path / "images.npy", bars()[0])
    for data in fill(tmp_path / "folder", ["a", "b"]), tmp_path / "images.npy":
        with pytest.raises(UserError, match="among the training images"):
            read(data, data)


@pytest.mark.parametrize(
    "folders",
    [
        ["cat/train", "cat/test", "dog/train", "dog/test", "bird"],
        ["cat", "cat/test", "dog", "dog/test"],
        ["pets/train/cat", "pets/test/cat", "examples"],
        ["train_small/cat", "train_small/dog", "test_final/cat", "test_final/dog"],
    ],
)
def test_a_test_that_fits_no_layout_is_refused_for_training_only(folders, tmp_path):
    with pytest.raises(UserError, match=r"test.* looks like a test"):
        read(fill(tmp_path, folders))
    assert len(read_all(tmp_path, (3, 8, 8))) == 3 * len(folders)


def test_windows_come_only_from_the_training_split(tmp_path):
    fill(fill(tmp_path, ["train"], side=200), ["holdout"], side=200, colour=0)
    assert Pretext(tmp_path, task="super-resolution", window=16, **QUICK).data.train.images()[..., 0].min() == 200


def test_samples_do_not_become_data(tmp_path, monkeypatch):
    monkeypatch.chdir(fill(tmp_path, ["a", "b"]))
    sample(VAE(".", out="runs/vae", **QUICK).learn().folder, count=2, singles=True)
    assert len(read(".")["train"]) == 6


def test_a_users_picture_is_not_replaced(tmp_path):
    (tmp_path / "samples.png").write_text("mine")
    with pytest.raises(UserError, match=r"has a file samples\.png"):
        VAE(bars(), out=tmp_path, **QUICK)


def test_a_run_on_arrays_asks_for_them_again(tmp_path):
    images = bars(600)[0]
    VAE(images, test_data=bars(seed=1), **QUICK).save(tmp_path)
    for settings in {"config": tmp_path / "config.json"}, {"resume": tmp_path, "data": images}:
        with pytest.raises(UserError, match="Give them again"):
            VAE(**settings)
    images[301, 0, 0] += 1
    with pytest.raises(UserError, match=r"^the array is not the data"):
        VAE(images, test_data=bars(seed=1), resume=tmp_path)


def test_a_batch_is_measured_without_a_trace_and_refused_if_too_large(monkeypatch):
    expected = weights(VAE(bars(), model="resnet", **QUICK).learn())
    monkeypatch.setattr(learner, "SURELY_FITS", 0)
    np.testing.assert_equal(weights(VAE(bars(), model="resnet", **QUICK).learn()), expected)
    monkeypatch.setattr(Hardware, "free_bytes", lambda self: 1000)
    with pytest.raises(UserError, match="An update on 8 images would take"):
        VAE(bars(), **QUICK)


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [([0, 1.01], "f4", 255), ([0, 200], "f4", 200), ([0, 200], "i4", 200), ([0, 257], "u2", 1)],
)
def test_deep_files_are_scaled_by_their_kind(values, dtype, expected, tmp_path):
    Image.fromarray(np.array([values], dtype)).save(tmp_path / "deep.tif")
    assert np.asarray(open_image(tmp_path / "deep.tif")).max() == expected


def test_pixels_on_an_unknown_scale_are_refused(tmp_path):
    with pytest.raises(UserError, match="run from 0 to 16"):
        read(np.arange(4 * 17.0).reshape(1, 4, 17, 1) % 17)
    Image.fromarray(np.float32([[-1, 1]])).save(tmp_path / "deep.tif")
    with pytest.raises(UserError, match=r"deep\.tif.*run from -1 to 1"):
        read(tmp_path)
    Image.fromarray(np.uint16([[0, 4095]])).save(tmp_path / "deep.tif")
    with pytest.raises(UserError, match="nearly black"):
        read(tmp_path)


@pytest.mark.parametrize(("mode", "paper", "ink"), [("L", 0, 1), ("RGB", "black", "red"), ("RGBA", 0, "white")])
def test_a_mask_is_whatever_is_bright_in_it(mode, paper, ink, tmp_path):
    run = Pretext(bars(height=16, width=16), task="inpainting", **QUICK).save(tmp_path / "run")
    picture, mask = Image.fromarray(bars(1, 16, 16, 3)[0][0]), Image.new(mode, (16, 16), paper)
    mask.paste(ink, (4, 4, 8, 8))
    picture.save(tmp_path / "picture.png"), mask.save(tmp_path / "mask.png")
    (written,) = sample(run, data=tmp_path / "picture.png", mask=tmp_path / "mask.png", out=tmp_path / "out.png")
    changed = (np.asarray(open_image(written)) != np.asarray(picture)).any(2)
    assert changed[4:8, 4:8].any() and changed.sum() == changed[4:8, 4:8].sum()
