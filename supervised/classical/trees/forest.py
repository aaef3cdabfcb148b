"""Random forests (Breiman, 2001): the mean of many CART trees, each made to err in its own way.

Each tree grows from a bootstrap sample of the rows, and each of its nodes chooses among a random few of the columns.
"""

import warnings
from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, RealNotInt

from runkit import memory
from runkit.errors import UserError
from runkit.threads import in_order, thread_count
from supervised.classical.supervision import COUNT, N_JOBS
from supervised.classical.trees import pruning
from supervised.classical.trees.common import (
    CART_CONSTRAINTS,
    CLASS_CRITERIA,
    REGRESSION_CRITERIA,
    Classifies,
    Regresses,
    Training,
    TreeModel,
    importances_of,
    normalised,
)
from supervised.classical.trees.growing import grow
from supervised.classical.trees.nodes import Nodes, joined
from supervised.classical.trees.ranks import fingerprints

FOREST_CONSTRAINTS = CART_CONSTRAINTS | {
    "n_estimators": [COUNT],
    "bootstrap": ["boolean"],
    "max_samples": [COUNT, Interval(RealNotInt, 0, None, closed="neither"), None],
    "oob_score": ["boolean"],
    "n_jobs": N_JOBS,
}
MOST_REPEATS = 4  # on average. Drawing many times the rows would give every tree all of them.
WALKS_PER_THREAD = 20_000  # fewer do not repay starting it


class Member(NamedTuple):
    nodes: Nodes
    importances: np.ndarray
    unseen: np.ndarray  # the rows that are out of its bag, if they are wanted
    predictions: np.ndarray  # for those


class Bootstrap:
    """Draws rows with replacement, in proportion to their weight.

    Small whole weights stand for repeated rows. The rows are lined up by their contents, so that neither their order
    nor which way repeats are written changes the forest.
    """

    def __init__(self, training: Training, max_samples: float | None) -> None:
        weights = training.weights
        order = np.argsort(fingerprints(training.table) + training.y.view(np.int64), kind="stable")
        repeats = weights.mean() <= MOST_REPEATS and np.all(weights == np.floor(weights))
        self.n_rows = len(order)
        self.pool = np.repeat(order, weights[order].astype(np.int64)) if repeats else order
        self.chances = None if repeats else normalised(weights[order])
        share = 1 if max_samples is None else max_samples
        self.size = int(max_samples) if isinstance(max_samples, Integral) else max(1, int(share * len(self.pool)))

    def counts(self, rng: np.random.Generator) -> np.ndarray:
        """How often each row is drawn."""
        if self.chances is None:
            return np.bincount(rng.choice(self.pool, self.size), minlength=self.n_rows).astype(np.float64)
        return np.bincount(self.pool, rng.multinomial(self.size, self.chances))


