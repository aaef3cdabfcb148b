"""The clusterings that link rows: hierarchical, spectral and by density."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster import hierarchy
from sklearn import cluster, datasets
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

from generative.cluster import DBSCAN, HDBSCAN, OPTICS, AgglomerativeClustering, SpectralClustering
from tests.estimators import passes_sklearns_checks, reopened

TABLES = {  # with an eps that leaves both clusters and noise
    "moons": (datasets.make_moons(300, noise=0.07, random_state=0)[0], 0.12),
    "circles": (datasets.make_circles(300, noise=0.05, factor=0.4, random_state=0)[0], 0.13),
    "blobs": (datasets.make_blobs(300, 5, cluster_std=[0.5, 1, 2], random_state=0)[0], 2.0),
    "wine": (scale(datasets.load_wine().data), 2.2),
    "cancer": (scale(datasets.load_breast_cancer().data[:300]), 2.5),
}
LINKAGES = ["ward", "complete", "average", "single"]
MODELS = [AgglomerativeClustering(), SpectralClustering(2), DBSCAN(), OPTICS(), HDBSCAN()]
LINE = np.array([[0.0], [1], [3], [10], [11], [13], [30]])


@pytest.fixture(params=TABLES)
def X(request):
    return TABLES[request.param][0]


def both(model, X, **theirs):
    peer = getattr(cluster, type(model).__name__)(**theirs)
    peer.set_params(**{name: value for name, value in model.get_params().items() if name in peer.get_params()})
    return model.fit(X), peer.fit(X)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_sklearns_checks_and_saving(model, tmp_path):
    passes_sklearns_checks(model)
    opened = reopened(model.fit(TABLES["moons"][0]), tmp_path)
    assert opened.get_params() == model.get_params()
    assert_array_equal(opened.labels_, model.labels_)


@pytest.mark.parametrize(
    ("linkage", "heights"),
    [("single", [1, 2, 7]), ("complete", [1, 3, 10]), ("average", [1, 2.5, 26 / 3]), ("ward", [1, 25 / 3, 338 / 3])],
)
def test_linkages_by_hand(linkage, heights):
    model = AgglomerativeClustering(linkage=linkage).fit(LINE[:4])
    assert_allclose(model.distances_ ** (2 if linkage == "ward" else 1), heights)
    assert model.children_.tolist() == [[0, 1], [2, 4], [3, 5]]
    assert model.labels_.tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize("linkage", LINKAGES)
def test_linkages_agree_with_sklearn_and_scipy(X, linkage):
    ours, theirs = both(AgglomerativeClustering(4, linkage=linkage), X)
    assert adjusted_rand_score(ours.labels_, theirs.labels_) == 1
    assert_allclose(ours.linkage_matrix, hierarchy.linkage(X, linkage), rtol=1e-9)
    cut = AgglomerativeClustering(None, linkage=linkage, distance_threshold=ours.distances_[-3]).fit(X)
    assert_array_equal(cut.labels_, ours.labels_)


@pytest.mark.parametrize("metric", ["manhattan", "cosine"])
def test_other_metrics(metric):
    X, eps = TABLES["wine"][0], {"manhattan": 6, "cosine": 0.2}[metric]
    for model in AgglomerativeClustering(5, linkage="average", metric=metric), DBSCAN(eps, metric=metric):
        assert adjusted_rand_score(*(fitted.labels_ for fitted in both(model, X))) == 1
        assert_array_equal(model.labels_, model.fit_predict(sparse.csr_array(X)))


@given(st.integers(0, 999), st.integers(2, 80), st.sampled_from(LINKAGES))
def test_ties_and_offsets_still_give_a_valid_tree(seed, n, linkage):
    X = np.random.default_rng(seed).integers(0, 4, (n, 2)) / 4 + 2.0**30
    merges = AgglomerativeClustering(linkage=linkage).fit(X).linkage_matrix
    assert hierarchy.is_valid_linkage(merges)
    assert np.count_nonzero(merges[:, 2]) == len(np.unique(X, axis=0)) - 1
    if linkage == "ward":
        assert (merges[:, 2] ** 2).sum() / 2 == pytest.approx(n * (X - X[0]).var(axis=0).sum())


@pytest.mark.filterwarnings("ignore:Graph is not fully connected")
@pytest.mark.parametrize("affinity", ["rbf", "nearest_neighbors"])
def test_spectral_agrees_with_sklearn(X, affinity):
    model = SpectralClustering(3, affinity=affinity, gamma=20 if X.shape[1] == 2 else 0.05, random_state=0)
    assert adjusted_rand_score(*(fitted.labels_ for fitted in both(model, X))) > 0.97


def test_spectral_warns_of_a_graph_in_pieces():
    with pytest.warns(UserWarning, match="2 pieces"):
        SpectralClustering(1, affinity="nearest_neighbors", n_neighbors=3).fit(LINE[:6])
    with pytest.warns(UserWarning, match="7 rows are similar to no other"):
        SpectralClustering(2).fit(LINE * 100)


def test_density_by_hand():
    model = DBSCAN(2, min_samples=3).fit(LINE)
    assert model.labels_.tolist() == [0, 0, 0, 1, 1, 1, -1]
    assert model.core_sample_indices_.tolist() == [1, 4]
    model = OPTICS(min_samples=2, cluster_method="dbscan", eps=2).fit(LINE)
    assert model.reachability_.tolist() == [np.inf, 1, 2, 7, 1, 2, 17]
    assert model.labels_.tolist() == [0, 0, 0, 1, 1, 1, -1]
    model = HDBSCAN(2).fit(LINE)
    assert model.labels_.tolist() == [0, 0, 0, 1, 1, 1, -1]
    assert model.probabilities_.tolist() == [1, 1, 0.5, 1, 1, 0.5, 0]


@pytest.mark.parametrize(("X", "eps"), TABLES.values(), ids=TABLES)
def test_dbscan_and_optics_agree_with_sklearn(X, eps):
    ours, theirs = both(DBSCAN(eps), X)
    assert ours.labels_.min() < 0 <= ours.labels_.max()
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_array_equal(ours.core_sample_indices_, theirs.core_sample_indices_)
    for model in OPTICS(), OPTICS(cluster_method="dbscan", eps=eps, max_eps=1.5 * eps):
        ours, theirs = both(model, X, algorithm="kd_tree")
        assert adjusted_rand_score(ours.labels_, theirs.labels_) > 0.99
        assert_allclose(ours.core_distances_, theirs.core_distances_)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@given(st.integers(0, 999), st.integers(2, 6), st.sampled_from([0.02, 0.1, 0.3]))
def test_optics_matches_sklearn_among_ties(seed, min_samples, xi):
    X = np.random.default_rng(seed).integers(0, 12, (40, 2)).astype(float) ** 2
    ours, theirs = both(OPTICS(min_samples=min_samples, xi=xi, metric="manhattan"), X)
    for name in ("ordering_", "reachability_", "predecessor_", "labels_"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name))


@pytest.mark.parametrize("method", ["eom", "leaf"])
def test_hdbscan_agrees_with_sklearn(X, method):
    ours, theirs = both(HDBSCAN(10, 1, cluster_selection_method=method), X, copy=True)  # no two links tie
    assert adjusted_rand_score(ours.labels_, theirs.labels_) == 1
    assert_allclose(ours.probabilities_, theirs.probabilities_)


def test_hdbscan_breaks_ties_as_sklearn_does(X):
    assert adjusted_rand_score(*(fitted.labels_ for fitted in both(HDBSCAN(), X, copy=True))) > 0.99


def test_hdbscan_keeps_identical_rows_together():
    model = HDBSCAN().fit(np.tile([[0.0], [1], [5]], (20, 1)))
    assert model.labels_.tolist() == [0, 1, 2] * 20
    assert (model.probabilities_ == 1).all()


@pytest.mark.parametrize(
    "model", [AgglomerativeClustering(), AgglomerativeClustering(linkage="single"), DBSCAN(9), OPTICS(), HDBSCAN()]
)
def test_needs_no_table_of_pairs(model):
    X = np.random.default_rng(0).random((4000, 2))
    model.fit(X[:99])
    tracemalloc.start()
    model.fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * len(X) ** 2


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_too_many_rows_are_refused(model):
    with pytest.raises(ValueError, match=r"at most [\d,]+ rows, and there are 500,001"):
        model.fit(np.zeros((500_001, 17)))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (AgglomerativeClustering(distance_threshold=1), "set the other to None"),
        (AgglomerativeClustering(metric="cosine"), "Ward linkage is Euclidean"),
        (AgglomerativeClustering(8), "n_samples=7"),
        (SpectralClustering(2, affinity="nearest_neighbors"), "n_neighbors=10"),
        (OPTICS(eps=2, max_eps=1), "must not exceed"),
        (HDBSCAN(8), "n_samples=7"),
    ],
)
def test_mistakes(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(LINE)
