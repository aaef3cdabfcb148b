import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn import datasets, decomposition, metrics, preprocessing

import generative
from generative.cluster import grouping, settling
from generative.cluster.catalogue import METHODS
from generative.pca import reducing
from generative.pca.projection import load_projection
from runkit.errors import UserError
from supervised.images import open_image, read_images


def blobs(rows=150):
    x, y = datasets.make_blobs(rows, centers=[[0, 0, 0], [10, 0, 10], [0, 10, 10]], random_state=0)
    return pd.DataFrame(x * [1, 1000, 1], columns=[*"abc"]).assign(kind=np.array([*"xyz"])[y])


def pictures(folder):
    return {path.stem for path in folder.glob("*.png")}


@pytest.fixture
def undrawn(monkeypatch):
    monkeypatch.setattr("runkit.figures.save", lambda figure, path: path.touch())


@pytest.mark.parametrize("model", METHODS)
def test_every_method_finds_three_blobs_unaided(tmp_path, undrawn, model):
    frame = blobs()
    run = grouping.train(frame, model=model, target="kind", most_clusters=5, out=tmp_path)
    written = pd.read_csv(tmp_path / "clusters.csv")
    assert list(written) == [*frame, "cluster"] and run.summary["clusters"] == 3
    agreement = metrics.adjusted_rand_score(frame.kind, written.cluster)
    assert run.summary["adjusted_rand_index"] == pytest.approx(agreement) and agreement > 0.8
    assert {"hierarchical": "dendrogram", "optics": "reachability", "hdbscan": "clusters", "spectral": "clusters"}.get(
        model, "choosing"
    ) in pictures(tmp_path)
    if model in ("kmeans", "gmm"):
        assert generative.load(tmp_path).predict(frame[[*"cba"]]).tolist() == written.cluster.tolist()
    else:
        with pytest.raises(UserError, match="cannot place new rows"):
            generative.load(tmp_path).predict(frame)


