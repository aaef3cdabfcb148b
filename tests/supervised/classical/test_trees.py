import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, stats
from sklearn import tree as theirs
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV

from supervised.classical import C45Classifier, DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier
from supervised.classical.trees.pruning import upper_error_rate
from supervised.classical.trees.rules import as_text
from tests.estimators import passes_sklearns_checks, reopened

TREES = DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier, C45Classifier
seeds = given(seed=st.integers(0, 2**31))
quickly = settings(max_examples=30, deadline=None, derandomize=True, database=None)

# Quinlan's weather table, with temperature and humidity as words (1986) and as numbers (1993).
SUNNY, OVERCAST, RAIN = range(3)
OUTLOOK = [0, 0, 1, 2, 2, 2, 1, 0, 0, 2, 0, 1, 1, 2]
WINDY = [0, 1, 0, 0, 0, 1, 1, 0, 0, 0, 1, 1, 0, 1]
PLAY = np.array(["no", "yes"])[[0, 0, 1, 1, 1, 0, 1, 0, 1, 1, 1, 1, 1, 0]]
WORDS = np.c_[OUTLOOK, [0, 0, 0, 1, 2, 2, 2, 1, 2, 1, 1, 1, 0, 1], [0, 0, 0, 0, 1, 1, 1, 0, 1, 1, 1, 0, 1, 0], WINDY]
NUMBERS = np.c_[
    OUTLOOK,
    [85, 80, 83, 70, 68, 65, 64, 72, 69, 75, 75, 72, 81, 71],
    [85, 90, 78, 96, 80, 70, 65, 95, 70, 80, 70, 90, 75, 80],
    WINDY,
]
NAMES = "outlook", "temperature", "humidity", "windy"
CATEGORIES = {0: ["sunny", "overcast", "rain"], 2: ["high", "normal"], 3: ["false", "true"]}


def entropy(*counts):
    return stats.entropy(counts, base=2)


def rules(model):
    return [line.strip() for line in as_text(model, NAMES, categories=CATEGORIES).splitlines()]


def mixed_table(seed, n=120, n_classes=3):
    """Columns 0 and 1 are categories. All have gaps, zeros and ties."""
    rng = np.random.default_rng(seed)
    X = np.c_[rng.integers(4, size=n), rng.integers(15, size=n), rng.normal(size=(n, 3)).round(1)]
    X[rng.random(X.shape) < 0.4] = 0
    y = (X[:, 0] + (X[:, 2] > 0) + (rng.random(n) < 0.2)).astype(int) % n_classes
    X[rng.random(X.shape) < 0.1] = np.nan
    return X, y, rng


@pytest.mark.parametrize("cls", TREES)
def test_sklearns_checks(cls):
    passes_sklearns_checks(cls())


def test_id3_grows_quinlans_tree():
    model = ID3Classifier(categorical=(0, 1, 2, 3)).fit(WORDS, PLAY)
    assert (model.get_depth(), model.get_n_leaves(), model.score(WORDS, PLAY)) == (2, 5, 1)
    first = 14 * entropy(9, 5) - 10 * entropy(2, 3)
    assert first / 14 == pytest.approx(0.247, abs=1e-3)
    gains = np.array([first, 0, 5 * entropy(2, 3), 5 * entropy(2, 3)])
    assert model.feature_importances_ == pytest.approx(gains / gains.sum())
    for outlook, temperature, normal, windy in itertools.product(range(3), range(3), range(2), range(2)):
        plays = {SUNNY: normal, OVERCAST: True, RAIN: not windy}[outlook]
        assert model.predict([[outlook, temperature, normal, windy]]) == ["yes" if plays else "no"]


@pytest.mark.parametrize(
    ("X", "categorical", "humid"), [(WORDS, (0, 1, 2, 3), "is high"), (NUMBERS, (0, 3), "<= 77.5")]
)
def test_c45_grows_quinlans_tree(X, categorical, humid):
    model = C45Classifier(categorical=categorical).fit(X, PLAY)
    assert (model.get_n_leaves(), model.score(X, PLAY)) == (5, 1)
    assert rules(model)[:2] == ["if outlook is sunny:", f"if humidity {humid}:"]
    assert rules(model)[5:] == [
        "elif outlook is overcast:",
        "predict yes  (100% of 4 rows)",
        "elif outlook is rain:",
        "if windy is false:",
        "predict yes  (100% of 3 rows)",
        "elif windy is true:",
        "predict no  (100% of 2 rows)",
    ]


