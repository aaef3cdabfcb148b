import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import neural_network
from sklearn.base import clone
from sklearn.datasets import load_diabetes, load_digits, load_iris
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import scale

from runkit.optimisers import RULES
from supervised.classical import MLPClassifier, MLPRegressor, mlp_torch
from tests.estimators import passes_sklearns_checks, reopened

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning", "error:.*uncompiled")

X, SPECIES = load_iris(return_X_y=True)
X = scale(X)
LENGTH = X[:, 0] * X[:, 1] + X[:, 2]
TASKS = {
    "two classes": (MLPClassifier, SPECIES == 1),
    "three classes": (MLPClassifier, SPECIES),
    "a number": (MLPRegressor, scale(LENGTH)),
}


def assert_same_weights(first, second, atol=0.0):
    for ours, theirs in zip(first.coefs_ + first.intercepts_, second.coefs_ + second.intercepts_, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=atol, rtol=0)


@pytest.fixture(params=["eager", "compiled"])
def either_way(request, monkeypatch):
    monkeypatch.setattr(mlp_torch, "STEPS_WORTH_COMPILING", 0 if request.param == "compiled" else np.inf)


@pytest.mark.parametrize("cls", [MLPClassifier, MLPRegressor])
def test_sklearns_checks(cls):
    passes_sklearns_checks(cls(max_iter=15, learning_rate_init=0.02))


def test_importing_loads_no_torch():
    script = "import sys, supervised.classical as c; c.MLPClassifier(); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_prediction_by_hand():
    model = MLPClassifier(2, max_iter=1).fit([[0, 0], [1, 1]], ["no", "yes"])
    model.coefs_ = [np.array([[1.0, 1], [1, 1]]), np.array([[2.0], [-4]])]
    model.intercepts_ = [np.array([0.0, -1]), np.array([-1.0])]
    corners = [[0, 0], [0, 1], [1, 0], [1, 1]]
    assert model.decision_function(corners).tolist() == [-1, 1, 1, -1]
    assert model.predict(corners).tolist() == ["no", "yes", "yes", "no"]
    assert model.predict_proba(corners)[1] == pytest.approx([0.26894, 0.73106], abs=1e-5)


@pytest.mark.parametrize(
    ("task", "activation"),
    [("two classes", "logistic"), ("three classes", "relu"), ("a number", "tanh"), ("a number", "identity")],
)
def test_from_the_same_weights_it_follows_sklearn_step_for_step(task, activation, either_way):
    cls, y = TASKS[task]
    shared = {"hidden_layer_sizes": (6, 5), "activation": activation, "alpha": 2.0, "random_state": 0}
    start = cls(**shared, learning_rate_init=1e-30, max_iter=1).fit(X, y)
    ours = cls(**shared, learning_rate_init=0.01, max_iter=20).fit(X, y)
    theirs = getattr(neural_network, cls.__name__)(**shared, learning_rate_init=0.01, max_iter=1, warm_start=True)
    theirs.fit(X, y)
    theirs.coefs_, theirs.intercepts_ = ([a.astype(float) for a in part] for part in (start.coefs_, start.intercepts_))
    theirs.set_params(max_iter=20).fit(X, y)
    assert ours.loss_curve_ == pytest.approx(theirs.loss_curve_[1:], abs=1e-4)
    assert_same_weights(ours, theirs, atol=1e-3)
    method = "predict" if cls is MLPRegressor else "predict_proba"
    assert getattr(ours, method)(X) == pytest.approx(getattr(theirs, method)(X), abs=1e-3)


def test_scores_as_sklearn_does_on_real_data():
    x, y = load_digits(return_X_y=True)
    ours, theirs = (
        cross_val_score(cls(32, max_iter=60, learning_rate_init=0.01, random_state=0), x / 16, y, cv=3).mean()
        for cls in (MLPClassifier, neural_network.MLPClassifier)
    )
    assert ours > theirs - 0.01


