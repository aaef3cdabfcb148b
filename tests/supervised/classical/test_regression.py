import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import linear_model as oracle
from sklearn import preprocessing
from sklearn.datasets import load_diabetes
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline

from runkit.errors import UserError
from runkit.optimisers import RULES
from supervised.classical import GradientDescentRegressor, LinearRegression, PolynomialFeatures, RadialBasis, Ridge
from tests.estimators import passes_sklearns_checks, reopened

seeds = st.integers(0, 10_000)
RAW, Y = load_diabetes(return_X_y=True, scaled=False)
X = preprocessing.scale(RAW)
BEST = oracle.LinearRegression().fit(X, Y).score(X, Y)
ALL = [LinearRegression, Ridge, GradientDescentRegressor, PolynomialFeatures, RadialBasis]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("estimator", ALL)
def test_sklearns_checks(estimator):
    passes_sklearns_checks(estimator())


@pytest.mark.parametrize("estimator", ALL)
def test_reopens(estimator, tmp_path):
    model = estimator().fit(X, Y)
    method = "predict" if hasattr(model, "predict") else "transform"
    np.testing.assert_array_equal(getattr(reopened(model, tmp_path), method)(X), getattr(model, method)(X))


def test_by_hand():
    line = LinearRegression().fit([[0, 0], [1, 2], [2, 4]], [1, 6, 11])
    assert [*line.coef_, line.intercept_] == pytest.approx([1, 2, 1])  # the shortest w with w1 + 2 w2 = 5
    assert Ridge(alpha=2).fit([[-1], [1]], [0, 4]).coef_ == pytest.approx([1])  # 4 / (2 + 2)


@given(seeds, st.integers(1, 25), st.integers(1, 12), st.integers(1, 12), st.sampled_from([0, 1e-9, 0.5]))
def test_any_shape_and_rank_gives_the_pseudo_inverses_answer(seed, count, width, rank, alpha):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(count, rank)) @ rng.normal(size=(rank, width)) * rng.uniform(0.1, 10, width) + 3
    y = rng.normal(size=(count, 2))
    u, s, vt = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)
    expected = (vt.T * np.divide(s, s**2 + alpha, out=0 * s, where=s > 1e-10)) @ u.T @ (y - y.mean(axis=0))
    np.testing.assert_allclose(Ridge(alpha).fit(rows, y).coef_, expected.T, atol=1e-6)
    if alpha != 1e-9:
        np.testing.assert_allclose(Ridge(alpha, tol=1e-12).fit(sparse.csr_array(rows), y).coef_, expected.T, atol=1e-6)


@pytest.mark.parametrize(
    ("ours", "theirs"), [(LinearRegression(), oracle.LinearRegression()), (Ridge(3), oracle.Ridge(3))]
)
def test_closed_forms_agree_with_sklearn(ours, theirs):
    rows = np.hstack([RAW, np.eye(3)[np.arange(len(Y)) % 3]])
    np.testing.assert_allclose(ours.fit(rows, Y).coef_, theirs.fit(rows, Y).coef_, atol=1e-6)
    assert ours.intercept_ == pytest.approx(theirs.intercept_, abs=1e-6)
    assert ours.fit(sparse.csc_array(rows), Y).score(rows, Y) == pytest.approx(theirs.score(rows, Y), abs=1e-4)


@pytest.mark.parametrize("nudge", [0, 1e-13])
def test_scales_offsets_duplicates_and_rounding_change_no_prediction(nudge):
    rows = X * np.logspace(-8, 8, 10) + np.eye(10)[5] * 1e8
    rows = np.column_stack([rows, rows[:, 9], rows[:, 0] * (1 + nudge * X[:, 1]), np.where(Y > 150, 0.3, 0.1 + 0.2)])
    expected = oracle.LinearRegression().fit(X, Y).predict(X)
    np.testing.assert_allclose(LinearRegression().fit(rows, Y).predict(rows), expected, atol=1e-4)


def test_an_ill_conditioned_polynomial_is_recovered():
    x = np.linspace(0, 1, 3000)[:, None]
    powers = PolynomialFeatures(11, include_bias=False).fit_transform(x)
    np.testing.assert_allclose(LinearRegression().fit(powers, powers @ np.arange(11)).coef_, np.arange(11), atol=1e-5)


def test_repeated_sparse_cells_are_summed_in_a_copy():
    rows = sparse.csr_array(([1.0, 1, 1, 1, 1], [0] * 5, [0, 2, 5, 5]), (3, 1))
    assert LinearRegression().fit(rows, [4, 6, 0]).coef_ == pytest.approx([2])
    assert len(rows.data) == 5


def test_one_step_of_descent_by_hand():
    model = GradientDescentRegressor(alpha=0, lr=0.9, epochs=1, optimiser="sgd").fit([[-1], [1]], [1, 5])
    assert [*model.coef_, model.intercept_, *model.loss_curve_] == pytest.approx([1.8, 3, 2])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("optimiser", RULES)
