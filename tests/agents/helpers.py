import copy
import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch.utils._pytree import tree_map_only

from agents.core.catalogue import agent_class
from runkit.storage import read_state
from tests.toy_envs import Counter

ROLLOUT = {"num_envs": 2, "rollout_steps": 16}
SMALL = {
    "dqn": ROLLOUT | {"batch_size": 16, "updates": 4, "learning_starts": 0, "target_every": 32, "hidden": (32, 32)},
    "reinforce": {"num_envs": 2, "episodes": 2, "batch_size": 16},
    "actor_critic": ROLLOUT,
    "trpo": ROLLOUT | {"batch_size": 16, "epochs": 2},
    "ppo": ROLLOUT | {"batch_size": 16, "epochs": 2},
}
DEEP = list(SMALL)


def small(env, algo="ppo", **settings):
    return agent_class(algo)(
        env,
        **SMALL.get(algo, {} if algo == "value_iteration" else {"num_envs": 2})
        | {"eval_every": 0, "eval_episodes": 2}
        | settings,
    )


def counters(*lengths):
    def make(length):
        env = Counter(length)
        env.observation_space = spaces.Box(0, 100, (1,))
        return env

    return [partial(make, length) for length in lengths]


def twin_of(ours, theirs):
    """An SB3 model's networks under our names, given our weights; and a copy of those."""
    policy = theirs.policy
    twin = torch.nn.ModuleDict({
        "actor": torch.nn.Sequential(*policy.mlp_extractor.policy_net, policy.action_net),
        "critic": torch.nn.Sequential(*policy.mlp_extractor.value_net, policy.value_net),
    })  # fmt: skip
    twin.load_state_dict(ours.policy.state_dict(), strict=False)
    return twin, copy.deepcopy(twin.state_dict())


@torch.no_grad()
def replay_in_sb3(rollout, theirs):
    """Fill an SB3 model's buffer with our rollout from one environment."""
    policy, buffer = theirs.policy, theirs.rollout_buffer
    obs, actions = torch.from_numpy(rollout.inputs[0][:, 0]), torch.from_numpy(rollout.actions[:, 0])
    values, log_probs, _ = policy.evaluate_actions(obs[:-1], actions[:, 0] if rollout.envs.actions.sizes else actions)
    for t in range(rollout.length):
        starts = rollout.terminated[t - 1] & (t > 0)
        buffer.add(obs[t].numpy(), actions[t].numpy(), rollout.rewards[t], starts, values[t], log_probs[t])
    buffer.compute_returns_and_advantage(policy.predict_values(obs[-1:]), rollout.terminated[-1])


def drawn(replay, *args, **kwargs):
    """A new sample, as arrays."""
    replay.sample(*args, **kwargs)
    return tree_map_only(torch.Tensor, lambda tensor: tensor.numpy().copy(), replay.batch())


def weights(agent):
    return agent.snapshot()["weights"]


def stored(folder):
    """All that a run learned: the last weights with the optimiser and generators, and the kept policy."""
    folder = Path(folder)
    return read_state(folder / "checkpoint.safetensors")["learner"], read_state(folder / "policy.safetensors")


def interrupt_after(agent, iterations):
    step = agent.step

    def counted(progress):
        nonlocal iterations
        iterations -= 1
        if iterations == 0:
            os.kill(os.getpid(), signal.SIGINT)
        step(progress)

    agent.step = counted
    with pytest.raises(KeyboardInterrupt):
        agent.learn()


def untimed(folder):
    history = read_state(folder / "checkpoint.safetensors")["history"]
    return [{tag: value for tag, value in row.items() if not tag.startswith("time/")} for row in history]


def start(*words, cwd):
    pipe = subprocess.PIPE
    return subprocess.Popen([sys.executable, *map(str, words)], cwd=cwd, text=True, stdout=pipe, stderr=pipe)


def python(*words, cwd):
    return subprocess.run([sys.executable, *map(str, words)], cwd=cwd, text=True, capture_output=True, timeout=200)


def images(*shape):
    return spaces.Box(0, 255, shape, np.uint8), (np.zeros(shape, np.uint8), np.full(shape, 200, np.uint8))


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
