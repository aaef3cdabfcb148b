"""The settings of `python -m supervised.classical`."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from msgspec import Meta

from runkit.config import RunConfig
from runkit.settings import Count
from supervised.tables.config import TableConfig


@dataclass(frozen=True, kw_only=True)
class Choices:
    data: str | None = None  # A CSV, TSV, Parquet or xlsx file; or iris, wine, breast_cancer, digits or diabetes.
    target: str | None = None  # The column to predict.
    # linear, ridge, gradient-descent, polynomial, radial, perceptron, logistic, svm, gaussian-nb, categorical-nb,
    # multinomial-nb, lda, qda, knn, id3, c45, tree, forest or mlp. naive-bayes ranks its three, and all ranks them all.
    model: str = "forest"
    # Settings of the estimator: a value is fixed, and a list is searched. '{"max_depth": [2, 4], "ccp_alpha": 0}'.
    model_kwargs: dict[str, Any] = field(default_factory=dict)
    task: Literal["auto", "classification", "regression"] = "auto"  # auto: words, or a few whole numbers, are classes.
    metric: Literal["auto", "accuracy", "f1", "rmse", "mae"] = "auto"  # To choose by. auto: accuracy, or rmse.
    test_share: Annotated[float, Meta(ge=0, lt=1)] = 0.2  # Of the rows, kept for the test. With 0, all are learned.
    test_data: str | None = None  # A file of test rows, in place of that share.
    folds: Annotated[int, Meta(ge=2, le=1000)] = 5  # Of cross-validation.
    search_rows: Count = 10_000  # Cross-validate on a sample of at most this many rows. The model learns from all.


@dataclass(frozen=True, kw_only=True)
class Config(TableConfig, RunConfig, Choices):
    resume: str | None = None  # The folder of a search that was stopped, to go on with.
    threads: Annotated[int, Meta(ge=1, le=1024)] | None = None  # Default: all.
