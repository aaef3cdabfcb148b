"""The games by name."""

import importlib

from envs.games.game import Game
from runkit.errors import UserError

KOMI = {"go5": 7.5, "go7": 9.0, "go9": 7.5}  # on 7x7, perfect play is thought to draw at 9
GAMES = ("tictactoe", "connect4", *KOMI)


def make_game(name: str | Game | None, komi: float | None = None) -> Game:
    if isinstance(name, str) and name.lower() in KOMI:
        from envs.games.go import make_go

        return make_go(int(name[2:]), KOMI[name.lower()] if komi is None else komi)
    if isinstance(name, Game):
        game = name
    elif name is not None and name.lower() in GAMES:
        game = importlib.import_module(f"envs.games.{name.lower()}").GAME
    else:
        raise UserError(f"Name a game with --game: {', '.join(GAMES)}.")
    if komi is not None and komi != game.komi:
        raise UserError(f"{game.name} takes no --komi.")
    return game
