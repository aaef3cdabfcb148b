"""From typed columns to the matrix that a model takes. All that it learns comes from the rows given to `fit`."""

from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np
import pyarrow.compute as pc
from numpy import ndarray
from scipy import sparse

from runkit.errors import UserError
from runkit.storage import State
from supervised.classical import CountVectorizer, MinMaxScaler, StandardScaler, TfidfVectorizer
from supervised.classical.stored import packed, unpacked
from supervised.tables.columns import UNSPACED, Column, Kind, columns_like
from supervised.tables.config import Scaling
from supervised.tables.spellings import key_of
from supervised.tables.table import Table
from supervised.tables.values import Habits

Matrix = Any  # an array, or a sparse one
DAY, YEAR = 86_400, 365.2425 * 86_400  # seconds
MOST_BINS = 10


@dataclass(frozen=True)
class Style:
    """What a kind of model needs."""

    numbers: Literal["scaled", "raw", "binned"]  # scaled: a gap becomes the mean, and a 1 in a column of its own
    one_hot: bool  # for categories and bins; otherwise they are codes, with NaN for a gap
    words: Literal["tf-idf", "counts", "presence"]
    dense: bool = False  # then only the commonest words and categories are kept

    @property
    def most_words(self) -> int:
        return 1_000 if self.dense else 100_000

    @property
    def most_categories(self) -> int:
        return 100 if self.dense and self.one_hot else 100_000


