"""The models by name: each one's estimator, the features that it takes, and the settings worth trying."""

import difflib
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from sklearn.pipeline import Pipeline

from runkit.errors import UserError
from supervised import classical
from supervised.tables.encoding import Style

SCALED = Style("scaled", one_hot=True, words="tf-idf")
DENSE = replace(SCALED, dense=True)
CODED = Style("raw", one_hot=False, words="tf-idf")
BINNED = Style("binned", one_hot=False, words="presence", dense=True)
COUNTED = Style("binned", one_hot=True, words="counts")

MOST_TERMS = 2_000  # of a polynomial that is tried unasked
STRONG_TO_WEAK = (1e3, 100.0, 10.0, 1.0, 0.1, 1e-3)

Settings = dict[str, Any]


class Problem(NamedTuple):
    """What a sensible grid depends on."""

    classify: bool
    width: int  # of the matrix of features
    has_text: bool
    spread: float  # the target's variance, or 1 for classes


@dataclass(frozen=True)
class Recipe:
    title: str
    classifier: str | None  # their names in `supervised.classical`
    regressor: str | None
    style: Style
    # Each setting's values run from the simplest model, which wins a tie.
    grid: Callable[[Problem], Mapping[str, Sequence[Any]]] = lambda problem: {}
    basis: str | None = None  # a transformer that comes first
    fixed: Settings = field(default_factory=dict)

    def suits(self, classify: bool) -> bool:
        return bool(self.classifier if classify else self.regressor)

    def make(self, classify: bool, settings: Settings, **offered: Any) -> Any:
        """The estimator, unfitted. Of what is `offered` (random_state, n_jobs, categorical), it takes what it knows."""
        names = [self.basis, self.classifier if classify else self.regressor]
        steps = [getattr(classical, name)() for name in names if name]
        configured(steps, self.title, offered | self.fixed, settings)
        return Pipeline([("basis", steps[0]), ("ridge", steps[1])]) if self.basis else steps[0]


def _polynomials(problem: Problem) -> dict[str, Sequence[Any]]:
    degrees = [degree for degree in range(2, 8) if math.comb(problem.width + degree, degree) <= MOST_TERMS]
    return {"degree": [1, *degrees], "alpha": STRONG_TO_WEAK}


def _bumps(problem: Problem) -> dict[str, Sequence[Any]]:
    return {"width": (round(2 * problem.width**0.5, 1), None), "n_centres": (30, 300), "alpha": (1.0, 1e-2, 1e-4)}


def _neighbours(problem: Problem) -> dict[str, Sequence[Any]]:
    metrics = ["cosine"] if problem.has_text else ["euclidean", "manhattan"]
    return {"n_neighbors": (31, 15, 9, 5, 3, 1), "metric": metrics}


def _forests(problem: Problem) -> dict[str, Sequence[Any]]:
    more = 0.05 if problem.width > 1_000 else 0.5 if problem.classify else 1.0
    return {"min_samples_leaf": (5, 1), "max_features": ("sqrt", more)}


def _pruning(problem: Problem) -> dict[str, Sequence[Any]]:
    shares = (0.03, 0.01, 0.003, 0.001, 0.0003, 0)
    return {"ccp_alpha": [float(f"{share * problem.spread:.2g}") for share in shares], "min_samples_leaf": (5, 1)}


def _each(**grid: Sequence[Any]) -> Callable[[Problem], Mapping[str, Sequence[Any]]]:
    return lambda problem: grid


