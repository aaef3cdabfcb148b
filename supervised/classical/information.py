"""Entropy, cross-entropy and KL divergence, in nats unless `base` says otherwise (2 gives bits).

A distribution lies along the last axis. It is divided by its sum, so counts serve as well as probabilities.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import rel_entr, xlogy

from runkit.errors import UserError


def entropy(p: ArrayLike, base: float = math.e) -> Any:
    """H(p) = -sum p log p: the mean length of the best code for p."""
    return cross_entropy(p, p, base)


def cross_entropy(p: ArrayLike, q: ArrayLike, base: float = math.e) -> Any:
    """H(p, q) = -sum p log q: the mean length of a code made for q. Infinite if q rules out what p allows."""
    return 0.0 - xlogy(*_distributions(p, q)).sum(axis=-1) / _nats_in(base)  # "0.0 -" never gives -0.0


def kl_divergence(p: ArrayLike, q: ArrayLike, base: float = math.e) -> Any:
    """KL(p || q) = sum p log(p / q) = H(p, q) - H(p): what it costs to believe q when p is true."""
    return np.maximum(rel_entr(*_distributions(p, q)).sum(axis=-1), 0) / _nats_in(base)


def _distributions(p: ArrayLike, q: ArrayLike) -> list[np.ndarray]:
    both = [np.atleast_1d(np.asarray(weights, float)) for weights in (p, q)]
    if both[0].shape[-1] != both[1].shape[-1]:
        raise UserError(f"p has {both[0].shape[-1]} outcomes, and q has {both[1].shape[-1]}.")
    if not all(np.isfinite(weights).all() and (weights >= 0).all() and weights.any(axis=-1).all() for weights in both):
        raise UserError("A distribution needs finite probabilities or counts, none negative and not all zero.")
    return [weights / weights.sum(axis=-1, keepdims=True) for weights in both]


def _nats_in(base: float) -> float:
    if not base > 1:
        raise UserError(f"base must be above 1, not {base}.")
    return math.log(base)
