"""The pictures that suit a run on a table."""

import warnings
from pathlib import Path

import numpy as np
from numpy import ndarray

from runkit.errors import UserError
from runkit.figures import any_words
from runkit.storage import write_atomically
from supervised.classical import plots
from supervised.classical.catalogue import MODELS
from supervised.classical.fitting.config import Config
from supervised.classical.fitting.examples import Examples
from supervised.classical.fitting.scoring import Verdict
from supervised.classical.fitting.search import Trial, fit
from supervised.classical.model import TableModel
from supervised.classical.trees import rules
from supervised.tables.columns import Column

TREES = ("id3", "c45", "tree")
DRAWN_ROWS = 2_000


def draw_all(
    folder: Path,
    model: TableModel,
    ranking: list[Trial],
    metric: str,
    learned: Examples,
    test: Examples,
    verdict: Verdict | None,
    config: Config,
) -> None:
    title = MODELS[model.name].title
    if len(ranking) > 1:
        names, means, spreads = zip(*((trial.model, trial.mean, trial.spread) for trial in ranking), strict=True)
        plots.draw_ranking(folder / "ranking.png", names, means, spreads, f"cross-validated {metric}")
    if verdict:
        truth, labels, on_test = test.target.values, test.target.labels, f"{title}, on the test rows"
        if verdict.confidence is None:
            plots.draw_residuals(folder / "residuals.png", truth, verdict.predictions, model.target, on_test)
        else:
            plots.draw_confusion(folder / "confusion.png", truth, verdict.predictions, labels, on_test)
            if "auc" in verdict.scores:
                plots.draw_roc(folder / "roc.png", truth, verdict.confidence, labels, on_test)
    draw_insides(folder, model)
    sample = (
        learned.split(1 - DRAWN_ROWS / len(learned), config.seed, "drawn")[0] if len(learned) > DRAWN_ROWS else learned
    )
    if learned.classify:
        _draw_boundary(folder / "boundary.png", model, ranking[0], sample, config)
    elif [column.kind for column in learned.columns] == ["number"]:
        (x,) = sample.columns
        plots.draw_fit(
            folder / "fit.png",
            lambda xs: model.outputs([Column(x.name, "number", xs)]),
            x.values,
            sample.target.values,
            (x.name, model.target),
            title,
        )


def draw_insides(folder: Path, model: TableModel) -> None:
    """What the model has learned, where that can be read: a tree's rules, importances, or weights."""
    estimator, title, features = model.estimator, MODELS[model.name].title, model.encoder.features()
    names = [name for name, _, _ in features]
    if model.name in TREES:
        categories = {i: labels for i, (_, _, labels) in enumerate(features) if labels is not None}
        classes = [model.classes[code] for code in estimator.classes_] if model.classes else None
        write_atomically(
            folder / "rules.txt", rules.as_text(estimator, names, categories=categories, class_names=classes)
        )
        any_words()(rules.draw)(
            estimator,
            folder / "tree.png",
            names,
            categories=categories,
            class_names=classes,
            title=f"{title} for {model.target}",
        )
    if hasattr(estimator, "feature_importances_"):
        plots.draw_bars(
            folder / "importances.png", names, estimator.feature_importances_, "share of the impurity removed", title
        )
    elif hasattr(estimator, "coef_"):
        weights, scaled = (
            np.atleast_2d(estimator.coef_),
            f" ({model.encoder.scaling} scaling)" * (model.encoder.scaler is not None),
        )
        if len(weights) > 1:
            plots.draw_bars(
                folder / "weights.png", names, np.ptp(weights, 0), f"range of the classes' weights{scaled}", title
            )
        else:
            towards = model.classes[estimator.classes_[1]] if model.classes else model.target
            plots.draw_bars(folder / "weights.png", names, weights[0], f"weight towards {towards}{scaled}", title)


def _draw_boundary(path: Path, model: TableModel, chosen: Trial, sample: Examples, config: Config) -> None:
    """A plane has room for two columns, so a model of more is fitted again, to the two that best part the classes."""
    numbers = [
        column
        for column in sample.columns
        if column.kind == "number" and len(np.unique(column.values[~column.gaps])) > 1
    ]
    if len(numbers) < 2:
        return
    title, pair = MODELS[model.name].title, numbers
    if len(sample.columns) > 2:
        pair, title = _telling_pair(numbers, sample.target.values), f"{title}, fitted to these two columns alone"
    flat = Examples(pair, sample.target, sample.rows)
    whole = flat[np.flatnonzero(~pair[0].gaps & ~pair[1].gaps)]
    if not len(whole):
        return
    if len(sample.columns) > 2:
        try:
            with warnings.catch_warnings(action="ignore"):
                model = fit(chosen.model, chosen.settings, flat, config)
        except UserError as objection:  # a setting may need more columns
            print(f"No boundary is drawn. {objection}")
            return

    def predict(points: ndarray) -> ndarray:
        return model.outputs([Column(column.name, "number", xs) for column, xs in zip(pair, points.T, strict=True)])

    points = np.column_stack([column.values for column in whole.columns])
    plots.draw_boundary(
        path, predict, points, whole.target.values, whole.target.labels, (pair[0].name, pair[1].name), title
    )


def _telling_pair(numbers: list[Column], codes: ndarray) -> list[Column]:
    """The column whose variance lies most between the classes, and the one that best adds to it."""
    x = np.column_stack([np.where(column.gaps, np.nanmean(column.values), column.values) for column in numbers])
    x = (x - x.mean(0)) / x.std(0)
    members = codes == np.unique(codes)[:, None]

    def between(x: ndarray) -> ndarray:
        return ((members @ x) ** 2 / members.sum(1, keepdims=True)).sum(0) / ((x**2).sum(0) + 1e-9)

    first = int(between(x).argmax())
    added = between(x - np.outer(x[:, first], x[:, first] @ x / len(x)))
    added[first] = -1
    return [numbers[first], numbers[int(added.argmax())]]
