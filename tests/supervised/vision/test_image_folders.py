import numpy as np
import pytest
from PIL import Image

from runkit import runs
from runkit.errors import UserError
from supervised.images import typical_size
from supervised.vision.config import ImageConfig
from supervised.vision.data import read_all, read_sets
from supervised.vision.splits import Splits


def fill(folder, *names, size=(6, 4)):
    """Each image has its place among the names as its shade."""
    for shade, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", size, shade).save(folder / name)
    return folder


def pets(*prefixes):
    return [f"{prefix}{pet}/{i}.png" for prefix in prefixes for pet in ("cat", "dog") for i in range(2)]


def shades(images):
    return images.images()[:, 0, 0, 0].tolist()


def labelled(images):
    return [images.classes[label] for label in images.labels]


def splits(data, test_data=None):
    return Splits.read(data, test_data, ImageConfig())


def test_sub_folders_are_classes_and_numbers_sort_by_value(tmp_path):
    images, test = read_sets(fill(tmp_path, "10/a.png", "2/deeper/b.BMP", "2/c.tif"))
    assert (images.classes, labelled(images), shades(images), test) == (("2", "10"), ["10", "2", "2"], [0, 2, 1], None)
    assert images.shape == (1, 4, 6) and images.names.tolist() == ["10/a.png", "2/c.tif", "2/deeper/b.BMP"]


@pytest.mark.parametrize(
    "prefixes",
    [
        ("train/", "test/"),
        ("TRAIN/", "Val/"),
        ("Training/", "Testing/"),
        ("training_set/", "validation-set/"),
        ("train2017/", "valid2017/"),
        ("seg_train/seg_train/", "seg_test/seg_test/"),
        ("archive/pets/train/train/", "archive/pets/test1/"),
    ],
)
def test_splits_are_never_classes(tmp_path, prefixes):
    train, test = read_sets(fill(tmp_path, *pets(*prefixes)))
    assert train.classes == test.classes == ("cat", "dog")
    assert (shades(train), shades(test), test.labels.tolist()) == ([0, 1, 2, 3], [4, 5, 6, 7], [0, 0, 1, 1])


@pytest.mark.parametrize(
    ("names", "classes", "learned", "tested"),
    [
        (["train/a.png", "test/b.png"], (), [0], [1]),
        (["train/train/a.png", "test/test/b.png"], (), [0], [1]),
        (["cat/a.png", "dog/b.png", "test/dog/c.png"], ("cat", "dog"), [0, 1], [2]),
        (["cat/train/a.png", "cat/test/b.png", "dog/train/c.png"], ("cat", "dog"), [0, 2], [1]),
        (["train/cat/a.png", "train/dog/b.png"], ("cat", "dog"), [0, 1], None),
        (["Invalid/a.png", "Valid/b.png"], ("Invalid", "Valid"), [0, 1], None),
        (["preview.png", "archive/train/a.png", "archive/test/b.png"], (), [1], [2]),
        (["a.png", "test/b.png"], (), [0], [1]),
        (["only/a.png", "only/b.png"], (), [0, 1], None),
        (["bullet_train/a.png", "test_tube/b.png"], ("bullet_train", "test_tube"), [0, 1], None),
        (["car/a.png", "plane/b.png", "train/c.png"], ("car", "plane", "train"), [0, 1, 2], None),
        (["train/car/a.png", "train/train/b.png", "test/car/c.png"], ("car", "train"), [0, 1], [2]),
    ],
)
def test_layouts(tmp_path, names, classes, learned, tested):
    train, test = read_sets(fill(tmp_path / "test", *names))
    assert (train.classes, shades(train), test and shades(test)) == (classes, learned, tested)


def test_three_splits_each_play_their_part(tmp_path):
    folder = fill(tmp_path, *pets("train/", "val/", "test/"))
    data = splits(folder)
    assert [sorted(shades(each)) for each in (data.train, data.validation, data.test)] == np.r_[:12].reshape(
        3, 4
    ).tolist()
    assert shades(read_sets(folder)[0]) == list(range(8))
    assert shades(read_all(folder, (1, 4, 6))) == list(range(12))
    assert shades(splits(folder / "train", folder).test) == [8, 9, 10, 11]


def test_two_folders_for_one_split_are_refused(tmp_path):
    with pytest.raises(UserError, match="several folders of test images: testA, testB"):
        read_sets(fill(tmp_path, "trainA/a.png", "trainB/a.png", "testA/a.png", "testB/a.png"))


def test_whatever_is_left_out_is_named(tmp_path, capsys):
    fill(tmp_path, *pets("train/"), "train/loose.png", "test/unlabelled.png", "extra/more.png")
    (tmp_path / "train/cat/notes.txt").write_text("")
    (tmp_path / "train/cat/._0.png").write_text("")
    train, test = read_sets(tmp_path)
    assert (shades(train), test) == ([0, 1, 2, 3], None)
    said = capsys.readouterr().err
    assert all(name in said for name in ("train/cat/notes.txt", "train/loose.png", "extra/more.png", "1 test images"))
    everything = read_all(tmp_path, train.shape, train.classes)
    assert (sorted(shades(everything)), everything.labels) == (list(range(7)), None)


