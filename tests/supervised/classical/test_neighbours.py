import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import datasets, neighbors

from supervised.classical import KNeighborsClassifier, KNeighborsRegressor
from supervised.classical.nearest.distances import searcher
from supervised.classical.nearest.pairwise import Metric
from tests.estimators import passes_sklearns_checks, reopened

X, Y = datasets.load_wine(return_X_y=True)
METRICS = [("euclidean", 2), ("manhattan", 2), ("minkowski", 3), ("minkowski", 1.5), ("cosine", 2)]


@pytest.mark.parametrize("model", [KNeighborsClassifier(), KNeighborsRegressor(weights="distance", metric="manhattan")])
def test_sklearns_checks(model):
    passes_sklearns_checks(model)


def test_by_hand():
    rows = [[0], [3], [4], [9]]
    model = KNeighborsRegressor(2, weights="distance").fit(rows, [0, 30, 40, 90])
    assert model.predict([[1], [3]]) == pytest.approx([(0 / 1 + 30 / 2) / (1 / 1 + 1 / 2), 30])
    assert model.kneighbors(n_neighbors=1, return_distance=False).ravel().tolist() == [1, 2, 1, 2]
    model = KNeighborsClassifier(3).fit(rows, ["a", "b", "b", "a"])
    assert model.predict_proba([[0]])[0] == pytest.approx([1 / 3, 2 / 3])


@pytest.mark.parametrize(("metric", "p"), METRICS)
@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("forms", [(np.array, sparse.csr_array), (sparse.csr_array, np.array)])
def test_agrees_with_sklearn(metric, p, weights, forms):
    settings, (train, test) = {"metric": metric, "p": p, "weights": weights}, forms
    ours = KNeighborsClassifier(**settings).fit(train(X[::2]), Y[::2])
    theirs = neighbors.KNeighborsClassifier(**settings).fit(X[::2], Y[::2])
    assert_allclose(ours.predict_proba(test(X[1::2])), theirs.predict_proba(X[1::2]), atol=1e-6)
    assert_array_equal(ours.predict(X[1::2]), theirs.predict(X[1::2]))
    assert_allclose(ours.kneighbors()[0], theirs.kneighbors()[0], atol=1e-6)


@given(
    st.integers(0, 999),
    st.sampled_from([1, 2, 9]),
    st.sampled_from([1.0, 2.0, 3.0]),
    st.sampled_from([2.0**-90, 1, 2.0**90]),
    st.sampled_from([np.array, sparse.csr_array]),
)
def test_search_is_exact_among_ties_offsets_and_extreme_scales(seed, d, p, scale, form):
    random = np.random.default_rng(seed)
    rows = (random.integers(0, 3, (600, d)) + 2**30 * random.integers(0, 2, (600, 1))) * scale
    true, points = cdist(rows, rows, "minkowski", p=p), Metric(p).points(form(rows))
    search = searcher(points, p)
    costs, indices = search.nearest(points, 7, n_jobs=2)
    assert_allclose(costs ** (1 / p), np.sort(true)[:, :7])
    assert_allclose(costs ** (1 / p), np.take_along_axis(true, indices, 1))
    assert np.diff(np.sort(indices)).all()
    found = np.zeros(true.shape, int)
    for pairs in search.within((2.1 * scale) ** p):
        np.add.at(found, pairs, 1)
    assert_array_equal(found, true <= 2.1 * scale)


def test_an_empty_row_is_at_right_angles_to_the_rest():
    model = KNeighborsRegressor(2, metric="cosine").fit([[2, 0], [0, 0]], [1, 2])
    assert model.kneighbors([[5, 0]])[0].tolist() == [[0, 1]]


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_batches_add_rows_and_classes(form, tmp_path):
    names, model = np.array(["c", "b", "a"])[Y], KNeighborsClassifier(weights="distance")
    for i, batch in enumerate(np.array_split(np.arange(len(X)), 9)):
        model.partial_fit(form(X[batch]), names[batch]).predict(X[:1])
        model = reopened(model, tmp_path) if i == 4 else model
    whole = KNeighborsClassifier(weights="distance").fit(X, names)
    assert_allclose(model.predict_proba(X + 1), whole.predict_proba(X + 1), atol=1e-6)


def test_a_batch_may_be_overwritten_afterwards():
    model, batch = KNeighborsRegressor(1), np.zeros((1, 1))
    for value in range(9):
        batch[:] = value
        model.partial_fit(batch, batch[0])
    assert model.predict([[0], [4], [8]]).tolist() == [0, 4, 8]


def test_mistakes(tmp_path):
    with pytest.raises(ValueError, match="n_samples=2"):
        KNeighborsRegressor().fit(X[:2], Y[:2]).predict(X)
    with pytest.raises(ValueError, match="Scale the columns"):
        KNeighborsRegressor().fit(X, Y).predict(X * 1e200)
    for name, damaged in [("rows_", X[:, :4]), ("targets_", Y + 9)]:
        model = KNeighborsClassifier().fit(X, Y)
        setattr(model, name, damaged)
        with pytest.raises(ValueError, match="damaged"):
            reopened(model, tmp_path).predict(X)
