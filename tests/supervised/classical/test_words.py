import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction import text as oracle
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from supervised.classical import CountVectorizer, TfidfVectorizer
from supervised.classical.words import words
from tests.estimators import reopened

texts = st.lists(st.text("abAB_1é  .\n", max_size=25), min_size=1, max_size=6)


def test_by_hand():
    model = CountVectorizer()
    assert model.fit_transform(["To be, or not to be", None, "a BE"]).toarray().tolist() == [
        [2, 1, 1, 2],
        [0, 0, 0, 0],
        [1, 0, 0, 0],
    ]
    assert model.get_feature_names_out().tolist() == ["be", "not", "or", "to"]
    assert list(CountVectorizer(max_features=2).fit(["zz zz zz aa bb cc cc"]).vocabulary_) == ["cc", "zz"]
    assert TfidfVectorizer().fit(["aa bb", "aa"]).idf_ == pytest.approx([1, 1 + np.log(1.5)])


@given(texts, texts, st.sampled_from(["word", "char"]), st.sampled_from([(1, 1), (1, 2), (2, 3)]), st.booleans())
def test_agrees_with_sklearn(train, new, analyzer, ngram_range, flag):
    train = [*train, *["aa ab ba"] * 3]
    settings = {"analyzer": analyzer, "ngram_range": ngram_range, "min_df": 2 if flag else 0.2}
    for ours, theirs in [
        (CountVectorizer(**settings), oracle.CountVectorizer(**settings)),
        (TfidfVectorizer(sublinear_tf=flag, **settings), oracle.TfidfVectorizer(sublinear_tf=flag, **settings)),
    ]:
        np.testing.assert_allclose(ours.fit_transform(train).toarray(), theirs.fit_transform(train).toarray())
        np.testing.assert_allclose(ours.transform(new).toarray(), theirs.transform(new).toarray())
        assert ours.vocabulary_ == theirs.vocabulary_


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Привет, МИР", ["привет", "мир"]),
        ("हिन्दी की किताब", ["हिन्दी", "की", "किताब"]),
        ("我爱Python和猫。", ["我", "爱", "python", "和", "猫"]),
        ("กิน", ["กิ", "น"]),
        ("Cafe\u0301 café", ["café", "café"]),
    ],
)
def test_any_script(text, expected):
    assert words(text) == expected


@given(st.text(st.characters(codec="ascii")))
def test_one_foreign_sign_changes_no_other_word(text):
    assert words(text) == words(text + " €")


def test_in_a_search_and_reopened(tmp_path):
    X = pd.Series(["good film", "bad film", "so good", "so bad", pd.NA, "bad"], dtype="string")
    pipeline = make_pipeline(TfidfVectorizer(), MultinomialNB())
    search = GridSearchCV(pipeline, {"tfidfvectorizer__ngram_range": [(1, 1), (1, 2)]}, cv=2).fit(X, [1, 0] * 3)
    assert search.predict(["good", "bad"]).tolist() == [1, 0]
    model = search.best_estimator_[0]
    assert (reopened(model, tmp_path).transform(X) != model.transform(X)).nnz == 0


@pytest.mark.parametrize("column", [-1, 10**6])
def test_a_damaged_vocabulary_is_an_error(column):
    model = CountVectorizer().fit(["aa bb"])
    model.vocabulary_["aa"] = column
    with pytest.raises(ValueError, match="indices"):
        model.transform(["aa"])


@pytest.mark.parametrize(
    ("settings", "X", "message"),
    [
        ({}, "one text", "not one string"),
        ({}, pd.DataFrame({"text": ["aa"]}), "table"),
        ({}, ["aa", 3], "Text 2"),
        ({}, ["a", ""], "vocabulary is empty"),
        ({}, [], "vocabulary is empty"),
        ({"ngram_range": (2, 1)}, ["aa"], "ngram_range"),
        ({"analyzer": "line"}, ["aa"], "analyzer"),
    ],
)
def test_bad_input_is_named(settings, X, message):
    with pytest.raises(ValueError, match=message):
        TfidfVectorizer(**settings).fit(X)
