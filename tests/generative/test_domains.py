import numpy as np
import pytest
from PIL import Image

from generative.domains import SOURCES, read_domains
from runkit.errors import UserError
from supervised.vision.config import ImageConfig


def read(paired=True, config=None, **sources):
    return read_domains(dict.fromkeys(SOURCES) | sources, config or ImageConfig(), paired)


def folder(path, shades, size=(6, 4), colour=False):
    for name, shade in shades.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", size, (shade, 0, 255) if colour else (shade,) * 3).save(path / name)
    return str(path)


def shades(images):
    return images.images()[:, 0, 0, 0].tolist()


def flat(count):
    return np.arange(10, 10 + count, dtype=np.uint8)[:, None, None] * np.ones((4, 4), np.uint8)


def assert_in_pairs(data, *splits):
    for images in splits:
        assert shades(data.targets_of(images)) == [shade + 100 for shade in shades(images)]


def test_files_are_paired_by_name_whatever_their_case_ending_size_and_colour(tmp_path):
    inputs = folder(tmp_path / "a", {f"{name}.png": 10 * i for i, name in enumerate("aBcDe")})
    targets = {f"{name}.bmp": 100 + 10 * i for i, name in enumerate("AbCdE")}
    data = read(data=inputs, targets=folder(tmp_path / "b", targets, (12, 8), colour=True))
    assert data.train.shape == data.targets.train.shape == (3, 4, 6)
    assert len(data.train) + len(data.validation) == 5
    assert_in_pairs(data, data.train, data.validation)


def test_the_splits_of_two_folders_are_kept(tmp_path):
    names = ["train/1.png", "train/2.png", "train/3.png", "val/1.png", "val/2.png", "test/1.png"]
    inputs, targets = (folder(tmp_path / f"{base}", {n: base + i for i, n in enumerate(names)}) for base in (10, 110))
    data = read(data=inputs, targets=targets)
    assert [shades(images) for images in (data.train, data.validation, data.test)] == [[10, 11, 12], [13, 14], [15]]
    assert_in_pairs(data, data.train, data.validation, data.test)


def test_arrays_are_paired_in_order_even_if_one_has_labels():
    labelled = flat(40), np.arange(40) // 2
    data = read(data=labelled, targets=flat(40) + 100, test_data=flat(3), test_targets=flat(3) + 100)
    assert data.train.shape == (1, 4, 4) and len(data.test) == 3
    assert_in_pairs(data, data.train, data.validation, data.test)


def test_a_test_part_on_one_side_alone_is_left_out_aloud(capsys):
    data = read(data={"x_train": flat(9), "x_test": flat(4)}, targets=flat(9) + 100)
    assert data.test is None and "its 4 test images" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("inputs", "targets", "message"),
    [
        ("1.png 2.png 3.png 4.png", "1.png 2.png 3.png", r"4.png in \S+a has no partner of that name in \S+b\."),
        ("1.png 2.png 3.png", "1.png 2.png 3.png 5.png 6.png", r"5.png in \S+b has no partner.*nor have 1 more"),
        ("1.png 2.png 3.png", "1.png 2.png 3.png 3.bmp", "3.bmp and 3.png in .* would have the same partner"),
    ],
)
def test_a_file_without_one_partner_is_named(tmp_path, inputs, targets, message):
    a, b = (folder(tmp_path / name, dict.fromkeys(files.split(), 9)) for name, files in (("a", inputs), ("b", targets)))
    with pytest.raises(UserError, match=message):
        read(data=a, targets=b)
    assert len(read(False, data=a, targets=b).targets.train) == len(targets.split()) - 1


def test_other_mistakes_are_named(tmp_path):
    with pytest.raises(UserError, match="there are 5 in the array and 6 in"):
        read(data=flat(5), targets=flat(6))
    with pytest.raises(UserError, match="only one has file names"):
        read(data=flat(1), targets=folder(tmp_path, {"1.png": 9}))
    with pytest.raises(UserError, match=r"Give both --data .* and --targets"):
        read(data=flat(5))
    with pytest.raises(UserError, match=r"Give both --test-data .* and --test-targets"):
        read(test_targets=flat(5))


def test_the_built_in_digits_are_in_pairs_or_disjoint():
    pairs, unpaired = read(config=ImageConfig(grey=True)), read(False)
    assert pairs.train.shape == (1, 8, 8)
    assert np.corrcoef(pairs.train.images().ravel(), pairs.targets.train.images().ravel())[0, 1] < -0.9
    assert unpaired.train.shape == (3, 8, 8) and not set(unpaired.train.rows) & set(unpaired.targets.train.rows)
