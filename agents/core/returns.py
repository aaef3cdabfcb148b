"""Scans over a rollout's rewards. Unless it is about one episode, an array is [T, N]: time, then environment."""

import math

import numpy as np

from runkit.jit import kernel


@kernel
def discounted_returns(rewards: np.ndarray, gamma: float, future: float) -> np.ndarray:
    """G_t = r_t + gamma G_{t+1} for one episode, where `future` is the value of what comes after its last step."""
    returns = np.zeros(len(rewards), np.float32)
    for t in range(len(rewards) - 1, -1, -1):
        returns[t] = future = rewards[t] + gamma * future
    return returns


@kernel
def gae(
    rewards: np.ndarray,
    values: np.ndarray,
    next_values: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
    gamma: float,
    lam: float,
    advantages: np.ndarray,
) -> None:
    """Generalised advantage estimates: A_t = delta_t + gamma lam A_{t+1}, with delta_t = r_t + gamma V(s') - V(s).

    A real ending has no future. A time limit has one, valued at the episode's last observation. The sum stops at both.
    """
    steps, envs = rewards.shape
    for t in range(steps - 1, -1, -1):
        for i in range(envs):
            future = 0.0 if terminated[t, i] else next_values[t, i]
            later = 0.0 if terminated[t, i] or truncated[t, i] or t == steps - 1 else advantages[t + 1, i]
            advantages[t, i] = rewards[t, i] + gamma * future - values[t, i] + gamma * lam * later


@kernel
def standardise(advantages: np.ndarray, real: np.ndarray) -> None:
    """To mean 0 and variance 1 over the real steps, in place. A single step is left as it is."""
    count, total, squares = 0, 0.0, 0.0
    for k in range(advantages.size):
        count += real.flat[k]
        total += advantages.flat[k] * real.flat[k]
    if count > 1:
        for k in range(advantages.size):
            squares += (advantages.flat[k] - total / count) ** 2 * real.flat[k]
        factor = 1 / (math.sqrt(squares / count) + 1e-8)
        for k in range(advantages.size):
            advantages.flat[k] = (advantages.flat[k] - total / count) * factor


class RewardScale:
    """The root mean square of the discounted return. Rewards divided by it give values near 1 in size.

    The usual divisor, the standard deviation, is near 0 where every return is alike.
    """

    def __init__(self, num_envs: int) -> None:
        self.running = np.zeros(num_envs)  # each environment's discounted return so far
        self.count, self.sum_of_squares = 0, 0.0

    def update(self, rewards: np.ndarray, ended: np.ndarray, gamma: float) -> float:
        """Take in a rollout, and give what to divide it by."""
        self.sum_of_squares += _squared_returns(rewards, ended, gamma, self.running)
        self.count += rewards.size
        return math.sqrt(self.sum_of_squares / max(self.count, 1)) or 1.0


class Episodes:
    """The return and length of the last 100 episodes."""

    def __init__(self, num_envs: int) -> None:
        self.under_way, self.recent = np.zeros((num_envs, 2)), np.zeros((100, 2))
        self.count = 0

    def tally(self, rewards: np.ndarray, ended: np.ndarray, real: np.ndarray) -> None:
        self.count = _tally(rewards, ended, real, self.under_way, self.recent, self.count)

    def metrics(self) -> dict[str, float]:
        if not self.count:
            return {}
        mean_return, mean_length = self.recent[: self.count].mean(0).tolist()
        return {"rollout/ep_rew_mean": mean_return, "rollout/ep_len_mean": mean_length}


@kernel
def _squared_returns(rewards: np.ndarray, ended: np.ndarray, gamma: float, running: np.ndarray) -> float:
    total = 0.0
    for t in range(len(rewards)):
        for i in range(len(running)):
            running[i] = gamma * running[i] + rewards[t, i]
            total += running[i] * running[i]
            if ended[t, i]:
                running[i] = 0.0
    return total


@kernel
def _tally(
    rewards: np.ndarray, ended: np.ndarray, real: np.ndarray, under_way: np.ndarray, recent: np.ndarray, count: int
) -> int:
    for t in range(len(rewards)):
        for i in range(len(under_way)):
            under_way[i, 0] += rewards[t, i]
            under_way[i, 1] += real[t, i]
            if ended[t, i]:
                for figure in range(2):
                    recent[count % len(recent), figure] = under_way[i, figure]
                    under_way[i, figure] = 0.0
                count += 1
    return count
