import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import cluster, datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits

from generative.cluster import KMeans
from tests.estimators import passes_sklearns_checks, reopened

DIGITS = datasets.load_digits().data


def test_sklearns_checks():
    passes_sklearns_checks(KMeans(3))


def test_by_hand():
    model = KMeans(2, init=[[0.0], [2.0]]).fit([[0], [2], [10], [14]])
    assert model.cluster_centers_[:, 0] == pytest.approx([1, 12])
    assert model.inertia_ == pytest.approx(10)
    assert model.transform([[4]])[0] == pytest.approx([3, 8])
    assert model.score([[4], [11]]) == pytest.approx(-10)
    model.partial_fit([[4], [18]])
    assert model.cluster_centers_[:, 0] == pytest.approx([2, 14])
    assert model.counts_.tolist() == [3, 3]


@pytest.mark.parametrize("form", [np.array, np.float32, sparse.csr_array])
@pytest.mark.parametrize("load", [datasets.load_wine, datasets.load_breast_cancer, datasets.load_digits])
def test_finds_sklearns_clusters(load, form):
    X = load().data
    ours, theirs = KMeans(6, n_init=3, random_state=0).fit(form(X)), cluster.KMeans(6, n_init=3, random_state=0).fit(X)
    assert adjusted_rand_score(ours.labels_, theirs.labels_) > 0.99
    assert ours.inertia_ == pytest.approx(theirs.inertia_, rel=1e-4)
    np.testing.assert_allclose(ours.transform(form(X)), cdist(X, ours.cluster_centers_), rtol=1e-5, atol=1e-4)


@given(st.integers(0, 999), st.integers(1, 9), st.integers(1, 7), st.sampled_from([1e-30, 1, 1e30]), st.booleans())
def test_ends_at_a_fixed_point_whatever_the_scale(seed, k, d, scale, far_apart):
    random = np.random.default_rng(seed)
    X = (random.normal(size=(80, d)) + 1e9 * far_apart * random.integers(1, 3, (80, 1))) * scale
    model = KMeans(k, tol=0, init="random", n_init=1, random_state=seed).fit(X)
    distances = cdist(X, model.cluster_centers_)
    assert (model.labels_ == distances.argmin(axis=1)).all()
    assert (model.labels_ == model.predict(X)).all()
    assert model.inertia_ == pytest.approx((distances.min(axis=1) ** 2).sum(), abs=0, rel=1e-9)
    means = [X[model.labels_ == c].mean(axis=0) for c in range(k)]
    np.testing.assert_allclose(model.cluster_centers_, means, rtol=1e-13, atol=1e-5 * scale)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_empty_clusters(form):
    X = form(np.repeat([[0.1], [1.3], [5.7], [9.1]], 5, axis=0))
    model = KMeans(4, init=[[0], [100], [200], [300]]).fit(X)
    assert sorted(model.cluster_centers_[:, 0]) == pytest.approx([0.1, 1.3, 5.7, 9.1])
    with pytest.warns(ConvergenceWarning, match="4 were found"):
        model = KMeans(5, random_state=0).fit(X)
    assert model.partial_fit(form([[50.0]])).inertia_ == 0


def test_mini_batches_come_close_and_go_on_after_saving(tmp_path):
    model = KMeans(10, random_state=0)
    for batch in np.split(np.random.default_rng(0).permutation(DIGITS)[:1700], 10):
        model = reopened(model.partial_fit(batch), tmp_path)
    assert model.counts_.sum() == 1700
    assert -model.score(DIGITS) < 1.1 * cluster.KMeans(10, random_state=0).fit(DIGITS).inertia_


def test_threads_change_nothing():
    X, fits = np.random.default_rng(0).normal(size=(60_000, 20)), []
    for threads in (1, 2):
        with threadpool_limits(threads):
            fits.append(KMeans(5, tol=1e-2, random_state=0).fit(X).cluster_centers_)
    np.testing.assert_array_equal(*fits)


def test_mistakes():
    with pytest.raises(ValueError, match="needs as many rows"):
        KMeans(3).fit([[0], [1]])
    with pytest.raises(ValueError, match="init must hold 2 centres"):
        KMeans(2, init=[[0, 1]]).fit([[0], [1]])
    with pytest.raises(ValueError, match="Scale the columns"):
        KMeans(2).fit([[0], [1e200]])
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        model = KMeans(10, max_iter=1, random_state=0).fit(DIGITS)
    model.cluster_centers_ = model.cluster_centers_[:, :3]
    with pytest.raises(ValueError, match="damaged"):
        model.predict(DIGITS)
