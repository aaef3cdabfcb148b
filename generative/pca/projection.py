"""A PCA run as one affine map, for a network to start with."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from generative.fitted import load_fitted
from runkit.errors import UserError
from supervised.tables.columns import Column


class Projection(NamedTuple):
    """The components of a row x, as it stood in the data, are (x - mean) @ axes.T."""

    mean: ndarray  # [inputs]
    axes: ndarray  # [components, inputs]
    variances: ndarray  # of the components
    image: tuple[int, int, int] | None  # if x is pixels from 0 to 1: their height, width and channels, in that order


def load_projection(folder: Path) -> Projection:
    fitted = load_fitted(folder)
    pca, encoder = fitted.estimator, fitted.encoder
    if not hasattr(pca, "components_"):
        raise UserError(f"{folder} holds a clustering, not a PCA.")
    if encoder is None:
        return Projection(pca.mean_, pca.components_, pca.explained_variance_, fitted.image)
    if pca.n_features_in_ != len(encoder.kinds) or set(encoder.kinds.values()) != {"number"}:
        raise UserError(f"The table of {folder} had gaps or columns other than numbers, so it is not of observations.")
    # Scaling is affine too, so where it takes 0 and 1 says all about it.
    zero, one = encoder.transform([Column(name, "number", np.array([0.0, 1.0])) for name in encoder.kinds])
    slope = one - zero
    return Projection((pca.mean_ - zero) / slope, pca.components_ * slope, pca.explained_variance_, None)
