"""Game records in SGF: reading their main lines, and writing them.

SGF has a number for Go, but none for our other games. Those are written as GM[0]GAME[name], with their moves' names.
"""

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from string import ascii_lowercase
from typing import NamedTuple

import numpy as np
from numpy import ndarray
from sgfmill import sgf_grammar

from envs.games import go
from envs.games.game import DRAW, FIRST, ONGOING, SECOND, Game
from envs.games.handicap import handicap_moves
from envs.games.outcome import is_go
from runkit.errors import UserError, first_few

COLOURS = "BW"  # by player
Node = dict[str, list[bytes]]

_START = re.compile(rb"\(\s*(?:;|(?=[A-Za-z]+\[))")  # some old programs leave out the first semicolon
_TO_BRACKET = re.compile(rb"(?:[^()\[]++|\[(?:[^\\\]]++|\\.)*+\])*+([()])", re.DOTALL)
# A node with one of these properties starts a game, even if the one before it was cut off.
_BEFORE_ROOT = re.compile(rb"(?=\(\s*+;(?:\s*+[A-Z]{1,2}\[[^\]]{0,200}+\]){0,20}?\s*+(?:GM|FF|SZ)\[[\w:]++\])")
_CHARSET = re.compile(rb"\bCA\[\s*([\w-]+)\s*\]")


@dataclass(frozen=True, eq=False, slots=True)
class Record:
    moves: ndarray  # the setup stones first
    players: ndarray  # who made each
    setup: int = 0  # how many of them are setup stones
    source: str = ""

    def replay(self, game: Game) -> tuple[ndarray, ndarray]:
        """The state before each played move, and those moves."""
        states = np.empty((len(self.moves), len(game.start)), np.int64)
        self.final_state(game, states)
        return states[self.setup :], self.moves[self.setup :].astype(np.int64)

    def final_state(self, game: Game, before: ndarray | None = None) -> ndarray:
        state = game.start.copy()
        for i, (move, player) in enumerate(zip(self.moves.tolist(), self.players.tolist(), strict=True)):
            ready = game.mover(state) == player and game.winner(state) == ONGOING
            if not ready and is_go(game):
                state = go.with_turn(state, player)
                ready = game.winner(state) == ONGOING
            if not ready or not game.is_legal(state, move):
                what = "setup stone" if i < self.setup else f"move {i - self.setup + 1}"
                raise UserError(f"illegal {what} ({game.players[player]} {game.moves[move]})")
            if before is not None:
                before[i] = state
            game.play(state, move)
        return state


class Records(NamedTuple):
    records: list[Record]
    skipped: list[str]  # a line for each game that cannot be used: its file, and why


def read_records(path: str | Path, game: Game) -> Records:
    """The games in a file, or in every .sgf file under a folder. Each is checked against the rules."""
    path, found = Path(path).expanduser(), Records([], [])
    if not path.exists():
        raise UserError(f"There is no file or folder {path}.")
    files = sorted(file for file in path.rglob("*.[sS][gG][fF]") if not file.is_dir()) if path.is_dir() else [path]
    if not files:
        raise UserError(f"There is no .sgf file in {path}, or in any folder under it.")
    for file in files:
        try:
            texts = list(games_in(file.read_bytes()))
        except OSError as error:
            found.skipped.append(f"{file}: {error.strerror}")
            continue
        if not texts:
            found.skipped.append(f"{file}: not SGF (or saved as UTF-16, which SGF does not allow)")
        for number, text in enumerate(texts, 1):
            source = f"{file}, game {number}" if len(texts) > 1 else str(file)
            try:
                found.records.append(parse_record(text, game, source))
            except ValueError as error:
                reason = error if isinstance(error, UserError) else f"damaged ({error})"
                found.skipped.append(f"{source}: {reason}")
    if not found.records:
        raise UserError("\n  ".join([f"{path} holds no usable record of {game.name}:", *first_few(found.skipped, 3)]))
    return found


def to_sgf(game: Game, moves: Sequence[int], names: Sequence[str], result: str | None = None, comment: str = "") -> str:
    """Legal moves from the start, as text to save in UTF-8. `names` are the first player's and the second's.

    The result is by default that of the last position. Give one such as B+R or W+F for a game that ended otherwise.
    """
    state, spellings, nodes = game.start.copy(), _spellings(game), list[Node]()
    for move in moves:
        nodes.append({COLOURS[game.mover(state)]: [spellings[move]]})
        game.play(state, int(move))
    facts = {"FF": 4, "CA": "UTF-8", "PB": names[0], "PW": names[1], "RE": result or result_of(game, state)}
    if is_go(game):
        facts |= {"GM": 1, "SZ": game.shape[1], "KM": f"{game.komi:g}", "RU": "Chinese"}
    else:
        facts |= {"GM": 0, "GAME": game.name}
    facts |= {"GC": comment} if comment else {}
    tree = sgf_grammar.Coarse_game_tree()
    tree.sequence = [{key: [_escaped(str(value))] for key, value in facts.items()}, *nodes]
    return sgf_grammar.serialise_game_tree(tree).decode()


