import csv
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import supervised
from runkit.cli import list_commands
from runkit.errors import UserError
from supervised.predict import Config, predict
from supervised.vision.classify import Classify
from supervised.vision.command import main
from tests.images import bars

CLASSES = ["=top", "bottom"]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """With a folder of `photos`, and the command's `run` on them."""
    home = tmp_path_factory.mktemp("labelling")
    for i, (image, label) in enumerate(zip(*bars(20, 10, 14, 3), strict=True)):
        (home / "photos" / CLASSES[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(home / "photos" / CLASSES[label] / f"{i}.png")
    flags = "--data photos --out run --model lenet --steps 20 --threads 1 --no-compile"
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as ending:
        patch.chdir(home)
        patch.setattr(sys, "argv", ["classify", *flags.split()])
        patch.setattr("gc.freeze", lambda: None)
        main(Classify)
    assert not ending.value.code
    return home


def predicted(home, data, out, **settings):
    predict(Config(run=str(home / "run"), data=str(data), out=str(out), **settings))
    with out.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_the_command_is_listed_and_draws_its_pictures(home):
    assert "python -m supervised.vision.classify " in list_commands(Path(supervised.__file__).parent)
    assert {path.stem for path in (home / "run").glob("*.png")} == {"confusion", "learning_curve", "samples"}


def test_a_folder_of_classes_is_labelled_and_scored_and_formulas_stay_text(home, tmp_path, capsys):
    rows = predicted(home, home / "photos", tmp_path / "out.csv", probabilities=True)
    chances = ["probability of =top", "probability of bottom"]
    assert list(rows[0]) == ["file", "label", "confidence", "prediction", *chances]
    assert len(rows) == 20 and {row["prediction"] for row in rows} == {"'=top", "bottom"}
    for row in rows:
        assert row["file"].split("/")[0] == row["label"] == row["prediction"]
        assert float(row["confidence"]) == max(float(row[name]) for name in chances)
        assert sum(float(row[name]) for name in chances) == pytest.approx(1)
    assert "the model learned from among them: accuracy 1." in capsys.readouterr().out


def test_new_pictures_of_any_size_and_name_are_labelled(home, tmp_path, capsys):
    names = ["a, b.JPG", os.fsdecode(b"caf\xe9.png") if sys.platform == "linux" else "cafe.png"]
    (tmp_path / "new").mkdir()
    for name, image in zip(names, bars(2, 50, 60)[0], strict=True):
        Image.fromarray(image[..., 0]).save(tmp_path / "new" / name)
    rows = predicted(home, tmp_path / "new", tmp_path / "out.csv")
    assert [(row["file"][:3], row["prediction"]) for row in rows] == [("a, ", "'=top"), ("caf", "bottom")]
    assert len(predicted(home, tmp_path / "new" / names[1], tmp_path / "out.csv")) == 1
    assert "one prediction to" in capsys.readouterr().out
    assert supervised.load(home / "run").predict(tmp_path / "new").tolist() == CLASSES


def test_arrays_are_numbered_and_wrong_labels_count(home, tmp_path, capsys):
    np.savez(tmp_path / "new.npz", images=bars(4, 10, 14, 3)[0], labels=["bottom", "bottom", "=top", "bottom"])
    rows = predicted(home, tmp_path / "new.npz", tmp_path / "out.csv")
    assert [row["image"] for row in rows] == ["0", "1", "2", "3"]
    assert "Against their own labels: accuracy 0.75." in capsys.readouterr().out


def test_another_file_is_never_replaced_and_flags_for_tables_are_refused(home, tmp_path):
    (tmp_path / "mine.csv").write_text("file,label\n")
    with pytest.raises(UserError, match="would be lost"):
        predicted(home, home / "photos", tmp_path / "mine.csv")
    assert (tmp_path / "mine.csv").read_text() == "file,label\n"
    with pytest.raises(UserError, match="--header-row"):
        predicted(home, home / "photos", tmp_path / "out.csv", header_row=2)
