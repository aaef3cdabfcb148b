"""What trees and forests share as estimators: checking their input, keeping their nodes, and predicting."""

import math
from collections.abc import Mapping
from numbers import Integral, Real
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from runkit.errors import UserError
from supervised.classical.labels import positions
from supervised.classical.supervision import COUNT, classes_of
from supervised.classical.trees.frames import categories_of, coded
from supervised.classical.trees.growing import Tree
from supervised.classical.trees.nodes import LEAF, Nodes, checked, predict_into
from supervised.classical.trees.ranks import Ranks, ranked
from supervised.classical.trees.splitting import CART, Method

FRACTION = Interval(RealNotInt, 0, 1, closed="right")
TREE_CONSTRAINTS: dict[str, list[Any]] = {
    "max_depth": [COUNT, None],
    "min_samples_leaf": [COUNT, Interval(RealNotInt, 0, 1, closed="neither")],
    "categorical": ["array-like", None],
    "random_state": ["random_state"],
}
CART_CONSTRAINTS = TREE_CONSTRAINTS | {
    "max_features": [COUNT, FRACTION, StrOptions({"sqrt", "log2"}), None],
    "ccp_alpha": [Interval(Real, 0, None, closed="left")],
}
CLASS_CRITERIA = {"criterion": [StrOptions({"gini", "entropy", "log_loss"})]}
REGRESSION_CRITERIA = {"criterion": [StrOptions({"squared_error"})]}
FLOATS = np.float64, np.float32


class Training(NamedTuple):
    """What trees grow from. `table`, `y` and `weights` hold only the rows that have some weight."""

    table: Ranks
    y: np.ndarray
    weights: np.ndarray
    method: Method
    kept: np.ndarray  # which rows those are, of the next two
    all_X: Any
    all_y: np.ndarray