def test_id3_finds_thresholds():
    model = ID3Classifier(categorical=(0, 3)).fit(NUMBERS, PLAY)
    assert model.get_n_leaves() == 5
    assert list(model.predict([[SUNNY, 0, 77.5, 0], [SUNNY, 0, 77.6, 0]])) == ["yes", "no"]


def test_c45_shares_a_row_with_a_gap():
    """Chapter 3 of Quinlan (1993): the twelfth day goes 5/13, 3/13 and 5/13 down the three outlooks."""
    X = NUMBERS.astype(float)
    X[11, 0] = np.nan
    model = C45Classifier(categorical=(0, 3), confidence=None).fit(X, PLAY)
    assert model.nodes.weights[1:4] == pytest.approx([5 + 5 / 13, 3 + 3 / 13, 5 + 5 / 13])
    assert model.get_n_leaves() == 5
    humid, windy = 3 + 5 / 13, 2 + 5 / 13
    assert model.predict_proba([[SUNNY, 70, 90, 0], [RAIN, 70, 80, 1]])[:, 0] == pytest.approx([3 / humid, 2 / windy])
    assert model.predict_proba([[SUNNY, 70, np.nan, 0]])[0] == pytest.approx([0.56, 0.44], abs=0.005)
    for outlook in (np.nan, 7):
        assert model.predict_proba([[outlook, 70, 90, 1]])[0, 0] == pytest.approx(5 / 13 * (3 / humid + 2 / windy))


def test_id3_sends_a_gap_down_the_heaviest_branch():
    model = ID3Classifier(categorical=(0,)).fit([[0], [1], [1], [2], [np.nan]], ["a", "b", "b", "c", "c"])
    assert model.predict_proba([[np.nan], [9], [1]]) == pytest.approx(np.tile([0, 2 / 3, 1 / 3], (3, 1)))


def test_gain_ratio_passes_over_a_column_of_names():
    """Both gain 1 bit, but the first splits by 3 bits and the second by 1."""
    X, y = np.c_[np.arange(8), np.arange(8) // 4], np.arange(8) // 4
    for seed in range(5):
        model = C45Classifier(categorical=(0, 1), min_samples_leaf=1, random_state=seed).fit(X, y)
        assert list(model.feature_importances_) == [0, 1]


def test_gain_ratio_needs_an_average_gain():
    y = np.arange(20) // 10
    lopsided, even = np.arange(20) < 2, np.isin(np.arange(20), [0, 1, 2, 3, 4, 5, 6, 10, 11, 12])
    gains = 1 - 0.9 * entropy(8, 10), 1 - entropy(7, 3)
    assert gains[0] < gains[1] and gains[0] / entropy(2, 18) > gains[1] / 1
    model = C45Classifier(max_depth=1, confidence=None).fit(np.c_[lopsided, even], y)
    assert list(model.feature_importances_) == [0, 1]


def test_error_based_pruning():
    """Chapter 4 of Quinlan (1993): pure leaves of 6, 9 and 1 rows are expected to err more than one leaf of 16."""
    assert upper_error_rate(0, np.array([6, 9, 1]), 0.25) == pytest.approx([0.206, 0.143, 0.75], abs=1e-3)
    assert stats.binom.cdf(1, 16, upper_error_rate(1, 16, 0.25)) == pytest.approx(0.25)
    X, y = np.repeat([0, 1, 2], [6, 9, 1])[:, None], [0] * 15 + [1]
    assert C45Classifier(categorical=(0,), confidence=None).fit(X, y).get_n_leaves() == 3
    for weights in (None, np.full(16, 1 / 16)):
        pruned = C45Classifier(categorical=(0,)).fit(X, y, weights)
        assert pruned.predict_proba([[2]])[0] == pytest.approx([15 / 16, 1 / 16])


@pytest.mark.parametrize("gaps", [0, 0.15])
@pytest.mark.parametrize(
    ("name", "criterion", "n_classes"),
    [
        ("Classifier", "gini", 2),
        ("Classifier", "gini", 5),
        ("Classifier", "entropy", 3),
        ("Regressor", "squared_error", 0),
    ],
)
def test_cart_and_its_pruning_agree_with_sklearn(name, criterion, n_classes, gaps):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(3000, 4)), rng.integers(4, size=3000)].astype(np.float32)
    y = X[:, 0] * X[:, 1] + X[:, 2] + X[:, 4] + 2 * rng.normal(size=3000)
    y = np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes)) if n_classes else y
    X[rng.random(X.shape) < gaps] = np.nan
    weights = rng.random(3000) + 0.1  # which leave no ties between tests
    given = {"criterion": criterion, "max_depth": 5, "min_samples_leaf": 25}
    ours = (DecisionTreeClassifier if n_classes else DecisionTreeRegressor)(**given)
    peer = getattr(theirs, f"DecisionTree{name}")(**given)
    path, expected = (model.cost_complexity_pruning_path(X, y, weights) for model in (ours, peer))
    assert path.ccp_alphas == pytest.approx(expected.ccp_alphas, abs=1e-9)
    assert path.impurities == pytest.approx(expected.impurities)
    for alpha in (0, *np.convolve(path.ccp_alphas, [0.5, 0.5], "valid")[2::6], 100):
        for model in (ours, peer):
            model.set_params(ccp_alpha=alpha).fit(X, y, weights)
        method = "predict_proba" if n_classes else "predict"
        np.testing.assert_allclose(getattr(ours, method)(X), getattr(peer, method)(X), atol=1e-9)
        assert ours.feature_importances_ == pytest.approx(peer.feature_importances_)
        assert (ours.get_n_leaves(), ours.get_depth()) == (peer.get_n_leaves(), peer.get_depth())
    assert ours.set_params(ccp_alpha=path.ccp_alphas[-1]).fit(X, y, weights).get_n_leaves() == 1


