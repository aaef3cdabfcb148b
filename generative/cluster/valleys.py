"""The xi method, which reads clusters off OPTICS's reachability plot. A step is steep if it changes by a share xi."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np


@dataclass
class Slope:
    first: int
    last: int
    falls: bool
    highest_since: float = 0.0


def slopes(plot: np.ndarray, xi: float, patience: int) -> Iterator[Slope]:
    """Runs that start and end with a steep step, never turn back, and have at most `patience` gentle steps in a row."""
    with np.errstate(invalid="ignore", divide="ignore"):
        ratios = plot[:-1] / plot[1:]
    steep = np.flatnonzero((ratios <= 1 - xi) | (ratios >= 1 / (1 - xi)))
    falls, rises = (ratios > 1).cumsum(), (ratios < 1).cumsum()
    down, a, b = ratios[steep] > 1, steep[:-1], steep[1:]
    turns_back = np.where(down[:-1], rises[b] > rises[a], falls[b] > falls[a])
    for run in np.split(steep, np.flatnonzero(turns_back | (b - a - 1 > patience)) + 1):
        if len(run):
            yield Slope(int(run[0]), int(run[-1]), bool(ratios[run[0]] > 1))


def valleys(plot: np.ndarray, sources: np.ndarray, xi: float, patience: int, smallest: int) -> list[tuple[int, int]]:
    """The first and last place of each cluster, inner ones first. `sources` are the places that rows were reached from.

    A cluster runs from a fall to a rise, and all between them lies lower than both its rims by the share xi.
    """
    plot = np.append(plot, np.inf)  # which closes the last valley
    heights, keep, since = plot.tolist(), 1 - xi, 0
    open_falls: list[Slope] = []
    found = []
    for slope in slopes(plot, xi, patience):
        highest, since = max(heights[since : slope.first + 1]), slope.last + 1
        open_falls = [fall for fall in open_falls if heights[fall.first] * keep >= highest != np.inf]
        for fall in open_falls:
            fall.highest_since = max(fall.highest_since, highest)
        if slope.falls:
            open_falls.append(slope)
            continue
        for fall in reversed(open_falls):
            if heights[slope.last + 1] * keep >= fall.highest_since:
                first, last = _trimmed(heights, sources, fall, slope, keep)
                if last >= slope.first and last - first + 1 >= smallest:
                    found.append((first, last))
    return found


def _trimmed(heights: list[float], sources: np.ndarray, fall: Slope, rise: Slope, keep: float) -> tuple[int, int]:
    """The higher rim is cut down to the lower, and last rows that were reached from outside are dropped."""
    first, last = fall.first, rise.last
    left, right = heights[first], heights[last + 1]
    if left * keep >= right:
        while first < fall.last and heights[first + 1] > right:
            first += 1
    elif right * keep >= left:
        while last > rise.first and heights[last - 1] > left:
            last -= 1
    while last >= rise.first and heights[last] >= heights[first] and sources[last] < first:  # Schubert and Gertz, 2018
        last -= 1
    return first, last
