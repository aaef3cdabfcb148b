"""Continuous-control tasks with a few fixed actions, so that DQN's defaults have more to be tried on."""

from typing import Any

import gymnasium as gym


def _with_few_actions(**task: Any) -> gym.Env:
    return gym.wrappers.DiscretizeAction(gym.make(task["name"], max_episode_steps=-1), task["bins"])


for _name, _bins in (
    ("Pendulum-v1", 5),
    ("InvertedPendulum-v5", 5),
    ("InvertedDoublePendulum-v5", 7),
    ("Reacher-v5", 5),
):
    _limit, _arguments = gym.spec(_name).max_episode_steps, {"name": _name, "bins": _bins}
    gym.register(f"Discrete{_name}", _with_few_actions, max_episode_steps=_limit, kwargs=_arguments)