@dataclass
class Encoder:
    style: Style
    scaling: Scaling = "z-score"
    match_case: bool = False
    kinds: dict[str, Kind] = field(default_factory=dict)
    learned: list[dict[str, Any]] = field(default_factory=list)  # for each of `_parts`
    scaler: Any = None
    habits: dict[str, Habits] = field(default_factory=dict)

    def fit_transform(self, columns: list[Column]) -> Matrix:
        self.kinds = {column.name: column.kind for column in columns}
        self.habits = {column.name: column.habits for column in columns if column.habits}
        self.learned, blocks = [], []
        for part in _parts(columns):
            learned, words = self._learn(part)
            self.learned.append({"name": part.name, "kind": part.kind} | learned)
            blocks.append(self._block(part, learned) if words is None else words)
        self.scaler = None
        if self.style.numbers == "scaled" and self.scaling != "none" and self._numbers:
            scaler = StandardScaler() if self.scaling == "z-score" else MinMaxScaler()
            self.scaler = scaler.fit(np.column_stack([blocks[i][:, 0] for i in self._numbers]))
        return self._joined(blocks)

    def columns_of(self, table: Table) -> list[Column]:
        return columns_like(table, self.kinds, self.habits)

    def transform(self, columns: list[Column]) -> Matrix:
        return self._joined([self._block(*pair) for pair in zip(_parts(columns), self.learned, strict=True)])

    def unseen(self, columns: list[Column]) -> dict[str, list[str]]:
        """The categories that `fit` did not meet, by column. They count as gaps."""
        found = {}
        for part, learned in zip(_parts(columns), self.learned, strict=True):
            if part.kind == "category" and not learned["cut"]:
                codes, used = self._codes(part.labels, learned), np.unique(part.values[~part.gaps])
                found[part.name] = [part.labels[code] for code in used if codes[code] < 0]
        return {name: labels for name, labels in found.items() if labels}

    def features(self) -> list[tuple[str, str, list[str] | None]]:
        """For each column of the matrix: its name, the part that it comes from, and the names of any codes."""
        features: list[tuple[str, str, list[str] | None]] = []
        for learned in self.learned:
            name, labels = learned["name"], learned.get("labels")
            if learned["kind"] == "text":
                words = learned["words"].get_feature_names_out() if learned["words"] else []
                features += [(f'{name}: "{word}"', name, None) for word in words]
            elif labels is not None and self.style.one_hot:
                features += [(f"{name} = {label}", name, None) for label in labels]
            else:
                features.append((name, name, labels))
            if learned.get("gap_column"):
                features.append((f"{name} is missing", name, None))
        return features

    @property
    def names(self) -> list[str]:
        return [name for name, _, _ in self.features()]

    @property
    def coded(self) -> tuple[int, ...]:
        """The columns of the matrix that hold codes."""
        return tuple(i for i, (_, _, labels) in enumerate(self.features()) if labels is not None)

    def state_dict(self) -> State:
        return packed(vars(self) | {"style": vars(self.style)})

    @classmethod
    def from_state(cls, state: State) -> Self:
        parts = unpacked(state)
        return cls(**parts | {"style": Style(**parts["style"])})

    @property
    def _numbers(self) -> list[int]:
        return [i for i, learned in enumerate(self.learned) if learned["kind"] == "number"]

    def _learn(self, part: Column) -> tuple[dict[str, Any], Matrix | None]:
        """What the part's `_block` needs; and for text the block itself, which costs as much as the learning."""
        style, gaps = self.style, part.gaps
        present = part.values[~gaps]
        if part.kind == "text":
            return self._learn_words(part.values)
        learned: dict[str, Any]
        if part.kind == "category":
            counts = np.bincount(present, minlength=len(part.labels))
            kept = np.sort(np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), style.most_categories)])
            learned = {"labels": [part.labels[code] for code in kept], "cut": len(kept) < np.count_nonzero(counts)}
        elif style.numbers == "binned":
            edges = np.unique(present)
            if len(edges) > MOST_BINS:
                edges = np.unique(np.quantile(present, np.linspace(0, 1, MOST_BINS + 1)[1:], method="lower"))
            edges = edges[:-1]
            learned = {"edges": edges, "labels": [*(f"up to {edge:.4g}" for edge in edges), "the highest"]}
        else:
            learned = {"fill": float(present.mean()) if len(present) else 0.0}
        return learned | {"gap_column": bool(style.numbers == "scaled" and gaps.any())}, None

    def _learn_words(self, texts: ndarray) -> tuple[dict[str, Any], Matrix]:
        sample = " ".join(text[:200] for text in texts[:: max(len(texts) // 500, 1)])
        unspaced = pc.count_substring_regex(sample, UNSPACED).as_py() > 0.3 * len(sample)
        options: dict[str, Any] = {"analyzer": "char", "ngram_range": (1, 2)} if unspaced else {}
        kind = TfidfVectorizer if self.style.words == "tf-idf" else CountVectorizer
        words = kind(
            max_features=self.style.most_words, **options, **{"sublinear_tf": True} if kind is TfidfVectorizer else {}
        )
        try:
            return {"words": words}, words.fit_transform(texts)
        except ValueError:  # these rows hold no word
            return {"words": None}, np.empty((len(texts), 0))

    def _block(self, part: Column, learned: dict[str, Any]) -> Matrix:
        if part.kind == "text":
            return learned["words"].transform(part.values) if learned["words"] else np.empty((len(part.values), 0))
        gaps = part.gaps
        if "fill" in learned:
            values = part.values if self.style.numbers == "raw" else np.where(gaps, learned["fill"], part.values)
            return np.column_stack([values, gaps]) if learned["gap_column"] else values[:, None]
        if "edges" in learned:
            codes = np.where(gaps, -1, np.searchsorted(learned["edges"], part.values))
        else:
            codes = np.append(self._codes(part.labels, learned), -1)[part.values]
        if not self.style.one_hot:
            return np.where(codes < 0, np.nan, codes)[:, None]
        width = len(learned["labels"]) + learned["gap_column"]
        codes = np.where(gaps & learned["gap_column"], width - 1, codes)
        rows = np.flatnonzero(codes >= 0)
        return sparse.csr_array((np.ones(len(rows)), (rows, codes[rows])), (len(codes), width))

    def _codes(self, labels: list[str], learned: dict[str, Any]) -> ndarray:
        """Ours, for another table's."""
        known = {key_of(label, self.match_case): code for code, label in enumerate(learned["labels"])}
        return np.array([known.get(key_of(label, self.match_case), -1) for label in labels], int)

    def _joined(self, blocks: list[Matrix]) -> Matrix:
        if self.scaler is not None:
            scaled = self.scaler.transform(np.column_stack([blocks[i][:, 0] for i in self._numbers]))
            for i, values in zip(self._numbers, scaled.T, strict=True):
                blocks[i][:, 0] = values
        if self.style.words == "presence":
            blocks = [
                block > 0 if learned["kind"] == "text" else block
                for block, learned in zip(blocks, self.learned, strict=True)
            ]
        width = sum(block.shape[1] for block in blocks)
        if not width:
            raise UserError("The rows to learn from hold nothing but gaps.")
        if self.style.dense or sum(block.shape[1] for block in blocks if sparse.issparse(block)) <= 300:
            return np.concatenate(
                [block.toarray() if sparse.issparse(block) else block for block in blocks], 1, dtype=float
            )
        matrix = sparse.hstack([sparse.csr_array(block) for block in blocks], "csr", float)
        return sparse.csr_array(
            (matrix.data, matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)), matrix.shape
        )


def _parts(columns: list[Column]) -> list[Column]:
    """A date counts as several numbers: when it was, and where it falls in the year, the week and the day."""
    parts = []
    for column in columns:
        if column.kind != "date":
            parts.append(column)
            continue
        seconds = column.values
        numbers = {
            "year": 1970 + seconds / YEAR,
            "month": 1 + seconds % YEAR / YEAR * 12,
            "weekday": 1 + (seconds // DAY + 3) % 7,
            "hour": seconds % DAY / 3600,
        }
        parts += [Column(f"{column.name} ({name})", "number", values) for name, values in numbers.items()]
    return parts
