import csv
import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn import linear_model, metrics, model_selection, pipeline, preprocessing

import supervised
from runkit.errors import UserError
from runkit.storage import read_state, write_state
from supervised import predict
from supervised.classical.catalogue import MODELS
from supervised.classical.fitting import search, training
from supervised.classical.fitting.training import train


def shop(rows=90, seed=0):
    """Each of its number, category and text says something of both targets."""
    rng = np.random.default_rng(seed)
    good = np.arange(rows) % 2
    size = (2 * good + rng.normal(0, 0.5, rows)).round(3)
    return pd.DataFrame(
        {
            "id": np.argsort(np.argsort(good, kind="stable")),
            "size": np.where(rng.random(rows) < 0.05, np.nan, size),
            "age": rng.normal(size=rows).round(3),
            "colour": np.where(rng.random(rows) < 0.9, np.array(["red", "$blue_{"])[good], None),
            "review": [
                f"{'truly fine' if each else 'rather poor'} w{rng.integers(8)} v{rng.integers(8)}" for each in good
            ],
            "verdict": np.array(["=bad", "good"])[good],
            "price": (10 * good + size + rng.normal(0, 0.1, rows)).round(3),
        }
    )


@pytest.fixture
def undrawn(monkeypatch):
    monkeypatch.setattr("supervised.classical.fitting.pictures.draw_all", lambda *arguments: None)


@pytest.fixture
def run(tmp_path, undrawn):
    def trained(data=None, name="run", **settings):
        usual = {"target": "verdict", "ignore": ["price"] * (data is None), "folds": 2, "model": "logistic"}
        return train(shop() if data is None else data, out=tmp_path / name, **usual | settings)

    return trained


@pytest.mark.parametrize(
    ("model", "classify"), [(name, kind) for name in MODELS for kind in (True, False) if MODELS[name].suits(kind)]
)
def test_every_model_learns_from_mixed_columns_and_comes_back_from_its_folder(run, model, classify):
    target, other = ("verdict", "price") if classify else ("price", "verdict")
    quick = {
        "forest": {"n_estimators": 10},
        "mlp": {"alpha": 1e-4, "hidden_layer_sizes": [16], "learning_rate_init": 0.02},
    }
    done = run(model=model, target=target, ignore=[other], model_kwargs=quick.get(model, {}))
    assert done.summary["test"]["accuracy" if classify else "r2"] > 0.8
    new = shop(20, seed=1)
    np.testing.assert_array_equal(supervised.load(done.folder).predict(new), done.model.predict(new))


def test_the_scores_are_those_of_a_scikit_learn_pipeline_on_the_same_folds(run, monkeypatch):
    searches = []
    monkeypatch.setattr(training, "Search", lambda *given: searches.append(search.Search(*given)) or searches[0])
    frame = pd.DataFrame(np.random.default_rng(0).standard_t(2, (60, 4)), columns=[*"abcy"])
    done = run(frame, target="y", model="ridge", folds=3, model_kwargs={"alpha": 30})
    learned = frame.iloc[searches[0].examples.rows]
    oracle = pipeline.make_pipeline(preprocessing.StandardScaler(), linear_model.Ridge(30))
    scores = model_selection.cross_val_score(
        oracle, learned[[*"abc"]], learned.y, cv=searches[0].splits, scoring="neg_root_mean_squared_error"
    )
    assert done.summary["cv_mean"] == pytest.approx(-scores.mean(), rel=1e-9)
    test = frame.drop(learned.index)
    guess = oracle.fit(learned[[*"abc"]], learned.y).predict(test[[*"abc"]])
    assert done.summary["test"]["mse"] == pytest.approx(metrics.mean_squared_error(test.y, guess), rel=1e-9)
    written = pd.read_csv(done.folder / "test_predictions.csv")
    assert written.row.tolist() == (test.index + 1).tolist() and written.prediction.tolist() == pytest.approx(guess)


def test_nothing_is_learned_from_the_test_rows(run):
    frame = shop()
    first = run(frame, ignore=["price"])
    tested = pd.read_csv(first.folder / "test_predictions.csv").row - 1
    frame.loc[tested, ["size", "colour", "review"]] = [1e6, "green", "quite new words here"]
    second = run(frame, "second", ignore=["price"], text=["review"])
    assert second.summary["ranking"] == first.summary["ranking"]
    np.testing.assert_array_equal(second.model.estimator.coef_, first.model.estimator.coef_)


def test_an_identifier_that_follows_the_target_is_not_learned_from(run):
    done = run(shop(300)[["id", "age", "verdict"]], model="tree")
    assert done.summary["columns"]["id"] == "left out" and done.summary["cv_mean"] < 0.65


