import numpy as np
import pytest
from scipy.linalg import sqrtm

from benchmarks.generation import frechet_distance


def with_moments(mean, covariance, seed, count=50):
    """Rows with exactly this sample mean and covariance."""
    rows = np.random.default_rng(seed).normal(size=(count, len(mean)))
    white = np.linalg.qr(rows - rows.mean(0))[0] * np.sqrt(count - 1)
    return mean + white @ np.linalg.cholesky(covariance).T


def test_the_distance_between_axis_aligned_gaussians_is_that_of_their_means_and_spreads():
    a, b = with_moments([0, 0], np.diag([1, 4]), 0), with_moments([3, 4], np.diag([9, 25]), 1, count=20)
    assert frechet_distance(a, b) == pytest.approx(3**2 + 4**2 + (3 - 1) ** 2 + (5 - 2) ** 2)


@pytest.mark.parametrize("seed", range(3))
def test_the_distance_between_correlated_gaussians_is_the_textbooks(seed):
    rng = np.random.default_rng(seed)
    (m, n), (c, d) = rng.normal(size=(2, 5)), (root @ root.T for root in rng.normal(size=(2, 5, 8)))
    expected = np.square(m - n).sum() + np.trace(c + d - 2 * sqrtm(c @ d).real)
    assert frechet_distance(with_moments(m, c, 1), with_moments(n, d, 2)) == pytest.approx(expected)


def test_dead_features_and_few_rows_do_no_harm():
    rows = np.random.default_rng(0).normal(size=(4, 10)) * (np.arange(10) % 2)
    assert frechet_distance(rows, rows + 1) == pytest.approx(10)
