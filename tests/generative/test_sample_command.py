import csv
import shutil
import sys

import numpy as np
import pytest
from PIL import Image

from generative.autoencoder import Autoencoder
from generative.cyclegan import CycleGAN
from generative.diffusion import Diffusion
from generative.gan import GAN
from generative.pretext.learner import Pretext
from generative.sample import main, sample
from generative.sampler import Sampler
from generative.vae import VAE
from runkit.errors import UserError
from tests.images import QUICK, bars

BARELY = QUICK | {"steps": 1}


def read(path):
    return np.atleast_3d(Image.open(path))


def names(paths):
    return sorted(path.name for path in paths)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for number, (image, label) in enumerate(zip(*bars(40, 8, 12, 3), strict=True)):
        (folder / ["top", "=low"][label]).mkdir(exist_ok=True)
        Image.fromarray(image).save(folder / ["top", "=low"][label] / f"{number}.png")
    return folder


@pytest.fixture(scope="module")
def vae(tmp_path_factory, photos):
    return VAE(photos, **BARELY, hidden=(16,), out=tmp_path_factory.mktemp("vae")).learn().folder


def test_with_no_flags_each_call_fills_a_new_folder(vae, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["sample", str(vae)])
    main(), main()
    first, second = tmp_path.glob("runs/sample/vae/*")
    kinds = "arithmetic", "interpolations", "reconstructions", "samples", "similar"
    assert names(first.glob("*.png")) == [f"{kind}.png" for kind in kinds]
    assert all(path.read_bytes() == (second / path.name).read_bytes() for path in first.iterdir())
    assert "60 samples" in capsys.readouterr().out


def test_a_large_count_is_written_singly_a_batch_at_a_time(vae, tmp_path, monkeypatch):
    expected = Sampler(vae, seed=3).samples(105)
    monkeypatch.setattr("supervised.vision.model.ImageModel.at_once", 16)
    assert names(sample(vae, count=105, seed=3, out=tmp_path)) == ["samples", "samples.png"]
    np.testing.assert_allclose([read(path) for path in sorted(tmp_path.glob("samples/*"))], expected, atol=1)


def test_a_picture_is_most_like_itself(vae, photos, tmp_path):
    sample(vae, like=photos / "=low" / "7.png", data=photos, count=3, out=tmp_path)
    rows = list(csv.DictReader((tmp_path / "similar.csv").read_text().splitlines()))
    assert [row["rank"] for row in rows] == ["1", "2", "3"]
    assert (rows[0]["match"], rows[0]["class"], float(rows[0]["distance"])) == ("'=low/7.png", "'=low", 0)


def test_a_search_finds_held_out_images_too(vae, photos):
    found = Sampler(vae).similar(photos, count=1)
    assert found.among.names[found.places[:, 0]].tolist() == found.queries.names.tolist()


@pytest.mark.parametrize(("taken", "out"), [("mine.png", "mine.png"), ("similar.csv", "."), ("samples", ".")])
def test_no_file_is_replaced(vae, tmp_path, taken, out):
    (tmp_path / taken).write_text("mine")
    with pytest.raises(UserError, match="exists"):
        sample(vae, out=tmp_path / out)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"reverse": True}, "cannot make translations.*offers: samples, reconstructions"),
        ({"classes": "top"}, "cannot make samples of a chosen class"),
        ({"guidance": 2}, "cannot take --guidance"),
        ({"make": "samples", "frames": 3}, "--frames would do nothing for samples"),
        ({"add": "top", "like": "a.png"}, "ask for different things"),
        ({"between": ["top", "missing.png"]}, "no file, folder or class missing.png"),
        ({"count": 0}, "count cannot be 0"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing(vae, tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match=message):
        sample(vae, **flags)
    assert not list(tmp_path.iterdir())


def test_the_built_in_digits_never_stand_in_for_arrays(tmp_path):
    run = Autoencoder(bars(classes=10), **BARELY, hidden=(8,), out=tmp_path / "run").learn().folder
    with pytest.raises(UserError, match="Give --data"):
        sample(run, out=tmp_path)


def test_a_run_whose_images_have_gone_makes_what_it_can(vae, photos, tmp_path, capsys):
    run = shutil.copytree(vae, tmp_path / "run")
    (run / "config.json").write_text((run / "config.json").read_text().replace(photos.name, "gone"))
    assert names(sample(run, out=tmp_path, verbose=True)) == ["samples.png"]
    assert "gone" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("learner", "settings", "flags"),
    [(GAN, {"condition": "class"}, {}), (Diffusion, {}, {"steps": 2, "guidance": 2})],
)
def test_samples_of_a_class_go_in_its_folder(learner, settings, flags, tmp_path):
    images, labels = bars()
    data = images, np.array(["../up", "b"])[labels]
    run = learner(data, **BARELY, **settings, width=8, out=tmp_path / "run").learn().folder
    sample(run, classes=["B", "../up"], count=3, singles=True, out=tmp_path, **flags)
    found = sorted(path.relative_to(tmp_path / "samples").as_posix() for path in tmp_path.glob("samples/*/*"))
    assert found == ["_._up/1.png", "b/0.png", "b/2.png"]


def test_a_cyclegan_translates_its_own_images_both_ways(tmp_path):
    learner = CycleGAN(**BARELY, width=4, out=tmp_path / "run").learn()
    sample(learner.folder, out=tmp_path / "there.png"), sample(learner.folder, reverse=True, out=tmp_path / "back.png")
    assert read(tmp_path / "there.png")[0, 0].max() < 50  # chalk on a blackboard
    assert read(tmp_path / "back.png")[0, 0].min() > 150  # ink on paper


def test_pictures_keep_their_names_and_sizes(tmp_path):
    run = Pretext(bars(16, 16, 16, 3), **BARELY, task="inpainting", out=tmp_path / "run").learn().folder
    mine, picture, mask = tmp_path / "mine", bars(1, 21, 30, 3)[0][0], np.zeros((21, 30), bool)
    mine.mkdir()
    Image.fromarray(picture).save(mine / "a.bmp"), Image.fromarray(picture[:17]).save(mine / "a.png")
    sample(run, data=mine, out=tmp_path)
    assert sorted(read(path).shape for path in tmp_path.glob("translations/a*.png")) == [(17, 30, 3), (21, 30, 3)]
    mask[8:12, 3:9] = True
    Image.fromarray(mask).save(tmp_path / "mask.png")
    sample(run, data=mine / "a.bmp", mask=tmp_path / "mask.png", out=tmp_path / "filled.png")
    np.testing.assert_array_equal((read(tmp_path / "filled.png") != picture).any(2), mask)
    assert next(Sampler(run).translations(picture)).shape == picture.shape


def test_a_gpu_makes_the_same_pictures(cuda, vae, tmp_path):
    on_cpu, on_gpu = (sample(vae, device=device, out=tmp_path / device) for device in ("cpu", "cuda"))
    assert names(on_cpu) == names(on_gpu)
    for kind in "samples", "reconstructions", "interpolations", "arithmetic":
        np.testing.assert_allclose(
            *(read(tmp_path / device / f"{kind}.png") * 1.0 for device in ("cpu", "cuda")), atol=1
        )
