"""The games by name, and users' own."""

import dataclasses
import difflib
import importlib
import re
from pathlib import Path
from typing import Any

import numpy as np

from envs.games.checking import FUNCTIONS, REQUIRED, check_rules, with_checked_fields
from envs.games.game import Game
from runkit.errors import UserError
from runkit.jit import adopted, identity_of

KOMI = {"go5": 7.5, "go7": 9.0, "go9": 7.5}  # on 7x7, perfect play is thought to draw at 9
GAMES = ("tictactoe", "connect4", *KOMI)
CHOICES = f"{', '.join(GAMES)}, or your own as my_module or my_module:NAME"

_ready: dict[tuple[Any, ...], Game] = {}  # users' games that passed their checks, by all that they consist of


def make_game(name: str | Game | None, komi: float | None = None) -> Game:
    """From a built-in name, a module that has a GAME, `module:NAME` or a Game. A user's is compiled and checked."""
    if isinstance(name, Game):
        game = _prepared(name)
    elif not isinstance(name, str) or not name.strip():
        raise UserError(f"Name a game with --game: {CHOICES}.")
    elif _plain(name) in GAMES and (name in GAMES or not Path(f"{name}.py").is_file()):
        game = _built_in(_plain(name), komi)
    else:
        game = _prepared(_imported(name.strip()))
    if komi is None or komi == game.komi:
        return game
    if game.komi is None:
        raise UserError(f"{game.name} takes no --komi.")
    return _built_in(game.name, komi)


def _plain(name: str) -> str:
    """Connect-Four is connect4, and Go 7x7 is go7."""
    return re.sub(r"(\d+)x\1$", r"\1", re.sub(r"[\s_-]", "", name.lower()).replace("four", "4"))


def _built_in(name: str, komi: float | None) -> Game:
    if name.startswith("go"):
        from envs.games.go import make_go

        return make_go(int(name[2:]), KOMI.get(name, 0.0) if komi is None else komi)
    return importlib.import_module(f"envs.games.{name}").GAME


def _imported(entry: str) -> Game:
    from envs.entries import NoSuchModule, import_module

    module_name, colon, name = entry.partition(":")
    try:
        module = import_module(module_name, entry, example="my_game or folder.my_game:NAME")
    except NoSuchModule:
        if colon or "." in entry:
            raise
        guesses = difflib.get_close_matches(_plain(entry), GAMES, n=3, cutoff=0.7)
        hint = f" Did you mean {' or '.join(guesses)}?" * bool(guesses)
        raise UserError(f"There is no game or module named {entry!r}.{hint} The games are {CHOICES}.") from None
    if not isinstance(game := getattr(module, name or "GAME", None), Game):
        others = [f"{module_name}:{key}" for key, value in vars(module).items() if isinstance(value, Game)]
        hint = f"Did you mean {' or '.join(others)}?" if others else "Make one with envs.games.game.Game(...)."
        raise UserError(f"The module {module_name} has no game named {name or 'GAME'}. {hint}")
    return game


def _prepared(game: Game) -> Game:
    if game in _ready.values():
        return game
    if re.fullmatch(r"tictactoe|connect4|go\d+", name := _plain(str(game.name))):
        ours = _built_in(name, game.komi)
        same_rules = all(identity_of(getattr(game, field)) == identity_of(getattr(ours, field)) for field in REQUIRED)
        if not (game.name == name and same_rules and np.array_equal(game.start, ours.start)):
            raise UserError(
                f"{game.name} is the name of a built-in game. Runs know a game by its name, so rename yours."
            )
        return game
    game = with_checked_fields(game)
    kernels: dict[str, Any] = {field: adopted(function) for field in FUNCTIONS if (function := getattr(game, field))}
    game = dataclasses.replace(game, **kernels)
    key = tuple((vars(game) | {"start": game.start.tobytes()}).values())
    if key not in _ready:
        check_rules(game)
        _ready[key] = game
    return _ready[key]
