import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import model_selection as oracle
from sklearn.datasets import load_diabetes, load_iris
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB

from runkit.errors import UserError
from supervised.classical.splits import SCORERS, KFold, cross_val_score, split_rows

class_sizes = st.lists(st.integers(1, 30), max_size=6).map(lambda sizes: np.array([*sizes, 10]))


def test_a_split_is_seeded_and_exact():
    train, test = split_rows(100, 0.07, 0)
    assert len(test) == 7 and sorted([*train, *test]) == list(range(100))
    assert np.array_equal(test, split_rows(100, 0.07, 0)[1]) and not np.array_equal(test, split_rows(100, 0.07, 1)[1])
    y = np.repeat(["a", "b", "c"], [80, 15, 5])
    assert np.unique(y[split_rows(100, 0.2, 0, y)[1]], return_counts=True)[1].tolist() == [16, 3, 1]


@given(class_sizes, st.floats(0.01, 0.99), st.integers(0, 99))
def test_every_class_keeps_a_training_row(sizes, share, seed):
    y = np.repeat(np.arange(len(sizes)), sizes)
    train, test = split_rows(len(y), share, seed, y)
    assert set(y[train]) == set(y) and len(test) and sorted([*train, *test]) == list(range(len(y)))


@given(class_sizes, st.integers(2, 6), st.booleans())
def test_stratified_folds_are_even_and_train_on_every_class(sizes, folds, shuffle):
    y = np.repeat(np.arange(len(sizes)), sizes)
    splits = list(KFold(folds, stratify=True, shuffle=shuffle, random_state=0).split(y, y))
    assert sorted(np.concatenate([test for _, test in splits])) == np.flatnonzero(sizes[y] > 1).tolist()
    assert all(set(y[train]) == set(y) and not set(train) & set(test) for train, test in splits)
    assert np.ptp([np.bincount(y[test], minlength=len(sizes)) for _, test in splits], axis=0).max() <= 1


def test_unshuffled_folds_are_runs_of_rows():
    assert [test.tolist() for _, test in KFold(3, shuffle=False).split(range(7))] == [[0, 1, 2], [3, 4], [5, 6]]


@pytest.mark.parametrize("scoring", [None, *SCORERS])
def test_scores_agree_with_sklearn(scoring):
    regression = scoring is not None and ("mean" in scoring or scoring == "r2")
    model, load = (Ridge(), load_diabetes) if regression else (GaussianNB(), load_iris)
    X, y = load(return_X_y=True, as_frame=True)
    cv, name = KFold(stratify=not regression, random_state=0), "roc_auc_ovr" if scoring == "roc_auc" else scoring
    expected = oracle.cross_val_score(model, X, y, cv=cv, scoring=name)
    assert cross_val_score(model, X, y, scoring=scoring) == pytest.approx(expected)


def test_sparse_rows_a_list_of_splits_and_a_function():
    X, splits = sparse.coo_array(np.eye(6)), [split_rows(6, 0.3, 0)]
    assert cross_val_score(Ridge(), X, list(range(6)), splits, lambda model, X, y: len(y)).tolist() == [2]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: split_rows(10, 20, 0), "between 0 and 1"),
        (lambda: split_rows(1, 0.5, 0), "at least 2"),
        (lambda: split_rows(3, 0.5, 0, [1, 2, 3]), "only one row"),
        (lambda: split_rows(3, 0.5, 0, [1, 2]), "3 rows and 2 labels"),
        (lambda: KFold(1), "2 or more"),
        (lambda: KFold().split([1, 2]), "there are 2"),
        (lambda: KFold(stratify=True).split(range(9)), "labels"),
        (lambda: KFold().split(range(9), groups=range(9)), "groups"),
        (lambda: cross_val_score(Ridge(), np.eye(9), range(9), scoring="best"), "accuracy"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(UserError, match=message):
        call()
