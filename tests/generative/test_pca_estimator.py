import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import datasets, decomposition

from generative.pca import PCA
from tests.estimators import passes_sklearns_checks, reopened

WINE = datasets.load_wine().data


def fading(n, d, rate=0.8):
    random, rank = np.random.default_rng(0), min(n, d)
    return (random.normal(size=(n, rank)) * rate ** np.arange(rank)) @ random.normal(size=(rank, d))


def assert_same(ours, theirs, X):
    assert ours.n_components_ == theirs.n_components_
    for name in ("explained_variance_", "explained_variance_ratio_", "singular_values_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-6)
    assert_allclose(ours.components_, theirs.components_, atol=1e-6)
    Z = theirs.transform(X)
    assert_allclose(ours.transform(X), Z, atol=1e-6 * abs(Z).max())
    assert_allclose(ours.inverse_transform(Z), theirs.inverse_transform(Z), atol=1e-6 * abs(X).max())


@pytest.mark.parametrize("model", [PCA(), PCA(0.9, whiten=True)])
def test_sklearns_checks(model):
    passes_sklearns_checks(model)


def test_by_hand():
    model = PCA().fit([[4, 5], [-2, -3], [1, 1]])
    assert_allclose(model.components_, [[0.6, 0.8], [0.8, -0.6]])
    assert_allclose(model.explained_variance_, [25, 0], atol=1e-12)
    assert_allclose(model.transform([[4, 5]]), [[5, 0]], atol=1e-12)
    assert_allclose(model.set_params(whiten=True).transform([[4, 5]]), [[1, 0]], atol=1e-12)


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize(
    ("X", "wanted"),
    [
        (WINE, None),
        (datasets.load_breast_cancer().data, None),
        (datasets.load_digits().data, 0.95),
        (fading(40, 300), 0.99),
        (fading(40, 300, 0.6), 30),
        (fading(600, 700), 5),
    ],
)
def test_agrees_with_sklearn(X, wanted, whiten):
    theirs = decomposition.PCA(wanted, whiten=whiten, svd_solver="full").fit(X)
    assert_same(PCA(wanted, whiten=whiten, random_state=0).fit(X), theirs, X)


@pytest.mark.parametrize("shape", [(300, 150), (150, 300), (200, 20), (20, 200)])
def test_sparse(shape):
    X = sparse.random_array(shape, density=0.1, rng=0, format="csr")
    assert_same(PCA(4, random_state=0).fit(X), decomposition.PCA(4, svd_solver="full").fit(X.toarray()), X)


@pytest.mark.parametrize("form", [np.array, np.float32, sparse.csr_array])
@pytest.mark.parametrize("rank", [0, 3, 25])
def test_iterative_routes_cope_with_low_rank(rank, form):
    random = np.random.default_rng(0)
    X = random.normal(size=(520, rank)) @ random.normal(size=(rank, 510))
    model, exact = PCA(8, random_state=0).fit(form(X)), PCA(8, svd_solver="full").fit(X)
    assert_allclose(model.components_ @ model.components_.T, np.eye(8), atol=1e-5)
    assert_allclose(model.explained_variance_ratio_, exact.explained_variance_ratio_, atol=1e-5)


@pytest.mark.parametrize("shape", [(500, 6), (8, 30)])
def test_offsets_and_scales_cost_no_accuracy(shape):
    X = np.round(fading(*shape) * 1024) / 1024
    X[:, 2] *= 2**24
    plain, moved = decomposition.PCA(5, svd_solver="full").fit(X), PCA(5).fit(X + 2.0**40)
    assert_allclose(moved.explained_variance_, plain.explained_variance_, rtol=1e-6)
    assert_allclose(moved.transform(X + 2.0**40), plain.transform(X), atol=1e-3)


@given(st.integers(0, 999), st.integers(1, 12), st.integers(1, 12), st.integers(1, 12))
def test_all_components_are_orthonormal_and_lose_nothing(seed, n, d, first):
    X = np.random.default_rng(seed).integers(0, 3, (n, d)).astype(float)
    whole, online = PCA().fit(X), PCA()
    for batch in filter(len, np.split(X, [first])):
        online.partial_fit(batch)
    for model in (whole, online):
        assert_allclose(model.components_ @ model.components_.T, np.eye(min(n, d)), atol=1e-8)
        assert_allclose(model.inverse_transform(model.transform(X)), X, atol=1e-8)
    assert_allclose(online.explained_variance_ratio_, whole.explained_variance_ratio_, atol=1e-9)


@pytest.mark.parametrize(("X", "wanted"), [(WINE, 2), (WINE, 0.9999), (fading(200, 300), 4)])
def test_batches_match_one_fit_and_go_on_after_saving(X, wanted, tmp_path):
    model = PCA(wanted)
    for batch in np.array_split(X, 7):
        model = reopened(model.partial_fit(batch), tmp_path)
    assert_same(model, PCA(wanted).fit(X), X)


def test_mistakes():
    with pytest.raises(ValueError, match="n_features=13"):
        PCA(14).fit(WINE)
    with pytest.raises(ValueError, match="there are 2 components"):
        PCA(2).fit(WINE).inverse_transform(WINE)
    with pytest.raises(ValueError, match="small number of components"):
        PCA().fit(sparse.eye_array(10**6, format="csr"))


def test_a_sparse_first_batch_keeps_its_spare_axes():
    rows = sparse.random_array((600, 110), density=0.1, rng=0, format="csr")
    model = PCA(50).partial_fit(rows[:300]).partial_fit(rows[300:])
    np.testing.assert_allclose(model.explained_variance_, PCA(50).fit(rows.toarray()).explained_variance_)
