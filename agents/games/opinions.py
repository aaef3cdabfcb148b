"""A search's findings as people read them."""

from typing import NamedTuple

import numpy as np

from agents.games.players import Analysis


class Opinion(NamedTuple):
    move: int
    visits: int
    chance: float


def chance(value: float) -> float:
    """Of a win, where a draw counts as half of one."""
    return (value + 1) / 2


def opinions(analysis: Analysis) -> list[Opinion]:
    """Of the moves that were tried or proven: the best first, and then by visits, or once all is proven by value."""
    values, visits = analysis.values, analysis.visits
    known = np.flatnonzero(~np.isnan(values)).tolist()
    known.sort(key=lambda move: (move != analysis.move, -values[move] * analysis.proven, -visits[move]))
    return [Opinion(move, int(visits[move]), chance(float(values[move]))) for move in known]
