import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import discriminant_analysis as oracle
from sklearn.datasets import load_breast_cancer, load_iris, load_wine

from runkit.errors import UserError
from supervised.classical import LinearDiscriminantAnalysis as LDA
from supervised.classical import QuadraticDiscriminantAnalysis as QDA
from tests.estimators import passes_sklearns_checks, reopened

each_model = pytest.mark.parametrize("estimator", [LDA, QDA])
each_table = pytest.mark.parametrize("load", [load_breast_cancer, load_iris, load_wine])


@each_model
def test_sklearns_checks(estimator):
    passes_sklearns_checks(estimator())


def test_by_hand():
    model = LDA().fit([[0], [2], [4], [6]], [0, 0, 1, 1])  # means 1 and 5, variance 1
    assert [model.coef_.item(), model.intercept_.item(), model.transform([[4]]).item()] == pytest.approx([4, -12, 1])
    model = QDA().fit([[-1], [1], [-3], [3]], [0, 0, 1, 1])  # deviations 1 and 3
    assert model.predict_proba([[0]])[0] == pytest.approx([0.75, 0.25])


@each_table
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (LDA(), oracle.LinearDiscriminantAnalysis()),
        (LDA(shrinkage=0.2), oracle.LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.2)),
        (QDA(), oracle.QuadraticDiscriminantAnalysis(tol=0)),
        (QDA(reg_param=0.2), oracle.QuadraticDiscriminantAnalysis(reg_param=0.2)),
    ],
)
def test_agrees_with_sklearn(load, ours, theirs, tmp_path):
    X, y = load(return_X_y=True)
    ours = reopened(ours.fit(X, y), tmp_path)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.fit(X, y).predict_proba(X), atol=1e-6)


@each_table
def test_the_projection_is_sklearns_up_to_sign(load):
    X, y = load(return_X_y=True)
    ours, theirs = LDA().fit(X, y), oracle.LinearDiscriminantAnalysis().fit(X, y)
    np.testing.assert_allclose(np.abs(ours.transform(X)), np.abs(theirs.transform(X)), atol=1e-6)
    np.testing.assert_allclose(ours.explained_variance_ratio_, theirs.explained_variance_ratio_)
    np.testing.assert_allclose(LDA(n_components=1).fit_transform(X, y), ours.transform(X)[:, :1])


@given(st.integers(0, 999))
def test_shrinkage_with_more_columns_than_rows(seed):
    X, y = np.random.default_rng(seed).normal(size=(17, 30)), np.arange(12) % 3
    expected = oracle.LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.3).fit(X[:12], y).predict_proba(X)
    np.testing.assert_allclose(LDA(shrinkage=0.3).fit(X[:12], y).predict_proba(X), expected, atol=1e-6)


@each_model
@given(seed=st.integers(0, 999))
def test_units_offsets_and_redundant_columns_change_nothing(estimator, seed):
    X, y = load_iris(return_X_y=True)
    one_hot = np.eye(3)[np.random.default_rng(seed).integers(3, size=150)]
    plain = np.hstack([X, one_hot[:, 1:]])
    awkward = np.column_stack([X * [1e-9, 1e9, 1, 1] + [0, 0, 1e6, 0], one_hot, X[:, 0], np.full(150, 0.1)])
    expected = estimator().fit(plain, y).predict_proba(plain)
    np.testing.assert_allclose(estimator().fit(awkward, y).predict_proba(awkward), expected, atol=1e-4)


@each_model
def test_a_column_that_gives_the_class_away_is_used(estimator):
    y = np.append(np.arange(40) % 2, 2)  # the last class has one row
    X = np.column_stack([np.random.default_rng(0).normal(size=41), y])
    assert estimator().fit(X, y).score(X, y) == 1


@each_model
def test_more_columns_than_rows(estimator):
    y = np.arange(40) % 2
    X = np.random.default_rng(0).normal(size=(40, 60)) + 3 * y[:, None]
    assert estimator().fit(X[:20], y[:20]).score(X[20:], y[20:]) > 0.9


def test_limits():
    with pytest.raises(UserError, match="10,000 columns"):
        QDA().fit(np.zeros((4, 10_001)), [0, 0, 1, 1])
    with pytest.raises(UserError, match="at most 1"):
        LDA(n_components=2).fit(np.eye(4), [0, 0, 1, 1])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("size", [1, 40])
@pytest.mark.parametrize(
    "make",
    [LDA, lambda: LDA(shrinkage=0.2), QDA],
)
def test_batches_sorted_by_class_give_the_same_model_as_one_fit(make, size, count, tmp_path):
    labels = np.repeat(np.arange(count), 50)
    rows = np.random.default_rng(0).normal(size=(len(labels), 4)) + labels[:, None] + [1e6, 0, 0, 0]
    model = make().partial_fit(rows[:size], labels[:size], classes=range(count))
    np.testing.assert_array_equal(model.predict_proba(rows)[:, 0], 1)
    model = reopened(model, tmp_path)
    for start in range(size, len(rows), size):
        model.partial_fit(rows[start : start + size], labels[start : start + size])
    expected = make().fit(rows, labels).predict_proba(rows)
    np.testing.assert_allclose(model.predict_proba(rows), expected, atol=1e-6)
    continued = make().fit(rows[::2], labels[::2]).partial_fit(rows[1::2], labels[1::2])
    np.testing.assert_allclose(continued.predict_proba(rows), expected, atol=1e-6)


def test_partial_fit_never_forgets_a_wide_fit_in_silence():
    with pytest.raises(UserError, match="first batch"):
        LDA().fit(np.eye(4, 9), [0, 0, 1, 1]).partial_fit(np.eye(4, 9), [0, 0, 1, 1])
