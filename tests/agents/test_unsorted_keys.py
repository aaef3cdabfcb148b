"""Gymnasium sorts a Dict's keys when it stacks frames, and keeps them as typed when it does not."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from agents import record
from agents.imitate import imitator
from envs.preprocessing import Preprocessing
from envs.task import Task

SHOWN = {"position": np.float32([1, 2, 3]), "goal": np.float32([7])}


class Still(gym.Env):
    observation_space = spaces.Dict([(key, spaces.Box(0, 9, value.shape)) for key, value in SHOWN.items()])
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return SHOWN, {}

    def step(self, action):
        return SHOWN, 0.0, True, False, {}


def assert_shown(layout, obs):
    for part, values in zip(layout.parts, obs, strict=True):
        np.testing.assert_array_equal(values[0], [part.pick(SHOWN)] * 2)


def test_stacks_hold_their_own_parts():
    task = Task(Still, preprocessing=Preprocessing(frame_stack=2))
    assert [part.path for part in task.frames.parts] != [part.path for part in task.observations.parts]
    assert_shown(task.observations, task.batch(1).reset(0).obs)


def test_recorded_stacks_do_too_and_what_never_moved_is_not_magnified(tmp_path):
    env = f"{__name__}:Still"
    record.record(record.Config(run="random", env=env, frame_stack=2, episodes=3, out=str(tmp_path / "demos")))
    agent = imitator(tmp_path / "demos", env=env, steps=1, compile=False, eval_episodes=1)
    assert_shown(agent.task.observations, agent.demos.observations(np.arange(3)))
    assert [each.variance.unique().tolist() for each in agent.policy.encoder.normalisers.values()] == [[1], [1]]
