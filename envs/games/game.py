"""The interface of a game for two players, without chance or hidden information."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from numpy import ndarray

from runkit.jit import inlined

FIRST, SECOND = 0, 1  # the players
DRAW, ONGOING = 2, -1  # what `winner` gives, if not a player


@dataclass(frozen=True, kw_only=True, eq=False)
class Game:
    """A state is a row of int64, and a move is an index into `moves`. The functions are kernels."""

    name: str
    start: ndarray
    moves: tuple[str, ...]  # their names
    shape: tuple[int, int, int]  # planes, rows and columns of an observation
    longest: int  # no game has more moves

    mover: Callable[[ndarray], int]  # whose turn it is. Turns need not alternate
    is_legal: Callable[[ndarray, int], bool]  # asked only while the game goes on, when some move must be legal
    play: Callable[[ndarray, int], None]  # changes the state by a legal move
    winner: Callable[[ndarray], int]  # FIRST, SECOND, DRAW or ONGOING
    observe: Callable[[ndarray, ndarray], None]  # marks 1s on planes of 0s: the mover's pieces, the other's, ...

    # The rest is optional.
    players: tuple[str, str] = ("Black", "White")
    layout: Literal["cells", "columns", "other"] = "other"  # what the first moves stand for; cells go row by row
    symmetry: Literal["none", "mirror", "square"] = "none"  # left to right, or all eight of a square
    sudden: bool = False  # one move can win, so it pays to look two moves ahead of each new node
    komi: float | None = None  # Go's
    is_sensible: Callable[[ndarray, int], bool] | None = None  # of a legal move: False keeps it from sampled games
    random_move: Callable[[ndarray, ndarray], int] | None = None  # (state, rng): a playout's next move
    last_resort: int = -1  # a move, such as a pass, that the playout policy makes only when no other is sensible
    patterns: Callable[[ndarray, int], tuple[int, ...]] | None = None  # a move's features, for the playout policy
    pattern_count: int = 0  # which are numbers below this


@inlined
def score(winner: int, player: int) -> float:
    """A finished game's worth to `player`: 1, 0 or -1."""
    return 0.0 if winner == DRAW else 1.0 if winner == player else -1.0
