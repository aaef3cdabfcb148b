"""Openings for a match: varied enough that games differ, and quiet enough that the players decide them."""

import numpy as np
from numpy import ndarray

from agents.search.search import Search
from envs.games.boards import Boards
from envs.games.game import DRAW, ONGOING, Game
from envs.games.outcome import is_go
from runkit.errors import UserError

LENGTHS = (2, 3, 4)  # by default, the first of these that gives enough openings
MOST = 4096  # that differ
SIMULATIONS = 2000  # in which a search may prove an opening won
TREES = 64

Opening = tuple[int, ...]


def make_openings(game: Game, count: int, length: int | None = None, seed: int = 0) -> list[Opening]:
    """Random moves that lead to `count` different positions. If there are fewer, they come round again."""
    rng, wanted, found = np.random.default_rng(seed), min(count, MOST), list[Opening]()
    for moves in LENGTHS if length is None else [length]:
        lines, states = _sample(game, moves, min(8 * wanted + 64, 2 * MOST), rng)
        usable = lines[_undecided(game, states, wanted, seed)]
        if len(usable) > len(found):
            found = [tuple(line) for line in usable.tolist()]
        if len(found) >= wanted:
            break
    if not found and length is not None:
        raise UserError(f"No opening of {length} moves was found for {game.name}. Lower --opening-moves.")
    return [found[i % len(found)] if found else () for i in range(count)]


def _sample(game: Game, length: int, most: int, rng: np.random.Generator) -> tuple[ndarray, ndarray]:
    """Up to `most` lines of play in a random order, and the different, unfinished states that they lead to."""
    boards, allowed = Boards(game), _allowed(game, length)
    lines, states = np.zeros((1, 0), np.int64), boards.starts(1)
    for _ in range(length):
        rows, moves = rng.permutation(np.argwhere(boards.legal(states, sensible=True) & allowed))[:most].T
        lines, states = np.column_stack([lines[rows], moves]), states[rows]
        boards.play(states, moves)
        seen = boards.planes(states)[:, :2] if is_go(game) else states  # Go's states also hold the order of moves
        firsts = {seen[row].tobytes(): row for row in np.flatnonzero(boards.winners(states) == ONGOING)}
        lines, states = lines[list(firsts.values())], states[list(firsts.values())]
        if not len(lines):
            break
    return lines, states


def _allowed(game: Game, length: int) -> ndarray:
    """In Go, no pass and nothing near the edge, where one stone can lose a small board."""
    if not is_go(game):
        return np.ones(len(game.moves), bool)
    size = game.shape[1]
    margin = 2 if size >= 7 and length <= LENGTHS[-1] else 1
    return np.append(np.pad(np.ones((size - 2 * margin,) * 2, bool), margin), False)


def _undecided(game: Game, states: ndarray, wanted: int, seed: int) -> list[int]:
    """Rows in which a short search proves no win; or if it proves one in all, any. In Go it could prove nothing."""
    rows: list[int] = []
    if not is_go(game) and len(states) > 1:
        search = Search(game, trees=TREES, memory=2**26, seed=seed)
        for start in range(0, len(states), TREES):
            trees = search.all[: len(states) - start]
            search.plant(states[start : start + TREES])
            search.run(SIMULATIONS, trees=trees)
            rows += (start + trees[np.isin(search.forest.nodes["winner"][trees, 0], (ONGOING, DRAW))]).tolist()
            if len(rows) >= wanted:
                break
    return (rows or list(range(len(states))))[:wanted]
