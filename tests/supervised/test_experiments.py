import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image

from runkit.errors import UserError
from supervised.experiments import double_descent, gradients, optimizers, overfitting, problems, voronoi, xor
from supervised.experiments.__main__ import EXPERIMENTS, Config, main
from supervised.experiments.outcome import Outcome

SMALL = {
    optimizers: {"epochs": 3, "repeats": 1},
    overfitting: {"repeats": 11, "epochs": 150},
    double_descent: {"rows": 60, "repeats": 3},
    xor: {"starts": 12},
    gradients: {"depth": 20, "width": 64, "checked": 8},
    voronoi: {"side": 160},
}
any_seed = pytest.mark.parametrize("seed", range(3))


def small(experiment, seed):
    return experiment.run(seed, **SMALL[experiment]).numbers


@pytest.mark.parametrize(
    "make", [problems.saddle, problems.plateau, problems.digits, lambda: problems.diabetes([2, 8])]
)
def test_each_written_gradient_is_the_slope_of_its_loss(make):
    problem = make()
    w, direction = np.random.default_rng(0).normal(size=(2, 3, problem.weights))
    slope = (problem.loss(w + 1e-6 * direction) - problem.loss(w - 1e-6 * direction)) / 2e-6
    assert (problem.gradient(w, np.arange(problem.rows)) * direction).sum(1) == pytest.approx(slope, rel=1e-5)


def test_descent_at_two_rates_by_hand():
    bowl = problems.Problem(None, lambda w, _: w, 1)
    path = optimizers.descend(bowl, np.array([8.0]), np.array([0.5, 1]), [[None, None]], "sgd", "linear")
    assert path[..., 0].tolist() == [[8, 8], [8 * 0.5 * 0.75, 0]]


@any_seed
def test_optimizers(seed):
    numbers = small(optimizers, seed)
    last = {name: result["loss"][-1] for part in ("batches", "schedules") for name, result in numbers[part].items()}
    assert 2 * max(last["Mini-batch"], last["Stochastic"]) < last["Batch"]
    assert 2 * max(last["linear"], last["cosine"]) < last["constant"]
    jerk = [np.abs(np.diff(result["path"], 2, axis=0)).mean() for result in numbers["batches"].values()]
    assert jerk == sorted(jerk)
    for landscape in "saddle", "plateau":
        steps = {name: result["steps"] for name, result in numbers[landscape].items()}
        assert max(steps, key=steps.get) == "SGD"
        assert all(result["arrived"] == 1 for result in numbers[landscape].values())
    assert all(result["loss"][-1] < 0.2 for result in numbers["digits"].values())
    rates = numbers.pop("rates")
    assert all(rates[0] < result["rate"] < rates[-1] for part in numbers.values() for result in part.values())


@any_seed
def test_overfitting(seed):
    numbers = small(overfitting, seed)
    degree, ridge, stopping = numbers["degree"], numbers["regularisation"], numbers["early_stopping"]
    assert (np.diff(degree["train"]) < 1e-9).all()
    assert 1.5 * degree["test"].min() < min(degree["test"][0], degree["test"][-1])
    assert 1.5 * ridge["test"].min() < min(degree["test"][-1], ridge["test"][-1])
    stop = stopping["best_epoch"] - 1
    assert stopping["test"][stop] < stopping["test"][-1]
    assert stopping["train"][stop] > stopping["train"][-1]


@any_seed
def test_double_descent(seed):
    numbers = small(double_descent, seed)
    plain, peak = numbers["least_squares"], numbers["weights"].tolist().index(numbers["rows"])
    mistakes = plain["test_mistakes"]
    assert plain["test_squared_error"].argmax() == plain["weight_norm"].argmax() == peak
    assert mistakes[-1] < mistakes[:peak].min() < min(mistakes[0], mistakes[peak]) - 0.15
    assert plain["train_squared_error"][peak:].max() < 1e-9 < plain["train_squared_error"][peak - 1]
    assert numbers["ridge"]["test_mistakes"][peak] < mistakes[peak] / 2


@any_seed
def test_xor(seed):
    line, product, network = small(xor, seed)["accuracy"].values()
    assert line < 0.8
    assert min(product, network) > 0.95


