"""A tiny run of each model of data in the released format, with the answers that it gave when it was made."""

import json
from pathlib import Path

import pytest

import generative
import supervised

STORED = Path(__file__).parents[2] / "stored/data-format-1"
EXPECTED = json.loads((STORED / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED["answers"])
def test_a_stored_model_gives_the_same_answers(name):
    rows = EXPECTED["rows"]
    if name.endswith(("-verdict", "-price")):
        model = supervised.load(STORED / name)
        answers = model.predict_proba(rows)[:, 1] if hasattr(model.estimator, "predict_proba") else model.predict(rows)
    elif name == "pca":
        answers = generative.load(STORED / name).transform(rows)[:, 0]
    else:
        model = generative.load(STORED / name)
        answers = model.predict(rows) if name in ("kmeans", "gmm") else model.estimator.labels_[:4]
    expected = EXPECTED["answers"][name]
    assert answers.tolist() == (expected if answers.dtype == object else pytest.approx(expected, rel=1e-5, abs=1e-9))
