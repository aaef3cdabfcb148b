import csv

import numpy as np
import pytest
from scipy import sparse

from runkit.errors import UserError
from runkit.storage import read_state, write_state
from supervised.classical.catalogue import BINNED, CODED, COUNTED, DENSE, SCALED
from supervised.tables.columns import typed_columns
from supervised.tables.config import TableConfig
from supervised.tables.encoding import Encoder
from supervised.tables.table import read_table
from supervised.tables.writing import beside, check_writable, write_csv

OLD = {"x": [1.0, 3.0, None, 2.0], "c": ["b", "a", "b", "b"]}
NEW = {"C": ["A", "z", None], "other": [0, 0, 0], "x": [2.0, 100.0, None]}


def encoded(style, old=OLD, new=NEW, scaling="z-score", **settings):
    encoder = Encoder(style, scaling)
    learned = encoder.fit_transform(typed_columns(read_table(old), TableConfig(**settings)))
    return encoder, learned, encoder.transform(encoder.columns_of(read_table(new)))


def test_scaled_features_use_the_training_rows_statistics():
    encoder, old, new = encoded(SCALED)
    assert encoder.names == ["x", "x is missing", "c = a", "c = b"]
    root = 2**0.5  # the filled column is 1, 3, 2, 2
    assert old == pytest.approx(np.array([[-root, 0, 0, 1], [root, 0, 1, 0], [0, 1, 0, 1], [0, 0, 0, 1]]))
    assert new == pytest.approx(np.array([[0, 0, 1, 0], [98 * root, 0, 0, 0], [0, 1, 0, 0]]))
    assert encoder.unseen(encoder.columns_of(read_table(NEW))) == {"c": ["z"]}
    assert encoded(SCALED, scaling="min-max")[1][:, 0].tolist() == [0, 1, 0.5, 0.5]


def test_trees_get_codes_and_gaps():
    encoder, _, new = encoded(CODED)
    np.testing.assert_array_equal(new, [[2, 0], [100, np.nan], [np.nan, np.nan]])
    assert encoder.coded == (1,)


def test_naive_bayes_gets_bins():
    np.testing.assert_array_equal(encoded(BINNED)[2], [[1, 0], [2, np.nan], [np.nan, np.nan]])
    np.testing.assert_array_equal(encoded(COUNTED)[2], [[0, 1, 0, 1, 0], [0, 0, 1, 0, 0], [0] * 5])


def test_a_category_met_only_outside_the_training_rows_is_not_learned():
    encoder = Encoder(SCALED)
    encoder.fit_transform([column[np.array([0, 2, 3])] for column in typed_columns(read_table(OLD), TableConfig())])
    assert "c = a" not in encoder.names


def test_a_date_is_several_numbers():
    table = {"when": ["2024-01-01 06:00", "2027-07-04 18:30"]}  # a Monday and a Sunday
    year, month, weekday, hour = encoded(CODED, table, table)[1].T
    assert (year.astype(int).tolist(), month.astype(int).tolist()) == ([2024, 2027], [1, 7])
    assert (weekday.tolist(), hour.tolist()) == ([1, 7], [6, 18.5])


def test_words_are_counted_in_any_script():
    encoder, old, new = encoded(COUNTED, {"t": ["the cat, THE dog", "a dog"]}, {"t": ["dog fish dog"]}, text=("t",))
    assert encoder.names == ['t: "cat"', 't: "dog"', 't: "the"']
    assert sparse.csr_array(old).toarray().tolist() == [[1, 1, 2], [0, 1, 0]]
    assert sparse.csr_array(new).toarray().tolist() == [[0, 2, 0]]
    assert 't: "很好"' in encoded(COUNTED, {"t": ["这个很好", "不好"]}, {"t": ["好"]}, text=("t",))[0].names


def test_many_categories_stay_sparse_or_are_cut():
    table = {"c": [f"c{i % 1000}" for i in range(3000)]}
    assert sparse.issparse(wide := encoded(SCALED, table, table)[1]) and wide.shape == (3000, 1000)
    assert encoded(DENSE, table, table)[1].shape == (3000, 100)


@pytest.mark.parametrize("style", [SCALED, DENSE, CODED, BINNED, COUNTED])
def test_an_encoder_comes_back_from_a_file(tmp_path, style):
    old, new = OLD | {"a/b": ["one two", "two", "", "six"]}, NEW | {"a/b": ["two", "ten", ""]}
    encoder, _, expected = encoded(style, old, new, text=("a/b",))
    write_state(tmp_path / "e", encoder.state_dict())
    again = Encoder.from_state(read_state(tmp_path / "e"))
    np.testing.assert_array_equal(again.transform(again.columns_of(read_table(new))), expected)


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    formulas = ["=1+1", "@SUM(A1)", "+cmd|' /c calc'!A0", "-2+3", "-E1"]
    harmless = ["-1.5e-3", "+4", "-", "+", "<=50K", "a=b", "-1,5"]
    write_csv(tmp_path / "t.csv", {"=name": formulas + harmless})
    cells = [row[0] for row in csv.reader((tmp_path / "t.csv").open())]
    assert cells == ["'=name", *(f"'{cell}" for cell in formulas), *harmless]


def test_results_never_hide_a_users_column():
    columns = beside(read_table({"prediction": [1], "prediction (input)": [2]}), {"prediction": [3]})
    assert list(columns) == ["prediction (input) (input)", "prediction (input)", "prediction"]


def test_only_earlier_results_may_be_replaced(tmp_path):
    (data := tmp_path / "data.csv").write_text("a,prediction\n1,2\n")
    (other := tmp_path / "other.csv").write_text("a,b\n1,2\n")
    check_writable(data, str(other), "prediction")
    for path in (data, other):
        with pytest.raises(UserError, match="would be lost"):
            check_writable(path, str(data), "prediction")
