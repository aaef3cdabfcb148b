"""A game and an opponent, as the `Rules` of an environment for one agent.

A state is a header, four states of the game, the moves made so far, and room for the planes.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete
from numpy import ndarray

from envs.compiled import Rules, below
from envs.games.game import FIRST, ONGOING, SECOND, Game, score
from envs.games.opponents import copy, opponent_of
from envs.games.position import Position
from envs.spaces import SMALLEST_IMAGE
from runkit.errors import UserError
from runkit.jit import inlined

EITHER = 2
SIDES = {"first": FIRST, "second": SECOND, "random": EITHER}
ASKED_SIDE, SIDE, FORFEITED, PLAYED, SIZE, HEADER = range(6)  # SIZE: that of a state of the game
CURRENT, INITIAL, AFTER, LATER, MOVES = range(5)  # the opponent thinks in AFTER and LATER
ATTEMPTS = 1000  # at a game in which the agent gets a turn


def match_rules(game: Game, opponent: Any, side: str) -> Rules:
    """With an opponent that is an object and not a name, `start` and `advance` are plain Python."""
    planes, rows, columns = game.shape
    # Agents take the two equal axes of an image for its sides.
    sides = (max(rows, columns),) * 2 if min(rows, columns) >= SMALLEST_IMAGE else (rows, columns)
    header = [SIDES[side], FIRST, False, 0, len(game.start)]
    room = np.zeros(game.longest + math.ceil(math.prod(game.shape) / 8), np.int64)
    blank = np.concatenate([header, np.tile(game.start, MOVES), room])
    rules = game.mover, game.is_legal, game.play, game.winner
    if isinstance(opponent, str):
        start, advance = _compiled_turns(*rules, game.longest, opponent_of(game, opponent))
    else:
        start, advance = _turns(*rules, game.longest, functools.partial(_ask, game, opponent), lambda plain: plain)
    observe, mask = _views(game.is_legal, game.winner, game.observe, game.shape, sides, game.longest)
    return Rules(Box(0, 1, (*sides, planes), np.uint8), Discrete(len(game.moves)), blank, start, advance, observe, mask)


def position_in(game: Game, state: ndarray) -> Position:
    moves = state[begins(state, MOVES) :][: state[PLAYED]]
    return Position(game, state[HEADER : begins(state, INITIAL)].copy(), tuple(moves.tolist()))


@inlined
def begins(state: ndarray, part: int) -> int:
    return HEADER + part * state[SIZE]


def _ask(game: Game, opponent: Any, state: ndarray, rng: ndarray) -> int:
    position = position_in(game, state)
    move = opponent.choose(position)
    try:
        return position.play(move).moves[-1]
    except UserError as error:
        raise UserError(f"The opponent chose a move that it may not play. {error}") from None


@functools.cache
def _compiled_turns(mover: Any, is_legal: Any, play: Any, winner: Any, longest: int, opponent: Any) -> tuple[Any, Any]:
    @inlined
    def choose(state: ndarray, rng: ndarray) -> int:
        games = state[HEADER : begins(state, MOVES)].reshape(MOVES, state[SIZE])
        return opponent(games[CURRENT], games[AFTER], games[LATER], rng)

    return _turns(mover, is_legal, play, winner, longest, choose, inlined)


def _turns(
    mover: Any, is_legal: Any, play: Any, winner: Any, longest: int, choose: Any, wrap: Callable[[Any], Any]
) -> tuple[Any, Any]:
    @wrap
    def make(state: ndarray, move: int) -> None:
        if state[PLAYED] == longest:
            raise UserError("A game went on for more moves than its `longest`.")
        play(state[HEADER : begins(state, INITIAL)], move)
        state[begins(state, MOVES) + state[PLAYED]] = move
        state[PLAYED] += 1

    @wrap
    def reply(state: ndarray, rng: ndarray) -> int:
        """Let the opponent move for as long as it is its turn. Returns the winner."""
        current = state[HEADER : begins(state, INITIAL)]
        while winner(current) == ONGOING and mover(current) != state[SIDE]:
            make(state, choose(state, rng))
        return winner(current)

    @wrap
    def start(state: ndarray, rng: ndarray) -> None:
        for _ in range(ATTEMPTS):
            copy(state[begins(state, INITIAL) : begins(state, AFTER)], state[HEADER:])
            state[SIDE] = below(rng, 2) if state[ASKED_SIDE] == EITHER else state[ASKED_SIDE]
            state[FORFEITED] = state[PLAYED] = 0
            if reply(state, rng) == ONGOING:
                return
        raise UserError("The opponent ends every game before the agent has a turn.")

    @wrap
    def advance(state: ndarray, action: ndarray, rng: ndarray) -> tuple[float, bool]:
        if not is_legal(state[HEADER : begins(state, INITIAL)], action[0]):
            state[FORFEITED] = 1
            return -1.0, True
        make(state, action[0])
        result = reply(state, rng)
        return (0.0, False) if result == ONGOING else (score(result, state[SIDE]), True)

    return start, advance


@functools.cache
def _views(
    is_legal: Any, winner: Any, mark: Any, shape: tuple[int, int, int], sides: tuple[int, ...], longest: int
) -> tuple[Any, Any]:
    depth, rows, columns = shape
    width = sides[1]

    @inlined
    def observe(state: ndarray, obs: ndarray) -> None:
        room = state[begins(state, MOVES) + longest :]
        room[:], obs[:] = 0, 0
        planes = room.view(np.uint8)[: depth * rows * columns].reshape(shape)
        mark(state[HEADER : begins(state, INITIAL)], planes)
        for row in range(rows):
            for column in range(columns):
                for plane in range(depth):
                    obs[(row * width + column) * depth + plane] = planes[plane, row, column]

    @inlined
    def mask(state: ndarray, legal: ndarray) -> None:
        current = state[HEADER : begins(state, INITIAL)]
        going = winner(current) == ONGOING and not state[FORFEITED]
        for move in range(len(legal)):
            legal[move] = going and is_legal(current, move)

    return observe, mask
