"""How good a model of a table is."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from runkit.errors import UserError
from supervised.classical import metrics
from supervised.classical.fitting.examples import Examples
from supervised.classical.model import TableModel


class Metric(NamedTuple):
    title: str
    of: Callable[[ndarray, ndarray], Any]  # the truth and the predictions
    classify: bool  # then more is better, and otherwise less


METRICS = {
    "accuracy": Metric("accuracy", metrics.accuracy_score, True),
    "f1": Metric("macro F1", partial(metrics.f1_score, average="macro"), True),
    "rmse": Metric("RMSE", lambda truth, guess: metrics.mean_squared_error(truth, guess) ** 0.5, False),
    "mae": Metric("MAE", metrics.mean_absolute_error, False),
}
TITLES = {name: metric.title for name, metric in METRICS.items()}
TITLES |= {"precision": "macro precision", "recall": "macro recall", "auc": "AUC", "log_likelihood": "log-likelihood"}
TITLES |= {"mse": "MSE", "r2": "R2"}


class Verdict(NamedTuple):
    predictions: ndarray
    confidence: ndarray | None  # [rows, classes]: probabilities, or failing those any score that ranks the rows
    scores: dict[str, float]


def metric_named(name: str, classify: bool) -> str:
    suited = [key for key, metric in METRICS.items() if metric.classify == classify]
    if name not in ("auto", *suited):
        task = "classification" if classify else "regression"
        raise UserError(f"This is {task}, whose --metric is {' or '.join(suited)}. --task says which it should be.")
    return suited[0] if name == "auto" else name


def judge(model: TableModel, examples: Examples, guess: ndarray | None = None) -> Verdict:
    """`guess` is the model's outputs, if they are at hand."""
    truth, confidence = examples.target.values, None
    guess = model.outputs(examples.columns) if guess is None else guess
    scores = {name: metric.of(truth, guess) for name, metric in METRICS.items() if metric.classify == examples.classify}
    if not examples.classify:
        scores["mse"] = metrics.mean_squared_error(truth, guess)
        if np.ptp(truth):
            scores["r2"] = metrics.r2_score(truth, guess)
    else:
        scores["precision"] = metrics.precision_score(truth, guess, average="macro")
        scores["recall"] = metrics.recall_score(truth, guess, average="macro")
        confidence = np.zeros((len(truth), len(examples.target.labels)))
        if hasattr(model.estimator, "predict_proba"):
            confidence[:, model.estimator.classes_] = model.outputs(examples.columns, "predict_proba")
            scores["log_likelihood"] = metrics.log_likelihood(truth, confidence, np.arange(confidence.shape[1]))
        else:
            margins = model.outputs(examples.columns, "decision_function")
            confidence[:, model.estimator.classes_] = margins if margins.ndim > 1 else np.outer(margins, [-1, 1])
        if len(present := np.unique(truth)) > 1:
            scores["auc"] = np.mean([metrics.roc_auc_score(truth == code, confidence[:, code]) for code in present])
    return Verdict(guess, confidence, {name: float(score) for name, score in scores.items() if np.isfinite(score)})


def guesswork(train: Examples, test: Examples, metric: str) -> float:
    """The score of always giving the commonest class, or the mean."""
    known = train.target.values
    guess = np.bincount(known).argmax() if train.classify else known.mean()
    return float(METRICS[metric].of(test.target.values, np.full(len(test), guess)))
