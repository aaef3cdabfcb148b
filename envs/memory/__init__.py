"""Two tasks that cannot be solved without memory. Importing this registers their ids with Gymnasium."""

from envs.arcade.registering import Game, register

GAMES = {
    "TMaze-v0": Game("envs.memory.tmaze:TMaze", None, 0.95),
    "CartPoleNoVelocity-v0": Game("envs.memory.cartpole:CartPoleNoVelocity", 500, 475.0),
}

register(GAMES)