def test_rows_without_a_target_are_named(run):
    frame = shop()
    frame.loc[[3, 7], "verdict"] = None
    summary = run(frame).summary
    assert summary["notes"] == ["Left out 2 of 90 rows, whose verdict is missing: 4, 8."]
    assert summary["rows"]["train"] + summary["rows"]["test"] == 88


def test_a_class_with_one_row_and_a_test_file_with_a_new_class(run, tmp_path):
    frame, test = shop(), shop(10, seed=1)
    frame.loc[0, "verdict"], test.loc[0, "verdict"] = "rare", "new"
    test.assign(verdict=test.verdict.str.upper()).to_csv(tmp_path / "test.csv")
    summary = run(frame, test_data=tmp_path / "test.csv").summary
    assert (summary["rows"]["train"], summary["test"]["accuracy"]) == (90, 0.9)


@pytest.mark.parametrize(
    ("values", "settings", "task"),
    [
        ([0, 1, 2] * 10, {"model": "tree"}, "classification"),
        ([0, 1, 2] * 10, {"model": "ridge"}, "regression"),
        ([0, 1, 2] * 10, {"model": "tree", "task": "regression"}, "regression"),
        ([0.5, 1, 2] * 10, {"model": "tree"}, "regression"),
        ([2, 5000, 10_000, 15_000, 20_000, 25_000] * 5, {"model": "tree"}, "regression"),
        (list(range(30)), {"model": "tree"}, "regression"),
    ],
)
def test_the_task_follows_the_target_and_the_model(run, values, settings, task):
    done = run({"x": np.array(values) + np.linspace(0, 0.1, 30), "verdict": values}, test_share=0, **settings)
    assert done.summary["task"] == task and "test" not in done.summary
    assert done.model.predict({"x": [2.05]})[0] == pytest.approx(2, abs=0.6)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"target": None}, "--target. the table has: id, size"),
        ({"target": "verdikt"}, "Did you mean 'verdict'"),
        ({"target": "review"}, "Classes must repeat"),
        ({"model": "forrest"}, "Did you mean forest"),
        ({"model": "ridge"}, "holds classes, which ridge does not predict"),
        ({"target": "price"}, "holds amounts, which logistic does not predict"),
        ({"metric": "rmse"}, "accuracy or f1"),
        ({"model_kwargs": {"c": 1}}, "no setting 'c'. It has: C"),
        ({"model_kwargs": {"C": -1}}, "cannot learn from this: .*'C'"),
        ({"model": "all", "model_kwargs": {"C": 1}}, "one model's settings"),
        ({"ignore": ["size", "age", "colour", "review", "price"]}, "no column to learn from"),
    ],
)
def test_mistakes_are_named_and_leave_the_folder_free(run, settings, message):
    with pytest.raises(UserError, match=message):
        run(**settings)
    assert run().summary["status"] == "finished"


def test_a_run_is_never_overwritten_and_repeats_on_any_threads(run):
    first = run(model="forest", model_kwargs={"n_estimators": 5}, threads=1)
    with pytest.raises(UserError, match="already holds a run"):
        run()
    second = run(name="second", model="forest", model_kwargs={"n_estimators": 5}, threads=2)
    np.testing.assert_array_equal(first.model.predict_proba(shop()), second.model.predict_proba(shop()))


def test_a_stopped_search_goes_on_where_it_was(run, tmp_path, monkeypatch, capsys):
    shop().to_csv(data := tmp_path / "shop.csv", index=False)
    whole, trials, tried = run(data, "whole", model="naive-bayes"), search.Search.trials, []

    def stopped_once(self, model):
        tried.append(model)
        if len(tried) == 2:
            raise KeyboardInterrupt
        return trials(self, model)

    monkeypatch.setattr(search.Search, "trials", stopped_once)
    with pytest.raises(KeyboardInterrupt):
        run(data, model="naive-bayes", verbose=True)
    assert f"--resume {tmp_path / 'run'}" in capsys.readouterr().out
    with pytest.raises(UserError, match="--resume"):
        supervised.load(tmp_path / "run")
    with pytest.raises(UserError, match="no longer"):
        train(shop(seed=1), resume=tmp_path / "run")
    assert train(resume=tmp_path / "run").summary["ranking"] == whole.summary["ranking"]
    assert tried.count(tried[0]) == 1


