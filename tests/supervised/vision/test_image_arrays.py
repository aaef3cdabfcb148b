import gzip
import shutil
import struct
import tracemalloc

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn.datasets import load_digits

from generative.config import UnlabelledConfig
from generative.data import read_data
from runkit import episodes, memory, spill
from runkit.errors import UserError
from supervised.vision.config import ImageConfig
from supervised.vision.data import read_all, read_sets
from supervised.vision.splits import Splits

X = np.random.default_rng(0).integers(256, size=(9, 6, 5, 3), dtype=np.uint8)
GREY, Y = X[..., 0], np.array([2, 10, 7, 2, 10, 7, 7, 2, 2])
TRAIN, TEST = slice(6), slice(6, 9)


def idx(path, array):
    content = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.astype(np.uint8).tobytes()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return path


def assert_holds(found, images, labels):
    np.testing.assert_array_equal(found.images(), images.reshape(*images.shape[:3], -1), strict=True)
    if labels is None:
        assert found.labels is None
    else:
        assert [found.classes[label] for label in found.labels] == [str(label) for label in labels]


def assert_split(data, images=X):
    train, test = read_sets(data)
    assert_holds(train, images[TRAIN], Y[TRAIN])
    assert_holds(test, images[TEST], Y[TEST])
    assert train.classes == test.classes == ("2", "7", "10")


