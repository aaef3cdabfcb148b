import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import preprocessing as oracle

from supervised.classical import MinMaxScaler, StandardScaler
from tests.estimators import passes_sklearns_checks, reopened

each_scaler = pytest.mark.parametrize("scaler", [MinMaxScaler, StandardScaler])


@each_scaler
def test_sklearns_checks(scaler):
    passes_sklearns_checks(scaler())


def test_by_hand():
    X = [[1, 7], [np.nan, 7], [5, 7]]
    np.testing.assert_array_equal(StandardScaler().fit_transform(X), [[-1, 0], [np.nan, 0], [1, 0]])
    np.testing.assert_array_equal(MinMaxScaler((2, 4)).fit_transform(X), [[2, 2], [np.nan, 2], [4, 2]])


@each_scaler
@given(seed=st.integers(0, 999), cut=st.integers(1, 149))
def test_batches_agree_with_sklearn_and_invert(scaler, seed, cut):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(150, 4)) * [1, 1e-6, 1e9, 1] + [0, 0, 0, 1e7]
    X[rng.random(X.shape) < 0.3] = np.nan
    model = scaler().partial_fit(X[:cut]).partial_fit(X[cut:])
    np.testing.assert_allclose(model.transform(X), getattr(oracle, scaler.__name__)().fit_transform(X), atol=1e-6)
    np.testing.assert_allclose(model.inverse_transform(model.transform(X)), X)


@each_scaler
def test_rounding_error_is_not_blown_up_and_an_empty_column_is_left_alone(scaler):
    model = scaler().fit([[0.3, np.nan], [0.1 + 0.2, np.nan]] * 500)
    assert model.transform([[1.3, 5]])[0] == pytest.approx([1, 5])


@each_scaler
def test_a_reopened_scaler_goes_on_learning(scaler, tmp_path):
    X = pd.DataFrame({"a": [1.0, 2, 4, 9], "b": [0.0, 1, 0, 3]})
    model = reopened(scaler().fit(X[:2]), tmp_path).partial_fit(X[2:]).set_output(transform="pandas")
    pd.testing.assert_frame_equal(model.transform(X), scaler().set_output(transform="pandas").fit_transform(X))


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="feature_range"):
        MinMaxScaler((1, 0)).fit([[1]])
    with pytest.raises(ValueError, match="too large"):
        StandardScaler().fit([[1e200], [0]])
    with pytest.raises(ValueError, match="1 columns"):
        StandardScaler().fit(np.eye(2)).inverse_transform([[1]])
