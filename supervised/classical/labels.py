"""Class labels, whether numbers or text, as the numbers 0, 1, 2..."""

from itertools import repeat

import numpy as np
from numpy.typing import ArrayLike

from runkit.errors import UserError


def as_labels(values: ArrayLike) -> np.ndarray:
    labels = np.asarray(values)
    if labels.ndim != 1 and labels.shape[1:] != (1,):
        raise UserError(f"Expected one label a row, not an array of shape {labels.shape}.")
    return labels.ravel()


def distinct(*columns: np.ndarray) -> np.ndarray:
    """The labels that occur, sorted."""
    labels = np.concatenate(columns)
    try:
        classes = np.unique(np.fromiter(set(labels), object) if labels.dtype == object else labels)
    except TypeError:
        raise UserError("Labels must be all text or all numbers, and none may be missing.") from None
    if (classes != classes).any():
        raise UserError("Some labels are missing (NaN).")
    return classes


def positions(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Where each label stands in `classes`, or -1."""
    index = {label: position for position, label in enumerate(classes.tolist())}
    if not 0 < len(index) == len(classes):
        raise UserError("A list of classes must name at least one, and each only once.")
    if labels.dtype == object or classes.dtype == object:  # which are slow to compare, and quick to hash
        return np.fromiter(map(index.get, labels.tolist(), repeat(-1)), np.intp, len(labels))
    order = np.argsort(classes)
    nearest = order.take(np.searchsorted(classes[order], labels), mode="clip")
    return np.where(classes[nearest] == labels, nearest, -1)
