"""States from k-means: an observation's row of the table is its nearest centre.

A grid spends most of its cells where the agent never goes. Centres lie where it does, and closest where it goes most.
"""

import math
import warnings
from typing import NamedTuple

import numpy as np
from gymnasium import spaces
from numpy import ndarray

from agents import check_not_shadowed
from agents.tabular.states import LARGEST_TABLE, Lookup, random_play
from envs.batch import BatchEnv
from runkit.errors import UserError
from runkit.jit import inlined

MOST_CLUSTERS, SAMPLED_PER_CLUSTER, ROUNDS = 8192, 20, 20


class Clusters(NamedTuple):
    """Distances are measured after dividing each number by its `spread`."""

    centres: ndarray  # [states, numbers], in the observations' own units, and in order of their first number
    spread: ndarray

    @property
    def states(self) -> int:
        return len(self.centres)

    @property
    def axes(self) -> ndarray:
        """What `lookup` takes. A row for each number: each centre's value, and last its weight in a distance."""
        return np.column_stack([self.centres.T, 1 / self.spread]).copy()

    @property
    def lookup(self) -> Lookup:
        return nearest_centre

    def fits(self, numbers: int) -> bool:
        if self.centres.shape[1:] != (numbers,) or self.spread.shape != (numbers,) or not (self.spread > 0).all():
            return False
        return bool(self.states and np.isfinite(self.axes).all() and (np.diff(self.centres[:, 0]) >= 0).all())


@inlined
def nearest_centre(numbers: ndarray, axes: ndarray) -> int:
    """Look outwards along the first number, until that alone puts a centre further off than the best so far."""
    count = axes.shape[1] - 1
    start, end = 0, count - 1
    while start < end:
        middle = (start + end) // 2
        start, end = (middle + 1, end) if axes[0, middle] < numbers[0] else (start, middle)
    best, least = start, np.inf
    for direction in (1, -1):
        centre = start if direction > 0 else start - 1
        while 0 <= centre < count:
            distance = ((numbers[0] - axes[0, centre]) * axes[0, count]) ** 2
            if distance >= least:
                break
            for k in range(1, len(numbers)):
                distance += ((numbers[k] - axes[k, centre]) * axes[k, count]) ** 2
            if distance < least:
                best, least = centre, distance
            centre += direction
    return best


def first_clusters(name: str, envs: BatchEnv, count: int, seed: int) -> Clusters:
    """Of what random play meets."""
    if not any(isinstance(part.space, spaces.Box) for part in envs.observations.parts):
        raise UserError(f"The observations of {name} are already discrete. Leave out --states and --clusters.")
    if (size := count * math.prod(envs.actions.sizes)) > LARGEST_TABLE:
        raise UserError(
            f"A table for {name} would hold {size:,} values, and the limit is {LARGEST_TABLE:,}. Give fewer --clusters."
        )
    return fit_clusters(random_play(envs, seed), count, seed)


def fit_clusters(sample: ndarray, count: int, seed: int) -> Clusters:
    """With too few distinct observations, centres repeat, and the spare states go unused."""
    check_not_shadowed("generative", error=UserError)
    from sklearn.exceptions import ConvergenceWarning
    from threadpoolctl import threadpool_limits

    from generative.cluster import KMeans

    mean, spread = sample.mean(0), np.where(np.ptp(sample, 0) > 0, sample.std(0), 1.0)
    if len(centres := np.unique(sample, axis=0)) > count:
        # Rough centres serve as well as settled ones.
        with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            kmeans = KMeans(count, max_iter=ROUNDS, random_state=seed % 2**32).fit((sample - mean) / spread)
        centres = mean + spread * kmeans.cluster_centers_
    centres = np.resize(centres, (count, len(mean)))
    return Clusters(centres[np.argsort(centres[:, 0], kind="stable")], spread)