@pytest.mark.parametrize(
    "choice", [{"optimiser": name} for name in RULES] + [{"activation": name} for name in ("elu", "silu", "gelu")]
)
def test_every_optimiser_and_activation_learns_when_compiled(choice):
    model = MLPClassifier(16, learning_rate_init=0.05, batch_size=30, random_state=0, **choice)
    assert model.fit(X, SPECIES).score(X, SPECIES) > 0.95


def test_only_enough_work_is_compiled(monkeypatch):
    compiled, capture = [], mlp_torch.Hardware.capture
    spy = lambda hardware, *args: compiled.append(hardware.compiled) or capture(hardware, *args)  # noqa: E731
    monkeypatch.setattr(mlp_torch.Hardware, "capture", spy)
    MLPClassifier(16, tol=1).fit(X, SPECIES)
    MLPClassifier(16, tol=1, batch_size=30).fit(X, SPECIES)
    assert compiled == [False, True]


@settings(max_examples=10)
@given(st.integers(-200, 200), st.floats(-1e6, 1e6))
def test_the_targets_unit_and_origin_change_nothing(power, offset):
    model = MLPRegressor(8, "tanh", max_iter=5, random_state=0)
    moved = clone(model).fit(X, (LENGTH + offset) * 10.0**power).predict(X)
    assert moved / 10.0**power - offset == pytest.approx(model.fit(X, LENGTH).predict(X), abs=1e-4)


def test_a_constant_target_is_predicted_exactly_beside_another():
    predictions = MLPRegressor(max_iter=2).fit(X, np.column_stack([LENGTH, np.full(len(X), 0.1)])).predict(X)
    assert predictions.shape == (150, 2)
    assert set(predictions[:, 1]) == {0.1}


def test_partial_fit_pools_the_targets_moments_and_keeps_predictions():
    y, model = 1e6 * LENGTH + 5e7, MLPRegressor(random_state=0)
    for rows in np.split(np.arange(150), [1, 2, 40]):
        model.partial_fit(X[rows], y[rows])
    assert (model.target_mean_[0], model.target_scale_[0]) == pytest.approx((y.mean(), y.std()))
    before = model.predict(X)
    model.set_params(learning_rate_init=1e-30).partial_fit(X, 3 * y)
    assert model.predict(X) == pytest.approx(before, rel=1e-5)


@pytest.mark.parametrize("task", TASKS)
def test_passes_of_partial_fit_add_up_to_a_fit_even_across_a_save(task, tmp_path):
    cls, y = TASKS[task]
    model, classes = cls(8, max_iter=6, random_state=0), [np.unique(y)] * (cls is MLPClassifier)
    whole = clone(model).fit(X, y)
    for _ in range(6):
        model = reopened(model.partial_fit(X, y, *classes), tmp_path)
    assert_same_weights(model, whole, atol=1e-5)
    assert model.loss_curve_ == pytest.approx(whole.loss_curve_, abs=1e-5)
    assert np.array_equal(reopened(whole, tmp_path).predict(X), whole.predict(X))


def test_partial_fit_refuses_what_does_not_match():
    with pytest.raises(ValueError, match="classes must be passed"):
        MLPClassifier().partial_fit(X, SPECIES)
    with pytest.raises(ValueError, match="cannot stop early"):
        MLPRegressor(early_stopping=True).partial_fit(X, LENGTH)
    with pytest.raises(ValueError, match="y has 4 columns"):
        MLPRegressor().partial_fit(X, LENGTH).partial_fit(X, X)
    model = MLPClassifier().partial_fit(X[:5], SPECIES[:5], [0, 1])
    with pytest.raises(ValueError, match=r"y holds \[2\]"):
        model.partial_fit(X, SPECIES)
    with pytest.raises(ValueError, match="hidden_layer_sizes has changed"):
        model.set_params(hidden_layer_sizes=3).partial_fit(X[:5], SPECIES[:5])


def test_sparse_rows_give_what_dense_ones_do(either_way):
    x = np.maximum(X, 0)
    model = MLPClassifier(16, max_iter=3, batch_size=30, early_stopping=True, random_state=0)
    dense, thin = clone(model).fit(x, SPECIES), model.fit(sparse.csc_matrix(x), SPECIES)
    assert_same_weights(dense, thin)
    assert thin.predict_proba(sparse.coo_array(x)) == pytest.approx(dense.predict_proba(x))


