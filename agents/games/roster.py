"""Players by the names that commands take. Torch is imported only for one that has a network."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from agents.core.catalogue import refuse_model_of_data
from agents.games.engine import TIMEOUT, Engine, engine_command
from agents.games.players import Player, RandomPlayer, Searcher
from agents.games.shipped import shipped_run
from envs.games.catalogue import make_game
from envs.games.game import Game
from runkit.errors import UserError
from runkit.settings import Finite, Natural

if TYPE_CHECKING:
    from agents.games.model import Model

RANDOM, SEARCH, TRAINED = "random", "search", "trained"
SPECS = "random, search, trained, a run folder, RUN:PART, gnugo, gnugo:LEVEL or gtp:COMMAND"


@dataclass(frozen=True, kw_only=True)
class PlayerFlags:
    game: str | None = None  # tictactoe, connect4, go5, go7, go9 or a module of your own. Default: the run's.
    run: str | None = None  # A run folder, RUN:PART, or search. Default: the game's trained player, else plain search.
    komi: Finite | None = None  # Go's. Default: the run's, or the game's.
    seed: Natural = 0  # Of the search.


class Choice(NamedTuple):
    """What `--game`, `--run` and `--komi` come to. With no model, it is plain search."""

    game: Game
    model: Model | None
    part: str
    description: str

    def warn(self) -> None:
        if self.model and self.model.komi != self.game.komi:
            learned = f"This player learned at komi {self.model.komi:g}."
            print(f"{learned} At {self.game.komi:g}, playouts take its value network's place.", file=sys.stderr)

    def searcher(
        self, simulations: int | None = None, seconds: float | None = None, seed: int = 0, threads: int = 1
    ) -> Searcher:
        if self.model is None:
            return Searcher(self.game, simulations=simulations, seconds=seconds, seed=seed)
        return self.model.player(
            self.game, self.part, simulations=simulations, seconds=seconds, seed=seed, threads=threads
        )


def make_player(
    spec: str,
    game: Game,
    *,
    simulations: int | None = None,
    seconds: float | None = None,
    seed: int = 0,
    threads: int = 1,
    timeout: float = TIMEOUT,
) -> Player:
    """The budget is for players that search; an engine's is set by its command. Close an `Engine` after use."""
    if (command := engine_command(spec, seed)) is not None:
        return Engine(command, game, timeout)
    if spec.lower() == RANDOM:
        return RandomPlayer(seed)
    return choose(game, spec).searcher(simulations, seconds, seed, threads)


def open_player(
    game: str | Game | None,
    run: str | None = None,
    komi: float | None = None,
    *,
    simulations: int | None = None,
    seconds: float | None = None,
    seed: int = 0,
    threads: int = 1,
) -> tuple[Game, Searcher, str]:
    """The game, the player that `choose` finds, and a few words that say which it is."""
    choice = choose(game, run, komi)
    return choice.game, choice.searcher(simulations, seconds, seed, threads), choice.description


def choose(game: str | Game | None, run: str | None = None, komi: float | None = None) -> Choice:
    """The run, whose game and komi are the defaults; else the game's shipped player; else plain search."""
    if run is None:
        run = TRAINED if shipped_run(make_game(game, komi).name) else SEARCH
    if run.lower() == SEARCH:
        return Choice(make_game(game, komi), None, "", "plain search")
    found = find_run(run, game)
    if found is None:
        raise UserError(f"--run takes a run folder, RUN:PART, {TRAINED} or {SEARCH}, not {run}.")
    from agents.games.model import FULL, load_model

    folder, part = found
    model = load_model(folder)
    played = model.game(game, komi)
    if part and part not in model.parts:
        raise UserError(f"{folder} has no part named {part!r}. It has: {', '.join(model.parts)}.")
    description = "the trained player" if folder == shipped_run(played.name) else f"the run {folder}"
    choice = Choice(played, model, part or FULL, description + f" ({part})" * bool(part))
    choice.warn()
    return choice


def find_run(spec: str, game: str | Game | None) -> tuple[Path, str] | None:
    """The folder and part that `spec` names, or None for a player that has no run. The part may be empty."""
    if spec.lower() in (RANDOM, SEARCH) or engine_command(spec) is not None:
        return None
    name, _, part = spec.rpartition(":")
    if not name or Path(spec).expanduser().exists():
        name, part = spec, ""
    if name.lower() == TRAINED:
        game_name = make_game(game).name
        if (folder := shipped_run(game_name)) is None:
            raise UserError(f"No trained player of {game_name} comes with Palaestra. Name a run, or {SEARCH}.")
        return folder, part
    if not name or not Path(name).expanduser().exists():
        raise UserError(f"There is no run folder or player named {spec!r}. A player is {SPECS}.")
    refuse_model_of_data(folder := Path(name).expanduser())
    return folder, part


def takes_budget(spec: str, game: str | Game | None) -> bool:
    found = find_run(spec, game)
    if found and found[1]:
        from agents.games.model import WITHOUT_SEARCH

        return found[1] not in WITHOUT_SEARCH
    return found is not None or spec.lower() == SEARCH


def start_afresh(player: Player, seed: int) -> None:
    """Make a player's next game independent of its earlier ones, for far less than a new player would cost."""
    if isinstance(player, Engine):
        player.new_game(seed)
    elif isinstance(player, RandomPlayer):
        player.rng = np.random.default_rng(seed)
    elif isinstance(player, Searcher):
        player.forget()
        player.search.reseed(seed)
