import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from runkit.errors import UserError
from supervised.classical import C45Classifier, DecisionTreeRegressor, ID3Classifier, RandomForestClassifier
from supervised.classical.trees import rules
from tests.estimators import reopened

CODES = np.tile([0, 1, 2, np.nan], 10)
SIZES = np.arange(40.0)
Y = (CODES == 1).astype(int)
TEXT = pd.Series(CODES).map({0: "cloud", 1: "rain", 2: "sun"})


@pytest.mark.parametrize("kind", [ID3Classifier, C45Classifier, DecisionTreeRegressor, RandomForestClassifier])
@pytest.mark.parametrize("sky", [TEXT.astype(object), TEXT.astype("string"), TEXT.astype("category")])
def test_text_columns_are_categories(kind, sky, tmp_path):
    frame, array = pd.DataFrame({"size": SIZES, "sky": sky}), np.column_stack([SIZES, CODES])
    model, expected = kind(random_state=0).fit(frame, Y), kind(categorical=[1], random_state=0).fit(array, Y)
    np.testing.assert_equal(model.nodes_, expected.nodes_)
    np.testing.assert_array_equal(reopened(model, tmp_path).predict(frame), expected.predict(array))
    assert frame["sky"].dtype == sky.dtype


def test_categories_are_matched_by_value_and_named_in_rules():
    model = ID3Classifier().fit(pd.DataFrame({"zone": pd.Categorical([10, 10, 10, 20, 30])}), list("aaabc"))
    new = pd.DataFrame({"zone": pd.Categorical([30, 20, 25], categories=[30, 25, 20])})
    assert model.predict(new).tolist() == ["c", "b", "a"]  # the unseen one takes the heaviest branch
    assert "zone is 30" in rules.as_text(model, ["zone"])
    with pytest.raises(UserError, match="frame"):
        model.predict([[10]])


def test_a_failed_fit_leaves_no_model():
    model = ID3Classifier()
    with pytest.raises(ValueError, match="inconsistent"):
        model.fit(TEXT.to_frame("sky"), Y[:3])
    with pytest.raises(NotFittedError):
        model.predict(TEXT.to_frame("sky"))


def test_a_binned_column_is_saved(tmp_path):
    frame, y = pd.DataFrame({"size": pd.cut(SIZES, 4)}), SIZES // 10
    np.testing.assert_array_equal(reopened(ID3Classifier().fit(frame, y), tmp_path).predict(frame), y)