def result_of(game: Game, state: ndarray) -> str:
    """As SGF spells it: B+3.5, W+ where there are no points, 0 for a draw, and ? for an unfinished game."""
    winner = game.winner(state)
    if winner in (ONGOING, DRAW):
        return "?" if winner == ONGOING else "0"
    return f"{COLOURS[winner]}+" + (f"{abs(go.margin(state)):g}" if is_go(game) else "")


def _as_utf8(data: bytes) -> bytes:
    """In Shift JIS, GBK and Big5, half of a character may look like a bracket or a backslash."""
    named = _CHARSET.search(data)
    try:
        return data.decode(named[1].decode(), "replace").encode() if named else data
    except LookupError, ValueError:  # only names and comments depend on it
        return data


def games_in(data: bytes) -> Iterator[bytes]:
    """Each by itself, so that damage to one spares the rest, and a large collection is never parsed all at once."""
    for piece in map(_as_utf8, _BEFORE_ROOT.split(data)):
        at = 0
        while start := _START.search(piece, at):
            at, depth = start.end(), 1
            while depth and (bracket := _TO_BRACKET.match(piece, at)):
                at, depth = bracket.end(), depth + (1 if bracket[1] == b"(" else -1)
            at = len(piece) if depth else at
            yield b"(;" + piece[start.end() : at]


def parse_record(text: bytes, game: Game, source: str) -> Record:
    nodes = list(sgf_grammar.main_sequence_iter(sgf_grammar.parse_sgf_game(text)))
    _check_kind(nodes[0], game)
    numbers, stones, played = _numbers(game), dict[int, int](), list[tuple[int, int]]()
    try:
        for at, node in enumerate(nodes):
            if "AB" in node or "AW" in node or "AE" in node:
                if played and not any("B" in later or "W" in later for later in nodes[at:]):
                    break  # dead stones are lifted after the last move
                if played or not is_go(game):
                    raise UserError(f"stones are added or removed after move {len(played)}")
                stones = _set_up(stones, node, game)
            for key, values in node.items():
                if key in ("B", "W"):
                    played += [(numbers[value.strip().lower()], COLOURS.index(key)) for value in values]
    except KeyError as error:
        raise UserError(f"damaged ({error.args[0][:20].decode(errors='replace')!r} is not on the board)") from None
    if not played:
        raise UserError("no moves")
    handicap = fact(nodes[0], "HA")
    if not stones and played[0][1] == SECOND and handicap.isdecimal() and int(handicap) > 1:
        stones = dict.fromkeys(handicap_moves(game.shape[1], int(handicap)), FIRST)
    moves, players = np.array([*stones.items(), *played], np.int16).T
    record = Record(moves, players, len(stones), source)
    record.final_state(game)
    return record


def _check_kind(root: Node, game: Game) -> None:
    kind, size = fact(root, "GM") or "1", fact(root, "SZ") or "19"
    if not is_go(game):
        if fact(root, "GAME") != game.name:
            raise UserError(f"not {game.name}")
    elif kind != "1":
        raise UserError("not Go")
    elif {side.strip().lstrip("0") for side in size.split(":")} != {str(game.shape[1])}:
        raise UserError(
            f"the board's size is {size[:20]}{' (no SZ is given)' * ('SZ' not in root)}, not {game.shape[1]}"
        )


def _set_up(stones: dict[int, int], node: Node, game: Game) -> dict[int, int]:
    size, points = game.shape[1], {name: move for name, move in _numbers(game).items() if game.moves[move] != "pass"}
    for key, player in (("AE", ONGOING), ("AB", FIRST), ("AW", SECOND)):
        for value in filter(bytes.strip, node.get(key, ())):
            corners = [divmod(points[corner.strip().lower()], size) for corner in value.split(b":")]  # of a rectangle
            rows, columns = (range(min(ends), max(ends) + 1) for ends in zip(*corners, strict=True))
            stones = stones | {row * size + column: player for row in rows for column in columns}
    return {move: player for move, player in stones.items() if player != ONGOING}


def fact(node: Node, key: str) -> str:
    return sgf_grammar.simpletext_value(node[key][0]).decode(errors="replace").strip() if key in node else ""


def _escaped(text: str) -> bytes:
    return sgf_grammar.escape_text(text.encode(errors="replace"))


@functools.lru_cache(8)
def _spellings(game: Game) -> list[bytes]:
    if not is_go(game):
        return [_escaped(name) for name in game.moves]
    letters = ascii_lowercase[: game.shape[1]]
    return [*(f"{column}{row}".encode() for row in letters for column in letters), b""]


@functools.lru_cache(8)
def _numbers(game: Game) -> dict[bytes, int]:
    numbers = {spelling.lower(): move for move, spelling in enumerate(_spellings(game))}
    return numbers | dict.fromkeys((b"tt", b"pass"), numbers[b""]) if is_go(game) else numbers
