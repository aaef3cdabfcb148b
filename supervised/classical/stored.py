"""Estimators as arrays and JSON, with no pickle: their settings, and the public attributes that end in `_`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from runkit.errors import UserError
from runkit.storage import read_state, write_state
from supervised import classical


def save(estimator: BaseEstimator, path: str | Path) -> None:
    """One of our estimators, or a scikit-learn `Pipeline` of them, as a safetensors file."""
    write_state(Path(path), packed(estimator))


def load(path: str | Path, *packages: ModuleType) -> Any:
    """What `save` wrote. Only the estimators of `supervised.classical` and of `packages` can be named by the file."""
    state = read_state(Path(path))
    with opening(path):
        return unpacked(state, (classical, *packages))


@contextmanager
def opening(source: object) -> Iterator[None]:
    """Around the unpacking of what came from a file."""
    try:
        yield
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise UserError(f"{source} does not hold a model that can be opened here: {error!r}") from None


def packed(value: Any) -> Any:
    """A JSON value, an array of numbers, or a dict of those whose "is" says what it stands for."""
    if isinstance(value, BaseEstimator):
        if type(value) is not Pipeline and not type(value).__module__.startswith(("supervised.", "generative.")):
            raise UserError(f"Only Palaestra's estimators can be saved, and {type(value)} is not one.")
        fitted = {name: packed(part) for name, part in vars(value).items() if _is_fitted_state(name)}
        settings = {name: packed(part) for name, part in value.get_params(deep=False).items()}
        return {"is": "estimator", "class": type(value).__name__, "settings": settings, "fitted": fitted}
    if sparse.issparse(value):
        rows = value.tocsr()
        return {"is": "sparse", "data": rows.data, "indices": rows.indices, "indptr": rows.indptr, "shape": rows.shape}
    if isinstance(value, np.ndarray) and value.dtype.kind in "OU":
        return {"is": "labels", "items": _plain(value.tolist()), "objects": value.dtype.kind == "O"}
    if isinstance(value, dict):
        return {"is": "dict", "keys": packed(list(value)), "values": packed(list(value.values()))}
    if isinstance(value, list | tuple):
        kind, items = "list" if isinstance(value, list) else "tuple", [packed(item) for item in value]
        if any(isinstance(item, dict | np.ndarray) for item in items):
            return {"is": kind, "parts": {str(i): item for i, item in enumerate(items)}}
        return {"is": kind, "items": items}
    if isinstance(value, np.random.RandomState):  # it has served, and no fitted model needs it to predict
        return None
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return value
    return _plain(value)


def unpacked(value: Any, packages: tuple[ModuleType, ...] = (classical,)) -> Any:
    if not isinstance(value, dict):
        return value
    match value["is"]:
        case "estimator":
            known = {name: package for package in packages for name in package.__all__}
            cls = Pipeline if value["class"] == "Pipeline" else getattr(known[value["class"]], value["class"])
            if not (isinstance(cls, type) and issubclass(cls, BaseEstimator)):
                raise ValueError(f"{value['class']} is not an estimator")
            estimator = cls(**{name: unpacked(part, packages) for name, part in value["settings"].items()})
            fitted = value["fitted"]
            vars(estimator).update(
                {name: unpacked(fitted[name], packages) for name in filter(_is_fitted_state, fitted)}
            )
            return estimator
        case "sparse":
            rows = sparse.csr_array((value["data"], value["indices"], value["indptr"]), tuple(value["shape"]))
            rows.check_format()
            return rows
        case "labels":
            return np.array(value["items"], object if value["objects"] else str)
        case "dict":
            return dict(zip(unpacked(value["keys"], packages), unpacked(value["values"], packages), strict=True))
        case "list" | "tuple":
            parts = value.get("parts", {})
            items = [unpacked(parts[str(i)], packages) for i in range(len(parts))] or value["items"]
            return items if value["is"] == "list" else tuple(items)
    raise ValueError(f"unknown part {value['is']!r}")


def _is_fitted_state(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    if not isinstance(value, str | int | float | None):
        raise UserError(f"A saved model holds only numbers and text, not {value!r}.")
    return value