# fmt: off
MODELS = {
    "linear": Recipe("Linear regression", None, "LinearRegression", SCALED),
    "ridge": Recipe("Ridge regression", None, "Ridge", SCALED, _each(alpha=STRONG_TO_WEAK)),
    "gradient-descent": Recipe("Regression by gradient descent", None, "GradientDescentRegressor", SCALED),
    "polynomial": Recipe("Polynomial regression", None, "Ridge", DENSE, _polynomials, "PolynomialFeatures", {"include_bias": False}),  # noqa: E501
    "radial": Recipe("Radial basis regression", None, "Ridge", DENSE, _bumps, "RadialBasis"),
    "perceptron": Recipe("Perceptron", "Perceptron", None, SCALED),
    "logistic": Recipe("Logistic regression", "LogisticRegression", None, SCALED, _each(C=(0.01, 0.1, 1.0, 10.0, 100.0)), fixed={"max_iter": 1000}),  # noqa: E501
    "svm": Recipe("Linear SVM", "LinearSVC", None, SCALED, _each(C=(0.01, 0.1, 1.0, 10.0))),
    "gaussian-nb": Recipe("Gaussian naive Bayes", "GaussianNB", None, DENSE, _each(var_smoothing=(0.1, 1e-3, 1e-9))),
    "categorical-nb": Recipe("Categorical naive Bayes", "CategoricalNB", None, BINNED, _each(alpha=(1.0, 0.1))),
    "multinomial-nb": Recipe("Multinomial naive Bayes", "MultinomialNB", None, COUNTED, _each(alpha=(1.0, 0.1, 0.01))),
    "lda": Recipe("LDA", "LinearDiscriminantAnalysis", None, DENSE, _each(shrinkage=(None, 0.1, 0.5))),
    "qda": Recipe("QDA", "QuadraticDiscriminantAnalysis", None, DENSE, _each(reg_param=(0.5, 0.1, 0.01, 1e-4))),
    "knn": Recipe("KNN", "KNeighborsClassifier", "KNeighborsRegressor", SCALED, _neighbours),
    "id3": Recipe("ID3 tree", "ID3Classifier", None, CODED, _each(max_depth=(2, 4, 8, None))),
    "c45": Recipe("C4.5 tree", "C45Classifier", None, CODED, _each(confidence=(0.05, 0.25, None))),
    "tree": Recipe("CART tree", "DecisionTreeClassifier", "DecisionTreeRegressor", CODED, _pruning),
    "forest": Recipe("Random forest", "RandomForestClassifier", "RandomForestRegressor", CODED, _forests),
    "mlp": Recipe("MLP", "MLPClassifier", "MLPRegressor", DENSE, _each(alpha=(1.0, 1e-4))),
}
# fmt: on
GROUPS = {"all": tuple(MODELS), "naive-bayes": ("gaussian-nb", "categorical-nb", "multinomial-nb")}
ALIASES = {"cart": "tree", "c4.5": "c45", "softmax": "logistic", "rbf": "radial", "nb": "naive-bayes"}
ALIASES |= {"bayes": "naive-bayes", "random-forest": "forest", "sgd": "gradient-descent", "poly": "polynomial"}


def models_named(name: str) -> tuple[str, ...]:
    """One model's key, or a group's."""
    key = key_among(name, [*MODELS, *GROUPS], ALIASES)
    return GROUPS.get(key, (key,))


def key_among(name: str, keys: Collection[str], aliases: Mapping[str, str]) -> str:
    """A model's name as it was typed."""
    key = "-".join(name.lower().replace("_", " ").split())
    if (key := aliases.get(key, key)) not in keys:
        guess = "".join(f" Did you mean {close}?" for close in difflib.get_close_matches(key, keys, n=1))
        raise UserError(f"There is no model {name!r}.{guess} The models are: {', '.join(keys)}.")
    return key


def configured(estimators: list[Any], title: str, offered: Settings, settings: Settings) -> list[Any]:
    """Each takes what it knows of both. One of the user's `settings` that none knows is refused."""
    known = sorted({name for estimator in estimators for name in estimator.get_params()})
    if unknown := [name for name in settings if name not in known]:
        raise UserError(f"{title} has no setting {unknown[0]!r}. It has: {', '.join(known) or 'none'}.")
    values = offered | settings
    return [
        each.set_params(**{name: values[name] for name in each.get_params() if name in values}) for each in estimators
    ]
