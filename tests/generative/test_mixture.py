import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import datasets, mixture
from sklearn.exceptions import ConvergenceWarning

from generative.cluster import GaussianMixture
from generative.cluster.ascent import Coordinates
from supervised.classical.nearest.pairwise import frozen
from tests.estimators import passes_sklearns_checks, reopened

IRIS = datasets.load_iris().data
every_kind = pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])


def fitted(kind, X=IRIS, **settings):
    return GaussianMixture(3, covariance_type=kind, random_state=0, **settings).fit(X)


@pytest.mark.parametrize("model", [GaussianMixture(2), GaussianMixture(covariance_type="diag", solver="gradient")])
def test_sklearns_checks(model):
    passes_sklearns_checks(model)


def test_by_hand():
    model = GaussianMixture(2, reg_covar=0, random_state=0).fit([[-1], [1], [98], [102]])
    assert sorted(model.covariances_.ravel()) == pytest.approx([1, 4])
    assert model.score_samples([[0], [102]]) == pytest.approx(np.log([1 / 2, np.exp(-0.5) / 4]) - np.log(2 * np.pi) / 2)


@every_kind
@pytest.mark.parametrize("X", [IRIS, datasets.load_wine().data, datasets.load_breast_cancer().data])
def test_agrees_with_sklearn(kind, X):
    ours, theirs = fitted(kind, X), mixture.GaussianMixture(3, covariance_type=kind, random_state=0).fit(X)
    for name in ("weights_", "means_", "covariances_", "lower_bounds_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-6, atol=1e-8)
    for name in ("predict", "predict_proba", "score_samples", "bic", "aic"):
        assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X), rtol=1e-6, atol=1e-6)


@every_kind
def test_gradient_matches_finite_differences(kind):
    coordinates, X = Coordinates(fitted(kind)._mixture(), 0.01), frozen(IRIS)
    at = np.random.default_rng(0).normal(0, 0.2, coordinates.size)
    slopes = [
        (coordinates.likelihood(X, at + step)[0] - coordinates.likelihood(X, at - step)[0]) / 2e-6
        for step in 1e-6 * np.eye(len(at))
    ]
    assert_allclose(coordinates.likelihood(X, at)[1], slopes, atol=1e-7)


@every_kind
def test_both_solvers_reach_the_same_likelihood(kind):
    assert fitted(kind, solver="gradient").score(IRIS) == pytest.approx(fitted(kind).score(IRIS), abs=0.01)


@every_kind
def test_offsets_and_repeated_large_columns(kind):
    assert fitted(kind, IRIS + 1e9).score(IRIS + 1e9) == pytest.approx(fitted(kind).score(IRIS), abs=1e-4)
    awkward = np.column_stack([IRIS * 1e9, IRIS[:, 0] * 1e9, np.full(150, 7.0)])
    assert np.isfinite(fitted(kind, awkward).score(awkward))


@every_kind
def test_samples_in_batches_teach_the_same_mixture(kind, tmp_path):
    source = fitted(kind)
    X = np.random.default_rng(0).permutation(source.sample(20_000)[0])
    model = GaussianMixture(3, covariance_type=kind, n_init=3, random_state=0)
    for batch in np.split(X, 10):
        model = reopened(model.partial_fit(batch), tmp_path)
    assert model.n_samples_seen_ == len(X)
    assert model.score(X) == pytest.approx(source.score(X), abs=0.02)


def test_mistakes():
    with pytest.warns(ConvergenceWarning):
        model = fitted("full", max_iter=1)
    model.means_ = model.means_[:2]
    with pytest.raises(ValueError, match="damaged"):
        model.predict(IRIS)
    with pytest.raises(ValueError, match="Raise reg_covar"):
        GaussianMixture(reg_covar=0).fit([[0, 1], [0, 2]])
    with pytest.raises(ValueError, match="'diag'"):
        GaussianMixture().fit(np.zeros((2, 10**6)))