@pytest.mark.parametrize("batches", [{}, {"batch_size": 21, "epochs": 30}, {"batch_size": 1, "epochs": 5}])
@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_descent_nears_the_closed_form_at_any_target_scale(optimiser, batches, scale):
    model = GradientDescentRegressor(optimiser=optimiser, random_state=0, **batches).fit(X, Y * scale)
    assert model.score(X, Y * scale) > BEST - 0.01
    assert len(model.loss_curve_) == model.epochs and model.loss_curve_[-1] < model.loss_curve_[0]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_descent_minimises_the_ridge_loss(form):
    model = GradientDescentRegressor(alpha=0.1, epochs=500, schedule="constant").fit(form(X + 0.3), Y)
    np.testing.assert_allclose(model.predict(X), oracle.Ridge(0.1 * len(Y)).fit(X + 0.3, Y).predict(X), atol=1e-6)


@pytest.mark.parametrize("size", [1, 34])
def test_descent_learns_from_a_stream_across_a_save(size, tmp_path):
    model = GradientDescentRegressor()
    for start in np.tile(np.arange(0, len(Y), size), 4 if size == 1 else 20):
        model.partial_fit(X[start : start + size], Y[start : start + size])
    assert model.score(X, Y) > BEST - 0.03
    np.testing.assert_array_equal(reopened(model, tmp_path).partial_fit(X, Y).coef_, model.partial_fit(X, Y).coef_)


@pytest.mark.parametrize("settings", [{"lr": 1e9}, {"lr": 1, "epochs": 5, "optimiser": "sgd", "schedule": "constant"}])
def test_divergence_is_an_error(settings):
    with pytest.raises(UserError, match="diverged"):
        GradientDescentRegressor(**settings).fit(X, Y)


def test_stalled_descent_warns():
    with pytest.warns(ConvergenceWarning, match="Standardise"):
        GradientDescentRegressor().fit(X + 1e4, Y)


@given(st.integers(1, 4), st.integers(1, 4), st.booleans())
def test_polynomials_agree_with_sklearn(width, degree, bias):
    ours, theirs = (kind(degree, include_bias=bias) for kind in (PolynomialFeatures, preprocessing.PolynomialFeatures))
    np.testing.assert_allclose(ours.fit_transform(X[:9, :width]), theirs.fit_transform(X[:9, :width]))
    assert ours.get_feature_names_out().tolist() == theirs.get_feature_names_out().tolist()


def test_a_huge_polynomial_is_refused():
    with pytest.raises(UserError, match="Lower the degree"):
        PolynomialFeatures(50).fit(X)
    with pytest.raises(UserError, match="memory"):
        PolynomialFeatures(15).fit(X).transform(np.zeros((200_000, 10)))


def test_bumps():
    model = RadialBasis(9).fit([[0], [0], [3], [3]])
    assert sorted(model.centres_.ravel()) == [0, 3] and model.width_ == 6
    model = RadialBasis(7, width=2, random_state=0).fit(X + 1e8)
    np.testing.assert_allclose(model.transform(X + 1e8), rbf_kernel(X, model.centres_ - 1e8, 1 / 8), atol=1e-6)


@given(seeds, st.sampled_from([1e-6, 1, 1e6]))
def test_the_default_width_fits_a_sine_at_any_scale(seed, scale):
    x = np.linspace(0, 10, 200)[:, None]
    model = make_pipeline(RadialBasis(30, random_state=seed), Ridge(1e-6)).fit(x * scale, np.sin(x[:, 0]))
    assert model.score(x * scale, np.sin(x[:, 0])) > 0.98


@given(seeds, st.integers(1, 40), st.integers(1, 8), st.integers(1, 8), st.integers(1, 9), st.sampled_from([0, 0.5]))
def test_batches_give_the_closed_form_of_all_the_rows(seed, count, width, rank, size, alpha):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(count, rank)) @ rng.normal(size=(rank, width)) * rng.uniform(0.1, 10, width) + 3
    y, model = rng.normal(size=(count, 2)), Ridge(alpha)
    for start in range(0, count, size):
        model.partial_fit(rows[start : start + size], y[start : start + size])
    np.testing.assert_allclose(model.predict(rows), Ridge(alpha).fit(rows, y).predict(rows), atol=1e-5)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_partial_fit_continues_a_saved_fit_on_sorted_one_hot_and_distant_columns(form, tmp_path):
    rows = np.hstack([RAW + np.eye(10)[0] * 1e9, np.eye(3)[np.arange(len(Y)) * 3 // len(Y)]])
    model = reopened(LinearRegression().fit(rows[:100], Y[:100]), tmp_path).partial_fit(form(rows[100:]), Y[100:])
    expected = oracle.LinearRegression().fit(np.hstack([RAW, rows[:, 10:]]), Y)
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-6)
    assert model.predict(rows[:1]) == pytest.approx(expected.predict([[*RAW[0], 1, 0, 0]]))


def test_partial_fit_never_forgets_a_fit_in_silence():
    with pytest.raises(UserError, match="first batch"):
        Ridge().fit(sparse.csr_array(X), Y).partial_fit(X, Y)
    with pytest.raises(UserError, match="2 columns"):
        Ridge().fit(X, Y).partial_fit(X, X[:, :2])


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, bool])
@pytest.mark.parametrize("count", [6, 100])
def test_narrow_types_are_solved_in_double_precision(dtype, count):
    rows = np.asfortranarray(np.abs(X[:count] * 2).round().astype(dtype))
    expected = oracle.Ridge().fit(rows.astype(float), Y[:count]).coef_
    np.testing.assert_allclose(Ridge().fit(rows, Y[:count]).coef_, expected, atol=1e-9)