def test_the_digits_need_no_file():
    digits = load_digits()
    for name in None, "digits":
        assert_holds(read_sets(name)[0], (digits.images * 255 // 16).astype(np.uint8), digits.target)


@pytest.mark.parametrize(
    "pattern", ["{}-{}-idx{}-ubyte.gz", "{}-{}.idx{}-ubyte", "MNIST/raw/emnist-digits-{}-{}-idx{}-ubyte", "{}/{}.idx"]
)
def test_idx_files_by_the_folder_or_singly(tmp_path, pattern):
    for split, rows in ("train", TRAIN), ("t10k", TEST):
        images = idx(tmp_path / pattern.format(split, "images", 3), GREY[rows])
        idx(tmp_path / pattern.format(split, "labels", 1), Y[rows])
    idx(images.with_name(images.name.removesuffix(".gz") + ".gz"), GREY[TEST])
    Image.new("L", (4, 4)).save(tmp_path / "preview.png")
    assert_split(tmp_path, GREY)
    assert_holds(read_sets(images)[0], GREY[TEST], Y[TEST])
    assert_holds(read_all(tmp_path, (1, 6, 5), ("10", "7", "2")), GREY, Y)


@pytest.mark.parametrize("name", ["images.idx3-ubyte", "images-idx3-ubyte.gz", "images.npy", "images.npz"])
def test_a_file_cut_anywhere_is_named(tmp_path, name):
    path = tmp_path / name
    {".npy": np.save, ".npz": np.savez_compressed}.get(path.suffix, idx)(path, GREY)
    whole = path.read_bytes()
    for length in [*range(0, len(whole), 13), len(whole) - 1]:
        path.write_bytes(whole[:length])
        with pytest.raises(UserError, match=f"Cannot read .*{name}"):
            read_sets(path)


def test_files_that_do_not_match(tmp_path):
    images, labels = idx(tmp_path / "train-images-idx3-ubyte", GREY), idx(tmp_path / "train-labels-idx1-ubyte", Y[:4])
    with pytest.raises(UserError, match=r"9 images in .*train-images-idx3-ubyte, but 4 labels"):
        read_sets(tmp_path)
    with pytest.raises(UserError, match=r"train-labels-idx1-ubyte has the shape \(4,\)"):
        read_sets(labels)
    images.write_bytes(images.read_bytes() + b"\0")
    with pytest.raises(UserError, match="goes on past the 9 x 6 x 5 values"):
        read_sets(images)


@pytest.mark.parametrize(
    "keys",
    [
        "x_train y_train x_test y_test",
        "X_train Y_train X_val Y_val",
        "trainX trainY testX testY",
        "xtrain ytrain xtest ytest",
        "train_images train_labels test_images test_labels",
        "images labels test_images test_labels",
        "train train_labels test test_labels",
        "arr_0 arr_1 arr_2 arr_3",
        "arr_0 arr_2 arr_1 arr_3",
    ],
)
def test_the_usual_keys(tmp_path, keys):
    arrays = dict(sorted(zip(keys.split(), (X[TRAIN], Y[TRAIN], X[TEST], Y[TEST]), strict=True), key=lambda x: x[0]))
    np.savez_compressed(tmp_path / "data.npz", **arrays)
    assert_split(tmp_path / "data.npz")
    assert_split(arrays)


@pytest.mark.parametrize("form", ["npy", "npz", "npz each"])
def test_a_folder_of_arrays(tmp_path, form):
    for split, rows in ("train", TRAIN), ("test", TEST):
        if form == "npz":
            np.savez(tmp_path / split, X[rows], Y[rows])
        else:
            save = np.save if form == "npy" else np.savez
            save(tmp_path / f"k49-{split}-imgs", np.asfortranarray(X[rows]))
            save(tmp_path / f"k49-{split}-labels", Y[rows])
    assert_split(tmp_path)


def test_other_arrays_are_named_and_never_unpickled(tmp_path, capsys):
    np.savez(path := tmp_path / "a.npz", images=X, labels=Y, masks=GREY, class_names=["a", "b"], about={"by": "me"})
    assert_holds(read_sets(path)[0], X, Y)
    assert "a.npz:masks, a.npz:class_names, a.npz:about" in capsys.readouterr().err
    for arrays, message in [
        ({"x": X, "y": Y.astype(object)}, "never unpickled"),
        ({"left": X, "right": X}, "several arrays that could be its images"),
        ({"a": Y, "b": Y}, "has no images"),
    ]:
        np.savez(path, **arrays)
        with pytest.raises(UserError, match=message):
            read_sets(path)


@given(
    st.sampled_from([X, GREY[..., None]]),
    st.sampled_from([(0, 1), (-1, 1), (0, 255)]),
    st.sampled_from(["float16", "float32", ">f8"]),
    st.sampled_from([1, 3]),
)
def test_every_layout_and_scale_gives_the_same_bytes(images, scale, dtype, channel_axis):
    floats = np.moveaxis(np.interp(images, (0, 255), scale).astype(dtype), 3, channel_axis)
    assert_holds(read_sets(floats)[0], images, None)


def test_whole_numbers_and_tensors():
    assert_holds(read_sets(X.astype(int))[0], X, None)
    assert_holds(read_sets(X.astype(np.uint16) * 257)[0], X, None)
    for dtype in bool, np.uint8:
        assert_holds(read_sets((X > 99).astype(dtype))[0], (X > 99) * np.uint8(255), None)
    tensor = (torch.tensor(X) / 255).permute(0, 3, 1, 2).requires_grad_()
    for images in tensor, list(tensor):
        assert_holds(read_sets((images, torch.tensor(Y)))[0], X, Y)
    assert_holds(read_all(tensor[0], (3, 6, 5)), X[:1], None)
    assert_holds(read_all(GREY[0], (1, 6, 5)), GREY[:1], None)
    assert_holds(read_sets(GREY[:, :5].reshape(9, 25))[0], GREY[:, :5], None)
    assert_split(((X[TRAIN], Y[TRAIN]), (X[TEST], Y[TEST])))


@pytest.mark.parametrize(("train", "dark", "byte"), [(X / 1, 1.0, 1), (X / 127.5 - 1, 0.2, 153)])
def test_the_test_has_the_scale_of_the_training_images(train, dark, byte):
    test = np.full(X.shape, dark)
    assert (read_sets({"x_train": train, "x_test": test})[1].images() == byte).all()
    assert (Splits.read(train, test, ImageConfig()).test.images() == byte).all()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((X - X.mean()) / X.std(), "before any standardising"),
        (X * 4.0, "run from 0 to 1020"),
        (np.where(X > 250, np.nan, X), "not a number"),
        ({"x_train": X / 255, "x_test": X / 1}, "differ in scale"),
        (X[..., :2], r"shape \(9, 6, 5, 2\)"),
        (X[:0], r"shape \(0, 6, 5, 3\)"),
        ((X, np.where(Y == 10, np.nan, Y)), "no label: those at 1, 4"),
        ([X[0], X[1, :4]], "differ in shape"),
    ],
)
def test_arrays_that_are_refused(data, message):
    with pytest.raises(UserError, match=message):
        read_sets(data)


