"""Play a match of a board game between two players, and estimate their difference in Elo.

A player is random, search (plain tree search), trained (the one that comes with Palaestra), a run folder, RUN:PART (a
part of an AlphaGo run), gnugo, gnugo:LEVEL, or 'gtp:COMMAND' for any Go engine.
"""

import json
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro
from msgspec import Meta

from agents.games.engine import TIMEOUT
from agents.games.match import Match, Played, Side, play_match
from agents.games.players import SIMULATIONS
from agents.games.roster import takes_budget
from agents.games.standings import label, report, standings
from envs.games.catalogue import make_game
from envs.games.game import Game
from envs.games.sgf import to_sgf
from runkit import cli, runs, signals
from runkit.errors import UserError
from runkit.progress import progress
from runkit.settings import Count, Finite, Natural, Positive
from runkit.storage import write_json

RESULTS = "results.json"


@dataclass(frozen=True, kw_only=True)
class Config:
    a: Annotated[str, tyro.conf.Positional, tyro.conf.arg(metavar="A")]  # The player whose results are reported.
    b: Annotated[str, tyro.conf.Positional, tyro.conf.arg(metavar="B")]  # Its opponent.
    game: str | None = None  # tictactoe, connect4, go5, go7, go9 or a module of your own. Default: the runs'.
    games: Annotated[int, Meta(ge=1, le=1_000_000)] = 40  # Each opening is played twice, with the colours swapped.
    simulations: Count | None = None  # For each move of a player that searches. Default: 800.
    seconds: Positive | None = None  # For each move, instead. With both, whichever ends first.
    a_simulations: Count | None = None  # A budget of A's own, in place of the shared one.
    a_seconds: Positive | None = None  # Likewise.
    b_simulations: Count | None = None  # A budget of B's own.
    b_seconds: Positive | None = None  # Likewise.
    komi: Finite | None = None  # Go's. Default: the runs', or the game's.
    opening_moves: Natural | None = None  # Random moves at the start. Default: 2, or up to 4 if more are needed.
    seed: Natural = 0  # Chooses the openings, and seeds the players.
    jobs: Annotated[int, Meta(ge=1, le=1024)] | None = None  # Games at a time. Default: one for each core.
    timeout: Positive = TIMEOUT  # Seconds within which a GTP engine must answer, or forfeit the game.
    out: str | None = None  # A new folder for the records and results. Default: runs/arena/<game>/<time>-s<seed>.
    json: bool = False  # Print the results as one JSON object.


def side(config: Config, spec: str, simulations: int | None, seconds: float | None) -> Side:
    if not takes_budget(spec, config.game):
        if simulations or seconds:
            raise UserError(f"{spec} takes no budget from the arena: it does not search, or its command sets one.")
        return Side(spec)
    if not simulations and not seconds:
        simulations, seconds = config.simulations, config.seconds
    return Side(spec, simulations or (None if seconds else SIMULATIONS), seconds)


def claim(out: Path | None, game: Game, seed: int) -> Path:
    if out is None:
        return runs.default_folder("arena", game.name, seed)
    try:
        out.mkdir(parents=True, exist_ok=True)
        if any(out.iterdir()):
            raise FileExistsError
        (out / RESULTS).touch(exist_ok=False)  # which keeps a second match out
    except FileExistsError:
        raise UserError(f"{out} is taken. Give --out a new or empty folder.") from None
    except OSError as error:
        raise UserError(f"Cannot write to the folder {out}: {error.strerror}.") from None
    return out


def keep(played: Played, match: Match, game: Game, folder: Path) -> None:
    path = folder / f"game-{played.number + 1:0{len(str(match.games))}}.sgf"
    names = [label(match.a), label(match.b)][:: -1 if played.number % 2 else 1]
    try:
        path.write_text(to_sgf(game, played.moves, names, played.result, played.forfeit or played.doubt), "utf-8")
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from None


def main() -> None:
    config = cli.parse(Config, __doc__)
    a = side(config, config.a, config.a_simulations, config.a_seconds)
    b = side(config, config.b, config.b_simulations, config.b_seconds)
    if (config.simulations or config.seconds) and not any(takes_budget(each.spec, config.game) for each in (a, b)):
        raise UserError("Neither player takes a budget from the arena: they do not search, or their commands set one.")
    match = Match(a, b, config.game, config.games, config.komi, config.opening_moves, config.seed, config.timeout)
    game, finished, points = make_game(*match.rules), list[Played](), 0.0
    signals.exit_on_terminate()
    folder = claim(None if config.out is None else Path(config.out).expanduser(), game, config.seed)
    try:
        with (
            closing(play_match(match, config.jobs)) as games,
            progress(0, match.games, "games", not config.json) as show,
        ):
            for played in games:
                keep(played, match, game, folder)
                finished.append(played)
                points += played.score
                show(len(finished), f"A's score {points / len(finished):.1%}", False)
    finally:
        if finished:
            found = standings(match, finished) | {"folder": str(folder)}
            write_json(folder / RESULTS, found)
            print(json.dumps(found) if config.json else f"{report(found)}\nThe records and results are in {folder}")
        else:
            (folder / RESULTS).unlink(missing_ok=True)
            if config.out is None:
                with suppress(OSError):
                    folder.rmdir()


if __name__ == "__main__":
    cli.run(main)