class TreeModel(BaseEstimator):
    _algorithm: ClassVar[int] = CART
    categories_: Mapping[int, np.ndarray] = MappingProxyType({})  # only a frame's text and categories give it any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "nodes_")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_checked"}

    @property
    def nodes(self) -> Nodes:
        """`nodes_`, checked once if it was loaded and not fitted here."""
        source, nodes = getattr(self, "_checked", (None, None))
        if nodes is None or source is not self.nodes_:
            check_is_fitted(self, "nodes_")
            nodes = checked(self.nodes_, self.n_features_in_, self._n_outputs)
            self._checked = self.nodes_, nodes
        return nodes

    @property
    def _n_outputs(self) -> int:
        return len(self.classes_) if isinstance(self, ClassifierMixin) else 1

    def _keep(self, nodes: Nodes, importances: np.ndarray) -> None:
        self.nodes_ = nodes._asdict()
        self.feature_importances_ = importances
        self._checked = self.nodes_, nodes

    def _training(self, X: Any, y: Any, sample_weight: Any) -> Training:
        self._validate_params()
        for name in [name for name in vars(self) if name.endswith("_") or name == "_checked"]:
            delattr(self, name)  # a failed fit must not leave old nodes beside new columns and classes
        if categories := categories_of(X):
            self.categories_, X = categories, coded(X, categories)
        X, y = validate_data(self, X, y, accept_sparse=("csr", "csc"), dtype=FLOATS, ensure_all_finite="allow-nan")
        if classifies := isinstance(self, ClassifierMixin):
            self.classes_ = classes_of(y)
            y = positions(y, self.classes_)
        y = np.array(y, np.float64)
        if not np.abs(y).max() < 1e140:
            raise UserError("y must hold finite numbers below 1e140, so that they can be squared.")
        weights = _check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True)
        if not 1e-100 < weights.max() < 1e100:
            raise UserError("The largest sample_weight must lie between 1e-100 and 1e100.")
        kept = np.flatnonzero(weights)
        leaf = self.min_samples_leaf
        method = Method(
            algorithm=self._algorithm,
            entropy=getattr(self, "criterion", "entropy") in ("entropy", "log_loss"),
            n_classes=len(self.classes_) if classifies else 0,
            max_depth=int(min(self.max_depth or 2**31, 2**31)),
            min_size=float(leaf if isinstance(leaf, Integral) else math.ceil(leaf * len(kept))),
            max_features=_n_drawn(getattr(self, "max_features", None), X.shape[1]),
            categorical=_categorical_flags(self.categorical, X),
        )
        method.categorical[list(self.categories_)] = True
        return Training(ranked(X if len(kept) == len(y) else X[kept]), y[kept], weights[kept], method, kept, X, y)

    def _values(self, X: Any) -> np.ndarray:
        """The mean over the trees of the leaves' values: a row for each of X, and a column for each class."""
        nodes, X = self.nodes, coded(X, self.categories_)
        if not self._is_plain(X):
            X = validate_data(self, X, accept_sparse="csr", reset=False, dtype=FLOATS, ensure_all_finite=False)
        out = np.zeros((X.shape[0], self._n_outputs))
        self._predict_into(out, nodes, X)
        return out / len(nodes.roots) if len(nodes.roots) > 1 else out

    def _predict_into(self, out: np.ndarray, nodes: Nodes, X: Any) -> None:
        if sparse.issparse(X):
            return predict_into(out, nodes, X)
        step = max(1, 2**16 * min(len(nodes.roots), 8) // X.shape[1])  # rows that stay cached for every tree
        for first in range(0, len(out), step):
            predict_into(out[first : first + step], nodes, X[first : first + step])

    def _is_plain(self, X: Any) -> bool:
        """Whether X plainly needs none of the general validation, which takes far longer than a few rows' walk."""
        return (
            type(X) is np.ndarray
            and X.shape[1:] == (self.n_features_in_,)
            and X.dtype.kind in "fiub"
            and len(X) > 0
            and not hasattr(self, "feature_names_in_")
        )


class Classifies(ClassifierMixin, TreeModel):
    def predict_proba(self, X: Any) -> np.ndarray:
        return self._values(X)

    def predict(self, X: Any) -> np.ndarray:
        best = self._values(X).argmax(axis=1)
        return self.classes_[best]


class Regresses(RegressorMixin, TreeModel):
    def predict(self, X: Any) -> np.ndarray:
        return self._values(X)[:, 0]


def importances_of(tree: Tree, n_columns: int) -> np.ndarray:
    """Each column's share of all that the tree's tests gain."""
    return normalised(np.bincount(tree.nodes.columns - LEAF, tree.gains, n_columns + 1)[1:])


def normalised(amounts: np.ndarray) -> np.ndarray:
    return amounts / (amounts.sum() or 1)


def _n_drawn(max_features: Any, n_columns: int) -> int:
    if isinstance(max_features, str):
        return max(1, int(math.sqrt(n_columns) if max_features == "sqrt" else math.log2(n_columns)))
    if isinstance(max_features, Integral):
        return min(int(max_features), n_columns)
    return max(1, int((max_features or 1) * n_columns))


def _categorical_flags(categorical: Any, X: Any) -> np.ndarray:
    flags = np.zeros(X.shape[1], bool)
    if categorical is None or not len(categorical):
        return flags
    columns = np.asarray(categorical)
    if columns.dtype.kind not in "iu" or columns.ndim != 1 or columns.min() < 0 or columns.max() >= len(flags):
        raise UserError(f"categorical must list column indices from 0 to {len(flags) - 1}, not {categorical!r}.")
    flags[columns] = True
    by_column = X.tocsc() if sparse.issparse(X) else X
    for column in columns:
        codes = by_column[:, [column]].data if sparse.issparse(X) else X[:, column]
        if len(wrong := codes[(codes < 0) | (codes > np.floor(codes))]):
            raise UserError(
                f"Column {column} is categorical, so it must hold the codes 0, 1, 2... or NaN, but it holds {wrong[0]}."
            )
    return flags