def test_predictions_match_columns_by_name_and_cope_with_new_categories(run, tmp_path, capsys):
    done = run()
    (data := tmp_path / "new.csv").write_text(
        "note;REVIEW;Colour;age;Size\n=x;truly fine;mauve;0;2,1\ny;rather poor;RED;;\n"
    )
    predict.predict(
        predict.Config(run=str(done.folder), data=str(data), out=str(tmp_path / "p.csv"), probabilities=True)
    )
    rows = list(csv.DictReader((tmp_path / "p.csv").open()))
    assert [(row["note"], row["prediction"]) for row in rows] == [("'=x", "good"), ("y", "'=bad")]
    assert float(rows[0]["probability of good"]) + float(rows[0]["probability of =bad"]) == pytest.approx(1)
    assert "New in colour, and so counted as unknown: 'mauve'" in capsys.readouterr().out
    with pytest.raises(UserError, match="lacks 'size', 'review'"):
        done.model.predict({"age": [1], "colour": ["red"]})
    with pytest.raises(UserError, match=r"Row 2 .* 'big' in the column 'size'"):
        done.model.predict(shop(2).assign(size=["1", "big"]))


@pytest.mark.parametrize("name", ["__class__", "train"])
def test_a_model_file_can_name_only_our_estimators(run, name):
    folder = run().folder
    state = read_state(folder / "model.safetensors")
    state["estimator"]["class"] = name
    write_state(folder / "model.safetensors", state)
    with pytest.raises(UserError, match="does not hold a model"):
        supervised.load(folder)


@pytest.mark.parametrize(
    ("settings", "pictures"),
    [
        ({"model": "tree", "target": "verdict"}, {"confusion", "roc", "tree", "importances", "boundary"}),
        ({"model": "naive-bayes", "target": "colour"}, {"confusion", "roc", "ranking", "boundary"}),
        (
            {"model": "ridge", "target": "price", "ignore": ["age,colour,review,verdict"]},
            {"residuals", "weights", "fit"},
        ),
    ],
)
def test_each_model_gets_the_pictures_that_suit_it(tmp_path, settings, pictures):
    folder = train(shop(), out=tmp_path, folds=2, **settings).folder
    assert {path.stem for path in folder.glob("*.png")} == pictures
    assert all(np.asarray(Image.open(path)).std() > 10 for path in folder.glob("*.png"))


def test_the_commands_from_another_folder_and_without_torch(tmp_path):
    def command(*words):
        done = subprocess.run(
            [sys.executable, "-X", "importtime", "-m", *words], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0 and " torch\n" not in done.stderr, done.stderr[-2000:]
        return done.stdout

    shop().to_csv(tmp_path / "shop.csv", index=False)
    said = command("supervised.classical", "--data", "shop.csv", "--target", "Verdict", "--model", "lda")
    assert said.index("an identifier") < said.index("=bad 50%, good 50%") < said.index("Test, on 18 rows")
    (folder,) = (tmp_path / "runs/classical/shop").iterdir()
    assert json.loads((folder / "config.json").read_text())["settings"]["data"] == str(tmp_path / "shop.csv")
    assert "on 90 rows: accuracy 1" in command(
        "supervised.predict", str(folder), "--data", "shop.csv", "--out", "p.csv"
    )
    assert list(pd.read_csv(tmp_path / "p.csv")) == [*shop(), "prediction"]


def test_a_few_new_rows_are_read_as_the_training_rows_were(run, tmp_path):
    def saved(name, *rows):
        (tmp_path / name).write_text("\n".join(["area;share;region;zip;day;y", *rows]))
        return tmp_path / name

    rows = [
        f"1.{i:03}{',5' * (i == 0)};{i % 7}%;{['NA', 'EU', 'AS'][i % 3]};0{i % 2}234;{i % 28 + 1}/03/2024;"
        f"{1000 + i + 0.5 * (i == 0) + i % 7 + 50 * (i % 3 == 0) + 20 * (i % 2)}".replace(
            "1050.5", "1050,5"
        ).removesuffix(".0")
        for i in range(60)
    ]
    model = supervised.load(run(saved("old.csv", *rows), target="y", model="linear", test_share=0).folder)
    assert model.predict(saved("new.csv", "1.030;2%;NA;1234;03/04/2024;")) == pytest.approx([1102], abs=1e-4)
    with pytest.raises(UserError, match="learned from figures in %"):
        model.predict(saved("new.csv", "1.030;2;NA;1234;03/04/2024;"))
    with pytest.warns(UserWarning, match="New in region"):
        model.predict(saved("new.csv", "1.030;2%;OC;1234;03/04/2024;"))


def test_a_target_of_booleans_is_predicted_as_booleans(run):
    frame = shop().assign(verdict=lambda frame: frame.verdict == "good")
    assert (run(frame).model.predict(frame) == frame.verdict).all()


def test_a_closed_pipe_does_not_lose_the_run(run, monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        assert run(verbose=True).summary["status"] == "finished"