class Forest(TreeModel):
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        training = self._training(X, y, sample_weight)
        if not self.bootstrap and (self.oob_score or self.max_samples is not None):
            raise UserError("oob_score and max_samples need bootstrap=True.")
        if self.oob_score and sparse.issparse(training.all_X):
            training = training._replace(all_X=training.all_X.tocsr())
        bootstrap = Bootstrap(training, self.max_samples) if self.bootstrap else None
        seeds = check_random_state(self.random_state).randint(2**31 - 1, size=self.n_estimators)

        trees: list[Nodes] = []
        importances, n_rows = np.zeros(self.n_features_in_), len(training.all_y) * self.oob_score
        sums, votes = np.zeros((n_rows, self._n_outputs)), np.zeros(n_rows)
        for member in in_order(
            lambda seed: self._member(training, bootstrap, seed), seeds, thread_count(self.n_jobs or 1)
        ):
            if not trees:
                needed = 2 * self.n_estimators * sum(part.nbytes for part in member.nodes)
                memory.require(needed, "This forest", "Lower n_estimators or max_samples, or raise min_samples_leaf.")
            trees.append(member.nodes)
            importances += member.importances
            sums[member.unseen] += member.predictions
            votes[member.unseen] += 1
        self._keep(joined(trees), normalised(importances))
        if self.oob_score:
            self._score_out_of_bag(sums, votes, training.all_y)
        return self

    def _member(self, training: Training, bootstrap: Bootstrap | None, seed: int) -> Member:
        weights = training.weights if bootstrap is None else bootstrap.counts(np.random.default_rng(seed))
        rows = np.flatnonzero(weights > 0)
        tree = grow(training.table, training.y, rows, weights[rows], training.method, seed)
        if self.ccp_alpha:
            tree = pruning.by_cost_complexity(tree, self.ccp_alpha)
        nodes = tree.nodes._replace(weights=np.empty(0), margins=np.empty(0))
        unseen = np.delete(np.arange(len(training.all_y)), training.kept[rows]) if self.oob_score else rows[:0]
        predictions = np.zeros((len(unseen), self._n_outputs))
        if len(unseen):
            super()._predict_into(predictions, nodes, training.all_X[unseen])
        return Member(nodes, importances_of(tree, self.n_features_in_), unseen, predictions)

    def _score_out_of_bag(self, sums: np.ndarray, votes: np.ndarray, y: np.ndarray) -> None:
        """Accuracy or R^2, with each row predicted only by the trees that never saw it."""
        if not (voted := votes > 0).all():
            message = f"oob_score_ leaves out {np.sum(~voted):,} rows that every tree saw. Raise n_estimators."
            warnings.warn(message, stacklevel=3)
        means, y = sums / np.where(voted, votes, np.nan)[:, None], y[voted]
        if isinstance(self, Classifies):
            self.oob_decision_function_ = means
            self.oob_score_ = float(np.mean(means[voted].argmax(axis=1) == y)) if len(y) else np.nan
        else:
            self.oob_prediction_ = means[:, 0]
            varies = len(y) and np.ptp(y)
            self.oob_score_ = float(1 - np.mean((means[voted, 0] - y) ** 2) / y.var()) if varies else np.nan

    def _predict_into(self, out: np.ndarray, nodes: Nodes, X: Any) -> None:
        """Threads share the rows, not the trees, so each row's sum is made in the same order on any number."""
        alone, worthwhile = super()._predict_into, min(len(out), len(out) * len(nodes.roots) // WALKS_PER_THREAD)
        if worthwhile < 2 or (n_threads := min(thread_count(self.n_jobs or 1), worthwhile)) == 1:
            return alone(out, nodes, X)
        parts = [slice(len(out) * i // n_threads, len(out) * (i + 1) // n_threads) for i in range(n_threads)]
        list(in_order(lambda part: alone(out[part], nodes, X[part]), parts, n_threads))


class RandomForestClassifier(Classifies, Forest):
    """The mean of the trees' class probabilities."""

    _parameter_constraints = FOREST_CONSTRAINTS | CLASS_CRITERIA

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_leaf: float = 1,
        max_features: float | str | None = "sqrt",
        ccp_alpha: float = 0.0,
        categorical: Sequence[int] | None = (),
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: bool = False,
        n_jobs: int | None = -1,
        random_state: Any = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.ccp_alpha = ccp_alpha
        self.categorical = categorical
        self.bootstrap = bootstrap
        self.max_samples = max_samples
        self.oob_score = oob_score
        self.n_jobs = n_jobs
        self.random_state = random_state


class RandomForestRegressor(Regresses, Forest):
    """The mean of the trees' predictions."""

    _parameter_constraints = FOREST_CONSTRAINTS | REGRESSION_CRITERIA

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_leaf: float = 1,
        max_features: float | str | None = 1.0,
        ccp_alpha: float = 0.0,
        categorical: Sequence[int] | None = (),
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: bool = False,
        n_jobs: int | None = -1,
        random_state: Any = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.ccp_alpha = ccp_alpha
        self.categorical = categorical
        self.bootstrap = bootstrap
        self.max_samples = max_samples
        self.oob_score = oob_score
        self.n_jobs = n_jobs
        self.random_state = random_state
