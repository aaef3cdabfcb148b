"""Basis functions: new columns in which a linear model can draw curves."""

import math
from collections import Counter
from itertools import combinations_with_replacement
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted, validate_data

from runkit.errors import UserError
from runkit.memory import require
from supervised.classical.supervision import COUNT, POSITIVE, new_rows

MOST_TERMS = 10_000_000


class PolynomialFeatures(TransformerMixin, BaseEstimator):
    """Every product of up to `degree` columns: 1, a, b, a^2, ab, b^2..."""

    _parameter_constraints: ClassVar = {
        "degree": [Interval(Integral, 0, None, closed="left")],
        "include_bias": ["boolean"],
    }

    def __init__(self, degree: int = 2, *, include_bias: bool = True) -> None:
        self.degree = degree
        self.include_bias = include_bias

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        self._validate_params()
        validate_data(self, X)
        self.n_output_features_ = self._terms() - (not self.include_bias)
        if not self.n_output_features_:
            raise UserError("degree=0 without the bias leaves no columns.")
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        rows = new_rows(self, X)
        dtype = np.dtype(np.float32 if rows.dtype == np.float32 else np.float64)
        require(len(rows) * self._terms() * dtype.itemsize, "The polynomial", "Lower the degree, or use RadialBasis.")
        columns, terms = np.ascontiguousarray(rows.T, dtype), np.empty((self._terms(), len(rows)), dtype)
        terms[0] = 1
        # Column j multiplies those terms of the last degree that hold no earlier column. They begin at starts[j].
        starts, end = [0] * len(columns), 1
        for _ in range(self.degree):
            last = end
            for j, column in enumerate(columns):
                lower, starts[j] = terms[starts[j] : last], end
                np.multiply(lower, column, out=terms[end : end + len(lower)])
                end += len(lower)
        return terms[0 if self.include_bias else 1 :].T

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        check_is_fitted(self)
        names = _check_feature_names_in(self, input_features)
        terms = [
            " ".join(names[j] + f"^{power}" * (power > 1) for j, power in Counter(factors).items()) or "1"
            for degree in range(0 if self.include_bias else 1, self.degree + 1)
            for factors in combinations_with_replacement(range(len(names)), degree)
        ]
        return np.array(terms, object)

    def _terms(self) -> int:
        terms = math.comb(self.n_features_in_ + self.degree, self.degree)
        if terms > MOST_TERMS:
            raise UserError(
                f"Degree {self.degree} in {self.n_features_in_:,} columns makes more than {MOST_TERMS:,} terms. "
                "Lower the degree, or use RadialBasis."
            )
        return terms


class RadialBasis(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A bump exp(-|x - c|^2 / (2 width^2)) around each centre c.

    The centres are `n_centres` distinct training rows, drawn at random, or all of them if there are fewer. The default
    width is twice the root mean square distance from a centre to the next, so that neighbouring bumps overlap.
    """

    _parameter_constraints: ClassVar = {
        "n_centres": [COUNT],
        "width": [POSITIVE, None],
        "random_state": ["random_state"],
    }

    def __init__(self, n_centres: int = 100, *, width: float | None = None, random_state: Any = None) -> None:
        self.n_centres = n_centres
        self.width = width
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        self._validate_params()
        rows = validate_data(self, X)
        chosen: dict[bytes, int] = {}
        for row in check_random_state(self.random_state).permutation(len(rows)):
            chosen.setdefault((rows[row] + 0.0).tobytes(), row)
            if len(chosen) == self.n_centres:
                break
        self.centres_ = rows[list(chosen.values())].astype(float)
        self.width_ = float(self.width or 2 * self._spacing())
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        rows = new_rows(self, X)
        require(8 * len(rows) * len(self.centres_), "The radial basis", "Use fewer centres.")
        exponents = self._exponents(rows, self.width_)
        return np.exp(exponents, out=exponents)

    def _exponents(self, rows: np.ndarray, width: float) -> np.ndarray:
        """-|x - c|^2 / 2 = x.c - |x|^2 / 2 - |c|^2 / 2, which keeps its digits if measured from among the centres."""
        middle = self.centres_.mean(axis=0)
        x, c = (rows - middle) / width, (self.centres_ - middle) / width
        exponents = x @ c.T
        exponents -= np.einsum("ij,ij->i", x, x)[:, None] / 2
        exponents -= np.einsum("ij,ij->i", c, c) / 2
        return exponents

    def _spacing(self) -> float:
        if len(self.centres_) == 1:
            return 0.5
        some = self.centres_[:256]
        exponents = self._exponents(some, 1.0)
        np.fill_diagonal(exponents, -np.inf)
        return float(np.sqrt(np.mean(np.sum((some - self.centres_[exponents.argmax(axis=1)]) ** 2, axis=1))))

    @property
    def _n_features_out(self) -> int:
        return len(self.centres_)
