import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import datasets, metrics

from generative.cluster.choosing import adjusted_rand_score, elbow, silhouette_samples, silhouette_score


def test_by_hand():
    assert silhouette_samples([[0], [1], [5]], ["a", "a", "b"]) == pytest.approx([4 / 5, 3 / 4, 0])
    assert silhouette_score(np.ones((4, 2)), [0, 0, 1, 1]) == 0
    assert adjusted_rand_score([0, 0, 1, 1], [0, 0, 1, 2]) == pytest.approx(4 / 7)
    assert elbow([1, 2, 3, 4, 5], [100, 55, 12, 10, 9]) == elbow([5, 3, 1], [9, 12, 100]) == 3
    assert elbow([2, 3, 4], [0.3, 0.2, 0.1]) == elbow([2], [5]) == 2


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, lambda X: X + 1e12])
def test_silhouette_agrees_with_sklearn(form):
    X, y = datasets.load_digits(return_X_y=True)
    assert silhouette_samples(form(X), y) == pytest.approx(metrics.silhouette_samples(X, y), abs=1e-9)
    theirs = metrics.silhouette_score(X, y, sample_size=99, random_state=0)
    assert silhouette_score(form(X), y, 99, 0) == pytest.approx(theirs)


@given(st.lists(st.tuples(st.integers(-1, 3), st.sampled_from("abc")), min_size=1))
def test_rand_index_agrees_with_sklearn(pairs):
    a, b = zip(*pairs, strict=True)
    assert adjusted_rand_score(a, b) == pytest.approx(metrics.adjusted_rand_score(a, b))


def test_mistakes():
    with pytest.raises(ValueError, match="from 2 to 2 clusters"):
        silhouette_score([[0], [1], [2]], [0, 0, 0])
    with pytest.raises(ValueError, match="sample_size"):
        silhouette_score(np.zeros((300_000, 1)), np.arange(300_000) % 2)
    with pytest.raises(ValueError, match="inertia for each"):
        elbow([1, 2], [3])