def test_finite_differences_by_hand():
    w = torch.tensor([2.0, 5.0])
    forward, central = gradients.finite_differences(lambda: w[0] ** 3 + w[1], w, torch.arange(2), 1)
    assert (forward.tolist(), central.tolist(), w.tolist()) == ([19, 1], [13, 1], [2, 5])


@any_seed
def test_gradients(seed):
    numbers = small(gradients, seed)
    fine, coarse = numbers["checks"].values()
    assert fine["central_error"].min() < 1e-7
    assert fine["central_error"].min() < fine["forward_error"].min() < coarse["central_error"].min()
    assert min(fine["central_error"][[0, -1]]) > 1e-5
    sigmoid, _, relu = (list(ratios.values()) for ratios in numbers["first_over_last"].values())
    assert max(sigmoid) < 1e-3
    timid, xavier, he, orthogonal, large = relu
    assert timid < xavier < 0.02 < min(he, orthogonal) <= max(he, orthogonal) < 50 < large


def test_the_boundary_of_a_disc_is_its_circumference():
    inside = np.hypot(*voronoi.grid(np.array([-2, -3]), np.array([2, 3]), 401).T) < 1
    assert voronoi.boundary_length(inside.reshape(401, 401), [0.01, 0.015]) == pytest.approx(2 * np.pi, rel=0.01)


@any_seed
def test_voronoi(seed):
    numbers = small(voronoi, seed)
    by_k, (manhattan, minkowski, cosine) = numbers["by_k"], numbers["share_unlike_euclidean"].values()
    assert 0 < min(manhattan, minkowski) <= max(manhattan, minkowski) < cosine
    assert by_k["train_accuracy"][0] == 1
    assert by_k["boundary_length"][0] > 1.5 * by_k["boundary_length"][5]
    assert by_k["test_accuracy"].max() > max(by_k["test_accuracy"][[0, -1]])


def test_a_summary_is_strict_json():
    numbers = {"loss": np.array([1, np.inf, np.nan]), "epoch": np.int64(3), "rate": np.float64(0.5)}
    assert Outcome(numbers, [], {}).plain() == {"loss": [1, None, None], "epoch": 3, "rate": 0.5}


def test_all_writes_every_picture_and_summary(tmp_path, monkeypatch, capsys):
    for experiment, sizes in SMALL.items():
        monkeypatch.setattr(experiment, "run", lambda seed, run=experiment.run, sizes=sizes: run(seed, **sizes))
    monkeypatch.chdir(tmp_path)
    main(Config("all", seed=4))
    (folder,) = tmp_path.glob("runs/experiments/all/*-s4")
    printed = " ".join(capsys.readouterr().out.split())
    for name in EXPERIMENTS:
        summary = json.loads((folder / name / "summary.json").read_text())
        assert (summary["experiment"], summary["seed"]) == (name, 4)
        assert summary["findings"]
        assert all(finding in printed for finding in summary["findings"])
        pictures = [np.asarray(Image.open(path)) for path in (folder / name).glob("*.png")]
        assert min(picture.std() for picture in pictures) > 10

    main(Config("Double_Descent", seed=4, out="again"))
    assert (tmp_path / "again/summary.json").read_text() == (folder / "double-descent/summary.json").read_text()


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "cells.png").write_text("mine")
    with pytest.raises(UserError, match="not empty"):
        main(Config("voronoi", out=str(tmp_path)))
    with pytest.raises(UserError, match="Cannot write"):
        main(Config("voronoi", out=str(tmp_path / "cells.png")))
    assert (tmp_path / "cells.png").read_text() == "mine"


@pytest.mark.parametrize(
    ("words", "status", "expected"),
    [([], 0, "double-descent"), (["xnor"], 2, "no experiment named 'xnor'"), (["xor", "--seed", "-1"], 2, "seed")],
)
def test_the_command_lists_experiments_and_names_a_mistake(words, status, expected, tmp_path):
    command = [sys.executable, "-m", "supervised.experiments", *words]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == status
    assert expected in result.stdout + result.stderr
    assert not any(tmp_path.iterdir())
