"""Decision trees. Each asks the question that best separates a node's rows, and goes on in each branch.

            chooses by             categories        gaps                       pruning
    CART    fall in impurity       two subsets       take the better side       cost against complexity
    ID3     information gain       a branch each     take the heaviest branch   none
    C4.5    gain ratio             a branch each     go down every branch       estimated errors

`splitting` scores the tests, `growing` builds the tree, `pruning` cuts it back, and `rules` shows it.
"""

from collections.abc import Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import Bunch, check_random_state
from sklearn.utils._param_validation import Interval

from supervised.classical.trees import pruning
from supervised.classical.trees.common import (
    CART_CONSTRAINTS,
    CLASS_CRITERIA,
    REGRESSION_CRITERIA,
    TREE_CONSTRAINTS,
    Classifies,
    Regresses,
    TreeModel,
    importances_of,
)
from supervised.classical.trees.growing import Tree, grow
from supervised.classical.trees.nodes import LEAF, depths_of
from supervised.classical.trees.ranks import columns_with_gaps
from supervised.classical.trees.splitting import C45, ID3


class SingleTree(TreeModel):
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        tree = self._pruned(self._grown(X, y, sample_weight))
        self._keep(tree.nodes, importances_of(tree, self.n_features_in_))
        return self

    def get_depth(self) -> int:
        return int(depths_of(self.nodes).max())

    def get_n_leaves(self) -> int:
        return int(np.sum(self.nodes.columns == LEAF))

    def _grown(self, X: Any, y: Any, sample_weight: Any) -> Tree:
        table, y, weights, method, *_ = self._training(X, y, sample_weight)
        self.has_gaps_ = columns_with_gaps(table)
        if method.algorithm == C45:  # it counts rows by their weight, which would make little of weights that sum to 1
            weights = weights / min(weights.mean(), 1)
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        return grow(table, y, np.arange(len(y)), weights, method, seed)

    def _pruned(self, tree: Tree) -> Tree:
        return tree


class Cart(SingleTree):
    """Classification and regression trees (Breiman, Friedman, Olshen and Stone, 1984)."""

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """`ccp_alphas` at which the tree shrinks, and the mean impurity of its leaves at each, as `impurities`."""
        tree = clone(self)._grown(X, y, sample_weight)
        _, alphas, losses = pruning.weakest_links(tree)
        unpruned = tree.impurities[tree.nodes.columns == LEAF].sum() / tree.nodes.weights[0]
        return Bunch(ccp_alphas=np.append(0.0, alphas), impurities=np.cumsum(np.append(unpruned, losses)))

    def _pruned(self, tree: Tree) -> Tree:
        return pruning.by_cost_complexity(tree, self.ccp_alpha) if self.ccp_alpha else tree


class DecisionTreeClassifier(Classifies, Cart):
    """CART, by the Gini impurity 1 - sum p^2 or the entropy -sum p log2 p."""

    _parameter_constraints = CART_CONSTRAINTS | CLASS_CRITERIA

    def __init__(
        self,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_leaf: float = 1,
        max_features: float | str | None = None,
        ccp_alpha: float = 0.0,
        categorical: Sequence[int] | None = (),
        random_state: Any = None,
    ) -> None:
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.ccp_alpha = ccp_alpha
        self.categorical = categorical
        self.random_state = random_state


class DecisionTreeRegressor(Regresses, Cart):
    """CART, by squared error. A leaf predicts the mean of its rows."""

    _parameter_constraints = CART_CONSTRAINTS | REGRESSION_CRITERIA

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_leaf: float = 1,
        max_features: float | str | None = None,
        ccp_alpha: float = 0.0,
        categorical: Sequence[int] | None = (),
        random_state: Any = None,
    ) -> None:
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.ccp_alpha = ccp_alpha
        self.categorical = categorical
        self.random_state = random_state


class ID3Classifier(Classifies, SingleTree):
    """Quinlan (1986): the test with the highest information gain, H(rows) - sum_b P(b) H(rows in branch b)."""

    _algorithm = ID3
    _parameter_constraints = TREE_CONSTRAINTS

    def __init__(
        self,
        *,
        max_depth: int | None = None,
        min_samples_leaf: float = 1,
        categorical: Sequence[int] | None = (),
        random_state: Any = None,
    ) -> None:
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.categorical = categorical
        self.random_state = random_state


class C45Classifier(Classifies, SingleTree):
    """Quinlan (1993): gain / H(branch sizes), which curbs ID3's taste for columns with many categories.

    The smaller `confidence` is, the more it prunes. None leaves the tree as it grew.
    """

    _algorithm = C45
    _parameter_constraints = TREE_CONSTRAINTS | {"confidence": [Interval(Real, 0, 1, closed="neither"), None]}

    def __init__(
        self,
        *,
        confidence: float | None = 0.25,
        max_depth: int | None = None,
        min_samples_leaf: float = 2,
        categorical: Sequence[int] | None = (),
        random_state: Any = None,
    ) -> None:
        self.confidence = confidence
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.categorical = categorical
        self.random_state = random_state

    def _pruned(self, tree: Tree) -> Tree:
        return tree if self.confidence is None else pruning.by_estimated_errors(tree, self.confidence)
