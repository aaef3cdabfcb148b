import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from agents.ppo import PPO
from runkit.storage import read_state

SMALL = {"num_envs": 2, "rollout_steps": 16, "batch_size": 16, "epochs": 2, "eval_every": 0, "eval_episodes": 2}


def small(env, **settings):
    return PPO(env, **SMALL | settings)


def weights(agent):
    return agent.snapshot()["weights"]


def stored(folder):
    """All that a run learned: the last weights with the optimiser and generators, and the kept policy."""
    folder = Path(folder)
    return read_state(folder / "checkpoint.safetensors")["learner"], read_state(folder / "policy.safetensors")


def start(*words, cwd):
    pipe = subprocess.PIPE
    return subprocess.Popen([sys.executable, *map(str, words)], cwd=cwd, text=True, stdout=pipe, stderr=pipe)


def python(*words, cwd):
    return subprocess.run([sys.executable, *map(str, words)], cwd=cwd, text=True, capture_output=True, timeout=200)


class Match(gym.Env):
    """One step: one of two observations is shown, and the reward is highest for the action that goes with it."""

    def __init__(self, observation_space, shown, action_space=None, best=(0, 1)):
        self.observation_space = observation_space
        self.action_space = spaces.Discrete(2) if action_space is None else action_space
        self.shown, self.best = shown, best

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.case = self.np_random.integers(2)
        return self.shown[self.case], {}

    def step(self, action):
        assert action in self.action_space, action
        miss = np.abs(np.float64(action) - self.best[self.case]).mean()
        return self.shown[self.case], -float(miss), True, False, {}
