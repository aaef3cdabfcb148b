"""Small environments whose right answers can be worked out by hand. As an entry: `tests.toy_envs:Counter`."""

import os
import signal

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Counter(gym.Env):
    """Counts 0, 1, ... `length`, with reward 1 a step. `ending` is terminated, truncated, both or never."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}

    def __init__(self, length=3, ending="truncated", reuse=False, render_mode=None):
        self.observation_space = spaces.Box(0, length, (1,))
        self.action_space = spaces.Discrete(2)
        self.length, self.ending, self.reuse, self.render_mode = length, ending, reuse, render_mode
        self.count = np.zeros(1, np.float32)
        self.closed = 0

    def observe(self):
        return self.count if self.reuse else self.count.copy()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count[0] = 0
        return self.observe(), {}

    def step(self, action):
        self.count += 1
        over = bool(self.count[0] >= self.length)
        terminated, truncated = self.ending in ("terminated", "both"), self.ending in ("truncated", "both")
        return self.observe(), 1.0, over and terminated, over and truncated, {}

    def render(self):
        return np.full((32, 48, 3), int(self.count[0]) % 256, np.uint8)

    def close(self):
        self.closed += 1


class OneState(Counter):
    """A counter that shows nothing: cut every 5 steps, its value at gamma 0.9 is 10."""

    def __init__(self, length=5, ending="truncated"):
        super().__init__(length, ending)

    def observe(self):
        return np.ones(1, np.float32)


class Echo(gym.Env):
    """Random members of any observation space. It insists on actions inside its action space, and keeps them."""

    def __init__(self, observation_space=None, action_space=None, length=4):
        self.observation_space = spaces.Box(-1, 1, (2,)) if observation_space is None else observation_space
        self.action_space = spaces.Discrete(2) if action_space is None else action_space
        self.length, self.received = length, []

    def observe(self):
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.shown = self.observation_space.sample()
        return self.shown

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe(), {}

    def step(self, action):
        assert action in self.action_space, action
        self.received.append(action)
        self.steps += 1
        return self.observe(), float(np.sum(action)), self.steps >= self.length, False, {}


class OneLegal(gym.Env):
    """One of `n` actions is legal, and none at the end. `via` is info or method; `empty_at` is a step with none."""

    def __init__(self, n=1000, via="info", length=5, empty_at=None):
        self.observation_space, self.action_space = spaces.Discrete(n), spaces.Discrete(n)
        self.via, self.length, self.empty_at = via, length, empty_at
        if via == "method":
            self.action_masks = self.mask

    def mask(self):
        mask = np.zeros(self.action_space.n, np.int8)
        mask[self.legal] = self.steps not in (self.length, self.empty_at)
        return mask

    def draw(self):
        self.legal = int(self.np_random.integers(self.action_space.n))
        return {"action_mask": self.mask()} if self.via == "info" else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        info = self.draw()
        return self.legal, info

    def step(self, action):
        assert action == self.legal, "illegal action"
        self.steps += 1
        info = self.draw()
        return self.legal, 1.0, self.steps == self.length, False, info


class Faulty(Echo):
    """Goes wrong at its step number `at`, counted over all episodes, in the way that `fault` names."""

    def __init__(self, fault="nan", at=1234, length=10):
        super().__init__(length=length)
        self.fault, self.at = fault, at

    def step(self, action):
        obs, reward, terminated, truncated, info = super().step(action)
        match self.fault if len(self.received) == self.at else None:
            case "nan" | "inf":
                obs[1] = float(self.fault)
            case "shape":
                obs = obs[:1]
            case "none":
                obs = None
            case "reward":
                reward = float("nan")
            case "rewards":
                reward = np.ones(2)
            case "flag":
                terminated = None
            case "old":
                return obs, reward, terminated, info
            case "raise":
                raise ZeroDivisionError("the user's own bug")
            case "die":
                os.kill(os.getpid(), signal.SIGKILL)
        return obs, reward, terminated, truncated, info


def rollout(batch, steps, seed=0):
    """Copies of what a batch answers to a fixed sequence of legal actions; `final_obs` only where it counts."""
    rng, layout = np.random.default_rng(0), batch.actions
    step = batch.reset(seed) if seed is not None else None
    rows = [[part.tolist() for part in step.obs]] if step else []
    for _ in range(steps):
        if step and step.mask is not None:
            actions = step.mask.argmax(1)[:, None]
        elif layout.sizes:
            actions = rng.integers(layout.sizes, size=(batch.num_envs, layout.width))
        else:
            actions = rng.normal(0, 2, (batch.num_envs, layout.width)).astype(np.float32)
        step = batch.step(actions)
        ended = step.terminated | step.truncated
        arrays = [*step.obs, step.reward, step.terminated, step.truncated, *(part[ended] for part in step.final_obs)]
        rows.append([array.tolist() for array in arrays])
    return rows


class Locked(gym.Env):
    """In state 0, action 1 pays 10. In state 1 it is illegal, and an episode that starts there is cut there."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def answer(self):
        return np.float32([self.state / 100]), {"action_mask": np.int8([1, self.state == 0])}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = int(self.np_random.integers(2))
        return self.answer()

    def step(self, action):
        obs, info = self.answer()
        return obs, 10.0 * action, self.state == 0, self.state == 1, info
