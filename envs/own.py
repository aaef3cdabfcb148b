"""The ids of our games and memory tasks.

Many people have a Snake-v0 of their own. So ours are registered only when asked for, and never over anyone else's.
"""

from typing import NamedTuple

import gymnasium as gym
from gymnasium.envs.registration import parse_env_id


class Game(NamedTuple):
    entry_point: str
    time_limit: int | None  # None where the rules end every episode
    reward_threshold: float | None


ARCADE = {
    "Catch-v0": Game("envs.arcade.games:Catch", None, 0.9),
    "MiniBreakout-v0": Game("envs.arcade.games:Breakout", 1000, None),  # ale-py registers Breakout-v0
    "Snake-v0": Game("envs.arcade.games:Snake", 500, None),
}
MEMORY = {
    "TMaze-v0": Game("envs.memory.tmaze:TMaze", None, 0.95),
    "CartPoleNoVelocity-v0": Game("envs.memory.cartpole:CartPoleNoVelocity", 500, 475.0),
}
STEERING = {"Detour-v0": Game("envs.detour:Detour", 60, 0.9)}
BOARD = {
    f"{name}-v0": Game(f"envs.games.env:{name}", None, None)
    for name in ("TicTacToe", "ConnectFour", "Go5", "Go7", "Go9")
}
OWN = ARCADE | MEMORY  # for one player, to whom each of a few actions is open
IDS = OWN | STEERING | BOARD  # their Gymnasium classes and their batches run the same kernels


def register(games: dict[str, Game]) -> None:
    """Except where the name is taken, in any version."""
    taken = {spec.name for spec in gym.registry.values() if spec.namespace is None}
    for id, game in games.items():
        if parse_env_id(id)[1] not in taken:
            gym.register(id, game.entry_point, game.reward_threshold, max_episode_steps=game.time_limit)
