"""Play a board game against the computer, in a window or as text."""

import secrets
import sys
from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from agents.games.duel import Duel
from agents.games.levels import LEVELS, Level, levels_for
from agents.games.roster import open_player, takes_budget
from agents.games.terminal import play_in_terminal
from envs.display import has_display, quiet_pygame
from envs.games.game import FIRST, SECOND, Game
from runkit import cli
from runkit.errors import UserError
from runkit.settings import Count, Finite, Natural, Positive

USUAL_LEVEL = 3


@dataclass(frozen=True, kw_only=True)
class Config:
    game: str | None = None  # tictactoe, connect4, go5, go7, go9, or the module of your own. Default: the run's.
    run: str | None = None  # A run of alphazero or alphago. Default: the game's trained player, or else plain search.
    level: Annotated[int, Meta(ge=1, le=len(LEVELS))] | None = None  # From 1, for a beginner, to 5. Default: 3.
    simulations: Count | None = None  # For each of the computer's moves, in place of a level.
    seconds: Positive | None = None  # Likewise. With both, whichever ends first.
    side: str = "first"  # Yours: first, second, or a player's name, such as white.
    komi: Finite | None = None  # Points that White is given in Go. Default: the run's, or the game's.
    seed: Natural | None = None  # Fixes the computer's choices. Default: new ones each time.
    hints: bool = False  # Open the window with the search's visits and win probabilities showing.
    text: bool = False  # Play in the terminal, even where there is a display.


def open_duel(config: Config) -> tuple[Duel, str]:
    """And a few words on the opponent."""
    own_budget = config.simulations or config.seconds
    if own_budget and config.level:
        raise UserError("Give either --level, or a budget with --simulations or --seconds.")
    seed = secrets.randbits(32) if config.seed is None else config.seed
    game, searcher, opponent = open_player(config.game, config.run, config.komi, seed=seed)
    if config.run and not takes_budget(config.run, game):
        raise UserError(f"{config.run} does not search, so it has no levels. For an easy game, give --level 1.")
    levels, level = levels_for(searcher), config.level or USUAL_LEVEL
    if own_budget:
        levels.append(Level("custom", config.simulations, config.seconds))
        level = len(levels)
    return Duel(game, searcher, levels, level, _side(game, config.side), seed), opponent


def play(config: Config) -> None:
    duel, opponent = open_duel(config)
    if not config.text:
        with quiet_pygame():
            if has_display():
                from agents.viewer.duel_window import DuelWindow

                DuelWindow(duel, f"against {opponent}", config.hints).run()
                return
        print("There is no display, so the board is text.", file=sys.stderr)
    komi = "" if duel.game.komi is None else f" with komi {duel.game.komi:g}"
    print(f"You play {duel.game.name}{komi} against {opponent}, at the {duel.level.name} level.")
    play_in_terminal(duel)


def _side(game: Game, typed: str) -> int:
    sides = {"first": FIRST, "second": SECOND} | {name.lower(): side for side, name in enumerate(game.players)}
    if typed.lower() not in sides:
        raise UserError(f"In {game.name}, --side is one of {', '.join(sides)}, not {typed!r}.")
    return sides[typed.lower()]


if __name__ == "__main__":
    cli.run(lambda: play(cli.parse(Config, __doc__)))