def test_labels_in_any_form(capsys):
    for labels in Y[:, None], Y[None], Y / 1, Y.tolist(), Y.astype(str), Y.astype("S"), Y.astype(object), np.eye(11)[Y]:
        assert_holds(read_sets((X, labels))[0], X, Y)
    for labels in Y / 3, np.ones((9, 2)):
        assert_holds(read_sets((X, labels))[0], X, None)
        assert "not one class for each image" in capsys.readouterr().err


def test_size_and_grey_apply_to_every_source_and_only_a_recording_stays_large(tmp_path):
    frames = np.full((4, 120, 90, 3), (200, 100, 50), np.uint8)
    columns, image = {"seen": episodes.Column("uint8", (3, 120, 90))}, episodes.ImageColumn("seen", 0, 255, False)
    writer = episodes.Writer(tmp_path, episodes.Header(columns, image))
    writer.extend({"seen": np.moveaxis(frames, 3, 1)})
    writer.end({}, True)
    writer.close()
    recorded, _ = read_sets(tmp_path)
    assert_holds(recorded, frames, None)
    assert read_sets(frames)[0].shape == (3, 64, 48) and read_sets(recorded)[0].store is recorded.store
    for data in tmp_path, frames, recorded:
        assert_holds(read_sets(data, 8, True)[0], np.full((4, 8, 6), 124, np.uint8), None)  # .299 R + .587 G + .114 B
    assert read_sets("digits", 12)[0].shape == (1, 12, 12)


@given(st.lists(st.integers(0, 9), min_size=11, max_size=40), st.integers(0, 99))
def test_held_out_images_are_apart_and_leave_every_class_to_learn_from(labels, seed):
    labels = [*labels, 10]
    data = Splits.read((np.zeros((len(labels), 4, 5)), labels), None, ImageConfig(seed=seed))
    assert sorted([*data.train.rows, *data.validation.rows]) == list(range(len(labels)))
    assert len(data.validation) and len(set(data.train.labels)) == len(set(labels))


@pytest.fixture
def little_memory(monkeypatch, tmp_path):
    monkeypatch.setattr(memory, "SURELY_FREE", 0)
    monkeypatch.setattr(memory, "available_bytes", lambda: 0)
    monkeypatch.setattr(spill, "BLOCK_BYTES", 2**14)
    monkeypatch.setattr(spill, "_file_system", lambda folder: "tmpfs" if folder.name == "in memory" else "ext4")
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    return tmp_path / "scratch"


@pytest.mark.parametrize("form", ["folder", "data.npz"])
def test_a_large_set_stays_on_the_disk_in_a_file_with_no_name(tmp_path, little_memory, form):
    images = np.broadcast_to(np.arange(400)[:, None, None, None] % 250 + np.arange(3), (400, 64, 64, 3)).astype("u1")
    if form == "folder":
        (tmp_path / form).mkdir()
        for i, image in enumerate(images):
            Image.fromarray(image).save(tmp_path / form / f"{i:03}.bmp")
    else:
        np.savez(tmp_path / form, images.astype(np.float32))
    tracemalloc.start()
    data = Splits.read(tmp_path / form, None, ImageConfig(threads=1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < images.nbytes / 2 and list(little_memory.iterdir()) == []
    assert_holds(data.train, images[data.train.rows], None)


def test_a_disk_without_room_is_refused_and_a_folder_in_memory_is_passed_over(tmp_path, little_memory, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path / "in memory"))
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache")
    usage = shutil.disk_usage(tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: usage._replace(free=100))
    with pytest.raises(UserError, match=r"cache has 0\.0 GB of disk.*TMPDIR"):
        read_sets(X / 255)


def test_clustering_and_pca_read_idx_and_npz_files_whole(tmp_path):
    np.savez(tmp_path / "data.npz", x_train=GREY[TRAIN], y_train=Y[TRAIN], x_test=GREY[TEST], y_test=Y[TEST])
    idx(tmp_path / "idx/images-idx3-ubyte.gz", GREY), idx(tmp_path / "idx/labels-idx1-ubyte.gz", Y)
    for name in "data.npz", "idx":
        found = read_data(tmp_path / name, UnlabelledConfig())
        np.testing.assert_array_equal(found.matrix, GREY.reshape(9, -1) / 255)
        assert found.fitted.image == (6, 5, 1)
        assert [found.known.labels[code] for code in found.known.values] == [str(label) for label in Y]
