"""Cross-validated scores beside scikit-learn's on real tables and text, and how far closed forms and clusters agree."""

import csv
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray
from scipy import sparse
from sklearn import metrics, model_selection, neighbors
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from benchmarks.common import print_table
from benchmarks.estimators import Pair, pairs
from runkit import cli
from supervised.classical.catalogue import BINNED, COUNTED, DENSE, SCALED
from supervised.classical.linear.bases import RadialBasis
from supervised.tables.columns import Column, column_as, take, typed_columns
from supervised.tables.config import TableConfig
from supervised.tables.encoding import Encoder, Style
from supervised.tables.table import read_table
from supervised.tables.values import Values

CLASSES = ("iris", "wine", "breast_cancer", "digits", "vote", "soybean", "credit-g", "ReutersGrain-train")
AMOUNTS = ("diabetes", "cpu.with.vendor")
CLOSED_FORMS = ("Linear regression", "Ridge", "Polynomial basis", "Gaussian NB", "Multinomial NB", "Categorical NB")
CLOSED_FORMS += ("LDA", "QDA", "PCA", "z-scores", "Min-max")  # type: ignore[assignment]
NEEDS_DENSE = ("Gaussian NB", "LDA", "QDA", "MLP")
NO_COUNTERPART = ("ID3", "C4.5")  # the tests hold these to trees worked out by hand


@dataclass(frozen=True)
class Config:
    weka: str  # The folder of Weka's example ARFF files.
    repeats: int = 5  # Of five-fold cross-validation, each with other folds and seeds.
    only: tuple[str, ...] = ()  # Models whose names hold any of these words.


class SameBumps(RadialBasis):
    """scikit-learn has no radial basis, so its kernel is taken at our centres and width."""

    def transform(self, X: Any) -> ndarray:
        return metrics.pairwise.rbf_kernel(X, self.centres_, gamma=0.5 / self.width_**2)


def load(name: str, weka: Path) -> tuple[list[Column], ndarray]:
    data: Any = name
    if name not in ("iris", "diabetes") and (path := weka / f"{name}.arff").exists():
        head, body = re.split(r"(?im)^@data\s*$", path.read_text("latin-1"))
        lines = [line.replace("\\n", " ") for line in body.splitlines() if line.strip() and line[0] != "%"]
        cells = zip(*csv.reader(lines, quotechar="'", escapechar="\\", skipinitialspace=True), strict=True)
        data = dict(zip(re.findall(r"(?im)^@attribute\s+('[^']*'|\S+)", head), map(list, cells), strict=True))
    table = read_table(data)
    target = column_as(Values(table), list(table.cells)[-1], "number" if name in AMOUNTS else "category")
    return typed_columns(table, TableConfig(), apart=[target.name]), target.values


def style_for(name: str, pair: Pair) -> Style:
    """Both sides get the same matrix, so categories are one-hot even for trees."""
    return {"codes": BINNED, "counts": COUNTED}.get(pair.job, DENSE if name in NEEDS_DENSE else SCALED)


def encoded(style: Style, columns: list[Column], train: ndarray, test: ndarray) -> tuple[Any, Any]:
    encoder = Encoder(style)
    both = encoder.fit_transform(take(columns, train)), encoder.transform(take(columns, test))
    # scikit-learn's CategoricalNB takes no gaps, so a gap is a category.
    return (np.nan_to_num(both[0] + 1), np.nan_to_num(both[1] + 1)) if style == BINNED else both


def score(estimator: Any, x: Any, y: ndarray, held_out: Any, truth: ndarray) -> float:
    if hasattr(estimator, "min_categories"):
        estimator.set_params(min_categories=int(max(x.max(), held_out.max())) + 1)
    try:
        return 100 * estimator.fit(x, y).score(held_out, truth)
    except ValueError, np.linalg.LinAlgError:
        return np.nan


def scores(names: list[str], table: str, config: Config) -> dict[str, ndarray]:
    """Ours and theirs, for each model."""
    (columns, y), found = load(table, Path(config.weka)), {name: [] for name in names}  # type: ignore[var-annotated]
    y = (y - y.mean()) / y.std() if table in AMOUNTS else y  # SGDRegressor and MLPRegressor need it
    splitter = model_selection.KFold if table in AMOUNTS else model_selection.StratifiedKFold
    for repeat in range(config.repeats):
        for fold, (train, test) in enumerate(splitter(5, shuffle=True, random_state=repeat).split(y, y)):
            matrices: dict[Style, Any] = {}
            for name, pair in pairs(seed=5 * repeat + fold).items():
                if name == "Radial basis":
                    pair.theirs.steps[0] = "bumps", SameBumps(**pair.ours[0].get_params())
                if name in names:
                    if (style := style_for(name, pair)) not in matrices:
                        matrices[style] = encoded(style, columns, train, test)
                    x, held_out = matrices[style]
                    found[name].append([score(clone(side), x, y[train], held_out, y[test]) for side in pair[1:3]])
    return {name: np.mean(each, 0) for name, each in found.items()}


