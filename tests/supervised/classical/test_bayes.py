import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import naive_bayes as oracle

from supervised.classical import CategoricalNB, GaussianNB, MultinomialNB
from tests.estimators import passes_sklearns_checks, reopened

each_model = pytest.mark.parametrize("estimator", [CategoricalNB, MultinomialNB, GaussianNB])


def table(seed):
    rng = np.random.default_rng(seed)
    return np.vstack([rng.integers(4, size=(36, 3)), np.tile(np.arange(4), (3, 1)).T]), np.arange(40) % 3


@each_model
def test_sklearns_checks(estimator):
    passes_sklearns_checks(estimator())


@each_model
@given(seed=st.integers(0, 999), cut=st.integers(1, 39))
def test_batches_agree_with_sklearn(estimator, seed, cut):
    X, y = table(seed)
    model = estimator().partial_fit(X[:cut], y[:cut], [0, 1, 2])
    assert set(model.predict(X)) <= set(y[:cut])
    expected = getattr(oracle, estimator.__name__)().fit(X, y).predict_log_proba(X)
    np.testing.assert_allclose(model.partial_fit(X[cut:], y[cut:]).predict_log_proba(X), expected, atol=1e-9)
    np.testing.assert_allclose(model.fit(X, y).predict_proba(X), np.exp(expected), atol=1e-9)


@each_model
def test_a_reopened_model_goes_on_learning(estimator, tmp_path):
    X, y = table(0)
    model = reopened(estimator().fit(X[:9], y[:9]), tmp_path).partial_fit(X[9:], y[9:])
    np.testing.assert_allclose(model.predict_proba(X), estimator().fit(X, y).predict_proba(X))


def test_categories_by_hand_with_missing_and_unseen_codes():
    model = CategoricalNB().fit([[0, 0], [0, 2], [1, 2], [np.nan, 2]], ["a", "a", "b", "b"])
    # p(0 | a) = 3/4 and p(0 | b) = 1/3, since b's missing value is not counted.
    rows = [[0, code] for code in (np.nan, 1, 3, -1, 0.5, 1e300)]
    assert model.predict_proba(rows)[:, 0] == pytest.approx([9 / 13] * 6)


def test_word_counts_by_hand():
    """Example 13.1 of Manning, Raghavan and Schuetze: Chinese, Beijing, Shanghai, Macao, Tokyo, Japan."""
    X = sparse.csr_array([[2, 1, 0, 0, 0, 0], [2, 0, 1, 0, 0, 0], [1, 0, 0, 1, 0, 0], [1, 0, 0, 0, 1, 1]])
    china, other = 3 / 4 * (3 / 7) ** 3 / 14**2, 1 / 4 * (2 / 9) ** 5
    found = MultinomialNB().fit(X, [1, 1, 1, 0]).predict_proba(sparse.csr_array([[3, 0, 0, 0, 1, 1]]))
    assert found[0, 1] == pytest.approx(china / (china + other))


@pytest.mark.parametrize("model", [CategoricalNB(0), MultinomialNB(0), GaussianNB(var_smoothing=0)])
def test_no_smoothing_still_gives_probabilities(model):
    found = model.fit(np.eye(2), [0, 1]).predict_proba([[1, 1], [1, 0]])
    np.testing.assert_allclose(found, [[0.5, 0.5], [1, 0]], atol=1e-9)


def test_gaussians_ignore_offsets_and_constant_columns():
    X, y = table(0)
    model = GaussianNB().fit(np.column_stack([X + 1e9, np.full(40, 0.1)]), y)
    found = model.predict_proba(np.column_stack([X + 1e9, np.full(40, 1e6)]))
    np.testing.assert_allclose(found, GaussianNB().fit(X, y).predict_proba(X), atol=1e-6)
    assert GaussianNB().fit([[0.1]] * 4, [0, 1, 1, 1]).predict_proba([[2]])[0] == pytest.approx([0.25, 0.75])


@pytest.mark.parametrize(
    ("model", "value", "message"),
    [
        (CategoricalNB(), 0.5, "whole numbers"),
        (CategoricalNB(), -1, "Negative"),
        (CategoricalNB(), 1e15, "memory"),
        (MultinomialNB(), -1, "Negative"),
        (MultinomialNB(alpha=-1), 1, "alpha"),
    ],
)
def test_bad_input_is_named(model, value, message):
    with pytest.raises(ValueError, match=message):
        model.fit([[0], [value]], [0, 1])


def test_damaged_counts_are_an_error():
    model = CategoricalNB().fit(*table(0))
    model.category_count_.pop()
    with pytest.raises(ValueError, match="damaged"):
        model.predict([[0, 0, 0]])
    with pytest.raises(ValueError, match="damaged"):
        model.partial_fit([[0, 0, 0]], [0])
