"""Texts as sparse rows of numbers: the bag of words, and TF-IDF."""

import functools
import re
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, count, repeat
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions
from sklearn.utils.validation import check_is_fitted

from runkit.errors import UserError

# Thai, Lao, Myanmar, Khmer, kana and Han, which put no spaces between words.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
ASCII_WORDS = bytes(ord(chr(code).lower()) if re.match(rb"\w", bytes([code])) else 32 for code in range(256))


def words(text: str) -> list[str]:
    """Runs of two or more letters or digits, in lower case. In a script without spaces, each letter is a word."""
    if text.isascii():  # the same words as below, several times as fast
        return [word for word in text.encode().translate(ASCII_WORDS).decode().split() if len(word) > 1]
    return _word_pattern().findall(_folded(text))


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text.lower())


@functools.cache
def _word_pattern() -> re.Pattern[str]:
    """Python's \\w leaves out combining marks, and so would cut Hindi or Tamil words at their vowels."""
    marks = "".join(filter(lambda sign: unicodedata.category(sign)[0] == "M", map(chr, range(0x300, 0xFE00))))
    letter = rf"[^\W{UNSPACED}]"
    return re.compile(rf"{letter}(?:{letter}+|[{marks}])++|\w(?<=[{UNSPACED}])[{marks}]*")


class CountVectorizer(TransformerMixin, BaseEstimator):
    """A column for each term, in alphabetical order, that counts it in each text. A missing text is an empty one.

    A term is a run of `ngram_range` words or characters. It is kept if it is in `min_df` texts (a float is a share of
    them), and among the `max_features` most frequent.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "analyzer": [StrOptions({"word", "char"})],
        "ngram_range": [tuple, list],
        "min_df": [Interval(Integral, 1, None, closed="left"), Interval(RealNotInt, 0, 1, closed="both")],
        "max_features": [Interval(Integral, 1, None, closed="left"), None],
    }

    def __init__(
        self,
        *,
        analyzer: str = "word",
        ngram_range: tuple[int, int] = (1, 1),
        min_df: float = 1,
        max_features: int | None = None,
    ) -> None:
        self.analyzer = analyzer
        self.ngram_range = ngram_range
        self.min_df = min_df
        self.max_features = max_features

    def fit(self, raw_documents: Iterable[str], y: None = None) -> Self:
        self.fit_transform(raw_documents)
        return self

    def fit_transform(self, raw_documents: Iterable[str], y: None = None) -> sparse.csr_matrix:
        self._validate_params()
        sizes = self.ngram_range
        if len(sizes) != 2 or not all(isinstance(size, Integral) for size in sizes) or not 1 <= sizes[0] <= sizes[1]:
            raise UserError(f"ngram_range must be (shortest, longest), both 1 or more, not {sizes}.")
        found: dict[str, int] = defaultdict(count().__next__)  # a new term takes the next column
        columns, ends = self._columns(raw_documents, lambda terms: map(found.__getitem__, terms))
        counts = _counted(columns, ends, len(found))
        fewest = self.min_df if isinstance(self.min_df, Integral) else self.min_df * counts.shape[0]
        terms = list(found)
        kept = np.array(sorted(np.flatnonzero(np.diff(counts.indptr) >= fewest).tolist(), key=terms.__getitem__), int)
        if not len(kept):
            raise UserError("The vocabulary is empty: no term is in min_df texts. Lower it, or try analyzer='char'.")
        if self.max_features is not None:
            kept = kept[np.sort(np.argsort(-np.bincount(columns)[kept], kind="stable")[: self.max_features])]
        self.vocabulary_ = dict(zip(map(terms.__getitem__, kept.tolist()), count()))
        return counts[:, kept].tocsr()

    def transform(self, raw_documents: Iterable[str]) -> sparse.csr_matrix:
        check_is_fitted(self)
        width = len(self.vocabulary_)  # unknown terms go in one more column, which is then cut off
        columns, ends = self._columns(raw_documents, lambda terms: map(self.vocabulary_.get, terms, repeat(width)))
        return _counted(columns, ends, width + 1)[:, :width].tocsr()

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        return np.array(sorted(self.vocabulary_, key=self.vocabulary_.__getitem__), object)

    def _columns(self, texts: Any, look_up: Callable[[Iterator[str]], Iterator[int]]) -> tuple[np.ndarray, np.ndarray]:
        """The column of every term of every text, and where each text's end."""
        if isinstance(texts, str) or getattr(texts, "ndim", 1) != 1:
            raise UserError("Pass a list or a single column of texts, not one string or a table.")
        columns, ends = array("i"), [0]
        for text in texts:
            if isinstance(text, str):
                columns.fromlist(list(look_up(self._terms(text))))
            elif not _is_missing(text):
                raise UserError(f"Text {len(ends):,} is not a string but a {type(text).__name__}.")
            ends.append(len(columns))
        return np.asarray(columns), np.array(ends)

    def _terms(self, text: str) -> Iterator[str]:
        units, join = (words(text), " ".join) if self.analyzer == "word" else (_characters(text), "".join)
        shortest, longest = self.ngram_range
        return chain.from_iterable(
            units if size == 1 else map(join, zip(*(units[start:] for start in range(size)), strict=False))
            for size in range(shortest, min(longest, len(units)) + 1)
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags


class TfidfVectorizer(CountVectorizer):
    """Counts times idf = 1 + ln((1 + texts) / (1 + texts with the term)), with each row then scaled to length 1.

    With `sublinear_tf`, a count c becomes 1 + ln c.
    """

    _parameter_constraints: ClassVar = CountVectorizer._parameter_constraints | {"sublinear_tf": ["boolean"]}

    def __init__(
        self,
        *,
        analyzer: str = "word",
        ngram_range: tuple[int, int] = (1, 1),
        min_df: float = 1,
        max_features: int | None = None,
        sublinear_tf: bool = False,
    ) -> None:
        super().__init__(analyzer=analyzer, ngram_range=ngram_range, min_df=min_df, max_features=max_features)
        self.sublinear_tf = sublinear_tf

    def fit_transform(self, raw_documents: Iterable[str], y: None = None) -> sparse.csr_matrix:
        counts = super().fit_transform(raw_documents)
        self.idf_ = 1 + np.log((1 + counts.shape[0]) / (1 + np.bincount(counts.indices)))
        return self._weighted(counts)

    def transform(self, raw_documents: Iterable[str]) -> sparse.csr_matrix:
        return self._weighted(super().transform(raw_documents))

    def _weighted(self, counts: sparse.csr_matrix) -> sparse.csr_matrix:
        weights = (1 + np.log(counts.data) if self.sublinear_tf else counts.data) * self.idf_[counts.indices]
        rows = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
        counts.data = weights / np.sqrt(np.bincount(rows, weights**2))[rows]
        return counts


def _characters(text: str) -> list[str]:
    return list(re.sub(r"\s\s+", " ", _folded(text)))


def _is_missing(value: Any) -> bool:
    """None, NaN, or pandas's NA."""
    return value is None or (isinstance(value, Real) and value != value) or type(value).__name__ == "NAType"


def _counted(columns: np.ndarray, ends: np.ndarray, width: int) -> sparse.csc_matrix:
    ones = sparse.csr_matrix((np.ones(len(columns), np.int64), columns, ends), (len(ends) - 1, width))
    ones.check_format()  # the vocabulary may have come from a damaged file
    counts = ones.tocsc()  # which brings a text's repeats of a term together, with no sorting
    counts.sum_duplicates()
    return counts
