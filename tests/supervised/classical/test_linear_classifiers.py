import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import linear_model, svm
from sklearn.datasets import load_breast_cancer, load_wine, make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import scale

from runkit.errors import UserError
from supervised.classical import LinearSVC, LogisticRegression, Perceptron
from supervised.classical.linear import interior_point
from tests.estimators import passes_sklearns_checks, reopened

seeds = st.integers(0, 10_000)
each_model = pytest.mark.parametrize("estimator", [Perceptron, LogisticRegression, LinearSVC])
each_table = pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
SQUARE = [[0, 0], [0, 1], [1, 0], [1, 1]]


def standardised(load):
    X, y = load(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    return scale(X)[order], y[order]


def hinge_loss(weights, X, y, C):
    return weights @ weights / 2 + C * np.maximum(0, 1 - (2 * y - 1) * (X @ weights[:-1] + weights[-1])).sum()


def weights_of(model):
    return np.append(model.coef_, model.intercept_)


@each_model
def test_sklearns_checks(estimator):
    passes_sklearns_checks(estimator())


@each_model
@each_table
def test_sparse_rows_give_the_dense_model(estimator, load):
    X, y = standardised(load)
    X[X < 0] = 0
    for train in (lambda rows: estimator().fit(rows, y), lambda rows: estimator().partial_fit(rows, y, np.unique(y))):
        np.testing.assert_allclose(weights_of(train(sparse.csc_array(X))), weights_of(train(X)), atol=0.02)


@each_model
def test_rows_too_wide_to_make_dense(estimator):
    X = sparse.csr_array((np.ones(50_000), np.arange(50_000) % 2, np.arange(50_001)), (50_000, 500_000))
    assert estimator().fit(X, X.indices).score(X, X.indices) == 1


@each_model
@each_table
def test_batches_make_no_difference_even_across_a_save(estimator, load, tmp_path):
    X, y = standardised(load)
    y = np.array(["a", "b", "c"])[y]
    whole = estimator().partial_fit(X, y, np.unique(y))
    parts = reopened(estimator().partial_fit(X[:1], y[:1], np.unique(y)), tmp_path).partial_fit(X[1:], y[1:])
    np.testing.assert_allclose(parts.decision_function(X), whole.decision_function(X), atol=1e-9)
    assert whole.score(X, y) > 0.93
    assert reopened(estimator().fit(X, y), tmp_path).partial_fit(X, y).score(X, y) > 0.93


@pytest.mark.parametrize("estimator", [LogisticRegression, LinearSVC])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_long_stream_nears_the_batch_fit(estimator, classes):
    X, y = make_classification(20_000, 5, n_informative=5, n_redundant=0, n_classes=classes, random_state=0)
    batch, stream = estimator(C=1e-3).fit(X, y), estimator(C=1e-3).partial_fit(X, y, range(classes))
    assert np.linalg.norm(stream.coef_ - batch.coef_) < 0.25 * np.linalg.norm(batch.coef_)


@each_model
def test_bad_batches_and_damaged_weights_are_errors(estimator):
    with pytest.raises(UserError, match="first call"):
        estimator().partial_fit(SQUARE, [0, 0, 0, 1])
    model = estimator().fit(SQUARE, [0, 0, 0, 1])
    with pytest.raises(UserError, match="label 7"):
        model.partial_fit(SQUARE, [0, 0, 0, 7])
    model.coef_ = np.zeros((1, 0))
    with pytest.raises(ValueError, match="shape"):
        model.partial_fit(SQUARE, [0, 0, 0, 1])


@each_model
def test_one_class_is_always_the_answer(estimator):
    assert estimator().fit(SQUARE, ["a"] * 4).predict([[5, -5]]).tolist() == ["a"]


def test_the_perceptron_by_hand():
    assert weights_of(Perceptron().partial_fit([[1, 2], [3, 1]], [1, 0], [0, 1])).tolist() == [-2, 1, 0]
    assert Perceptron().fit(SQUARE, [0, 0, 0, 1]).score(SQUARE, [0, 0, 0, 1]) == 1
    with pytest.warns(ConvergenceWarning):
        assert Perceptron(tol=None).fit(SQUARE, [0, 1, 1, 0]).score(SQUARE, [0, 1, 1, 0]) < 1


def test_the_average_is_of_the_weights_after_each_row():
    X, y = (part[:40] for part in make_classification(flip_y=0.5, n_features=4, random_state=0))
    plain = Perceptron()
    steps = [weights_of(plain.partial_fit(X[[i]], y[[i]], [0, 1])) for i in [*range(40)] * 2]
    with pytest.warns(ConvergenceWarning):
        np.testing.assert_allclose(weights_of(Perceptron(max_iter=2, shuffle=False).fit(X, y)), np.mean(steps, axis=0))


@each_table
def test_the_plain_perceptron_is_sklearns(load):
    X, y = standardised(load)
    ours, theirs = Perceptron(shuffle=False, average=False), linear_model.Perceptron(shuffle=False)
    np.testing.assert_allclose(weights_of(ours.fit(X, y)), weights_of(theirs.fit(X, y)))


@given(seeds)
def test_the_perceptron_separates_what_can_be(seed):
    X = np.random.default_rng(seed).normal(size=(60, 3))
    X = X[np.abs(X.sum(axis=1) - 0.5) > 0.2]
    assert Perceptron(tol=None).fit(X, X.sum(axis=1) > 0.5).score(X, X.sum(axis=1) > 0.5) == 1


def test_logistic_regression_by_hand():
    model = LogisticRegression(C=np.inf, tol=1e-8).fit([[0]] * 4 + [[1]] * 4, [0, 0, 0, 1, 0, 1, 1, 1])
    assert weights_of(model) == pytest.approx([np.log(9), -np.log(3)], abs=1e-6)
    assert model.predict_proba([[1], [1e6]]) == pytest.approx(np.array([[0.25, 0.75], [0, 1]]), abs=1e-6)


@each_table
@pytest.mark.parametrize("C", [0.01, 1])
@pytest.mark.filterwarnings("error")
def test_logistic_regression_finds_sklearns_optimum_on_unscaled_columns(load, C):
    X, y = load(return_X_y=True)
    oracle = linear_model.LogisticRegression(alpha=1 / C, solver="newton-cholesky", tol=1e-10)
    expected = oracle.fit(X, y).predict_proba(X)
    np.testing.assert_allclose(LogisticRegression(C, tol=1e-8).fit(X, y).predict_proba(X), expected, atol=1e-5)
    np.testing.assert_allclose(LogisticRegression(C).fit(X, y).predict_proba(X), expected, atol=0.05)


@pytest.mark.parametrize("estimator", [LogisticRegression, LinearSVC])
@pytest.mark.filterwarnings("error")
def test_huge_offsets_and_scales_and_idle_columns(estimator):
    X, y = make_classification(400, 4, n_informative=4, n_redundant=0, random_state=0)
    awkward = np.column_stack([X * [1, 1e9, 1e4, 1] + [1e9, 0, 0, -1e6], X[:, 1] * 1e9, np.full(400, 0.1)])
    assert estimator().fit(awkward, y).score(awkward, y) == pytest.approx(estimator().fit(X, y).score(X, y), abs=0.01)


@pytest.mark.parametrize("estimator", [LogisticRegression, LinearSVC])
def test_too_few_iterations_warn(estimator):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        estimator(max_iter=2).fit(*standardised(load_breast_cancer))


def test_the_svm_by_hand():
    assert weights_of(LinearSVC().fit([[-2], [2], [9]], [0, 1, 1])) == pytest.approx([0.5, 0], abs=1e-3)


@given(seeds, st.sampled_from([0.01, 1, 30]), st.sampled_from([2, 10, 80]))
@example(1, 30, 80)
@pytest.mark.filterwarnings("ignore:Liblinear", "error:LinearSVC")
def test_both_svm_solvers_reach_liblinears_loss(seed, C, width):
    X, y = make_classification(60, width, n_redundant=0, flip_y=0.2, random_state=seed)
    least = hinge_loss(weights_of(svm.LinearSVC(C=C, loss="hinge", max_iter=10_000, random_state=0).fit(X, y)), X, y, C)
    assert hinge_loss(weights_of(LinearSVC(C).fit(X, y)), X, y, C) <= least * 1.01
    weights, _, converged = interior_point.separated(sparse.csr_array(X) if seed % 2 else X, 2.0 * y - 1, C, 1e-6, 99)
    assert converged and hinge_loss(weights, X, y, C) <= least * (1 + 1e-5)
