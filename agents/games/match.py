"""A match between two players: each opening is played twice, with the colours swapped."""

import functools
import time
from collections.abc import Generator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from agents.games.engine import TIMEOUT, Engine, Forfeit, Resigned
from agents.games.openings import Opening, make_openings
from agents.games.roster import find_run, make_player, start_afresh
from agents.search.playouts import Playouts
from envs.games.catalogue import GAMES, make_game
from envs.games.game import DRAW
from envs.games.go import with_turn
from envs.games.position import Position
from envs.games.sgf import COLOURS, result_of
from runkit import runs
from runkit.errors import UserError
from runkit.jobs import Job, cores, run_jobs
from runkit.seeds import derive_seed
from runkit.storage import read_state

PLAYOUTS, DOUBTFUL = 200, 0.5  # a Go result is in doubt if playing on at random reverses it more often than this


class Side(NamedTuple):
    spec: str  # as `make_player` takes it
    simulations: int | None = None
    seconds: float | None = None


@dataclass(frozen=True)
class Match:
    a: Side
    b: Side
    game: str | None = None  # by default the runs' own, as is the komi
    games: int = 40
    komi: float | None = None
    opening_moves: int | None = None
    seed: int = 0
    timeout: float = TIMEOUT

    @functools.cached_property
    def rules(self) -> tuple[str | None, float | None]:
        """The game's name and komi. A network's values hold only at the komi that it learned."""
        folders = [found[0] for side in (self.a, self.b) if (found := find_run(side.spec, self.game))]
        learned = [read_state(folder / runs.POLICY) for folder in folders if runs.read_config(folder)]
        name = self.game or next((run["game"] for run in learned if run.get("game") in GAMES), None)
        if name is None and folders:
            from agents.games.model import load_model

            load_model(folders[0]).game()  # which says why it cannot name one
        komis = {run.get("komi") for run in learned if run.get("game") == make_game(name).name}
        if self.komi is None and len(komis) > 1:
            raise UserError(f"These runs learned at komi {' and '.join(map(str, komis))}. Choose one with --komi.")
        return name, next(iter(komis), None) if self.komi is None else self.komi


class Played(NamedTuple):
    number: int  # from 0. A moves first in the even ones
    moves: tuple[int, ...]  # with the opening's
    score: float  # A's: 1, 0.5 or 0
    result: str  # as in SGF
    seconds: tuple[float, ...]  # that A and B took
    turns: tuple[int, ...]  # that A and B had
    forfeit: str = ""
    doubt: str = ""


def play_match(match: Match, jobs: int | None = None) -> Generator[Played]:
    """Each game as it ends. `jobs` processes, by default one a core, play side by side. Closing this stops them."""
    jobs = min(jobs or cores(), match.games)
    if jobs > cores() and (match.a.seconds or match.b.seconds):
        raise UserError(
            f"With a budget in seconds, {jobs} jobs would slow each other on {cores()} cores. Lower --jobs."
        )
    game = make_game(*match.rules)
    openings = make_openings(game, (match.games + 1) // 2, match.opening_moves, derive_seed(match.seed, "openings"))
    games = [(number, openings[number // 2]) for number in range(match.games)]
    if jobs == 1:
        with closing(_Table(match)) as table:
            yield from (table.play(*each) for each in games)
        return
    work = (Job(f"Game {number + 1}", _play_in_worker, (match, number, opening)) for number, opening in games)
    with closing(run_jobs(work, jobs)) as results:
        for _, played in results:
            if isinstance(played, UserError):
                raise played
            yield played


class _Table:
    """Two players who stay seated from game to game."""

    def __init__(self, match: Match) -> None:
        self.seed, self.game, self.players = match.seed, make_game(*match.rules), []
        with ExitStack() as stack:
            for spec, simulations, seconds in (match.a, match.b):
                player = make_player(spec, self.game, simulations=simulations, seconds=seconds, timeout=match.timeout)
                self.players.append(stack.enter_context(closing(player)) if isinstance(player, Engine) else player)
            self.close = stack.pop_all().close

    def play(self, number: int, opening: Opening) -> Played:
        position, a_colour = Position.start(self.game).play(*opening), number % 2
        seconds, turns, forfeit, doubt = [0.0, 0.0], [0, 0], "", ""
        try:
            for side, player in enumerate(self.players):
                start_afresh(player, derive_seed(self.seed, "game", 2 * number + side))
            while not position.over:
                side, began = position.mover ^ a_colour, time.perf_counter()
                move = self.players[side].choose(position)
                seconds[side], turns[side] = seconds[side] + time.perf_counter() - began, turns[side] + 1
                position = position.play(move)
        except (Resigned, Forfeit) as ending:
            winner, forfeit = 1 - (side ^ a_colour), f"{'AB'[side]}: {ending}" * isinstance(ending, Forfeit)
            result = f"{COLOURS[winner]}+{'F' if forfeit else 'R'}"
        else:
            winner, result = position.winner, result_of(self.game, position.state)
            for side, player in enumerate(self.players):
                if isinstance(player, Engine) and _passed_too_soon(position, side ^ a_colour):
                    doubt = f"{'AB'[side]}: {player.name} passed and lost, but seems to win once dead stones are taken."
        score = 0.5 if winner == DRAW else float(winner == a_colour)
        return Played(number, position.moves, score, result, tuple(seconds), tuple(turns), forfeit, doubt)


def _passed_too_soon(end: Position, colour: int) -> bool:
    """Our rules count every stone as alive, but an engine may expect the dead ones to be lifted."""
    if end.winner == colour:
        return False
    states = np.tile(with_turn(end.state, colour), (PLAYOUTS, 1))
    return bool((Playouts(end.game)(states)[1] > 0).mean() > DOUBTFUL)


_table = functools.cache(_Table)  # a worker's. Its engines end when it does


def _play_in_worker(match: Match, number: int, opening: Opening) -> Played | UserError:
    try:
        return _table(match).play(number, opening)
    except UserError as error:  # about a player, not about this game
        return error
