"""Go as a `Game`, on any board up to 19x19. Every size runs the same kernels."""

from numpy import ndarray

from envs.games import go_features, go_rules
from envs.games.game import ONGOING, Game
from runkit.errors import UserError

COLUMN_NAMES = "ABCDEFGHJKLMNOPQRST"  # Go has no I


def make_go(size: int, komi: float) -> Game:
    if not 2 <= size <= len(COLUMN_NAMES):
        raise UserError(f"A Go board has 2 to {len(COLUMN_NAMES)} lines, not {size}.")
    if not abs(komi) <= 1000 or not float(2 * komi).is_integer():
        raise UserError(f"Komi is a whole or half number of points, up to 1,000, not {komi:g}.")
    points = (f"{column}{size - row}" for row in range(size) for column in COLUMN_NAMES[:size])
    return Game(
        name=f"go{size}",
        start=go_rules.empty_board(size, komi),
        moves=(*points, "pass"),
        shape=(go_features.PLANES, size, size),
        longest=go_rules.MOVES_PER_POINT * size**2,
        mover=go_rules.mover,
        is_legal=go_rules.is_legal,
        play=go_rules.play,
        winner=go_rules.winner,
        observe=go_features.observe,
        layout="cells",
        symmetry="square",
        komi=float(komi),
        is_sensible=go_features.is_sensible,
        random_move=go_features.random_move,
        last_resort=size**2,
        patterns=go_features.patterns,
        pattern_count=go_features.PATTERN_COUNT,
    )


def with_turn(state: ndarray, player: int) -> ndarray:
    """A copy in which `player` is to move, even after two passes: records and GTP need not take turns.

    A game that has reached its longest stays over.
    """
    state = state.copy()
    state[go_rules.MOVER] = player
    if state[go_rules.PLAYED] < go_rules.MOVES_PER_POINT * state[go_rules.SIZE] ** 2:
        state[go_rules.PASSES], state[go_rules.WINNER] = min(state[go_rules.PASSES], 1), ONGOING
    return state


def margin(state: ndarray) -> float:
    """Black's lead after komi, with every stone on the board taken to be alive."""
    return go_rules.margin(state.copy())
