import numpy as np
import pytest
from scipy import sparse
from sklearn import ensemble
from sklearn.datasets import load_digits, make_friedman1

from supervised.classical import DecisionTreeRegressor, RandomForestClassifier, RandomForestRegressor
from tests.estimators import passes_sklearns_checks, reopened

FORESTS = RandomForestClassifier, RandomForestRegressor


def table(n=300):
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(30, size=n), rng.normal(size=(n, 4)) * (rng.random((n, 4)) < 0.6)]
    y = (X[:, 0] % 2 + (X[:, 1] > 0)).astype(int)
    X[rng.random(X.shape) < 0.05] = np.nan
    return X, y


@pytest.mark.parametrize("cls", FORESTS)
def test_sklearns_checks(cls):
    passes_sklearns_checks(cls(5))


@pytest.mark.parametrize("cls", FORESTS)
def test_scores_and_importances_are_sklearns(cls):
    X, y = load_digits(return_X_y=True) if cls is RandomForestClassifier else make_friedman1(600, random_state=0)
    ours, peer = (
        forest(150, oob_score=True, random_state=0, n_jobs=1).fit(X, y)
        for forest in (cls, getattr(ensemble, cls.__name__))
    )
    assert ours.oob_score_ == pytest.approx(peer.oob_score_, abs=0.01)
    assert ours.feature_importances_ == pytest.approx(peer.feature_importances_, abs=0.015)


@pytest.mark.parametrize("cls", FORESTS)
def test_threads_row_order_and_sparsity(cls):
    X, y = table()
    many, order = np.tile(X, (10, 1)), np.random.default_rng(0).permutation(len(y))
    model = cls(30, categorical=(0,), oob_score=True, n_jobs=1, random_state=0).fit(X, y)
    expected, score = model.predict(many), model.oob_score_
    assert np.array_equal(model.set_params(n_jobs=3).fit(X, y).predict(many), expected)
    assert model.oob_score_ == score
    assert np.array_equal(model.predict(sparse.csc_array(many)), expected)
    assert np.array_equal(model.predict(many[:1]), expected[:1])
    assert model.fit(X[order], y[order]).predict(many) == pytest.approx(expected)
    assert model.fit(sparse.csc_array(X), y).oob_score_ == pytest.approx(score)


def test_without_randomness_it_is_one_tree():
    X, y = make_friedman1(300, random_state=0)
    given = {"min_samples_leaf": 10, "ccp_alpha": 0.2}
    forest, tree = (
        RandomForestRegressor(3, bootstrap=False, **given).fit(X, y),
        DecisionTreeRegressor(**given).fit(X, y),
    )
    assert forest.predict(X) == pytest.approx(tree.predict(X))
    assert forest.feature_importances_ == pytest.approx(tree.feature_importances_)


def test_out_of_bag_rows_were_not_seen():
    X, y = np.arange(2000.0)[:, None], np.arange(2000.0)
    with pytest.warns(UserWarning, match="every tree saw"):
        model = RandomForestRegressor(1, oob_score=True, random_state=0).fit(X, y)
    seen = np.isnan(model.oob_prediction_)
    assert np.array_equal(seen, model.predict(X) == y)
    assert seen.mean() == pytest.approx(1 - 1 / np.e, abs=0.03)
    assert not hasattr(model.set_params(oob_score=False).fit(X, y), "oob_score_")


@pytest.mark.parametrize("max_samples", [10, 0.001])
def test_max_samples(max_samples):
    X = np.arange(10_000.0)[:, None]
    assert len(set(RandomForestRegressor(1, max_samples=max_samples, random_state=0).fit(X, X[:, 0]).predict(X))) == 10


@pytest.mark.parametrize("scale", [1, 1e-3, 1e9])
def test_rows_are_drawn_by_weight(scale):
    X, y = np.zeros((300, 1)), np.arange(300) % 3
    model = RandomForestClassifier(random_state=0).fit(X, y, np.array([0, 1, 3])[y] * scale)
    assert model.predict_proba([[0]])[0] == pytest.approx([0, 0.25, 0.75], abs=0.01)


def test_one_column_is_drawn_evenly():
    y = np.arange(20) % 2
    model = RandomForestClassifier(600, max_features=1, random_state=0).fit(np.c_[y, 0 * y, y, y], y)
    assert model.feature_importances_ == pytest.approx([1 / 3, 0, 1 / 3, 1 / 3], abs=0.06)


@pytest.mark.parametrize("cls", FORESTS)
def test_saving(cls, tmp_path):
    X, y = table()
    model = cls(40, categorical=(0,), oob_score=True, ccp_alpha=0.001, random_state=0).fit(X, y)
    copy = reopened(model, tmp_path)
    assert np.array_equal(copy.predict(X), model.predict(X)) and copy.oob_score_ == model.oob_score_ > 0.7


@pytest.mark.parametrize("given", [{"oob_score": True}, {"max_samples": 0.5}, {"n_jobs": 0}, {"max_features": "all"}])
def test_bad_settings(given):
    with pytest.raises(ValueError, match=next(iter(given))):
        RandomForestClassifier(bootstrap=False, **given).fit(*table())