def test_wide_and_thin_rows_stay_sparse_and_give_the_same(either_way, monkeypatch):
    x = sparse.random_array((150, 5000), density=0.001, rng=0)
    model = MLPClassifier(4, "tanh", max_iter=2, batch_size=30, optimiser="momentum", random_state=0)
    dense = clone(model).fit(x.toarray(), SPECIES)
    monkeypatch.setattr(sparse.coo_array, "toarray", None)
    assert_same_weights(dense, model.fit(x, SPECIES), atol=1e-6)


def test_early_stopping_keeps_the_weights_of_the_best_epoch(monkeypatch):
    monkeypatch.setattr(mlp_torch, "STEPS_WORTH_COMPILING", np.inf)
    x, y = load_diabetes(return_X_y=True)
    model = MLPRegressor(learning_rate_init=0.02, early_stopping=True, random_state=0).fit(scale(x), y)
    best = np.argmin(model.validation_loss_curve_) + 1
    assert best < model.n_iter_ < 200
    assert_same_weights(model, clone(model).set_params(max_iter=best).fit(scale(x), y))


def test_held_out_rows_keep_the_balance_of_classes():
    rows, held_out = MLPClassifier(early_stopping=True)._split(SPECIES, np.random.default_rng(0))
    assert np.bincount(SPECIES[held_out]).tolist() == [5, 5, 5]
    assert sorted([*rows, *held_out]) == list(range(150))


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
def test_it_warns_only_if_the_loss_has_not_settled():
    assert MLPClassifier(tol=10, n_iter_no_change=3).fit(X, SPECIES).n_iter_ == 5
    with pytest.warns(ConvergenceWarning, match="after 2 epochs"):
        MLPClassifier(max_iter=2).fit(X, SPECIES)


@pytest.mark.parametrize(
    ("choice", "factor", "message"),
    [
        ({"optimiser": "sgd", "learning_rate_init": 1e4}, 1, "diverged"),
        ({}, 1e15, "Standardise"),
        ({"hidden_layer_sizes": (4, 0)}, 1, "positive whole numbers"),
        ({"hidden_layer_sizes": (2.5,)}, 1, "positive whole numbers"),
        ({"hidden_layer_sizes": (10**6, 10**6)}, 1, "GB of memory"),
        ({"optimiser": "lbfgs"}, 1, "optimiser"),
    ],
)
def test_a_fit_that_cannot_work_says_why_and_leaves_no_model(choice, factor, message):
    model = MLPRegressor(max_iter=20, random_state=0, **choice)
    with pytest.raises(ValueError, match=message):
        model.fit(X * factor, LENGTH)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_threads_change_no_result_and_torch_is_left_as_it_was():
    def fit(seed):
        return MLPClassifier(16, batch_size=30, max_iter=10 if seed % 2 else 100, random_state=seed).fit(X, SPECIES)

    generator, threads = torch.get_rng_state(), torch.get_num_threads()
    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(fit, range(6)))
    for seed, model in enumerate(together):
        with torch.inference_mode() if seed < 2 else torch.no_grad():
            assert_same_weights(model, fit(seed))
    assert torch.equal(torch.get_rng_state(), generator)
    assert torch.get_num_threads() == threads


@pytest.mark.parametrize("task", TASKS)
def test_a_gpu_learns_what_the_cpu_does(task, cuda, either_way):
    cls, y = TASKS[task]
    model = cls(8, "tanh", max_iter=2, batch_size=50, early_stopping=True, random_state=0)
    gpu = clone(model).set_params(device="cuda").fit(X, y)
    assert cuda is None or bool(cuda.replays) == (mlp_torch.STEPS_WORTH_COMPILING == 0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mlp_torch, "STEPS_WORTH_COMPILING", np.inf)
        assert_same_weights(gpu, model.fit(X, y), atol=1e-5)
    assert gpu.validation_loss_curve_ == pytest.approx(model.validation_loss_curve_, abs=1e-5)
