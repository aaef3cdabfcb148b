"""A pandas frame's columns of text or categories, as the codes 0, 1, 2... that trees grow from."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from runkit.errors import UserError


def categories_of(X: Any) -> dict[int, np.ndarray]:
    """For each such column's index, the values that it holds: in a category column's own order, or else sorted."""
    if not _is_frame(X):
        return {}
    columns = {j: X.iloc[:, j] for j, dtype in enumerate(X.dtypes) if dtype.kind in "OU"}
    return {
        j: np.array(_levels(column)[0], object)
        for j, column in columns.items()
        if column.dtype == "category" or any(isinstance(value, str) for value in column.unique())
    }


def coded(X: Any, categories: Mapping[int, np.ndarray]) -> Any:
    """A copy in which those columns hold codes. A value that is missing, or not among the categories, is NaN."""
    if not categories:
        return X
    if not _is_frame(X):
        raise UserError("This model was fitted to a data frame with text or categories, so it needs such a frame.")
    X = X.copy(deep=False)
    for j, values in categories.items():
        if j < X.shape[1]:  # otherwise validation says which columns are missing
            (levels, places), codes = _levels(X.iloc[:, j]), {value: code for code, value in enumerate(values)}
            X.isetitem(j, np.array([*(codes.get(level, np.nan) for level in levels), np.nan])[places])
    return X


def _levels(column: Any) -> tuple[list[Any], np.ndarray]:
    """The distinct values, and each row's place among them or -1. Intervals and the like are saved as their text."""
    held = column.astype("category").cat.remove_unused_categories().cat
    levels = [level if isinstance(level, str | int | float) else str(level) for level in held.categories.tolist()]
    return levels, held.codes.to_numpy()


def _is_frame(X: Any) -> bool:
    """pandas is loaded by whoever brings a frame, and never here."""
    return "pandas" in sys.modules and isinstance(X, sys.modules["pandas"].DataFrame)
