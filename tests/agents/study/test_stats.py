import math

import numpy as np
import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st

from agents.study import stats
from agents.study.results import NO_DIFFERENCE, TOO_FEW, Measure
from agents.study.trial import Curve

INF = math.inf
scores = st.lists(st.integers(-1000, 1000).map(float), min_size=1, max_size=6)


def measure(kind, ours, theirs):
    return Measure("", kind, {"palaestra": list(ours), "sb3": list(theirs)})


def test_iqm_by_hand():
    assert stats.iqm([1000, 1, 2, 6, -50]) == 3
    assert stats.iqm([8, 1, 2, 3, 4, 5, 6, 70]) == 4.5
    assert stats.iqm([1, 2, 6]) == 3


def test_the_interval_is_that_of_every_possible_resample():
    values = np.array([1.0, 2, 4, 8, 16])
    resamples = np.sort(values[np.indices((5,) * 5).reshape(5, -1)], axis=0)
    exact = np.percentile(resamples[1:4].mean(0), [2.5, 97.5])
    assert stats.estimate(values) == pytest.approx((14 / 3, *exact))


def test_few_seeds_give_their_range_and_identical_ones_no_nan():
    assert stats.estimate([1, 2, 6]) == (3, 1, 6)
    assert stats.estimate([500] * 5) == (500, 500, 500)
    assert np.array(stats.estimate([[500] * 5, [7] * 5])).tolist() == [[500, 7]] * 3
    assert stats.rank_test([500] * 5, [500] * 5) == (0.5, 1)


def test_rank_test_by_hand_and_against_scipy():
    assert stats.rank_test([6, 7, 8, 9, 10], [1, 2, 3, 4, 5]) == pytest.approx((1, 2 / 252))
    assert stats.rank_test([1, 2, 3, 4], [INF] * 4) == pytest.approx((0, 2 / 70))
    first, second = np.random.default_rng(0).normal(size=(2, 6))
    expected = scipy.stats.mannwhitneyu(first, second, method="exact")
    assert stats.rank_test(first, second) == pytest.approx((expected.statistic / 36, expected.pvalue))


def test_area_by_hand_stops_at_the_budget():
    x, y = np.array([0.0, 10, 30]), np.array([0.0, 10, 30])
    assert stats.mean_height(x, y, 20) == 10
    assert stats.mean_height(x, np.array([0.0, 6, 6]), 30) == 5
    assert stats.mean_height(np.array([0.0, 7, 31]), np.full(3, 0.1), 30) == 0.1


def test_lucky_first_weights_count_for_nothing():
    curve = Curve(np.array([0, 100, 200, 300]), np.array([0, 1, 2, 3]), np.array([500, 9, 475, 500]))
    assert curve.to_reach(475) == (200, 2)
    assert curve.to_reach(501) == (INF, INF)
    assert curve.area(200) == (9 + 242) / 2


@pytest.mark.parametrize(
    ("kind", "ours", "theirs", "verdict"),
    [
        ("score", [500] * 5, [500] * 5, NO_DIFFERENCE),
        ("score", [500, 500, 500, 500, 400], [500, 500, 500, 300, 200], NO_DIFFERENCE),
        ("score", [-5, -6, -7, -8], [-1, -2, -3, -4], "SB3 higher"),
        ("score", [500] * 3, [0] * 3, TOO_FEW),
        ("score", [500], [0], TOO_FEW),
        ("speed", [20] * 4, [2] * 4, "Palaestra 10.0x faster"),
        ("cost", [1, 2, 3, 4, 5], [6, 7, 9, 10, INF], "Palaestra 3.0x sooner"),
        ("cost", [INF] * 4, [1, 2, 3, 4], "SB3 sooner"),
        ("cost", [1, INF, INF, INF], [9, 9, 9, 9], NO_DIFFERENCE),
        ("cost", [INF] * 4, [INF] * 4, "neither reached it"),
    ],
)
def test_verdicts(kind, ours, theirs, verdict):
    assert measure(kind, ours, theirs).verdict == verdict


def test_seeds_that_never_arrive_are_counted_not_dropped():
    result = measure("cost", [1, 2, INF, INF, INF], [1, 2, 3, INF, INF])
    assert [estimate.value for estimate in result.estimates.values()] == [INF, 3]
    assert (result.figure("palaestra"), result.spread("palaestra")) == ("-", "2 of 5 reached it")


@settings(max_examples=20)
@given(scores)
def test_an_estimate_lies_in_its_interval_and_that_in_the_range(values):
    value, low, high = stats.estimate(values)
    assert min(values) <= low <= value <= high <= max(values)


@settings(max_examples=20)
@given(scores, scores)
def test_swapping_the_sides_swaps_the_winner(first, second):
    swapped = {"palaestra": "sb3", "sb3": "palaestra", None: None}
    assert measure("score", first, second).winner == swapped[measure("score", second, first).winner]
    assert measure("score", first, first).winner is None
