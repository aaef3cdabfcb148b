import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.buffers import RolloutBuffer

from agents.core.returns import Episodes, RewardScale, gae


def advantages(rewards, values, next_values, terminated, truncated, gamma, lam):
    out = np.zeros(np.shape(rewards), np.float32)
    values, next_values = np.float32(values), np.float32(next_values)
    gae(np.float64(rewards), values, next_values, np.bool_(terminated), np.bool_(truncated), gamma, lam, out)
    return out


@pytest.mark.parametrize(
    ("terminated", "truncated", "expected"),
    [(0, 0, [8 + 0.45 * 8, 8]), (1, 0, [-1, 8]), (0, 1, [8, 8]), (1, 1, [-1, 8])],
)
def test_endings_by_hand(terminated, truncated, expected):
    """Reward 1, value 2, next value 10, gamma 0.9: the TD error is 8 with a future and -1 without."""
    result = advantages([[1], [1]], [[2], [2]], [[10], [10]], [[terminated], [0]], [[truncated], [0]], 0.9, 0.5)
    assert result[:, 0] == pytest.approx(expected)


@given(st.integers(0, 999), st.floats(0, 1), st.floats(0, 1))
def test_gae_matches_sb3s(seed, gamma, lam):
    rng = np.random.default_rng(seed)
    rewards, values, ended = rng.normal(size=(12, 3)), rng.normal(size=(13, 3)), rng.random((12, 3)) < 0.2
    buffer = RolloutBuffer(12, spaces.Discrete(1), spaces.Discrete(1), "cpu", gae_lambda=lam, gamma=gamma, n_envs=3)
    buffer.rewards[:], buffer.values[:], buffer.episode_starts[1:] = rewards, values[:-1], ended[:-1]
    buffer.compute_returns_and_advantage(torch.tensor(values[-1]), ended[-1])
    ours = advantages(rewards, values[:-1], values[1:], ended, np.zeros_like(ended), gamma, lam)
    np.testing.assert_allclose(ours, buffer.advantages, atol=1e-4)


def test_the_reward_scale_by_hand():
    scale = RewardScale(1)
    assert scale.update(np.zeros((0, 1)), np.zeros((0, 1), bool), 0.5) == 1
    assert scale.update(np.array([[2.0]]), np.array([[False]]), 0.5) == 2
    returns = np.array([2, 3, 2])  # the second goes on from the first; the third starts afresh
    assert scale.update(np.array([[2.0], [2.0]]), np.array([[True], [False]]), 0.5) == np.sqrt((returns**2).mean())


def test_episodes_are_tallied_across_rollouts():
    episodes, real = Episodes(2), np.ones((1, 2), bool)
    episodes.tally(np.array([[1.0, 5.0]]), np.array([[False, False]]), real)
    assert episodes.metrics() == {}
    episodes.tally(np.array([[2.0, 5.0]]), np.array([[True, False]]), real)
    assert episodes.metrics() == {"rollout/ep_rew_mean": 3, "rollout/ep_len_mean": 2}
