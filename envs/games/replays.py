"""The games of an SGF file as positions to look at, each on the board that its own record names."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sgfmill import sgf_grammar

from envs.games import go, sgf
from envs.games.catalogue import GAMES, make_game
from envs.games.game import Game
from envs.games.outcome import is_go, result_text
from envs.games.position import Position
from runkit.errors import UserError

REASONS = {"r": " by resignation", "t": " on time", "f": " by forfeit"}


class Replay(NamedTuple):
    positions: list[Position]
    names: tuple[str, str]
    result: str


def read_replays(path: Path, given: Game | None = None) -> Iterator[Replay | UserError]:
    """An error stands in for a game that cannot be shown. A game of the user's own must be `given`."""
    try:
        texts = list(sgf.games_in(path.read_bytes()))
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    if not texts:
        raise UserError(f"{path} holds no SGF record.")
    for number, text in enumerate(texts, 1):
        try:
            yield _replay(text, given)
        except ValueError as error:
            reason = error if isinstance(error, UserError) else f"damaged ({error})"
            yield UserError(f"{path}{f', game {number}' * (len(texts) > 1)}: {reason}")


def _replay(text: bytes, given: Game | None) -> Replay:
    root = sgf_grammar.parse_sgf_game(text).sequence[0]
    facts = {key: sgf.fact(root, key) for key in ("GM", "GAME", "SZ", "KM", "PB", "PW", "RE")}
    game = _game_of(facts, given)
    record = sgf.parse_record(text, game, "")
    before, moves = record.replay(game)
    states, played = [*before, record.final_state(game)], tuple(moves.tolist())
    last = Position(game, states[-1], played)
    if is_go(game) and facts["RE"] not in ("", sgf.result_of(game, last.state)):
        # Its players may have agreed on dead stones, so our count of the territory would be wrong.
        states[-1] = go.with_turn(last.state, last.mover)
    positions = [Position(game, state, played[:count]) for count, state in enumerate(states)]
    return Replay(positions, (facts["PB"], facts["PW"]), _result(positions[-1], facts["RE"]))


def _game_of(facts: dict[str, str], given: Game | None) -> Game:
    if facts["GM"] in ("", "1"):
        komi = re.match(r"-?\d{1,3}(\.\d+)?", facts["KM"].replace(",", "."))
        if not (size := facts["SZ"].partition(":")[0].strip() or "19").isdecimal():
            raise UserError(f"the board's size, {size[:20]!r}, is not a number")
        return go.make_go(int(size), round(2 * float(komi[0])) / 2 if komi else 0)
    if given is None and facts["GAME"] not in GAMES:  # a record imports nothing
        raise UserError(f"it is a game of {facts['GAME'][:40] or 'another kind'}. Name its module with --game.")
    return given or make_game(facts["GAME"])


def _result(last: Position, recorded: str) -> str:
    if last.over:
        return result_text(last)
    if won := re.fullmatch(r"([bw])\+\s*(?:(\d+(?:\.\d+)?)|(.?).*)", recorded.lower().replace(",", ".")):
        how = f" by {float(won[2]):g} point{'s' * (float(won[2]) != 1)}" if won[2] else REASONS.get(won[3], "")
        return f"{last.game.players['bw'.index(won[1])]} wins{how}"
    return "Draw" if recorded.lower() in ("0", "draw", "jigo") else "No result"
