"""Choosing settings by cross-validation. Each fold's encoding is learned from that fold's training rows alone."""

import itertools
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from runkit.errors import UserError
from runkit.jobs import cores
from runkit.seeds import derive_seed
from runkit.threads import in_order
from supervised.classical.catalogue import MODELS, Problem, Settings
from supervised.classical.fitting.config import Config
from supervised.classical.fitting.examples import Examples
from supervised.classical.fitting.scoring import METRICS
from supervised.classical.model import TableModel
from supervised.classical.splits import KFold
from supervised.tables.encoding import Encoder, Matrix, Style

NARROW = 200  # columns


class Trial(NamedTuple):
    model: str
    settings: Settings
    scores: list[float]  # one for each fold

    @property
    def mean(self) -> float:
        return float(np.mean(self.scores))

    @property
    def spread(self) -> float:
        return float(np.std(self.scores))


class Fold(NamedTuple):
    train: Matrix
    targets: ndarray
    held_out: Matrix
    truth: ndarray
    coded: tuple[int, ...]


class Search:
    def __init__(self, examples: Examples, config: Config, metric: str) -> None:
        if len(examples) > config.search_rows:
            examples = examples.split(1 - config.search_rows / len(examples), config.seed, "search")[0]
        self.examples, self.config, self.metric = examples, config, METRICS[metric]
        self.threads = config.threads or cores()
        sizes = np.bincount(examples.target.values) if examples.classify else np.array([len(examples)])
        if (count := int(min(config.folds, sizes[sizes > 1].sum()))) < 2:
            raise UserError(
                "No class has two rows to learn from, so nothing can be cross-validated. It takes more rows."
            )
        folds = KFold(count, stratify=examples.classify, random_state=derive_seed(config.seed, "folds") % 2**32)
        self.splits = list(folds.split(examples.rows, examples.target.values))
        self._encoded: dict[Style, list[Fold]] = {}

    def trials(self, model: str) -> list[Trial]:
        """Every combination that the model takes on this data. If it takes none, its first objection is raised."""
        folds = self._folds(MODELS[model].style)
        candidates = self._candidates(model, folds[0].train.shape[1])
        jobs = list(itertools.product(candidates, folds))
        # torch's thread count and generator belong to the whole process.
        with _quietly(), threadpool_limits(1):
            outcomes = list(in_order(lambda job: self._score(model, *job), jobs, 1 if model == "mlp" else self.threads))
        rows = [outcomes[start : start + len(folds)] for start in range(0, len(jobs), len(folds))]
        trials = [Trial(model, *pair) for pair in zip(candidates, rows, strict=True) if _all_scored(pair[1])]
        if not trials:
            objection = next((outcome for outcome in outcomes if isinstance(outcome, ValueError)), "no finite score")
            raise UserError(f"{MODELS[model].title} cannot learn from this: {objection}")
        return trials

    def best(self, trials: list[Trial]) -> Trial:
        """The first of equals."""
        return max(trials, key=self.gain)

    def gain(self, trial: Trial) -> float:
        """More is better. Rounded, so that the order of a sum breaks no tie."""
        return float(f"{trial.mean if self.metric.classify else -trial.mean:.12g}")

    def _candidates(self, model: str, width: int) -> list[Settings]:
        examples = self.examples
        has_text = any(column.kind == "text" for column in examples.columns)
        spread = 1.0 if examples.classify else float(examples.target.values.var())
        grid = dict(MODELS[model].grid(Problem(examples.classify, width, has_text, spread)))
        for name, value in self.config.model_kwargs.items():
            is_one_list = (
                name == "hidden_layer_sizes" and isinstance(value, list) and not any(isinstance(v, list) for v in value)
            )
            grid[name] = value if isinstance(value, list) and value and not is_one_list else [value]
        return [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]

    def _folds(self, style: Style) -> list[Fold]:
        if style not in self._encoded:
            self._encoded = {style: []}  # one style at a time, to spare memory
            for rows, others in self.splits:
                train, held_out, encoder = self.examples[rows], self.examples[others], _encoder(style, self.config)
                learned = encoder.fit_transform(train.columns), train.target.values
                scored = encoder.transform(held_out.columns), held_out.target.values
                self._encoded[style].append(Fold(*learned, *scored, encoder.coded))
        return self._encoded[style]

    def _score(self, model: str, settings: Settings, fold: Fold) -> Any:
        estimator = _estimator(model, self.examples.classify, settings, self.config, fold.coded, 1)
        try:
            return float(self.metric.of(fold.truth, estimator.fit(fold.train, fold.targets).predict(fold.held_out)))
        except ValueError as objection:  # such as more neighbours than there are rows
            return objection


def fit(model: str, settings: Settings, examples: Examples, config: Config) -> TableModel:
    encoder, threads = _encoder(MODELS[model].style, config), config.threads or cores()
    features = encoder.fit_transform(examples.columns)
    estimator = _estimator(model, examples.classify, settings, config, encoder.coded, threads)
    if getattr(estimator, "bootstrap", False) and "oob_score" not in settings:
        estimator.set_params(oob_score=True)
    try:
        # A narrow matrix gains little from BLAS's threads, which on a busy machine wait for each other.
        with threadpool_limits(threads if features.shape[1] > NARROW else 1, "blas"):
            estimator.fit(features, examples.target.values)
    except ValueError as objection:
        raise UserError(f"{MODELS[model].title} cannot learn from this: {objection}") from None
    classes = examples.target.labels if examples.classify else None
    return TableModel(
        model, encoder, estimator, examples.target.name, classes, config.lasting(), examples.target.habits
    )


def _encoder(style: Style, config: Config) -> Encoder:
    return Encoder(style, config.scaling, config.match_case)


def _estimator(
    model: str, classify: bool, settings: Settings, config: Config, coded: tuple[int, ...], threads: int
) -> Any:
    seed = derive_seed(config.seed, "model") % 2**32
    return MODELS[model].make(
        classify, settings, random_state=seed, n_jobs=threads, categorical=coded, device=config.device
    )


def _all_scored(outcomes: list[Any]) -> bool:
    return all(isinstance(outcome, float) and np.isfinite(outcome) for outcome in outcomes)


@contextmanager
def _quietly() -> Iterator[None]:
    """A setting that does not converge scores as it deserves. The chosen one may still warn."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield
