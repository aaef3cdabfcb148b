import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as oracle
from sklearn.exceptions import UndefinedMetricWarning

from runkit.errors import UserError
from supervised.classical import metrics
from supervised.classical.information import cross_entropy, entropy, kl_divergence

seeds = st.integers(0, 10_000)


def test_counts_by_hand():
    truth, guess = [1, 1, 1, 0, 0], [1, 0, 0, 1, 0]
    assert metrics.confusion_matrix(truth, guess).tolist() == [[1, 1], [2, 1]]
    assert metrics.accuracy_score(truth, guess) == 0.4
    assert metrics.precision_score(truth, guess) == 0.5
    assert metrics.recall_score(truth, guess) == 1 / 3
    assert metrics.recall_score(truth, guess, pos_label=0) == 0.5
    assert metrics.f1_score(truth, guess) == 0.4
    assert metrics.precision_score([1, 0], [0, 0]) == 0


@given(seeds, st.sampled_from([np.array([3, -1, 7, 0]), np.array(list("dbca")), np.array(list("dbca"), object)]))
def test_class_metrics_agree_with_sklearn(seed, names):
    rng = np.random.default_rng(seed)
    truth, guess = names[rng.integers(3, size=30)], names[rng.integers(4, size=30)]
    labels = names[[2, 0, 3]] if seed % 2 else None
    expected = oracle.confusion_matrix(truth, guess, labels=labels)
    assert np.array_equal(metrics.confusion_matrix(truth, guess, labels), expected)
    expected = oracle.precision_recall_fscore_support(truth, guess, labels=labels, average=None, zero_division=0)
    for score, each in zip((metrics.precision_score, metrics.recall_score, metrics.f1_score), expected, strict=False):
        assert score(truth, guess, labels=labels, average=None) == pytest.approx(each)
        assert score(truth, guess, labels=labels, average="macro") == pytest.approx(each.mean())


def test_series_are_paired_by_position():
    assert metrics.accuracy_score(pd.Series(["a", "b"], index=[1, 0]), pd.Series(["a", "b"], dtype="category")) == 1


@given(seeds)
def test_roc_agrees_with_sklearn_under_ties(seed):
    rng = np.random.default_rng(seed)
    truth, score = np.append([0, 1], rng.integers(2, size=20)), rng.integers(6, size=22)
    expected = oracle.roc_curve(truth, score, drop_intermediate=False)
    np.testing.assert_allclose(metrics.roc_curve(truth, score), expected)
    gaps = score[truth == 1, None] - score[truth == 0]
    assert metrics.roc_auc_score(truth, score) == pytest.approx(np.mean((gaps > 0) + (gaps == 0) / 2))


def test_matrices_of_probabilities():
    rng = np.random.default_rng(0)
    truth, p = rng.choice(list("abc"), 50), rng.dirichlet(np.ones(3), 50)
    assert metrics.roc_auc_score(truth, p) == pytest.approx(oracle.roc_auc_score(truth, p, multi_class="ovr"))
    assert metrics.log_likelihood(truth, p) == pytest.approx(-oracle.log_loss(truth, p))
    assert metrics.log_likelihood(truth, p[:, ::-1], list("cba")) == pytest.approx(-oracle.log_loss(truth, p))
    assert metrics.log_likelihood([0, 1], [0.5, 0.25]) == pytest.approx(math.log(0.125) / 2)
    assert metrics.roc_auc_score(["a", "c"], np.eye(3)[[0, 2]], labels=list("abc")) == 1


def test_the_area_for_one_class_is_undefined():
    with pytest.warns(UndefinedMetricWarning):
        assert math.isnan(metrics.roc_auc_score([1, 1], [0.2, 0.3]))


@pytest.mark.parametrize("name", ["mean_squared_error", "mean_absolute_error", "r2_score"])
@pytest.mark.parametrize("shapes", [((9,), (9,)), ((9,), (9, 1)), ((9, 2), (9, 2))])
def test_regression_metrics_agree_with_sklearn(name, shapes):
    rng = np.random.default_rng(0)
    truth, guess = (rng.normal(size=shape) for shape in shapes)
    assert getattr(metrics, name)(truth, guess) == pytest.approx(getattr(oracle, name)(truth, guess))


def test_r2_of_a_constant_target():
    assert metrics.r2_score([0.1] * 3, [0.1] * 3) == 1
    assert metrics.r2_score([0.1] * 3, [0.1, 0.1, 0.2]) == 0


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (metrics.accuracy_score, ([1, 0], [1]), "2 true values and 1"),
        (metrics.accuracy_score, ([], []), "0 true values"),
        (metrics.accuracy_score, ([1, 0], ["1", "0"]), "text"),
        (metrics.accuracy_score, ([1, 0], [0.9, 0.2]), "probabilities"),
        (metrics.confusion_matrix, (["a", None], ["a", "a"]), "missing"),
        (metrics.confusion_matrix, ([0, 1], [0, 1], [1, 1]), "only once"),
        (metrics.f1_score, ([0, 1, 2], [0, 1, 2]), "macro"),
        (metrics.f1_score, (["a", "b"], ["a", "b"]), "pos_label"),
        (metrics.roc_curve, (["a", "b"], [0, 1]), "pos_label"),
        (metrics.roc_auc_score, ([0, 1, 2], [0, 1, 2]), "column for each class"),
        (metrics.log_likelihood, ([0, 1], [[2, 1], [1, 2]]), "add up to 1"),
        (metrics.log_likelihood, ([1, 1], [0.9, 0.8]), "pass labels"),
        (metrics.log_likelihood, ([0, 5], [0.9, 0.8], [0, 1]), "class 5"),
        (metrics.r2_score, ([0, 1], [0, np.nan]), "NaN"),
        (entropy, ([0.5, -0.5],), "negative"),
        (entropy, ([0, 0],), "not all zero"),
        (entropy, ([1, 1], 1), "base"),
        (kl_divergence, ([1, 1], [1]), "outcomes"),
    ],
)
def test_bad_input_is_named(function, arguments, message):
    with pytest.raises(UserError, match=message):
        function(*arguments)


def test_information_by_hand():
    assert entropy([9, 5], base=2) == pytest.approx(0.940, abs=5e-4)
    assert entropy([[1, 0], [1, 1]]) == pytest.approx([0, math.log(2)])
    assert cross_entropy([1, 0], [0.25, 0.75], base=2) == pytest.approx(2)
    assert kl_divergence([1, 1], [1, 0]) == math.inf


@given(seeds)
def test_cross_entropy_is_entropy_plus_divergence(seed):
    p, q = np.random.default_rng(seed).dirichlet(np.ones(4), 2)
    assert kl_divergence(p, q) == pytest.approx(stats.entropy(p, q))
    assert cross_entropy(p, q) == pytest.approx(stats.entropy(p) + kl_divergence(p, q))
