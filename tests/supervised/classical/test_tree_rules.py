import itertools

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_breast_cancer

from supervised.classical import (
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
    RandomForestClassifier,
)
from supervised.classical.trees import picture
from supervised.classical.trees.rules import as_text, draw


def test_agreeing_leaves_are_merged():
    model = DecisionTreeClassifier().fit([[0], [0], [1], [1], [1], [2], [2]], [0, 0, 0, 0, 1, 1, 1])
    assert model.get_n_leaves() == 3
    assert as_text(model, ["angle"], class_names=["left", "right"]).splitlines() == [
        "if angle <= 1.5:",
        "    predict left  (80% of 5 rows)",
        "else:",
        "    predict right  (100% of 2 rows)",
    ]
    assert as_text(model, ["angle"], max_depth=0) == "predict 0  (57% of 7 rows; cut short, 2 rules below)"


def test_categories_are_named_and_grouped():
    model = ID3Classifier(categorical=(0,)).fit([[0], [1], [1], [2], [3]], ["a", "b", "b", "a", "c"])
    assert as_text(model, ["colour"], categories={0: ["red", "dark\ngreen", "blue"]}).splitlines() == [
        "if colour in {red, blue}:",
        "    predict a  (100% of 2 rows)",
        "elif colour is 3:",
        "    predict c  (100% of 1 row)",
        "else:  # colour is dark green",
        "    predict b  (100% of 2 rows)",
    ]


def test_gaps_are_mentioned():
    X = [[1], [1], [2], [2], [np.nan]]
    assert "if x <= 1.5 or x is missing:" in as_text(DecisionTreeClassifier().fit(X, [0, 0, 1, 1, 0]), ["x"])
    assert "if x is known:" in as_text(DecisionTreeClassifier().fit(X, [0, 0, 0, 0, 1]), ["x"])
    assert "no x is shared" in as_text(C45Classifier(confidence=None).fit(X, [0, 0, 1, 1, 0]), ["x"])


def test_numbers_have_the_digits_they_need():
    text = as_text(DecisionTreeRegressor().fit([[1.7e9], [1.7e9 + 1]], [1e9, 1e9 + 0.25]), ["time"])
    assert "time <= 1700000000.5:" in text and "predict 1000000000.25 " in text
    assert "x <= 0.3333:" in as_text(DecisionTreeRegressor().fit([[0], [2 / 3]], [0, 1]), ["x"])


def test_following_the_text_gives_the_trees_predictions():
    X, y = load_breast_cancer(return_X_y=True)
    model = DecisionTreeClassifier(min_samples_leaf=3, random_state=0).fit(X, y)
    lines = as_text(model, [str(column) for column in range(30)]).splitlines()
    for row, expected in zip(X, model.predict(X), strict=True):
        at = 0
        while (words := lines[at].split())[0] == "if":
            if row[int(words[1])] > float(words[3][:-1]):
                at = lines.index(lines[at].split("if")[0] + "else:", at)
            at += 1
        assert int(words[1]) == expected


def test_bad_arguments():
    X, y = [[0], [1]], [0, 1]
    model = DecisionTreeClassifier().fit(X, y)
    with pytest.raises(ValueError, match="feature_names has 2"):
        as_text(model, ["a", "b"])
    with pytest.raises(ValueError, match="class_names has 1"):
        as_text(model, ["a"], class_names=["b"])
    with pytest.raises(ValueError, match="single decision tree"):
        as_text(RandomForestClassifier(2).fit(X, y), ["a"])
    with pytest.raises(ValueError, match="not fitted"):
        as_text(DecisionTreeClassifier(), ["a"])


@pytest.mark.parametrize("cls", [DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier, C45Classifier])
def test_no_text_in_a_picture_overlaps_or_leaves_it(cls, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(40, size=2000), rng.random(2000)]
    y = (X[:, 0] + (X[:, 1] > 0.5) * (rng.random(2000) < 0.3)) % 30
    X[::50, 0] = np.nan
    figures, save = [], picture.save
    monkeypatch.setattr(picture, "save", lambda figure, path: (figures.append(figure), save(figure, path)))
    names, categories = (
        ["cost in $\\nonsense{$ " * 9, "x" * 80],
        {0: [f"$_{code}^$ with a long name" for code in range(40)]},
    )
    model = cls(categorical=(0,), random_state=0).fit(X, y)
    draw(model, str(tmp_path / "tree.png"), names, categories=categories, max_depth=2, title="$^$")
    with Image.open(tmp_path / "tree.png") as image:
        assert image.format == "PNG" and max(image.size) < 4000
    texts = [text for text in figures[0].texts if text.get_text()]
    assert any("\n… " in text.get_text() for text in texts)
    extents = [text.get_window_extent() for text in texts]
    assert all(figures[0].bbox.contains(*corner) for extent in extents for corner in extent.corners())
    assert not any(a.overlaps(b) for a, b in itertools.combinations(extents, 2))


def test_a_lone_leaf(tmp_path):
    model = DecisionTreeRegressor().fit([[0], [1]], [2.5, 2.5])
    draw(model, tmp_path / "leaf.png", ["x"])
    assert as_text(model, ["x"]) == "predict 2.5  (2 rows)" and (tmp_path / "leaf.png").stat().st_size
