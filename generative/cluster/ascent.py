"""Fitting a Gaussian mixture by climbing the gradient of its log-likelihood."""

from collections.abc import Iterator

import numpy as np
from scipy.special import softmax

from generative.cluster.gaussians import Gaussians
from runkit.optimisers import Moments, adam

STEPS = 3  # in one iteration


class Coordinates:
    """A vector (a, u, b) in which every point is a valid mixture, and 0 is the start, with its weights w0 and so on.

    weights = softmax(log w0 + a); mean = mean0 + L0 u; covariance = L L^T + reg_covar I, with L = L0 B. B is
    triangular, with exp(b) on its diagonal and b / sqrt(d) below it. So one step size suits any data.
    """

    def __init__(self, start: Gaussians, reg_covar: float) -> None:
        self.start, self.reg_covar = start, reg_covar
        k, d = start.means.shape
        self.ends, self.size = [k, k + k * d], k + k * d + start.roots.size
        self.eye = np.ones(1) if start.diagonal else np.eye(d)
        self.below = np.zeros(1) if start.diagonal else np.tri(d, k=-1) / np.sqrt(d)
        # Roughly the log-likelihood's. With it in Adam's eps, a small gradient gives a small step, and not a full one.
        shares = start.weights
        own = np.ones(1) if len(start.roots) < k else shares
        each = d if start.diagonal and start.roots.shape[-1] == 1 else 1
        spread = np.repeat(2 * each * own, start.roots[0].size).reshape(start.roots.shape)
        self.curvature = np.concatenate([shares, np.repeat(shares, d), (spread * (self.eye + self.below**2)).ravel()])

    def likelihood(self, X: np.ndarray, vector: np.ndarray) -> tuple[float, np.ndarray, Gaussians]:
        """The mean log-likelihood, its gradient, and the mixture. With C a covariance, the sums over rows are

        d/da = mass - n w,   d/dmean = C^-1 pull,   d/dC = (C^-1 scatter C^-1 - mass C^-1) / 2,   d/dL = 2 d/dC L.
        """
        start, L0 = self.start, self.start.roots
        times, flip = (np.multiply, np.asarray) if start.diagonal else (np.matmul, np.matrix_transpose)

        def apply(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
            return matrices * vectors if start.diagonal else (matrices @ vectors[..., None])[..., 0]

        a, u, b = np.split(vector, self.ends)
        u, b = u.reshape(start.means.shape), b.reshape(L0.shape)
        stretch = self.eye * np.exp(self.eye * b)
        L = times(L0, stretch + self.below * b)
        covariances = times(L, flip(L)) + self.reg_covar * self.eye
        mixture = Gaussians(softmax(np.log(start.weights) + a), start.means + apply(L0, u), covariances)

        value, (mass, pull, scatter) = mixture.sums(X)
        precisions = times(flip(mixture.whiteners), mixture.whiteners)
        masses = mass.reshape(-1, *[1] * (L.ndim - 1))
        by_covariance = (times(precisions, times(scatter, precisions)) - masses * precisions) / 2
        tied = tuple(axis for axis, size in enumerate(L.shape) if size == 1)
        by_B = times(flip(L0), times(2 * by_covariance.sum(axis=tied, keepdims=True), L))
        parts = mass - len(X) * mixture.weights, apply(flip(L0), apply(precisions, pull)), by_B * (stretch + self.below)
        return value, np.concatenate([part.ravel() for part in parts]) / len(X), mixture


def climb(X: np.ndarray, start: Gaussians, reg_covar: float, rate: float) -> Iterator[tuple[float, Gaussians]]:
    """After every few of Adam's steps, the log-likelihood and the mixture. The steps halve whenever they did harm."""
    coordinates = Coordinates(start, reg_covar)
    vector = np.zeros(coordinates.size)
    moments = Moments(0.0, 0.0, 0)
    value, gradient, mixture = coordinates.likelihood(X, vector)
    while True:
        before = value
        for _ in range(STEPS):
            direction, moments = adam(gradient, moments, b1=0.8, b2=0.95, eps=rate * coordinates.curvature + 1e-8)
            vector += rate * direction
            value, gradient, mixture = coordinates.likelihood(X, vector)
        if value < before:
            rate /= 2
        yield value, mixture