@quickly
@given(seed=st.integers(0, 2**31), case=st.sampled_from([(0, 11), (2, 11), (2, 4), (3, 5), (5, 9)]))
def test_the_subset_is_the_best_of_all(seed, case):
    rng, (n_classes, n_categories) = np.random.default_rng(seed), case
    codes = rng.integers(n_categories, size=80)
    y = rng.integers(n_classes, size=80) if n_classes else rng.normal(size=80)
    targets = np.eye(n_classes)[y] if n_classes else y[:, None]  # their squared error is the Gini impurity

    def error(side):
        return sum(((targets[rows] - targets[rows].mean(0)) ** 2).sum() for rows in (side, ~side) if rows.any())

    X = np.where(codes == 0, np.nan, codes * 1000.0)[:, None]
    model = (DecisionTreeClassifier if n_classes else DecisionTreeRegressor)(max_depth=1, categorical=(0,)).fit(X, y)
    fitted = model.predict_proba(X) if n_classes else model.predict(X)[:, None]
    best = min(error(subset >> codes & 1 == 1) for subset in range(2 ** (n_categories - 1)))
    assert ((targets - fitted) ** 2).sum() == pytest.approx(best)


@pytest.mark.parametrize("cls", TREES)
def test_thousands_of_categories(cls):
    rng = np.random.default_rng(0)
    X, answers = np.repeat(np.arange(3000.0), 4)[:, None], rng.integers(12, size=3000)
    model = cls(categorical=(0,)).fit(X, np.repeat(answers, 4))
    assert np.array_equal(model.predict(X[::4]), answers)
    assert model.get_depth() <= 11
    assert model.predict([[5000]]) == model.predict([[np.nan]])


def test_cart_learns_from_the_gaps_themselves():
    X, y = [[1], [2], [3], [np.nan], [np.nan]], [0, 0, 0, 1, 1]
    for categorical in ((), (0,)):
        assert DecisionTreeClassifier(max_depth=1, categorical=categorical).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("cls", TREES)
@quickly
@seeds
def test_sparse_and_weighted_tables_grow_the_same_tree(cls, seed):
    X, y, rng = mixed_table(seed)
    counts, model = rng.integers(4, size=len(y)), cls(categorical=(0, 1), random_state=0)
    method = "predict" if cls is DecisionTreeRegressor else "predict_proba"
    expected = getattr(model.fit(X.repeat(counts, 0), y.repeat(counts)), method)(X)
    for form in (np.asfortranarray, sparse.csr_array, sparse.coo_matrix):
        np.testing.assert_allclose(getattr(model.fit(form(X), y, counts), method)(form(X)), expected, atol=1e-9)


@quickly
@seeds
def test_c45_conserves_weight_and_pruning_only_shrinks(seed):
    X, y, _ = mixed_table(seed)
    full, pruned = (C45Classifier(categorical=(0, 1), confidence=c, random_state=0).fit(X, y) for c in (None, 0.1))
    assert pruned.get_n_leaves() <= full.get_n_leaves()
    for model in (full, pruned):
        assert model.predict_proba(X).sum(axis=1) == pytest.approx(1)
        assert model.predict_proba(np.full((1, 5), np.nan))[0] == pytest.approx(np.bincount(y) / len(y))