def score_rows(tables: tuple[str, ...], names: list[str], config: Config) -> Iterator[list[str]]:
    results = [scores(names, table, config) for table in tables]
    for name in names:
        sides = [result[name] for result in results]
        yield [
            name,
            *(f"{ours:.1f} ({'refuses' if np.isnan(theirs) else f'{ours - theirs:+.1f}'})" for ours, theirs in sides),
        ]


def largest_difference(name: str, pair: Pair, columns: list[Column], y: ndarray) -> float:
    rows = np.arange(len(y))
    x = encoded(style_for(name, pair), columns, rows, rows)[0]
    x = x.toarray() if sparse.issparse(x) else x
    method = {"amounts": "predict", "transform": "transform"}.get(pair.job, "predict_proba")
    try:
        ours, theirs = (getattr(clone(side).fit(x, y), method)(x) for side in pair[1:3])
    except np.linalg.LinAlgError:  # scikit-learn's QDA, where a class has fewer rows than columns
        return 0
    if name == "PCA":  # an axis has no sign, and the usual rule for choosing one ties on a pair of one-hot columns
        ours *= np.sign((ours * theirs).sum(0))
    return float(np.abs(ours - theirs).max())


def agreement(name: str, columns: list[Column], y: ndarray, repeats: int) -> str:
    """The adjusted Rand index with scikit-learn; and scikit-learn's with itself, on shuffled rows and the same seed."""
    x, indices = Encoder(DENSE).fit_transform(columns), []
    radius = np.median(neighbors.NearestNeighbors(n_neighbors=5).fit(x).kneighbors()[0][:, -1]) * 1.001
    for seed in range(min(repeats, 3)):
        pair, order = pairs(seed, clusters=len(np.unique(y)))[name], np.random.default_rng(seed).permutation(len(x))
        ours, theirs = (
            side.set_params(**{"eps": radius} if name == "DBSCAN" else {}).fit_predict(x) for side in pair[1:3]
        )
        again = pair.theirs.fit_predict(x[order])
        indices.append([metrics.adjusted_rand_score(ours, theirs), metrics.adjusted_rand_score(again, theirs[order])])
    across, within = np.mean(indices, 0)
    return f"{across:.2f}" + f" ({within:.2f})" * bool(across < 0.995)


def main(config: Config) -> None:
    warnings.simplefilter("ignore")
    chosen = {
        name: pair
        for name, pair in pairs().items()
        if not config.only or any(w.lower() in name.lower() for w in config.only)
    }
    loaded = {table: load(table, Path(config.weka)) for table in (*CLASSES[:-1], *AMOUNTS)}

    def names(*jobs: str) -> list[str]:
        return [name for name, pair in chosen.items() if pair.job in jobs and name not in NO_COUNTERPART]

    print_table(["accuracy, %", *CLASSES], score_rows(CLASSES, names("classes", "counts", "codes"), config))
    print()
    print_table(["100 R2", *AMOUNTS], score_rows(AMOUNTS, names("amounts"), config))
    print()
    rows = []
    for name in filter(chosen.get, CLOSED_FORMS):
        tables = AMOUNTS if chosen[name].job == "amounts" else CLASSES[:-1]
        gaps = {table: largest_difference(name, chosen[name], *loaded[table]) for table in tables}
        apart = ", ".join(f"{table} ({gap:.0e})" for table, gap in gaps.items() if gap > 1e-6)
        rows.append([name, f"{max(gap for gap in gaps.values() if gap <= 1e-6):.0e}", apart])
    print_table(["closed form", "largest difference", "but for"], rows)
    print()
    agreements = (
        [name, *(agreement(name, *loaded[t], config.repeats) for t in CLASSES[:-1])] for name in names("clusters")
    )
    print_table(["adjusted Rand index", *CLASSES[:-1]], agreements)


if __name__ == "__main__":
    with threadpool_limits(1):
        cli.run(lambda: main(cli.parse(Config, __doc__)))
