import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Tabled(gym.Env):
    """Follows its `P` from the first state, or follows `truth` while claiming `P`."""

    def __init__(self, P, truth=None, limit=None, first=0, first_action=0, masks=None):
        self.P, self.truth, self.limit, self.first, self.masks = P, truth or P, limit, first, masks
        self.observation_space = spaces.Discrete(len(self.truth), start=first)
        self.action_space = spaces.Discrete(max(map(len, self.truth.values())), start=first_action)
        self.taken = []

    def info(self):
        return {} if self.masks is None else {"action_mask": np.array(self.masks[self.s], np.int8)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.s, self.elapsed = self.first, 0
        return self.s, self.info()

    def step(self, action):
        assert self.masks is None or self.masks[self.s][action], "illegal action"
        outcomes, before = self.truth[self.s][int(action)], self.s
        _, self.s, reward, terminated = outcomes[self.np_random.choice(len(outcomes), p=[o[0] for o in outcomes])]
        self.elapsed += 1
        self.taken.append((before, int(action), reward, self.s, terminated))
        return self.s, reward, terminated, self.elapsed == self.limit, self.info()


def certain(*states):
    """A `P` from each state's list of (next state, reward, terminated), one for each action."""
    return {s: {a: [(1.0, *outcome)] for a, outcome in enumerate(actions)} for s, actions in enumerate(states)}