def test_a_tree_that_outgrows_its_room(monkeypatch):
    requests = []
    monkeypatch.setattr("runkit.memory.require", lambda *request: requests.append(request))
    X, y = np.arange(600.0)[:, None] // 3, np.arange(600) // 3 % 100
    X[300:] = np.nan  # every one of 100 leaves gets a share of 100 classes
    model = C45Classifier(categorical=(0,), confidence=None).fit(X, y)
    assert requests and model.get_n_leaves() == 100
    assert model.predict_proba([[7]])[0] == pytest.approx((3 * (np.arange(100) == 7) + 0.03) / 6)


@pytest.mark.parametrize("cls", TREES)
@pytest.mark.parametrize("values", [1.7e15 + np.arange(8), 1 + np.arange(8) * 2.0**-52, np.linspace(1e308, 1.7e308, 8)])
def test_close_and_huge_values_stay_apart(cls, values):
    y = np.arange(8) > 4
    assert np.array_equal(cls().fit(values[:, None], y).predict(values[:, None]), y)


def test_a_target_with_a_huge_offset():
    X, y = np.arange(64.0)[:, None], 1e15 + np.arange(64) // 16
    model = DecisionTreeRegressor().fit(X, y)
    assert model.get_n_leaves() == 4 and np.array_equal(model.predict(X), y)


def test_xor_is_learned_though_no_first_test_gains():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert DecisionTreeClassifier().fit(X, y).score(X, y) == ID3Classifier().fit(X, y).score(X, y) == 1


def test_a_very_deep_tree():
    X, y = np.arange(2500.0)[:, None], np.arange(2500) % 2
    model = DecisionTreeClassifier(ccp_alpha=1e-12).fit(X, y)
    assert model.get_depth() == 2499 and model.score(X, y) == 1
    assert as_text(model, ["x"]).count("predict") == 2500


@pytest.mark.parametrize("cls", TREES)
def test_saving(cls, tmp_path):
    X, y, _ = mixed_table(0)
    model = cls(categorical=(0, 1)).fit(X, y)
    copy = reopened(model, tmp_path)
    assert np.array_equal(copy.predict(X), model.predict(X))
    assert as_text(copy, "abcde") == as_text(model, "abcde")


def test_damaged_nodes_are_refused(tmp_path):
    X, y, _ = mixed_table(0)
    model = reopened(C45Classifier(categorical=(0, 1), confidence=None).fit(X, y), tmp_path)
    sound = model.nodes_
    damages = [{name: part[:-1]} for name, part in sound.items()]
    for name, part in sound.items():
        if part.dtype.kind == "i":
            damages += [{name: np.r_[wrong, part[1:]]} for wrong in (-7, 10**6, 2**31 - 1)]
    for damage in [*damages, {"starts": np.r_[0, sound["starts"][1:]]}]:
        model.nodes_ = sound | damage
        with pytest.raises(ValueError, match="damaged"):
            model.predict(X)


def test_a_grid_search_on_a_frame():
    X, y = load_wine(return_X_y=True, as_frame=True)
    search = GridSearchCV(C45Classifier(random_state=0), {"confidence": [None, 0.25]}).fit(X, y)
    assert search.best_score_ > 0.85
    with pytest.raises(ValueError, match="feature names"):
        search.predict(pd.DataFrame(X, columns=X.columns[::-1]))


@pytest.mark.parametrize(
    ("given", "X", "message"),
    [
        ({"categorical": (1,)}, [[0], [1]], "indices from 0 to 0"),
        ({"categorical": ("a",)}, [[0], [1]], "column indices"),
        ({"categorical": (0,)}, [[0.5], [1]], "holds 0.5"),
        ({"categorical": (0,)}, sparse.csr_array([[-1], [1]]), "holds -1"),
        ({"max_depth": 0}, [[0], [1]], "max_depth"),
        ({}, [[np.inf], [1]], "infinity"),
    ],
)
def test_bad_input(given, X, message):
    with pytest.raises(ValueError, match=message):
        DecisionTreeClassifier(**given).fit(X, [0, 1])


def test_infinity_is_refused_in_predict():
    with pytest.raises(ValueError, match="infinity"):
        DecisionTreeClassifier().fit([[0], [1]], [0, 1]).predict(np.array([[np.inf]]))
