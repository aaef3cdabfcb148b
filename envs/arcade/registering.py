"""Registering our compiled environments without importing them."""

from typing import NamedTuple

import gymnasium as gym


class Game(NamedTuple):
    entry_point: str
    time_limit: int | None  # None where the rules end every episode
    reward_threshold: float | None


def register(games: dict[str, Game]) -> None:
    """Many people have a Snake-v0 of their own, so an id that is already taken is left to its owner."""
    for id, game in games.items():
        if id not in gym.registry:
            gym.register(id, game.entry_point, game.reward_threshold, max_episode_steps=game.time_limit)
