"""Catch, Breakout and Snake on a 10x10 board. Importing this registers their ids with Gymnasium."""

from envs.arcade.registering import Game, register

# ale-py registers Breakout-v0, so ours has another name.
GAMES = {
    "Catch-v0": Game("envs.arcade.games:Catch", None, 0.9),
    "MiniBreakout-v0": Game("envs.arcade.games:Breakout", 1000, None),
    "Snake-v0": Game("envs.arcade.games:Snake", 500, None),
}

register(GAMES)