def test_a_few_images_in_folders_do_not_push_out_many_loose_ones(tmp_path, capsys):
    images, _ = read_sets(fill(tmp_path, "a.png", "b.png", "c.png", "old/d.png", "older/e.png"))
    assert (len(images), images.labels) == (5, None) and "not taken as classes" in capsys.readouterr().err


def test_an_unknown_class_stops_a_test_but_not_a_prediction(tmp_path, capsys):
    data, new = fill(tmp_path / "pets", *pets("")), fill(tmp_path / "new", "Dog/a.png")
    assert splits(data, new).test.labels.tolist() == read_all(new, (1, 4, 6), ("cat", "dog")).labels.tolist() == [1]
    fill(new, "owl/b.png")
    with pytest.raises(UserError, match="training images lack: owl"):
        splits(data, new)
    images = read_all(new, (1, 4, 6), ("cat", "dog"))
    assert (len(images), images.labels) == (2, None) and "no class named owl" in capsys.readouterr().err


def test_every_unreadable_file_is_named(tmp_path):
    fill(tmp_path, *(f"{i}.png" for i in range(40)), "cut.jpg", size=(40, 40))
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "cut.jpg").read_bytes()[:-12])
    (tmp_path / "0.png").write_text("<html>")
    (tmp_path / "gone.png").symlink_to("nowhere")
    with pytest.raises(UserError, match=r"(?s)/0\.png.*cut\.jpg.*gone\.png"):
        read_sets(tmp_path)


def test_linked_folders_are_read_and_runs_are_not(tmp_path):
    folder = fill(tmp_path / "set", "cat/a.png", "runs/first/samples.png", "runs/first/more/0.png", "samples.png")
    (folder / "dog").symlink_to(fill(tmp_path / "elsewhere", "b.png"))
    (folder / "cat/back").symlink_to(folder)
    for run in folder / "runs/first", folder:
        runs.write_config(run, "classify", {})
    assert read_all(folder, (1, 4, 6)).names.tolist() == ["cat/a.png", "dog/b.png"]


@pytest.mark.parametrize(
    ("usual", "options", "shape"),
    [
        ((30, 20), {}, (1, 20, 30)),
        ((96, 96), {}, (1, 96, 96)),
        ((400, 300), {}, (1, 48, 64)),
        ((1000, 20), {}, (1, 16, 800)),
        ((400, 300), {"size": 100}, (1, 75, 100)),
        ((30, 20), {"size": 100, "shape": (3, 5, 7)}, (3, 5, 7)),
    ],
)
def test_the_typical_image_sets_the_size(tmp_path, usual, options, shape):
    fill(fill(tmp_path, "a.png", size=(3, 900)), "b.png", "c.png", size=usual)
    assert read_sets(tmp_path, **options)[0].shape == shape


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_a_turned_photo_is_upright(tmp_path, suffix):
    lying, exif = Image.new("L", (16, 32)), Image.Exif()
    lying.paste(255, (0, 0, 8, 32))
    exif[0x0112] = 6  # its left side is the top
    lying.save(path := tmp_path / f"photo.{suffix}", exif=exif, lossless=True)
    assert typical_size([path]) == (16, 32)
    image = read_sets(path, grey=True)[0].images()[0, ..., 0]
    assert image[:8].min() > 250 and image[8:].max() < 5


@pytest.mark.parametrize("grey", [False, True])
def test_a_picture_is_the_same_in_training_and_however_it_comes_to_a_model(tmp_path, grey):
    rng = np.random.default_rng(0)
    for name, mode, size in ("a.png", "RGBA", (50, 31)), ("b.jpg", "CMYK", (300, 200)), ("c.gif", "P", (20, 45)):
        Image.fromarray(rng.integers(256, size=(*size, 4), dtype=np.uint8)).convert(mode).save(tmp_path / name)
    train, _ = read_sets(tmp_path, 16, grey)
    assert train.shape[0] == (1 if grey else 3)
    for name, expected in zip(train.names, train.images(), strict=True):
        np.testing.assert_array_equal(read_all(tmp_path / name, train.shape).images()[0], expected)
    with Image.open(tmp_path / "a.png") as picture:
        for form in picture, [picture], np.asarray(picture), np.asarray(picture) / 255, [str(tmp_path / "a.png")]:
            np.testing.assert_array_equal(read_all(form, train.shape).images(), train.images()[:1])


def test_paths_that_hold_no_images(tmp_path):
    (tmp_path / "table.csv").write_text("")
    for name, message in ("typo", "does not exist"), ("", "no images, only table.csv"), ("table.csv", "not a kind"):
        with pytest.raises(UserError, match=message):
            read_sets(tmp_path / name)
    with pytest.raises(UserError, match="only one image"):
        splits(fill(tmp_path, "a.png") / "a.png")
