"""How hard the computer tries against a person, and how it keeps its games from repeating."""

from typing import NamedTuple

import numpy as np

from agents.games.players import Analysis, Searcher
from agents.search.playouts import Playouts
from envs.games.boards import Boards
from envs.games.outcome import is_go
from envs.games.position import Position

PLAIN_FACTOR = 25  # a simulation without a network is worth far less, and is far quicker
OPENING = 6  # moves


class Level(NamedTuple):
    name: str
    simulations: int | None = None
    seconds: float | None = None
    careless: float = 0.0  # the share of moves made at random: a good network beats a beginner without any search
    slack: float = 0.1  # the value that an opening move may give up, for variety


LEVELS = (
    Level("beginner", 4, careless=0.7),
    Level("easy", 16, careless=0.3),
    Level("medium", 64, careless=0.08),
    Level("strong", 800),
    Level("strongest", seconds=3.0),
)


def levels_for(searcher: Searcher) -> list[Level]:
    factor = PLAIN_FACTOR if isinstance(searcher.search.evaluator, Playouts) else 1
    return [level._replace(simulations=level.simulations and factor * level.simulations) for level in LEVELS]


def pick(position: Position, analysis: Analysis, level: Level, rng: np.random.Generator) -> int:
    game, boards, states = position.game, Boards(position.game), position.state[None]
    passing = len(game.moves) - 1
    if is_go(game) and position.moves[-1:] == (passing,):
        return analysis.move if boards.legal(states, sensible=True)[0, analysis.move] else passing
    if rng.random() < level.careless:
        return int(boards.random_moves(states, rng)[0])
    if analysis.proven and analysis.value == 0:
        return int(rng.choice(np.flatnonzero(analysis.values == 0)))
    if analysis.proven or len(position.moves) >= OPENING:
        return analysis.move
    fair = (analysis.values >= analysis.value - level.slack) & (analysis.values > -1)
    fair[passing] &= not is_go(game)
    weights = fair * np.sqrt(analysis.visits)
    return int(rng.choice(len(weights), p=weights / weights.sum())) if weights.any() else analysis.move
