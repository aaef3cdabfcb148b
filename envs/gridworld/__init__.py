"""A grid world read from a text map. Importing this registers its ids with Gymnasium."""

import gymnasium as gym

from envs.gridworld.world import GridWorld

__all__ = ["IDS", "GridWorld"]

# Each id's built-in map, and that map's time limit, written out so that importing reads no file.
IDS = {
    "GridWorld-v0": ("garden", 200),
    "GridWorldCliff-v0": ("cliff", 200),
    "GridWorldFourRooms-v0": ("four_rooms", 200),
    "GridWorldMaze-v0": ("maze", 200),
    "GridWorldSlippery-v0": ("slippery", 100),
    "GridWorldWindy-v0": ("windy", 200),
}

for _id, (_map, _limit) in IDS.items():
    gym.register(_id, "envs.gridworld:GridWorld", max_episode_steps=_limit, kwargs={"map": _map})