@pytest.mark.parametrize("model", ["spectral", "dbscan", "optics", "hdbscan"])
def test_the_methods_for_shapes_find_two_moons_unaided(tmp_path, undrawn, model):
    x, y = datasets.make_moons(400, noise=0.05, random_state=0)
    grouping.train(x, model=model, out=tmp_path)
    assert metrics.adjusted_rand_score(y, pd.read_csv(tmp_path / "clusters.csv").cluster) > 0.9


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "dbscan", "clusters": 3}, "Leave out --clusters"),
        ({"model": "means"}, "Did you mean kmeans"),
        ({"clusters": 151}, "cannot cluster this"),
        ({"model_kwargs": {"eps": 1}}, "no setting 'eps'"),
        ({"segment": True}, "is for a photo"),
    ],
)
def test_mistakes_are_named_and_leave_no_folder(tmp_path, settings, message):
    with pytest.raises(UserError, match=message):
        grouping.train(blobs(), out=tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("model", ["hierarchical", "spectral", "optics", "hdbscan"])
def test_a_quadratic_method_refuses_a_large_table_before_it_chooses_anything(tmp_path, monkeypatch, model):
    monkeypatch.setattr(settling, "_choose_count", None)
    with pytest.raises(UserError, match="rows"):
        grouping.train(np.random.default_rng(0).random((200_001, 2)), model=model, out=tmp_path)


def test_a_photo_is_compressed_by_colour_and_segmented_by_place(tmp_path, undrawn):
    photo = np.zeros((20, 60, 3), np.uint8)
    photo[:, :20], photo[:, 20:40], photo[:, 40:] = (200, 0, 0), (0, 0, 250), (200, 0, 0)
    Image.fromarray(photo).save(path := tmp_path / "flag.PNG")
    run = grouping.train(path, out=tmp_path / "colours")
    assert (run.summary["clusters"], run.summary["bits_per_pixel"], run.summary["rmse"]) == (2, 1, 0)
    np.testing.assert_array_equal(Image.open(run.folder / "compressed.png").convert("RGB"), photo)
    run = grouping.train(path, clusters=3, segment=True, out=tmp_path / "places")
    segments = np.asarray(Image.open(run.folder / "segments.png"))
    assert metrics.adjusted_rand_score(np.tile(np.arange(60) // 20, 20), segments.ravel()) == 1


def test_pca_of_a_table_is_that_of_its_z_scores(tmp_path):
    frame = blobs()
    run = reducing.train(frame, target="kind", variance=0.9, out=tmp_path)
    oracle = decomposition.PCA(0.9)
    expected = oracle.fit_transform(preprocessing.scale(frame[[*"abc"]]))
    assert run.summary["components"] == oracle.n_components_ == 2
    assert pd.read_csv(tmp_path / "components.csv")[["PC1", "PC2"]].to_numpy() == pytest.approx(expected)
    assert generative.load(tmp_path).transform(frame) == pytest.approx(expected)
    mean, axes, _, image = load_projection(tmp_path)
    assert (frame[[*"abc"]].to_numpy() - mean) @ axes.T == pytest.approx(expected) and image is None
    assert run.model.transform(frame[[*"abc"]].to_numpy()) == pytest.approx(expected)
    assert pictures(tmp_path) == {"variance", "projection", "loadings"}
    with pytest.raises(UserError, match="at most 3 --components"):
        reducing.train(frame, target="kind", components=4, out=tmp_path / "more")


@pytest.fixture
def faces(tmp_path):
    digits = datasets.load_digits(n_class=2)
    for i in range(30):
        (folder := tmp_path / "faces" / str(digits.target[i])).mkdir(parents=True, exist_ok=True)
        image = Image.fromarray((digits.images[i] * 15).astype(np.uint8))
        image.convert(["L", "RGB", "RGBA"][i % 3]).save(folder / f"{i:02}.png")
    (tmp_path / "faces/.DS_Store").write_text("x")
    (tmp_path / "faces/notes.txt").write_text("x")
    return tmp_path / "faces", digits.images[:30] * 15


def test_a_folder_of_images_and_an_array_of_them_give_the_same_components(tmp_path, undrawn, faces, capsys):
    folder, images = faces
    run = reducing.train(folder, components=4, out=tmp_path / "folder", verbose=True)
    assert "not images: notes.txt." in capsys.readouterr().out
    assert {"components", "reconstructions"} < pictures(run.folder)
    np.save(tmp_path / "images.npy", images.astype(np.uint8))
    reducing.train(tmp_path / "images.npy", components=4, out=tmp_path / "array")
    expected = decomposition.PCA(4, svd_solver="full").fit(images.reshape(30, -1) / 255).components_
    for name in ("folder", "array"):
        projection = load_projection(tmp_path / name)
        assert projection.image == (8, 8, 1) and projection.axes == pytest.approx(expected, abs=1e-8)
    assert grouping.train(folder, clusters=2, out=tmp_path / "groups").summary["adjusted_rand_index"] == 1
    (folder / "0/broken.jpg").write_text("x")
    with pytest.raises(UserError, match=r"broken\.jpg"):
        reducing.train(folder, out=tmp_path / "broken")


def test_images_in_any_mode_size_and_orientation(tmp_path):
    Image.fromarray(np.full((4, 6), 32_896, np.uint16)).save(tmp_path / "deep.png")
    Image.new("RGBA", (12, 8), (9, 9, 9, 0)).save(tmp_path / "clear.png")
    exif = Image.Exif()
    exif[0x0112] = 6  # turned by a quarter
    Image.new("RGB", (4, 6), "black").save(tmp_path / "turned.jpg", exif=exif)
    assert open_image(tmp_path / "turned.jpg").size == (6, 4)
    images = read_images([tmp_path / name for name in ("deep.png", "clear.png", "turned.jpg")])
    assert images.shape == (3, 4, 6, 1) and images.mean((1, 2, 3)).tolist() == [128, 255, 0]


def test_an_array_of_objects_is_not_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}, {}]))
    with pytest.raises(UserError, match="array of numbers"):
        reducing.train(tmp_path / "a.npy", out=tmp_path / "run")


@pytest.mark.parametrize(
    ("command", "said"), [("cluster", "Adjusted Rand index"), ("pca", "2 of 4 dimensions explain 95.8%")]
)
def test_the_commands_run_without_torch(tmp_path, command, said):
    words = [sys.executable, "-X", "importtime", "-m", f"generative.{command}", "--data", "iris"]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and said in done.stdout and " torch\n" not in done.stderr, done.stderr[-2000:]
    assert len(list(tmp_path.glob(f"runs/{command}/iris/*/summary.json"))) == 1
